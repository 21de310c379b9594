"""Subsamples of large data, on which the search is quick."""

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
    rows = model.rows
    if 2 * size >= rows.effective:
        return model
    terms = None
    if fitted is not None:
        terms = model.row_terms(fitted)
        terms[rows.weights == 0] = np.inf
        terms = terms[rows.slots]
    return model.on(model.regime.subsample(size, rng, terms))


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
