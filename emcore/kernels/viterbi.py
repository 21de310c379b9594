"""The most likely path of a chain."""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import kernel
from emcore.kernels.elementary import maximum
from emcore.kernels.simd import LANES, load, spread, store


@kernel
def viterbi(densities: Array, log_transition: Array, log_initial: Array, slots: Array, opens: Array) -> Array:
    """For the rows at `slots`. `log_transition` is (1 or all slots) × K × (K padded to whole vectors).

    The forward pass keeps only each state's best score before the row's own density. The way back finds
    each predecessor again, which costs K a row where remembering them all would cost K².
    """
    components, count = len(densities), len(slots)
    scores, path = np.empty(count * components + LANES), np.empty(count, np.int64)
    varying = len(log_transition) > 1
    for row in range(count):
        here = np.uint64(row * components)
        if opens[row]:
            for k in range(np.uint64(components)):
                scores[here + k] = log_initial[k]
            continue
        before, slot, step = here - np.uint64(components), np.uint64(slots[row - 1]), slots[row] * varying
        for first in range(0, components, LANES):
            best = spread(-np.inf)
            for source in range(np.uint64(components)):
                score = scores[before + source] + densities[source, slot]
                best = maximum(load(log_transition, (step, source, first)) + score, best)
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
            if score > most:
                most, leader = score, k
        state = leader
        path[row] = leader
    return path
