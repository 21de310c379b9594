"""The M-step of factor analysis, from the sums that `factor_pass` collects.

It regresses each row's noise ε on (1, f). It also fits the mean and covariance of f, and folds those into μ
and Λ (Liu, Rubin and Wu 1998): without that, EM crawls wherever the factors are well determined.
"""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel


@inline
def _cholesky(moments: Array, doubts: Array, root: Array) -> None:
    """Fills `root` with L, where L·Lᵀ is one component's mean of (1, f)·(1, f)ᵀ."""
    size, mass = len(root), doubts[0, -1] + 1e-50
    for i in range(size):
        for j in range(i + 1):
            entry = moments[i, j - size] + (doubts[(i - 1) * (size - 1) + j, -1] if j else 0.0)
            entry = (entry + (1e-50 if i == j else 0.0)) / mass
            for m in range(j):
                entry -= root[i, m] * root[j, m]
            root[i, j] = np.sqrt(entry) if i == j else entry / root[j, j]


@kernel
def factor_step(
    moments: Array, squares: Array, doubts: Array, means: Array, loadings: Array, noise: Array
) -> tuple[Array, Array, Array, Array]:
    """The new means and loadings, the expected sums of (1, f)·εᵀ (K×(1+q)×D), and three more as K×3×D:

    the sums of ε² after the step, of the share of each ε's variance that its row reveals, and of 1. A missing
    cell's ε is independent of all else, so its row reveals none of it.
    """
    components, columns, q = loadings.shape
    new_means, new_loadings = np.empty((components, columns)), np.empty((components, columns, q))
    products, sums = np.empty((components, 1 + q, columns)), np.empty((components, 3, columns))
    root, change = np.empty((1 + q, 1 + q)), np.empty(1 + q)
    for k in range(components):
        _cholesky(moments[k], doubts[k], root)
        mass = doubts[k, 0, -1]
        for d in range(columns):
            seen = min(d, doubts.shape[2] - 1)
            revealed, explained = doubts[k, 0, seen], 0.0
            for i in range(1 + q):
                pull = 0.0  # V·λ, where the cell is present
                if i:
                    for j in range(q):
                        pull += doubts[k, 1 + (i - 1) * q + j, seen] * loadings[k, d, j]
                    revealed -= pull * loadings[k, d, i - 1] / noise[k, d]
                products[k, i, d] = moments[k, i, d] - pull
                entry = products[k, i, d] / (mass + 1e-50)
                for j in range(i):
                    entry -= root[i, j] * change[j]
                change[i] = entry / root[i, i]
                explained += change[i] * change[i]
                entry = change[i] + (0.0 if i else means[k, d] * root[0, 0])
                for j in range(max(i, 1), 1 + q):
                    entry += loadings[k, d, j - 1] * root[j, i]
                if i:
                    new_loadings[k, d, i - 1] = entry
                else:
                    new_means[k, d] = entry
            sums[k, 0, d] = squares[k, d] + (mass - revealed) * noise[k, d] - mass * explained
            sums[k, 1, d], sums[k, 2, d] = revealed, mass
    return new_means, new_loadings, products, sums
