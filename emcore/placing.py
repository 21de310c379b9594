"""From values by slot back to the rows of the user's table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.rows import Rows


@dataclass(frozen=True)
class Placing:
    """The table's first `count` rows are the user's. Those with no answer get -1, NaN or None."""

    rows: Rows
    count: int

    def __call__(self, by_slot: Array, unanswered: Array | None = None) -> Array:
        slots = self.rows.slots
        by_row = by_slot[..., slots] if isinstance(slots, slice) else by_slot.take(slots, -1, mode="clip")
        return self.in_order(by_row, unanswered)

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
