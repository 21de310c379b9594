"""The most likely path of a chain, by `extend_paths` on one chunk after another, and then `trace_back`."""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import kernel
from emcore.kernels.elementary import maximum
from emcore.kernels.simd import REGISTER, aligned, if_less, load_register, spread_register, store

_RESCALE_BELOW = -1e4
"""Scores that sink further are lifted back to 0, lest they lose the digits that later rows decide by."""
_index = np.uint64
"""An index that cannot be negative spares Numba a check at each use."""


def padded_logs(transition: Array, initial: Array) -> Array:
    """The `log_steps` of `extend_paths`, from transitions that are K×K or K×K×slots."""
    size, steps = len(initial), transition.reshape(len(initial), len(initial), -1)
    padded = np.ones((1 + steps.shape[2], size, -(-size // REGISTER) * REGISTER))
    padded[0, :, :size], padded[1:, :, :size] = initial, steps.transpose(2, 0, 1)
    return np.log(padded, out=padded)


@kernel
def extend_paths(
    densities: Array, log_steps: Array, slots: Array, opens: Array, scores: Array, predecessors: Array
) -> None:
    """Moves on `scores`, those of the best path into each state, and fills `predecessors`, rows × K.

    `log_steps[0]` leads from the end of one series to the start of the next, so all series make one path.
    The other matrices are the transitions: one for all slots, or one for each.
    """
    components, varying = _index(len(densities)), _index(len(log_steps) > 2)
    best = aligned(2, log_steps.shape[2])  # each state's score before its density, and where that came from
    for row in range(_index(len(opens))):
        slot = _index(slots[row])
        step = _index(0) if opens[row] else _index(1) + slot * varying
        for first in range(0, len(densities), REGISTER):
            most, leader, number = spread_register(-np.inf), spread_register(0.0), spread_register(0.0)
            for source in range(components):
                score = load_register(log_steps, (step, source, first)) + scores[source]
                leader, most = if_less(most, score, number, leader), maximum(score, most)
                number += 1.0
            store(best, (0, first), most)
            store(best, (1, first), leader)
        top = -np.inf
        for k in range(components):
            scores[k], predecessors[row, k] = best[0, k] + densities[k, slot], np.int32(best[1, k])
            top = scores[k] if scores[k] > top else top
        if top < _RESCALE_BELOW:
            for k in range(components):
                scores[k] = best[0, k] + (densities[k, slot] - top)


@kernel
def trace_back(predecessors: Array, last: int, path: Array) -> int:
    """Fills the `path` that ends in the state `last`. Returns the state before its first row."""
    state = _index(last)
    for row in range(len(path) - 1, -1, -1):
        path[_index(row)] = state
        state = _index(predecessors[_index(row), state])
    return np.int64(state)  # type: ignore[return-value]
