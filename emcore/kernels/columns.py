"""Passes over one column, in which NaN marks a missing cell."""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import kernel
from emcore.kernels.elementary import maximum
from emcore.kernels.simd import STRIP, if_less, load_strip, spread_strip, store, total


@kernel
def summarise(values: Array, weights: Array) -> tuple[float, float, float, float]:
    """Of the cells present in rows of positive weight: mean, standard deviation, least and greatest."""
    mass = first = spread_strip(0.0)
    above = below = spread_strip(-np.inf)
    for r in range(0, len(values), STRIP):
        x = load_strip(values, (r,))
        weight = if_less(-np.inf, x, load_strip(weights, (r,)), 0.0)
        mass += weight
        first += if_less(0.0, weight, weight * x, 0.0)
        above = maximum(if_less(0.0, weight, x, -np.inf), above)
        below = maximum(if_less(0.0, weight, 0.0 - x, -np.inf), below)
    mean, second = total(first) / total(mass), spread_strip(0.0)
    for r in range(0, len(values), STRIP):
        offset, weight = load_strip(values, (r,)) - mean, load_strip(weights, (r,))
        second += if_less(0.0, weight * offset * offset, weight * offset * offset, 0.0)
    lanes = np.empty((2, STRIP))
    store(lanes, (0, 0), above)
    store(lanes, (1, 0), below)
    greatest, least = -np.inf, np.inf
    for lane in range(STRIP):
        greatest, least = max(greatest, lanes[0, lane]), min(least, -lanes[1, lane])
    return mean, np.sqrt(total(second) / total(mass)), least, greatest


@kernel
def rescale(values: Array, centre: float, scale: float) -> int:
    """values = (values - centre) / scale, with 0 for a missing cell. Returns how many those are."""
    missing = spread_strip(0.0)
    for r in range(0, len(values), STRIP):
        x = load_strip(values, (r,))
        missing += if_less(-np.inf, x, 0.0, 1.0)
        store(values, (r,), if_less(-np.inf, x, (x - centre) * (1.0 / scale), 0.0))
    return int(total(missing))
