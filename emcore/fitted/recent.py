"""A short cut for small tables that come one after another, as in a stream or a service.

Binding a model to a few rows takes longer than scoring them. So a table of the same shape as a recent one
takes over all that was made for that, and only the numbers are new.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from emcore.data.slots import is_whole, side_by_side
from emcore.data.table import Table
from emcore.fitted.decoded import Decoded

_MOST_SHAPES = 8


class _Binding(NamedTuple):
    decoded: Decoded
    sources: list[str]  # the caller's name for each of the model's columns


def _shape(table: Table, state: Any) -> tuple[Any, ...] | None:
    """All that the binding depends on. None if it may depend on the cells too."""
    layout = table.layout
    if not table.is_small or layout.index or layout.omitted or state not in ("new", "initial"):
        return None
    return state, table.rows, layout.unnamed, *table.names


class RecentShapes:
    def __init__(self) -> None:
        self._bindings: dict[tuple[Any, ...] | None, _Binding] = {}

    def remember(self, given: Table, state: Any, decoded: Decoded) -> None:
        """Only a table that has the model's outcomes, complete, and nothing else."""
        design, table = decoded.design, decoded.table
        if design.inputs or design.presample or decoded.notes or decoded.kept or decoded.absent:
            return
        shape, stack = _shape(given, state), table.stacked(design.numeric)
        if shape and stack is not None and len(stack) == len(table.names) and decoded.with_values(stack):
            if len(self._bindings) >= _MOST_SHAPES:
                self._bindings.clear()
            sources = [given.names[table.names.index(name)] for name in design.numeric]
            table.forget_sources()
            self._bindings[shape] = _Binding(replace(decoded), sources)

    def decode(self, given: Table, state: Any) -> Decoded | None:
        """None unless the table is like a recent one, and its cells are all finite numbers."""
        if (binding := self._bindings.get(_shape(given, state))) is None:
            return None
        columns = [given.cells(name) for name in binding.sources]
        if not {own.dtype.kind for own in columns} <= {*"fiub"} or not is_whole(
            stack := side_by_side(columns)
        ):
            return None
        return binding.decoded.with_values(stack)
