"""The M-step of covariances that share their volume, their shape or their orientation.

Each is Σ = axes·diag(variances)·axesᵀ, in units in which no variance may go below 1. The components from one
of the `bounds` up to the next are those of one run.
"""

from math import atan2, cos, exp, hypot, log, sin

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, summing_kernel

_MOST_STEPS = 500
_SETTLED = 1e-9


@inline
def _equal_shapes(squares: Array, masses: Array, volumes: Array, shape: Array, out: Array) -> None:
    """variances = volume[k]·shape[d], each the best for the other in turn."""
    components, size = squares.shape
    for k in range(components):
        volumes[k] = 1.0
    for _ in range(_MOST_STEPS):
        smallest, least, mass, change = np.inf, np.inf, 0.0, 0.0
        for k in range(components):
            smallest, mass = min(smallest, volumes[k]), mass + masses[k]
        for d in range(size):
            total = 0.0
            for k in range(components):
                total += squares[k, d] / volumes[k]
            shape[d] = max(total / mass, 1 / smallest)
            least = min(least, shape[d])
        for k in range(components):
            total = 0.0
            for d in range(size):
                total += squares[k, d] / shape[d]
            volume = max(total / (size * masses[k]), 1 / least)
            change, volumes[k] = max(change, abs(volume / volumes[k] - 1)), volume
        if not change > _SETTLED:
            break
    for k in range(components):
        for d in range(size):
            out[k, d] = volumes[k] * shape[d]


@inline
def _equal_volumes(squares: Array, masses: Array, divisors: Array, out: Array) -> None:
    """variances = squares / divisor[k], or 1 if that is more, with the same product in each component.

    At the best product the divisors sum to the mass. Newton's method finds its log, from below.
    """
    components, size = squares.shape
    mass, level = 0.0, 0.0
    for k in range(components):
        mass, divisors[k] = mass + masses[k], 0.0
        for d in range(size):
            out[k, d] = log(max(squares[k, d], 1e-300))
    for _ in range(_MOST_STEPS):
        total, slope = 0.0, 0.0
        for k in range(components):
            cut, above = -np.inf, size + 1
            while True:  # fewer and fewer variances stay above the floor, until the rest agree
                logs, count = 0.0, 0
                for d in range(size):
                    if out[k, d] >= cut:
                        logs, count = logs + out[k, d], count + 1
                if count in (0, above):
                    break
                cut, above = max(cut, (logs - level) / count), count
            divisors[k] = exp(cut)
            total, slope = total + divisors[k], slope + divisors[k] / above
        step = log(total / mass) * total / slope
        if not step > 1e-12:
            break
        level += step
    for k in range(components):
        for d in range(size):
            out[k, d] = max(squares[k, d] / divisors[k], 1.0)


@summing_kernel
def shared_variances(squares: Array, masses: Array, bounds: Array, equal_volumes: bool) -> Array:
    """The likeliest variances, K×T, with equal volumes or else with equal shapes.

    `squares` are the weighted sums of squared residuals along the axes.
    """
    out, by_component, by_axis = np.empty(squares.shape), np.empty(len(masses)), np.empty(squares.shape[1])
    for g in range(len(bounds) - 1):
        own = slice(bounds[g], bounds[g + 1])
        if equal_volumes:
            _equal_volumes(squares[own], masses[own], by_component, out[own])
        else:
            _equal_shapes(squares[own], masses[own], by_component, by_axis, out[own])
    return out


@inline
def _turn_rows(matrix: Array, i: int, j: int, c: float, s: float) -> None:
    for m in range(matrix.shape[1]):
        first, second = matrix[i, m], matrix[j, m]
        matrix[i, m], matrix[j, m] = c * first + s * second, c * second - s * first


@summing_kernel
def turn_axes(axes: Array, scatter: Array, variances: Array, bounds: Array) -> None:
    """One Jacobi sweep: turn each pair of axes by the angle that most raises the likelihood.

    The components between two `bounds` share a matrix of `axes`, with an axis in each row. `scatter` is
    K×T×T along those axes. Both are updated in place.
    """
    size, precisions = axes.shape[1], 1 / variances
    for g in range(len(bounds) - 1):
        for i in range(size):
            for j in range(i):
                # Turned by θ, the misfit is a constant plus along·cos 2θ + across·sin 2θ.
                along, across, misfit = 0.0, 0.0, 0.0
                for k in range(bounds[g], bounds[g + 1]):
                    contrast = precisions[k, i] - precisions[k, j]
                    along += contrast * 0.5 * (scatter[k, i, i] - scatter[k, j, j])
                    across += contrast * scatter[k, i, j]
                    misfit += precisions[k, i] * scatter[k, i, i]
                if along <= 0 and across * across <= -1e-22 * along * misfit:
                    continue
                if not hypot(along, across) > 1e-13 * misfit:
                    continue
                angle = 0.5 * atan2(-across, -along)
                c, s = cos(angle), sin(angle)
                _turn_rows(axes[g], i, j, c, s)
                for k in range(bounds[g], bounds[g + 1]):
                    _turn_rows(scatter[k], i, j, c, s)
                    _turn_rows(scatter[k].T, i, j, c, s)
