"""The inner loops of GD-EM and DO-EM.

Each improves a step (K×T×P) for K weighted least-squares problems with `gradient` XᵀW·r. `roles[j]` is
FIXED, OWN or SHARED. A shared coefficient couples the problems, each weighted by its noise precision.
Each loop ends after `limit` rounds, or once a round gains under `enough` times the total so far.
"""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel, summing_kernel
from emcore.kernels.simd import STRIP, load_strip, spread_strip, store, total

FIXED, OWN, SHARED = 0, 1, 2
_EMPTY = 1e-50


@inline
def _coordinate_step(slopes: Array, curvatures: Array, precisions: Array, shared: bool, out: Array) -> float:
    """out[k, t] = Σ w·x·r / Σ w·x² for one term, pooled if it is shared. Returns twice the gain."""
    components, outcomes = slopes.shape
    gain = 0.0
    for t in range(outcomes):
        slope = curvature = 0.0
        for k in range(components if shared else 0):
            curvature += precisions[k, t, t] * curvatures[k]
            for s in range(outcomes):
                slope += precisions[k, t, s] * (slopes[k, s] - (out[k, s] * curvatures[k] if s < t else 0.0))
        for k in range(components):
            if not shared:
                slope, curvature = slopes[k, t], curvatures[k]
            out[k, t] = slope / curvature if curvature > _EMPTY else 0.0
            gain += precisions[k, t, t] * curvatures[k] * out[k, t] ** 2
    return gain


@inline
def _move(gram: Array, k: int, t: int, j: int, change: float, step: Array, gradient: Array) -> None:
    step[k, t, j] += change
    for m in range(np.uint64(gram.shape[1])):
        gradient[k, t, m] -= change * gram[k, j, m]


@kernel
def sweep_gram(
    gram: Array, gradient: Array, precisions: Array, roles: Array, limit: int, enough: float
) -> Array:
    """DO sweeps, one coefficient at a time, with the residual's products kept up to date through XᵀWX."""
    components, outcomes, terms = gradient.shape
    step, gradient = np.zeros(gradient.shape), gradient.copy()
    slopes, changes = np.empty((components, outcomes)), np.empty((components, outcomes))
    curvatures, gained = np.empty(components), 0.0
    for _ in range(limit):
        gain = 0.0
        for j in range(terms):
            if roles[j] == FIXED:
                continue
            for k in range(components):
                curvatures[k] = gram[k, j, j]
                for t in range(outcomes):
                    slopes[k, t] = gradient[k, t, j]
            gain += _coordinate_step(slopes, curvatures, precisions, roles[j] == SHARED, changes)
            for k in range(components):
                for t in range(outcomes):
                    _move(gram, k, t, j, changes[k, t], step, gradient)
        gained += gain
        if gain <= enough * gained:
            break
    return step


@kernel
def sweep_rows(
    values: Array,
    weights: Array,
    residuals: Array,
    precisions: Array,
    roles: Array,
    limit: int,
    enough: float,
) -> Array:
    """DO sweeps on the rows themselves, with no P×P matrix. Updates `residuals` (K×T×slots) in place."""
    components, outcomes, slots = residuals.shape
    step, ones = np.zeros((components, outcomes, len(roles))), np.ones(slots)
    slopes, changes = np.empty((components, outcomes)), np.empty((components, outcomes))
    curvatures, gained = np.empty(components), 0.0
    for _ in range(limit):
        gain = 0.0
        for j in range(len(roles)):
            if roles[j] == FIXED:
                continue
            term = values[j - 1] if j else ones
            for k in range(components):
                for t in range(outcomes):
                    slope = curvature = spread_strip(0.0)
                    for r in range(0, slots, STRIP):
                        x = load_strip(term, (r,))
                        weighted = x * load_strip(weights, (k, r))
                        slope += weighted * load_strip(residuals, (k, t, r))
                        curvature += weighted * x
                    slopes[k, t], curvatures[k] = total(slope), total(curvature)
            gain += _coordinate_step(slopes, curvatures, precisions, roles[j] == SHARED, changes)
            for k in range(components):
                for t in range(outcomes):
                    change = changes[k, t]
                    step[k, t, j] += change
                    for r in range(0, slots, STRIP):
                        moved = load_strip(residuals, (k, t, r)) - change * load_strip(term, (r,))
                        store(residuals, (k, t, r), moved)
        gained += gain
        if gain <= enough * gained:
            break
    return step


@summing_kernel
def descend(
    gram: Array, gradient: Array, precisions: Array, roles: Array, largest: Array, limit: int, enough: float
) -> Array:
    """Gradient steps of length 1 / λmax, on the own coefficients and on the shared ones in turn."""
    components, outcomes, terms = gradient.shape
    step, gradient, changes = np.zeros(gradient.shape), gradient.copy(), np.empty(gradient.shape)
    slopes, column, gained = np.empty((components, outcomes)), np.empty((components, outcomes)), 0.0
    for _ in range(limit):
        gain = 0.0
        for role in (OWN, SHARED):
            # Of several coupled outcomes, each may take only its share of the step.
            bound = largest if role == OWN or outcomes == 1 else largest * outcomes
            for j in range(terms):
                if roles[j] == role:
                    for k in range(components):
                        for t in range(outcomes):
                            slopes[k, t] = gradient[k, t, j]
                    gain += _coordinate_step(slopes, bound, precisions, role == SHARED, column)
                    for k in range(components):
                        for t in range(outcomes):
                            changes[k, t, j] = column[k, t]
            for j in range(terms):
                for k in range(components if roles[j] == role else 0):
                    for t in range(outcomes):
                        _move(gram, k, t, j, changes[k, t, j], step, gradient)
        gained += gain
        if gain <= enough * gained:
            break
    return step
