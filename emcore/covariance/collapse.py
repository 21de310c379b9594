"""Telling a degenerate component from real structure.

A density has no bound on discrete data. Three rules keep it from winning on that account:

1. No variance goes below the floor that its column's rounding sets (`Spread`).
2. A component that rests on the floor is degenerate, unless its value is a class of its own, or its column
   has only two or three values. So is one that is both small and narrow (`diagnose`).
3. Fits are ranked as if no rounded value were worth more than the probability of its cell (`excess`).

Where ties at uneven steps, such as logs of counts, leave no sound fit, the floor is raised (`coarsened`).
"""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from emcore.arrays import Array
from emcore.covariance.spread import Spread
from emcore.covariance.structure import AT_FLOOR, Covariance
from emcore.data.grid import CLASS_SHARE, FAR_MORE_OFTEN
from emcore.parameters.groups import Groups

_FEW_ROWS = 8
"""A component is small if it has no more than this many rows beyond those that fix its parameters."""
_NARROW = 0.1
"""Its spread in some direction, as a share of the pooled spread."""


class Health(IntEnum):
    SOUND = 0
    REPEATED_VALUE = 1  # sound too: it holds a value that is a class of its own
    HEAPED = 2  # on any other value that many rows have
    COLLAPSED = 3  # on a few rows


def diagnose(
    structure: Covariance,
    covariances: Array,
    sizes: Array,
    groups: Groups,
    fixing: int,
    residuals: Callable[[int], Array],
    weights: Array,
) -> Array:
    """Each component's health. So many rows are `fixing` its parameters exactly.

    `residuals(k)` is outcomes × slots, NaN where missing.
    """
    health, totals = np.zeros(len(sizes), np.int8), groups.totals(sizes)
    small = (totals if structure.pooled else sizes) < fixing + _FEW_ROWS
    if small.any():
        pooled = groups.pooled(covariances, sizes)
        health[small] = Health.COLLAPSED * structure.below(
            covariances[small] - _NARROW**2 * pooled[small], 0.0
        )
    discrete = structure.spread.discrete
    for k in np.flatnonzero(structure.at_floor(covariances) & (health == Health.SOUND)).tolist():
        rare = sizes[k] < CLASS_SHARE * totals[k]
        if (small[k] or rare) and not discrete.any():
            health[k] = Health.COLLAPSED if small[k] else Health.HEAPED
            continue
        directions = structure.floor_directions(covariances[k])
        if np.isnan(sizes[k]) or np.isnan(directions).any():  # its matrix cannot even be inverted
            health[k] = Health.COLLAPSED
            continue
        if not len(directions := directions[directions**2 @ discrete < 0.9]):
            continue
        if small[k] or rare:
            health[k] = Health.COLLAPSED if small[k] else Health.HEAPED
        else:
            own = residuals(k)
            apart = all(_stands_apart(structure, direction, own, weights) for direction in directions)
            health[k] = Health.REPEATED_VALUE if apart else Health.HEAPED
    return health


def _stands_apart(structure: Covariance, direction: Array, residuals: Array, weights: Array) -> bool:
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
        if structure.spread.steps[involved].any()
        else np.abs(np.arange(len(values)) - own) <= 2
    )
    return bool(counts[values == 0].sum() > FAR_MORE_OFTEN * counts[near & (values != 0)].max(initial=1))


def excess(spread: Spread, means: Array, variances: Array) -> Array:
    """For a row of each component: by how much density × step overstates the probability of its cells.

    `means` and `variances` are components × outcomes. A normal that is narrower than half a step has its rows
    on two neighbouring values, and no law gives those more than minus their entropy.
    """
    cells = variances / spread.steps**2
    if not (coarse := cells < 0.25).any():
        return np.zeros(len(means))
    places = (means - spread.origins) / spread.steps
    lesser = np.where(
        variances < AT_FLOOR * spread.least, np.abs(places - np.rint(places)), 0.5 - np.sqrt(0.25 - cells)
    )
    lesser = np.maximum(lesser, 1e-300)
    entropy = -lesser * np.log(lesser) - (1 - lesser) * np.log1p(-lesser)
    density = -0.5 * (np.log(2 * np.pi * cells) + np.minimum(lesser * (1 - lesser) / cells, 1))
    return np.where(coarse, np.maximum(density + entropy, 0), 0).sum(axis=1)
