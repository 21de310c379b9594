"""What a full M-step would gain, by conjugate gradients: no inverse, and no matrix but as a product."""

from collections.abc import Callable

import numpy as np

from emcore.arrays import Array
from emcore.solvers.problem import SHARED, pooled


def attainable_gain(
    times_gram: Callable[[Array], Array],
    gradient: Array,
    curvatures: Array,
    precisions: Array,
    roles: Array,
    patience: int,
) -> float:
    """`times_gram(Δ)` is Δ·G, and `curvatures` (K×P) is G's diagonal or near it.

    It stops when the residual has fallen by a factor that leaves no gain worth having, or `patience` ends.
    """
    scales = pooled(np.einsum("ktt->kt", precisions)[:, :, None] * curvatures[:, None, :], roles) + 1e-100
    once = np.where(roles == SHARED, 1 / len(gradient), 1.0)  # every component holds a copy of a shared term
    residual = pooled(precisions @ gradient, roles)
    direction = residual / scales
    size = first = float((residual * direction * once).sum())
    gained = 0.0
    for _ in range(patience):
        if size <= 1e-16 * first:
            break
        bent = pooled(precisions @ times_gram(direction), roles)
        curvature = float((direction * bent * once).sum())
        if curvature <= 1e-13 * float((direction**2 * scales * once).sum()):
            break
        gained += 0.5 * size**2 / curvature
        residual = residual - size / curvature * bent
        size, before = float((residual**2 / scales * once).sum()), size
        direction = residual / scales + size / before * direction
        if size < 1e-9 and size < 1e-2 * first:
            break
    return gained
