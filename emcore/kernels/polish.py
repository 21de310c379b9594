"""Levenberg-Marquardt on a few rows, for trying many first guesses of a formula's parameters.

After each step the parameters that enter linearly are fitted anew, which straightens the curved valleys
between them and the rest (variable projection).
"""

from typing import NamedTuple

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import kernel, subroutine
from emcore.kernels.formula import Program, moments, squares

LEAST_DAMPING = 1e-11
"""It keeps a step finite along directions that change nothing, such as the scale of a Hammerstein model."""


class Fitting(NamedTuple):
    """A formula as a least-squares problem, in coefficients = parameters / units."""

    residual: Program
    slopes: Program  # the mean's derivatives, and then the residual
    units: Array
    factors: Array  # from the outputs of `slopes` to standardised units
    linear: Array  # whether each parameter is among those in which the mean is affine


@kernel
def damped(sums: Array, coefficients: Array, damping: float) -> tuple[Array, Array, Array]:
    """From the moments of (slopes, residual): damped normal equations with a unit diagonal, and the scales.

    Damping holds back each coefficient by its own curvature and, where that has vanished, by its size.
    """
    components, size = coefficients.shape
    gram, gradient = np.empty((components, size, size)), np.empty((components, 1, size))
    scales = np.empty((components, size))
    for k in range(components):
        for i in range(size):
            floor = damping * sums[k, size, size] / (1 + coefficients[k, i] ** 2)
            scales[k, i] = 1 / np.sqrt(sums[k, i, i] * (1 + LEAST_DAMPING + damping) + floor + 1e-280)
            gradient[k, 0, i], gram[k, i, i] = sums[k, size, i] * scales[k, i], 1.0
            for j in range(i):
                gram[k, i, j] = gram[k, j, i] = sums[k, i, j] * scales[k, i] * scales[k, j]
    return gram, gradient, scales


@subroutine
def _stepped(sums: Array, coefficients: Array, damping: float, free: Array) -> Array:
    """One line of coefficients after a step in the `free` ones, by Gauss-Jordan elimination."""
    grams, gradients, scales = damped(sums, coefficients, damping)
    gram, gradient, out = grams[0], gradients[0, 0], coefficients.copy()
    for pivot in range(len(free)):
        for i in range(len(free)):
            if free[pivot] and i != pivot:
                factor = gram[i, pivot] / gram[pivot, pivot]
                gradient[i] -= factor * gradient[pivot]
                for j in range(pivot, len(free)):
                    gram[i, j] -= factor * gram[pivot, j]
    for i in range(len(free)):
        if free[i]:
            out[0, i] += gradient[i] / gram[i, i] * scales[0, i]
    return out


@subroutine
def _raw(coefficients: Array, units: Array) -> Array:
    out = coefficients.copy()
    for j in range(len(units)):
        out[0, j] *= units[j]
    return out


@kernel
def polish(fitting: Fitting, lines: Array, weights: Array, candidates: Array, rounds: int) -> Array:
    """Improve each line of `candidates` in place. Returns their sums of squares, infinite where undefined."""
    losses, everything = np.full(len(candidates), np.inf), np.ones(len(fitting.linear), np.bool_)
    first, rows = np.int64(0), lines.shape[1]
    for c in range(len(candidates)):
        best = trial = candidates[c : c + 1].copy()
        sums, damping = np.empty((1, 1, 1)), 1e-2
        for _ in range(rounds + 1):
            raw = _raw(trial, fitting.units)
            own = moments(fitting.slopes, lines, first, rows, raw, fitting.factors, weights)
            trial = _stepped(own, trial, np.float64(0), fitting.linear)
            raw = _raw(trial, fitting.units)
            loss = squares(fitting.residual, lines, first, rows, raw, weights)[0]
            if loss < losses[c]:
                done = rounds == 0 or (loss > losses[c] * (1 - 1e-4) and damping < 1e-3)
                best, losses[c], damping = trial, loss, damping / 6
                if done:
                    break
                sums = moments(fitting.slopes, lines, first, rows, raw, fitting.factors, weights)
            elif losses[c] == np.inf or damping > 1e4 or loss < losses[c] * (1 + 1e-9):
                break
            else:
                damping = max(10 * damping, 1e-5)
            trial = _stepped(sums, best, damping, everything)
        for j in range(len(everything)):
            candidates[c, j] = best[0, j]
    return losses
