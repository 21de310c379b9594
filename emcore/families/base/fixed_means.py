"""The M-step of normal means of which some are fixed."""

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.families.base.normal import NormalNoise


def with_fixed_means(
    emission: NormalNoise, parameters: Parameters, means: Array, scatter: Array, masses: Array
) -> tuple[Array, Array]:
    """From the weighted means (K×D×1) and the scatter about them, to the best means under the present
    covariances, and the scatter about those.

    A free mean is the expected value of its column, given that the others are at their fixed means.
    """
    if (held := emission.held.get("coefficients")) is None:
        return means, scatter
    structure, covariances = emission.covariance, parameters["covariances"]
    shifts, free = held.imposed(means) - means, np.resize(~held.mask, means.shape)
    if not structure.diagonal and (partly := free.any(axis=(1, 2)) & ~free.all(axis=(1, 2))).any():
        precisions, own = structure.precisions(covariances[partly]), free[partly]
        system = np.where(own & own.transpose(0, 2, 1), precisions, np.eye(means.shape[1]))
        shifts[partly] -= np.linalg.solve(system, own * (precisions @ shifts[partly]))
    squares = shifts**2 if scatter.shape[2] == 1 else shifts * shifts.transpose(0, 2, 1)
    return means + shifts, scatter + masses[:, None, None] * squares
