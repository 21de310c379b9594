"""Subsamples of large data, on which the search is quick."""

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.data.rows import Rows
from emcore.model.model import Model
from emcore.search.geometry import Random

_GROWTH = 6
_STRETCH = 256


def sample_sizes(model: Model) -> tuple[int, int]:
    """The first has ten rows for each parameter, but a covariance matrix needs no more than 25 a column."""
    for_each = min(10 * model.space.free // model.components, 25 * model.rows.breadth + 500)
    first = max(4000, model.components * max(200, for_each))
    return first, first * _GROWTH


def subsample(model: Model, size: int, rng: Random, fitted: Parameters | None) -> Model:
    """The model on about `size` rows, or itself if it has not many more.

    The rows that `fitted` explains worst are all taken, so that a rare group is there to be found.
    """
    rows = model.rows
    if 2 * size >= rows.effective:
        return model
    terms = None
    if fitted is not None:
        terms = model.row_terms(fitted)
        terms[rows.weights == 0] = np.inf
        terms = terms[rows.slots]
    return model.on((_scattered if rows.opens is None else _stretches)(rows, size, rng, terms))


def _scattered(rows: Rows, size: int, rng: Random, terms: Array | None) -> Rows:
    """The worst rows get a small weight, so that they still count for what they are."""
    drawn = rng.choice(rows.count, size * rows.count // rows.effective, replace=False, shuffle=False)
    if terms is None:
        return rows.subset(np.sort(drawn))
    suspects = np.flatnonzero(terms <= np.quantile(terms[drawn], 0.05, method="lower"))
    worst = suspects[np.argsort(terms[suspects])[: size // 20]]
    chosen = np.union1d(drawn, worst)
    return rows.subset(chosen, np.where(np.isin(chosen, worst), len(drawn) / rows.count, 1.0))


def _stretches(rows: Rows, size: int, rng: Random, terms: Array | None) -> Rows:
    """For a chain: stretches spread evenly over time, each from a row that counts, and the worst two."""
    counted = np.flatnonzero(rows.weights[rows.slots])
    number = -(-size // _STRETCH)
    firsts = counted[((np.arange(number) + rng.random(number)) / number * len(counted)).astype(np.intp)]
    if terms is not None:
        misfit = np.minimum(terms - np.median(terms[firsts]), 0)
        worst = np.add.reduceat(misfit, np.arange(0, rows.count, _STRETCH)).argsort()[:2]
        firsts = np.append(firsts, worst * _STRETCH)
    return rows.subset(np.unique(np.minimum(firsts[:, None] + np.arange(_STRETCH), rows.count - 1)))
