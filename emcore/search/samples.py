"""Subsamples of large data, on which the search is quick."""

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.model import Model
from emcore.search.geometry import Random

_GROWTH = 6
_STRETCH = 256


def sample_sizes(model: Model) -> list[int]:
    """Ascending, and empty where the data is small enough to search whole."""
    first = max(4000, 500 * model.components, 10 * model.space.free)
    return [size for size in (first, first * _GROWTH) if 2 * size < model.rows.effective]


def _stretches(model: Model, size: int, rng: Random) -> Array:
    """For a chain: stretches spread evenly over time, each from a row that counts."""
    rows = model.rows
    counted = np.flatnonzero(rows.weights[rows.slots])
    number = -(-size // _STRETCH)
    firsts = counted[((np.arange(number) + rng.random(number)) / number * len(counted)).astype(np.intp)]
    return np.unique(np.minimum(firsts[:, None] + np.arange(_STRETCH), rows.count - 1))


def subsample(model: Model, size: int, rng: Random, fitted: Parameters | None) -> Model:
    """Of independent rows, those that `fitted` explains worst are all taken, each with a small weight.

    A rare group that an earlier sample missed is then there to be found, and still counts for what it is.
    """
    rows = model.rows
    if rows.opens is not None:
        return model.on(rows.subset(_stretches(model, size, rng)))
    drawn = rng.choice(rows.count, min(rows.count, size * rows.count // rows.effective), replace=False)
    if fitted is None:
        return model.on(rows.subset(np.sort(drawn)))
    terms = model.row_terms(fitted)[: rows.count]
    terms[rows.weights[: rows.count] == 0] = np.inf
    worst = np.flatnonzero(terms < np.quantile(terms[drawn], 0.05 * size / rows.count, method="higher"))[
        :size
    ]
    chosen = np.union1d(drawn, worst)
    return model.on(rows.subset(chosen, np.where(np.isin(chosen, worst), len(drawn) / rows.count, 1.0)))
