"""A short cut for small tables that come one after another, as in a stream or a service.

Binding a model to a few rows takes longer than scoring them. So it is bound once to a blank table of that
shape, and each real one brings only its numbers.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from emcore.data.slots import is_whole, side_by_side, slots_for
from emcore.data.table import Table
from emcore.errors import InputError
from emcore.fitted.decoded import Decoded
from emcore.model.design import Design

_MOST_SHAPES = 12


class _Binding(NamedTuple):
    blank: Decoded
    order: list[int] | None  # where the table has each of the model's columns; None if in their own order


class RecentShapes:
    """It serves tables that have the model's outcomes, as finite numbers, and nothing else."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._can_serve = not (design.inputs or design.presample or design.needs.labels)
        self._bindings: dict[tuple[Any, ...], _Binding | None] = {}

    def decode(self, table: Table, state: Any, in_full: Callable[[Table, Any], Decoded]) -> Decoded | None:
        """What `in_full` would give, or None if this table needs the long way."""
        layout, fits = table.layout, table.is_small and len(table.names) == len(self._design.numeric)
        if (
            not (self._can_serve and fits)
            or layout.index
            or layout.omitted
            or state not in ("new", "initial")
        ):
            return None
        # In a mixture, blank rows at the end change no answer, so one binding serves several lengths.
        rows = table.rows if self._design.ordered else slots_for(table.rows)
        if (binding := self._bindings.get(shape := (state, rows, layout.unnamed, *table.names), ...)) is ...:
            if len(self._bindings) >= _MOST_SHAPES:
                self._bindings.clear()
            binding = self._bindings[shape] = self._bound(table, rows, state, in_full)
        if binding is None or (columns := table.plain_columns()) is None:
            return None
        stack = side_by_side(columns) if binding.order is None else side_by_side(columns)[binding.order]
        return binding.blank.with_values(stack, table.rows) if is_whole(stack) else None

    def _bound(
        self, like: Table, rows: int, state: str, in_full: Callable[[Table, Any], Decoded]
    ) -> _Binding | None:
        try:
            blank = in_full(Table(dict.fromkeys(like.names, np.ones(rows)), like.layout), state)
        except InputError:  # the long way says what is wrong, if anything is
            return None
        numeric, stack = self._design.numeric, blank.table.stacked(self._design.numeric)
        if stack is None or blank.notes or blank.kept:
            return None
        if blank.with_values(stack, rows) is None:
            self._can_serve = False
            return None
        position = {name: j for j, name in enumerate(blank.table.names)}
        return _Binding(blank, None if blank.table.names == numeric else [position[own] for own in numeric])
