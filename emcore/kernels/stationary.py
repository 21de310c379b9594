"""The stationary distribution π of a transition matrix A, and the M-step of a chain that starts from it."""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import kernel, subroutine
from emcore.kernels.mixture import proportions

_TINY = 1e-100


@subroutine
def _eliminated(transition: Array) -> tuple[Array, Array]:
    """Censor the states from the last down, the GTH way: with no subtraction, no digits are lost."""
    work, leaving = transition + _TINY, np.zeros(len(transition))
    for last in range(len(work) - 1, 0, -1):
        for j in range(last):
            leaving[last] += work[last, j]
        for i in range(last):
            work[i, last] /= leaving[last]
            for j in range(last):
                work[i, j] += work[i, last] * work[last, j]
    return work, leaving


@kernel
def stationary(transition: Array) -> Array:
    work, shares = _eliminated(transition)[0], np.zeros(len(transition))
    shares[0] = 1.0
    for j in range(1, len(work)):
        for i in range(j):
            shares[j] += shares[i] * work[i, j]
        scale = 1 / (1 + shares[j])
        for i in range(j + 1):
            shares[i] *= scale
    return shares


@kernel
def effective_counts(steps: Array, first: Array, transition: Array) -> Array:
    """The gradient in ln A of Σ steps·ln A + Σ first·ln π, up to what the rows' sums take out.

    The second term adds πᵢ·Aᵢⱼ·(vⱼ - (A·v)ᵢ), where (I - A)·v = first/π - Σ first.
    """
    size, shares, (work, leaving) = len(first), stationary(transition), _eliminated(transition)
    right, v, series = np.empty(size), np.zeros(size), 0.0
    for i in range(size):
        series += first[i]
    for i in range(size):
        right[i] = first[i] / shares[i] - series
    for last in range(size - 1, 0, -1):
        for i in range(last):
            right[i] += work[i, last] * right[last]
    for i in range(1, size):
        for j in range(i):
            right[i] += work[i, j] * v[j]
        v[i] = right[i] / leaving[i]
    counts = steps.copy()
    for i in range(size):
        for j in range(size):
            for other in range(size):
                counts[i, j] += shares[i] * transition[i, j] * transition[i, other] * (v[j] - v[other])
    return counts


@subroutine
def _objective(steps: Array, first: Array, transition: Array) -> float:
    value, shares = 0.0, stationary(transition)
    for i in range(len(first)):
        value += first[i] * np.log(shares[i] + _TINY)
        for j in range(len(first)):
            value += steps[i, j] * np.log(transition[i, j] + _TINY)
    return value


@kernel
def improve_transition(steps: Array, first: Array, transition: Array) -> Array:
    """Move towards the normalised effective counts, whose fixed point is the maximum, while that gains."""
    value, size = _objective(steps, first, transition), len(first)
    for _ in range(50):
        counts, trial, length = effective_counts(steps, first, transition), transition.copy(), 1.0
        for _ in range(30):
            for i in range(size):
                mass = _TINY
                for j in range(size):
                    mass += steps[i, j]
                for j in range(size):
                    towards = length * (counts[i, j] / max(mass, 1e-9) - transition[i, j])
                    trial[i, j] = max(transition[i, j] + towards, 1e-3 * transition[i, j])
            trial = proportions(trial, transition)
            gain = _objective(steps, first, trial) - value
            if gain >= 0:
                transition, value = trial, value + gain
                break
            length *= 0.4
        if gain < 1e-10:
            break
    return transition
