"""Quantiles of mixtures, from their components' distribution functions."""

from collections.abc import Callable

import numpy as np

from emcore.arrays import Array

_HALVINGS = 48


def mixture_quantiles(
    cdf: Callable[[Array], Array], weights: Array, low: Array, high: Array, levels: Array
) -> Array:
    """levels × steps × columns: the least x at which Σₖ weights[step, k]·cdf(x) reaches the level.

    `cdf` works on levels × steps × components × columns, and each component's own quantile lies between
    `low` and `high` of that shape. The mixture's then lies between the least and the greatest of them.
    """
    present, wanted = weights[:, :, None] > 0, levels[:, None, None]
    low, high = np.where(present, low, np.inf).min(axis=2), np.where(present, high, -np.inf).max(axis=2)
    width = np.broadcast_to(high - low, (len(levels), *low.shape[1:]))
    low = low + 0 * width
    for _ in range(_HALVINGS if width.any() else 0):
        width = width / 2
        middle = low + width
        low = np.where((weights[:, None] @ cdf(middle[:, :, None]))[:, :, 0] < wanted, middle, low)
    return low + width / 2
