"""From a table to the rows of a design, in the order of their series."""

from abc import ABC, abstractmethod

from emcore.data.rows import Rows
from emcore.data.series import Series
from emcore.data.table import Table
from emcore.data.weights import WeightKind
from emcore.model.design import Design
from emcore.notes import Note


def arranged(table: Table, design: Design, sequence: str | None, time: str | None) -> tuple[Rows, list[Note]]:
    series, notes = design.series(table, sequence, time)
    return design.rows(table, series if design.ordered else Series.of(table, None)), notes


class Glimpse(Table, ABC):
    """Some rows of a table that lies in partitions: enough to tell what its columns hold."""

    @abstractmethod
    def excerpt(self, design: Design, kind: WeightKind | None) -> tuple[Rows, list[Note]] | None:
        """Weighted rows that stand for the `whole`. None if the table is so small that this is all of it."""
