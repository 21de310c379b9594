"""From values by slot back to the rows of the user's table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from emcore import threads
from emcore.arrays import Array
from emcore.data.rows import Chunk, Rows
from emcore.kernels.simd import LANES


@dataclass(frozen=True)
class RowOrder:
    """The table's first `count` rows are the user's. Those with no answer get -1, NaN or None."""

    rows: Rows
    count: int

    def __call__(self, by_slot: Array, unanswered: Array | None = None) -> Array:
        slots = self.rows.slots
        if isinstance(slots, slice):
            return self.in_order(by_slot[..., slots], unanswered)
        by_row = np.empty(by_slot.shape, by_slot.dtype)

        def unweave(chunk: Chunk) -> None:
            stretches = by_slot[..., chunk.span].reshape(*by_slot.shape[:-1], -1, LANES).swapaxes(-1, -2)
            by_row[..., chunk.span].reshape(stretches.shape, copy=False)[:] = stretches

        threads.each(unweave, self.rows.chunks)
        return self.in_order(by_row[..., : self.rows.count], unanswered)

    def in_order(self, by_row: Array, unanswered: Array | None = None) -> Array:
        """For values that are in the order of time already."""
        rows = self.rows
        blank: Any = {"i": -1, "f": np.nan}.get(by_row.dtype.kind)
        if unanswered is not None:
            by_row = np.where(unanswered, blank, by_row)
        if rows.positions is None and rows.series.order is None:
            return by_row
        whole = np.full((*by_row.shape[:-1], rows.table.rows), blank, by_row.dtype)
        whole[..., rows.pick(np.arange(rows.table.rows))] = by_row
        return whole[..., : self.count]
