"""Subsamples of large data, on which the search is quick."""

import numpy as np

from emcore.arrays import Parameters
from emcore.model.model import Model
from emcore.search.geometry import Random

_GROWTH = 6


def sample_sizes(model: Model) -> tuple[int, int]:
    """The first has ten rows for each parameter, but a covariance matrix needs no more than 25 a column."""
    for_each = min(10 * model.blocks.free // model.components, 25 * model.rows.breadth + 500)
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
    return model.on(model.regime.subsample(size, rng, terms))
