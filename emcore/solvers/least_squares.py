"""Classical EM: the exact M-step, Δ = G⁻¹·g."""

import numpy as np

from emcore import threads
from emcore.arrays import Array
from emcore.kernels.elimination import solve_runs
from emcore.solvers.problem import OWN, SHARED, LeastSquares

_DAMPING = 1e-13
"""Makes a singular G solvable. It shortens the step and not the coefficients, so the optimum stays put."""
_LARGE = 100


def solve_damped(matrices: Array, right: Array) -> Array:
    """Solve a stack of positive semidefinite systems."""
    damped = matrices.copy()
    diagonals = np.einsum("kii->ki", damped)
    diagonals += _DAMPING * len(damped[0]) * diagonals + 1e-100
    if len(damped[0]) < _LARGE:
        return np.linalg.solve(damped, right)
    from scipy.linalg import solve_triangular  # only large problems pay for the import

    def by_cholesky(k: int) -> Array:
        root = np.linalg.cholesky(damped[k])
        half = solve_triangular(root, right[k], lower=True, check_finite=False)
        return solve_triangular(root, half, lower=True, trans="T", check_finite=False)

    return np.array(threads.each(by_cholesky, range(len(damped))))


def is_small(outcomes: int, terms: int) -> bool:
    """Whether NumPy's cost for each call would exceed the arithmetic, so that a kernel takes the step."""
    return outcomes == 1 and terms < _LARGE


def exact_step(problem: LeastSquares) -> Array:
    if is_small(*problem.gradient.shape[1:]):
        bounds = problem.groups.bounds if problem.groups else np.array([0, len(problem.gram)])
        return solve_runs(problem.gram, problem.gradient, problem.precisions, problem.roles, bounds, _DAMPING)
    gram, gradient = problem.gram, problem.gradient.transpose(0, 2, 1)
    if (problem.roles == OWN).all():
        return np.ascontiguousarray(solve_damped(gram, gradient).transpose(0, 2, 1))
    own, shared = np.flatnonzero(problem.roles == OWN), np.flatnonzero(problem.roles == SHARED)
    outcomes, step = gradient.shape[2], np.zeros(problem.gradient.shape)
    coupling = gram[:, own[:, None], shared]
    solved = solve_damped(gram[:, own[:, None], own], np.concatenate([gradient[:, own], coupling], axis=2))
    alone, response = solved[:, :, :outcomes], solved[:, :, outcomes:]
    # With the own terms eliminated, what is left couples the components through their precisions.
    left_gram = gram[:, shared[:, None], shared] - coupling.transpose(0, 2, 1) @ response
    left_gradient = gradient[:, shared] - coupling.transpose(0, 2, 1) @ alone
    size = len(shared) * outcomes
    system = np.einsum("kab,kts->atbs", left_gram, problem.precisions).reshape(1, size, size)
    right = (left_gradient @ problem.precisions).sum(axis=0).reshape(1, size, 1)
    common = solve_damped(system, right).reshape(len(shared), outcomes)
    step[:, :, shared] = common.T
    step[:, :, own] = (alone - response @ common).transpose(0, 2, 1)
    return step
