"""Subsamples of large data, on which the search is quick."""

from functools import partial

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.model.model import Model
from emcore.search.geometry import Random

_GROWTH = 6


def _first_size(components: int, parameters: int, breadth: int) -> int:
    """Ten rows for each parameter, but a covariance matrix needs no more than 25 a column."""
    return max(4000, components * max(200, min(10 * parameters // components, 25 * breadth + 500)))


def sample_sizes(model: Model) -> tuple[int, int]:
    first = _first_size(model.components, model.blocks.free, model.rows.breadth)
    return first, first * _GROWTH


def most_searched_rows(rows: int, components: int, parameters: int, breadth: int) -> int:
    larger = _GROWTH * _first_size(components, parameters, breadth)
    return rows if 2 * larger >= rows else larger


def subsample(model: Model, size: int, rng: Random, fitted: Parameters | None) -> Model:
    """The model on about `size` rows, or itself if it has not many more.

    The rows that `fitted` explains worst are all taken, so that a rare group is there to be found.
    """
    rows, terms = model.rows, None if fitted is None else partial(_row_terms, fitted)
    if rows.whole:
        return model.on(rows.whole.subsample(size, rng, model.portable, terms))
    if 2 * size >= rows.effective:
        return model
    return model.on(model.regime.subsample(size, rng, terms(model) if terms else None))


def _row_terms(parameters: Parameters, model: Model) -> Array:
    """Each row's log-likelihood, and infinity for one that does not count."""
    terms = model.row_terms(parameters)
    terms[model.rows.weights == 0] = np.inf
    return terms[model.rows.slots]


def fits_chance(model: Model, parameters: Parameters, sizes: Array) -> bool:
    """Whether a small component gains no more than its parameters would by chance.

    On a subsample that can beat a true split which only all the rows make plain.
    """
    each, weights = model.free_for_each, model.rows.weights
    if not (small := sizes < 3 * each).any():
        return False
    posterior = model.posterior(parameters).responsibilities[small] / np.where(weights > 0, weights, 1.0)
    losses = -np.log(np.maximum(1 - posterior, 1e-16)) @ weights - sizes[small]  # without it
    return bool(losses.min() < 4 * each)
