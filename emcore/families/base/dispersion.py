"""The M-steps of the gamma's shape and the negative binomial's dispersion, for columns and regressions."""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.stirling import log_gamma_terms

LEAST_SHAPE, MOST_SHAPE = 1e-4, 1e12
LEAST_DISPERSION = 1e-6
POISSON_LIMIT = 1e6
"""A dispersion θ stops at this multiple of the largest count, where μ²/θ adds next to nothing to μ."""


def best_shapes(gaps: Array) -> Array:
    """Solves ln a - ψ(a) = gap for a matrix, by Newton's method in 1/a from a close guess (Minka 2002)."""
    s = np.maximum(gaps, 0.25 / MOST_SHAPE)
    shapes = (3 - s + np.sqrt((s - 3) ** 2 + 24 * s)) / (12 * s)
    for _ in range(3):
        _, slopes, curvatures = log_gamma_terms(shapes)
        shapes = shapes / (1 - (slopes - s) / (shapes * curvatures))
    return np.clip(shapes, LEAST_SHAPE, MOST_SHAPE)


def stepped_dispersions(
    dispersions: Array,
    means: Array,
    masses: Array,
    slopes: Array,
    curvatures: Array,
    most: float,
    share: float,
) -> Array:
    """A `share` of a Newton step, from `slopes` θ·∂/∂θ and `curvatures` θ²·∂²/∂θ² of the log-likelihood.

    The step is in v = 1/θ + 1/μ, the variance over μ², and would be exact if the counts were normal. It
    reaches the Poisson limit, and leaves it, at once, where one in ln θ would crawl.
    """
    excess = means / (means + dispersions)  # the share of v that is 1/θ
    least = 0.05 * masses * np.minimum(dispersions, 1) * excess**2 + 1e-300
    change = -slopes / np.maximum(2 * slopes * (excess - 1) - curvatures, least)  # of 1/θ, relative to it
    factors = 1 + share * np.clip(change, -0.75 / excess, 10 / excess)
    return np.clip(dispersions / np.maximum(factors, dispersions / most), LEAST_DISPERSION, most)
