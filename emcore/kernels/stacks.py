"""A regime's half of an iteration, for many runs in one call.

Run g has the components from bounds[g] up to bounds[g + 1]. In place, `densities` become responsibilities
and, with `update`, the regime's parameters take their M-step. Each run's log-likelihood is returned.
"""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.chain import backward, forward, smooth
from emcore.kernels.compile import inline, kernel
from emcore.kernels.mixture import normalise, proportions
from emcore.kernels.products import cross
from emcore.kernels.simd import LANES, aligned


@kernel
def _set_proportions(counts: Array, probabilities: Array) -> None:
    new = proportions(counts, probabilities)
    for i in range(new.shape[0]):
        for j in range(new.shape[1]):
            probabilities[i, j] = new[i, j]


@inline
def _most_components(bounds: Array) -> int:
    most = 0
    for g in range(len(bounds) - 1):
        most = max(most, bounds[g + 1] - bounds[g])
    return most


@kernel
def step_mixtures(densities: Array, bounds: Array, weights: Array, priors: Array, update: bool) -> Array:
    log_likelihoods, row_terms = np.empty(len(bounds) - 1), aligned(1, densities.shape[1])[0]
    for g in range(len(log_likelihoods)):
        own = priors[bounds[g] : bounds[g + 1]]
        log_likelihoods[g], masses = normalise(
            densities[bounds[g] : bounds[g + 1]], own, weights, np.int64(0), row_terms
        )
        if update:
            _set_proportions(masses.reshape((1, -1)), own.reshape((1, -1)))
    return log_likelihoods


@kernel
def step_chains(
    densities: Array,
    bounds: Array,
    links: Array,
    openings: Array,
    weights: Array,
    initials: Array,
    transitions: Array,
    update: bool,
) -> Array:
    """`transitions` holds each run's matrix, flattened, end to end."""
    slots, most, first, no = densities.shape[1], _most_components(bounds), 0, np.bool_(False)
    log_likelihoods, row_terms, ones = np.empty(len(bounds) - 1), aligned(1, slots)[0], np.ones(most)
    all_filtered, all_evidence, exits = (
        aligned(most, slots + LANES),
        aligned(most, slots),
        aligned(most, LANES),
    )
    for g in range(len(log_likelihoods)):
        size = bounds[g + 1] - bounds[g]
        own, initial = densities[bounds[g] : bounds[g + 1]], initials[bounds[g] : bounds[g + 1]]
        transition = transitions[first : first + size * size].reshape((size, size))
        filtered, evidence = all_filtered[:size], all_evidence[:size]
        forward(own, transition, initial, links, initial, no, filtered, evidence, row_terms)
        backward(transition, links, filtered, evidence, ones[:size], no, own, exits[:size])
        log_likelihoods[g], opening = smooth(links, openings, weights, filtered, row_terms, evidence, own)
        if update:
            steps = cross(filtered, evidence, np.int64(0), slots)
            for i in range(size):
                for j in range(size):
                    steps[i, j] *= transition[i, j]
            _set_proportions(steps, transition)
            _set_proportions(opening.reshape((1, -1)), initial.reshape((1, -1)))
        first += size * size
    return log_likelihoods
