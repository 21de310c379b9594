"""Posteriors of independent rows, and probabilities from counts."""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import kernel
from emcore.kernels.elementary import exp, log, maximum
from emcore.kernels.simd import STRIP, if_less, load_strip, spread_strip, store, total

NEGLIGIBLE = -230.0
"""The log of a posterior that counts as 0. Smaller ones would fill the moments with slow subnormal floats."""
LEAST_PROBABILITY = 1e-30
"""EM multiplies probabilities, so one that reached 0 could never grow again."""
_OVERFLOWED = -1e300


@kernel
def normalise(
    scores: Array, priors: Array, weights: Array, start: int, log_sums: Array
) -> tuple[float, Array]:
    """Turn log-densities, components × rows, into weight·posterior in place.

    Writes each row's log-likelihood to `log_sums`. Returns their weighted sum, and each component's mass.
    """
    components, count = scores.shape
    log_priors, masses = np.empty(components), np.zeros((components, STRIP))
    for k in range(components):
        log_priors[k] = np.log(priors[k])
    log_likelihood = spread_strip(0.0)
    for r in range(0, count, STRIP):
        top = spread_strip(-1e308)
        for k in range(components):
            top = maximum(load_strip(scores, (k, r)) + log_priors[k], top)
        row_sum = spread_strip(0.0)
        for k in range(components):
            term = exp(load_strip(scores, (k, r)) + log_priors[k] - top, NEGLIGIBLE)
            store(scores, (k, r), term)
            row_sum += term
        weight = load_strip(weights, (start + r,))
        scale = weight / row_sum
        for k in range(components):
            share = load_strip(scores, (k, r)) * scale
            store(scores, (k, r), share)
            store(masses, (k, 0), load_strip(masses, (k, 0)) + share)
        own = log(row_sum) + top
        store(log_sums, (r,), own)
        log_likelihood += weight * own
    sums = np.empty(components)
    for k in range(components):
        sums[k] = total(load_strip(masses, (k, 0)))
    return total(log_likelihood), sums


@kernel
def subtract_peaks(densities: Array, peaks: Array) -> None:
    """Move each row's largest log-density to `peaks`, so that a huge one cannot swamp the priors' digits.

    One that overflowed becomes very low but finite.
    """
    for r in range(0, densities.shape[1], STRIP):
        top = spread_strip(_OVERFLOWED)
        for k in range(len(densities)):
            top = maximum(load_strip(densities, (k, r)), top)
        for k in range(len(densities)):
            store(densities, (k, r), maximum(load_strip(densities, (k, r)), spread_strip(_OVERFLOWED)) - top)
        store(peaks, (r,), top)


@kernel
def proportions(counts: Array, old: Array) -> Array:
    """Each line of `counts` over its sum. A line with no counts keeps `old`, and so does an exact 0."""
    out = old.copy()
    for i in range(counts.shape[0]):
        mass = 0.0
        for j in range(counts.shape[1]):
            mass += counts[i, j]
        for j in range(counts.shape[1]):
            if mass > 1e-50 and old[i, j] > 0.0:
                out[i, j] = max(counts[i, j] / mass, LEAST_PROBABILITY)
    return out


@kernel
def posterior_sums(responsibilities: Array, weights: Array, start: int) -> Array:
    """From weight·p, for each component: Σ weight·p, -Σ weight·p·ln p and Σ weight·p²."""
    sums = np.empty((3, len(responsibilities)))
    for k in range(len(responsibilities)):
        mass = entropy = square = spread_strip(0.0)
        for r in range(0, responsibilities.shape[1], STRIP):
            share = load_strip(responsibilities, (k, r))
            posterior = if_less(1e-200, share, share / load_strip(weights, (start + r,)), 1.0)
            mass += share
            entropy -= share * log(posterior)
            square += share * posterior
        sums[0, k], sums[1, k], sums[2, k] = total(mass), total(entropy), total(square)
    return sums
