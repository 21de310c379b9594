"""Weighted k-means from greedy k-means++ seeds, for starts."""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel
from emcore.kernels.products import cross
from emcore.kernels.simd import STRIP, Vector, if_less, load_strip, spread_strip, store, total


@inline
def _distance(features: Array, r: int, centre: Array) -> Vector:
    distance = spread_strip(0.0)
    for j in range(len(features)):
        offset = load_strip(features, (j, r)) - centre[j]
        distance += offset * offset
    return distance


@kernel
def _seeds(features: Array, weights: Array, draws: Array) -> Array:
    """For each centre, draw several rows by their squared distance so far, and keep the best."""
    size, slots = features.shape
    centres, trial = np.zeros((len(draws), size)), np.empty(size)
    nearest, mass = np.full(slots, 1e100), 0.0
    for r in range(slots):
        mass += weights[r] * nearest[r]
    for k in range(len(draws)):
        least = np.inf
        for draw in draws[k, : draws.shape[1] if k else 1]:
            row, left = 0, draw * mass - weights[0] * nearest[0]
            while left >= 0 and row < slots - 1:
                row += 1
                left -= weights[row] * nearest[row]
            for j in range(size):
                trial[j] = features[j, row]
            spread = spread_strip(0.0)
            for r in range(0, slots, STRIP):
                new, old = _distance(features, r, trial), load_strip(nearest, (r,))
                spread += if_less(new, old, new, old) * load_strip(weights, (r,))
            if total(spread) < least:
                least = total(spread)
                for j in range(size):
                    centres[k, j] = trial[j]
        for r in range(0, slots, STRIP):
            new, old = _distance(features, r, centres[k]), load_strip(nearest, (r,))
            store(nearest, (r,), if_less(new, old, new, old))
        mass = least
    return centres


@kernel
def kmeans(features: Array, weights: Array, draws: Array, rounds: int) -> Array:
    """weight × membership, clusters × slots. `draws` are uniform numbers, clusters × trials."""
    centres = _seeds(features, weights, draws)
    members, masses = np.empty((len(centres), len(weights))), np.empty(len(centres))
    for done in range(rounds + 1):
        for r in range(0, len(weights), STRIP):
            least, label = spread_strip(np.inf), spread_strip(0.0)
            for k in range(len(centres)):
                distance = _distance(features, r, centres[k])
                label, least = if_less(distance, least, k, label), if_less(distance, least, distance, least)
            for k in range(len(centres)):
                store(
                    members, (k, r), if_less((label - k) * (label - k), 0.5, load_strip(weights, (r,)), 0.0)
                )
        if done == rounds:
            break
        sums, moved = cross(members, features, 0, len(weights)), 0.0
        for k in range(len(centres)):
            mass = spread_strip(0.0)
            for r in range(0, len(weights), STRIP):
                mass += load_strip(members, (k, r))
            masses[k] = total(mass)
            for j in range(len(features) if masses[k] > 0 else 0):
                moved += (sums[k, j] / masses[k] - centres[k, j]) ** 2
                centres[k, j] = sums[k, j] / masses[k]
        if moved < 1e-4:
            break
    return members


@kernel
def likeliest(probabilities: Array) -> Array:
    """The argmax over components, for each slot, as floats."""
    out = np.empty(probabilities.shape[1])
    for r in range(0, len(out), STRIP):
        most, label = spread_strip(-np.inf), spread_strip(0.0)
        for k in range(len(probabilities)):
            share = load_strip(probabilities, (k, r))
            label, most = if_less(most, share, k, label), if_less(most, share, share, most)
        store(out, (r,), label)
    return out
