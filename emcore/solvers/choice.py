"""What `solver: auto` takes for a linear regression."""

import numpy as np

from emcore.data.matrix import Matrix

_PROBED_TERMS = 96


def _ease(matrix: Matrix, terms: int, components: int) -> float:
    """A guess at the least eigenvalue of a component's regressors, from a few runs of neighbouring terms."""
    runs = np.linspace(0, terms - _PROBED_TERMS // 4, 4).astype(int)
    lines = np.unique(runs[:, None] + np.arange(_PROBED_TERMS // 4))
    stride = max(1, matrix.rows.width // 2000) | 1
    block = matrix.values[lines, ::stride][:, matrix.rows.weights[::stride] > 0]
    if block.shape[1] < 4 * len(lines):
        return 0.0
    least = np.linalg.eigvalsh(block @ block.T / block.shape[1])[0]
    # Sampling alone lowers the least eigenvalue of p terms on n rows by the factor (1 - √(p/n))².
    probe, whole = len(lines) / block.shape[1], terms * components / matrix.rows.count
    return float(least / (1 - np.sqrt(probe)) ** 2 * max(0.0, 1 - np.sqrt(whole)) ** 2)


def quickest(matrix: Matrix, terms: int, components: int) -> str:
    """The quicker solver. `em` costs in proportion to terms², and `do-em` to terms / the least eigenvalue."""
    return "do-em" if terms >= 200 and terms * _ease(matrix, terms, components) >= 25 else "em"
