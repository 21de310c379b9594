"""The most likely path of a chain."""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import kernel
from emcore.kernels.elementary import maximum
from emcore.kernels.simd import LANES, aligned, load, spread, store

_RESCALE_BELOW = -1e4
"""Scores that sink further are lifted back to 0, lest they lose the digits that later rows decide by."""


def viterbi(densities: Array, log_transition: Array, log_initial: Array, slots: Array, opens: Array) -> Array:
    """For the rows at `slots`. `log_transition` is (1 or all slots)×K×K. Last axes are padded to vectors.

    The forward pass keeps only each state's best score before the row's own density. The way back finds
    each predecessor again, which costs K a row where remembering them all would cost K². It may shift
    a row's `densities` by a constant.
    """
    # NumPy asks for huge pages and Numba does not, which on long series costs more than the recursion.
    scores, path = np.empty(len(slots) * len(densities) + LANES), np.empty(len(slots), np.int64)
    _decode(densities, log_transition, log_initial, slots, opens, scores, path)
    return path


@kernel
def _decode(
    densities: Array,
    log_transition: Array,
    log_initial: Array,
    slots: Array,
    opens: Array,
    scores: Array,
    path: Array,
) -> None:
    components, count = len(densities), len(slots)
    varying, width = len(log_transition) > 1, log_transition.shape[2]
    latest = aligned(2, width)  # read back at once, which a store across two cache lines would stall
    for row in range(count):
        now, slot, step = np.uint64(row % 2), np.uint64(slots[max(row - 1, 0)]), slots[row] * varying
        sources, top = np.uint64(0 if opens[row] else components), -np.inf
        for source in range(sources):
            top = max(latest[np.uint64(1) - now, source] + densities[source, slot], top)
        if top < _RESCALE_BELOW:
            for source in range(sources):
                densities[source, slot] -= top
        for first in range(0, components, LANES):
            best = load(log_initial, (first,)) if opens[row] else spread(-np.inf)
            for source in range(sources):
                score = latest[np.uint64(1) - now, source] + densities[source, slot]
                best = maximum(load(log_transition, (step, source, first)) + score, best)
            store(latest, (now, first), best)
            store(scores, (row * components + first,), best)
    state = np.uint64(0)
    for row in range(count - 1, -1, -1):
        linked = row + 1 < count and not opens[row + 1]
        here, slot = np.uint64(row * components), np.uint64(slots[row])
        step, most, leader = np.uint64(slots[row + 1] * varying if linked else 0), -np.inf, np.uint64(0)
        for k in range(np.uint64(components)):
            score = (
                scores[here + k] + densities[k, slot] + (log_transition[step, k, state] if linked else 0.0)
            )
            leader, most = np.uint64(k) if score > most else leader, max(score, most)
        state = leader
        path[row] = leader
