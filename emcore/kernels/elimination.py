"""The exact step of small weighted least-squares problems with one target, by Gaussian elimination.

A system is stored as its upper triangle, with its right side as one more column.
"""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel
from emcore.kernels.sweeps import OWN, SHARED


@inline
def _eliminate(system: Array, first: int, stop: int) -> None:
    """These unknowns from the equations after them. One whose pivot is lost to rounding stays at 0."""
    size = len(system)
    for j in range(first, stop):
        system[j, j] = 1 / system[j, j] if system[j, j] > 0 else 0.0
        for i in range(j + 1, size):
            factor = system[j, i] * system[j, j]
            for m in range(np.uint64(i), np.uint64(size + 1)):
                system[i, m] -= factor * system[j, m]


@inline
def _substitute(system: Array, first: int, stop: int, solution: Array) -> None:
    size = len(system)
    for j in range(stop - 1, first - 1, -1):
        rest = system[j, size]
        for m in range(j + 1, size):
            rest -= system[j, m] * solution[m]
        solution[j] = rest * system[j, j]


@kernel
def solve_runs(
    gram: Array, gradient: Array, precisions: Array, roles: Array, bounds: Array, damping: float
) -> Array:
    """The step, K×1×P. The components from bounds[i] to bounds[i + 1] are a run, and share its shared terms.

    Each component's own terms are eliminated first, and what is left of the shared ones is then summed.
    """
    order, own, size = np.empty(len(roles), np.int64), 0, 0
    for role in (OWN, SHARED):
        own = size
        for j in range(len(roles)):
            if roles[j] == role:
                order[size] = j
                size += 1
    step, systems, solution = np.zeros(gradient.shape), np.empty((len(gram), size, size + 1)), np.empty(size)
    for run in range(len(bounds) - 1):
        common = np.zeros((size, size + 1))
        for k in range(bounds[run], bounds[run + 1]):
            system = systems[k]
            for i in range(size):
                for j in range(i, size):
                    system[i, j] = gram[k, order[i], order[j]]
                system[i, i] += damping * size * system[i, i] + 1e-100
                system[i, size] = gradient[k, 0, order[i]]
            _eliminate(system, 0, own)
            for i in range(own, size):
                for j in range(i, size + 1):
                    common[i, j] += precisions[k, 0, 0] * system[i, j]
        _eliminate(common, own, size)
        _substitute(common, own, size, solution)
        for k in range(bounds[run], bounds[run + 1]):
            _substitute(systems[k], 0, own, solution)
            for i in range(size):
                step[k, 0, order[i]] = solution[i]
    return step
