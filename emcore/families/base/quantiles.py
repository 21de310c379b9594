"""Quantiles of mixtures, from their components' distribution functions."""

from collections.abc import Callable

import numpy as np

from emcore.arrays import Array

_HALVINGS, _LOG_HALVINGS = 48, 8
_TINY = 1e-300


def mixture_quantiles(
    cdf: Callable[[Array], Array], weights: Array, low: Array, high: Array, levels: Array
) -> Array:
    """levels × steps × columns: the least x at which Σₖ weights[step, k]·cdf(x) reaches the level.

    `cdf` works on levels × steps × components × columns, and each component's own quantile lies between
    `low` and `high` of that shape. The mixture's then lies between the least and the greatest of them.
    """
    present, wanted = weights[:, :, None] > 0, levels[:, None, None]
    low, high = np.where(present, low, np.inf).min(axis=2), np.where(present, high, -np.inf).max(axis=2)
    if not (low < high).any():
        return low

    def falls_short(x: Array) -> Array:
        return (weights[:, None] @ cdf(x[:, :, None]))[:, :, 0] < wanted

    high = np.where(falls_short(low), high, low)  # a point mass at the lower end may reach the level
    # Positive outcomes can span many powers of ten, so their brackets are first halved in logs.
    for _ in range(_LOG_HALVINGS):
        floor = np.maximum(low, _TINY)
        if not (wide := (low >= 0) & (high > 1e3 * floor)).any():
            break
        middle = np.where(wide, np.sqrt(floor) * np.sqrt(np.abs(high)), low / 2 + high / 2)
        short = falls_short(middle)
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    width = high - low
    for _ in range(_HALVINGS):
        width = width / 2
        low = np.where(falls_short(low + width), low + width, low)
    return low + width / 2
