"""Work on each component's small matrices, where NumPy's cost per call would exceed the arithmetic."""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import summing_kernel
from emcore.kernels.products import mirror

CANCELLED = 1e-13
"""A sum of squares below this share of the one it was subtracted from is rounding. The next step finds it."""


@summing_kernel
def _cholesky(matrix: Array, less: Array, root: Array) -> bool:
    """root·rootᵀ = matrix - diag(less). False if that is not positive definite."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for m in range(np.uint64(j)):
                rest -= root[i, m] * root[j, m]
            if j < i:
                root[i, j] = rest / root[j, j]
            elif rest > less[i]:
                root[i, i] = np.sqrt(rest - less[i])
            else:
                return False
    return True


@summing_kernel
def whiten(covariances: Array, constant: float) -> tuple[Array, Array]:
    """L⁻¹ for each Σ = L·Lᵀ, and constant - ½·ln |Σ|, which is NaN if Σ is not positive definite."""
    components, size, _ = covariances.shape
    whiteners, offsets = np.zeros(covariances.shape), np.empty(components)
    root, nothing = np.zeros((size, size)), np.zeros(size)
    for k in range(components):
        offsets[k] = constant if _cholesky(covariances[k], nothing, root) else np.nan
        for i in range(size):
            offsets[k] -= np.log(root[i, i])
            whiteners[k, i, i] = 1.0 / root[i, i]
            for j in range(i):
                factor = root[i, j] / root[i, i]
                for m in range(np.uint64(j + 1)):
                    whiteners[k, i, m] -= factor * whiteners[k, j, m]
    return whiteners, offsets


@summing_kernel
def residual_scatter(moments: Array, step: Array) -> Array:
    """Σ w·r·rᵀ after the coefficients move by `step` (K×T×P), from the moments of (terms, r) before."""
    components, outcomes, terms = step.shape
    scatter, left = np.empty((components, outcomes, outcomes)), np.empty(terms)
    for k in range(components):
        for t in range(outcomes):
            for j in range(terms):
                moved = 0.0
                for m in range(terms):
                    moved += moments[k, j, m] * step[k, t, m]
                left[j] = moments[k, terms + t, j] - moved
            for s in range(t + 1):
                value = moments[k, terms + t, terms + s]
                for j in range(terms):
                    value -= step[k, t, j] * moments[k, terms + s, j] + left[j] * step[k, s, j]
                scatter[k, t, s] = value
            scatter[k, t, t] = max(scatter[k, t, t], CANCELLED * moments[k, terms + t, terms + t])
    mirror(scatter)
    return scatter


@summing_kernel
def log_determinants(matrices: Array) -> Array:
    """NaN for a matrix that is not positive definite."""
    logs, root, nothing = np.zeros(len(matrices)), np.ones(matrices.shape[1:]), np.zeros(matrices.shape[1])
    for k in range(len(matrices)):
        logs[k] = 0.0 if _cholesky(matrices[k], nothing, root) else np.nan
        for i in range(len(root)):
            logs[k] += 2 * np.log(root[i, i])
    return logs


@summing_kernel
def not_above(matrices: Array, diagonal: Array) -> Array:
    """For each matrix, whether it fails to exceed the diagonal one in some direction."""
    failed, root = np.empty(len(matrices), np.bool_), np.empty(matrices.shape[1:])
    for k in range(len(matrices)):
        failed[k] = not _cholesky(matrices[k], diagonal, root)
    return failed


@summing_kernel
def covariances_from(
    scatter: Array, masses: Array, old: Array, floors: Array, bounds: Array
) -> tuple[Array, Array]:
    """scatter / mass, and the components that are not above the floors. An empty one keeps the old.

    Those from one of the `bounds` up to the next share a covariance. Without any bounds, none do.
    """
    components, size, _ = scatter.shape
    out, root, low, count = np.zeros(scatter.shape), np.empty((size, size)), np.empty(components, np.int64), 0
    for g in range(len(bounds) - 1 if len(bounds) else components):
        first, stop = (bounds[g], min(bounds[g + 1], components)) if len(bounds) else (g, g + 1)
        mass = 0.0
        for k in range(first, stop):
            mass += masses[k]
            for i in range(size):
                for j in range(np.uint64(i + 1)):
                    out[first, i, j] += scatter[k, i, j]
        for i in range(size):
            for j in range(np.uint64(i + 1)):
                out[first, i, j] = out[first, i, j] / mass if mass > 1e-50 else old[first, i, j]
        above = _cholesky(out[first], floors, root)
        for k in range(first, stop):
            for i in range(size if k > first else 0):
                for j in range(np.uint64(i + 1)):
                    out[k, i, j] = out[first, i, j]
            low[count], count = k, count + (not above)
    mirror(out)
    return out, low[:count]


@summing_kernel
def move_means(moments: Array, means: Array) -> tuple[Array, Array, Array]:
    """The weighted means (K×T×1), the scatter about them, and the masses, from moments about `means`."""
    step, moved, masses = np.zeros(means.shape), means.copy(), np.empty(len(means))
    for k in range(len(means)):
        masses[k] = moments[k, 0, 0]
        for t in range(means.shape[1] if masses[k] > 1e-50 else 0):
            step[k, t, 0] = moments[k, 1 + t, 0] / masses[k]
            moved[k, t, 0] += step[k, t, 0]
    return moved, residual_scatter(moments, step), masses


@summing_kernel
def cholesky_entries(covariances: Array, rows: Array, columns: Array) -> Array:
    """These entries of each Cholesky factor, end to end, with logs on the diagonal. NaN if there is none."""
    size = covariances.shape[1]
    entries, root, nothing = np.empty((len(covariances), len(rows))), np.zeros((size, size)), np.zeros(size)
    for k in range(len(covariances)):
        exists = _cholesky(covariances[k], nothing, root)
        for e in range(len(rows)):
            entry = root[rows[e], columns[e]] if exists else np.nan
            entries[k, e] = np.log(entry) if rows[e] == columns[e] else entry
    return entries.reshape(-1)
