"""Telling a collapsed component from real structure."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from emcore.arrays import Array
from emcore.covariance.structure import Covariance

_FEW_ROWS = 8
"""A component is small if it has no more than this many rows beyond those that fix its parameters."""
_NARROW = 0.1
_FAR_MORE_OFTEN = 4


class Health(IntEnum):
    SOUND = 0
    REPEATED_VALUE = 1
    COLLAPSED = 2


def diagnose(
    structure: Covariance,
    covariances: Array,
    spare_rows: Array,
    residuals: Callable[[int], Array],
    weights: Array,
) -> Array:
    """Each component's health. `residuals(k)` is outcomes × slots, NaN where missing.

    Collapsed is a component at the floor, or one that is both small and narrow; either alone is sound.
    But a value that repeats far more often than its neighbours deserves its component.
    """
    health = np.full(len(covariances), Health.SOUND)
    on_floor = structure.floor_directions(covariances)
    for k, small in enumerate((spare_rows < _FEW_ROWS).tolist()):
        if len(directions := on_floor[k]):
            own = residuals(k)
            real = not small and all(_repeats(structure, direction, own, weights) for direction in directions)
            health[k] = Health.REPEATED_VALUE if real else Health.COLLAPSED
        elif small and structure.narrowest(covariances, k) < _NARROW**2:
            health[k] = Health.COLLAPSED
    return health


def _repeats(structure: Covariance, direction: Array, residuals: Array, weights: Array) -> bool:
    """Whether far more rows lie on the component than on the values next to it.

    On a rounding grid those are one step away. Without one, they are the nearest two on each side.
    """
    involved = np.abs(direction) > 1e-3
    steps = np.rint((direction / np.sqrt(12 * structure.floors))[involved] @ residuals[involved])
    present = (weights > 0) & ~np.isnan(steps)
    values, inverse = np.unique(steps[present], return_inverse=True)
    counts, own = np.bincount(inverse, weights[present]), np.searchsorted(values, 0)
    near = (
        np.abs(values) <= 1
        if structure.spread.rounding[involved].any()
        else np.abs(np.arange(len(values)) - own) <= 2
    )
    return bool(counts[values == 0].sum() > _FAR_MORE_OFTEN * counts[near & (values != 0)].max(initial=1))
