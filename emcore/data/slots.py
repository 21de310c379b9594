"""Where kernels find the rows: in slots, which are padded to whole vectors and, for a chain, interleaved."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from emcore import threads
from emcore.arrays import Array
from emcore.data.cells import LARGEST
from emcore.kernels.simd import LANES, STRIP, aligned

FEW_SLOTS, FEW_CELLS = 1056, 2**16
"""Up to so many, the fixed costs of a call outweigh its arithmetic."""
_CELLS_A_TASK = 2**16


def slots_for(rows: int) -> int:
    """An odd number of strips, so that the columns of a matrix fall into different cache sets."""
    return (-(-rows // STRIP) | 1) * STRIP


def new_slots(lines: int, slots: int) -> Array:
    """An uninitialised matrix. Aligning a small one would take longer than it saves in a pass or two."""
    return aligned(lines, slots) if slots > FEW_SLOTS else np.empty((lines, slots))


def side_by_side(columns: Sequence[Array] | Array) -> Array:
    """A copy as floats, columns × slots, with 0 for padding."""
    rows = len(columns[0])
    if rows <= FEW_SLOTS:
        stack = np.zeros((len(columns), slots_for(rows)))
        stack[:, :rows] = columns
        return stack
    stack, size = aligned(len(columns), slots_for(rows)), max(_CELLS_A_TASK // len(columns), FEW_SLOTS)
    stack[:, rows:] = 0.0

    def fill(start: int) -> None:
        """A few rows at a time, so that the columns of a row-major array are read from memory only once."""
        span = slice(start, min(start + size, rows))
        for line, column in zip(stack, columns, strict=True):
            line[span] = column[span]

    threads.each(fill, range(0, rows, size))
    return stack


def is_whole(stack: Array) -> bool:
    """Whether every cell is a number below `LARGEST`. In a small job BLAS is not held, so it is avoided."""
    if stack.shape[1] <= FEW_SLOTS:
        sizes = np.abs(stack)
        return bool(sizes.item(sizes.argmax()) < LARGEST)  # a NaN counts as the largest
    return bool(np.vdot(stack, stack) < LARGEST**2)


class Interleaving(NamedTuple):
    """A chain's chunk is cut into LANES stretches. Slot `step·LANES + lane` has row `step` of a stretch."""

    slots: Array  # of each row
    rows: Array  # in each slot


@lru_cache(32)
def interleaving(size: int) -> Interleaving:
    """Of a chunk of so many slots. The arrays are shared, so nobody may write to them."""
    numbers = np.arange(size)
    return Interleaving(numbers.reshape(-1, LANES).T.ravel(), numbers.reshape(LANES, -1).T.ravel())
