"""Rows grouped into series."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.table import Table


@dataclass(frozen=True)
class Series:
    """Series `s` has the positions bounds[s] to bounds[s + 1]; `order` gives each position's table row."""

    names: list[str | None]
    bounds: Array
    order: Array | None = None  # None where the table is in this order already

    @classmethod
    def of(cls, table: Table, sequence: str | None) -> "Series":
        """With each series' rows in the table's order."""
        if sequence is None:
            return cls([None], np.array([0, table.rows]))
        codes, levels = table.labels(sequence)
        if codes.min() < 0:
            raise table.cell_error("every row needs the name of its series.", sequence, codes.argmin())
        order = None if (codes[1:] >= codes[:-1]).all() else np.argsort(codes, kind="stable")
        return cls(list(levels), np.concatenate([[0], np.bincount(codes).cumsum()]), order)

    def sorted_by(self, values: Array) -> "Series":
        """With each series' rows in the order of a table column."""
        rows = self.table_rows(np.arange(self.bounds[-1]))
        return Series(self.names, self.bounds, rows[np.lexsort((values[rows], self.members()))])

    def table_rows(self, positions: Any) -> Any:
        return positions if self.order is None else self.order[positions]

    def members(self) -> Array:
        """For each position, the number of its series."""
        return np.repeat(np.arange(len(self.names)), np.diff(self.bounds))

    def ages(self) -> Array:
        """For each position, how many rows of its series come before it."""
        return np.arange(self.bounds[-1]) - np.repeat(self.bounds[:-1], np.diff(self.bounds))

    def neighbours(self, present: Array | None = None) -> tuple[Array, Array]:
        """The table rows before and after each step within a series, passing over those not `present`."""
        rows, members = self.table_rows(np.arange(self.bounds[-1])), self.members()
        if present is not None:
            rows, members = rows[present[rows]], members[present[rows]]
        within = members[1:] == members[:-1]
        return rows[:-1][within], rows[1:][within]
