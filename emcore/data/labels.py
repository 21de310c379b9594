"""The column of `labels`: each row's component, where it is known."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from emcore.data.levels import counted_levels, ordered_levels
from emcore.data.rows import UNKNOWN, Rows
from emcore.data.terms import Variable
from emcore.errors import InputError
from emcore.notes import Note, note

Level = str | float | bool


class Labelled(NamedTuple):
    rows: Rows
    levels: list[Level]  # of the first components
    notes: list[Note]


def labelled(rows: Rows, name: str, needed: Sequence[Variable]) -> Labelled:
    """The rows with their `known` components. A row that lacks a `needed` variable has none.

    The levels are those of the rows that count. Blank text is no label.
    """
    levels = ordered_levels(rows.table, name, filter(str.strip, counted_levels(rows, name)))
    if not levels:
        raise InputError(f"Column {name!r} has no label in any row that counts.", "labels")
    notes = []
    if levels[:2] == ["-1", "0"]:
        message = f"The label -1 in {name!r} was taken for a class. If it means unknown, mark it as missing."
        notes.append(note("label_minus_one", message))
    kind = rows.table.kind_of_cells(name)
    rows = rows.changed(partial(_with_known, name, levels, needed))
    return Labelled(rows, [_as_given(own, kind) for own in levels], notes)


def _with_known(name: str, levels: Sequence[str], needed: Sequence[Variable], rows: Rows) -> Rows:
    (codes, names), place = rows.table.labels(name), {level: k for k, level in enumerate(levels)}
    known = np.array([*(place.get(own, UNKNOWN) for own in names), UNKNOWN], np.int32)[rows.pick(codes)]
    if (unusable := rows.lacking(needed)) is not None:
        known[unusable] = UNKNOWN
    return replace(rows, known=known)


def _as_given(level: str, kind: str) -> Level:
    """A level in its column's own type, so that a predicted label equals the cell that it stands for."""
    if kind == "bool":
        return level == "true"
    if kind != "number" or level.endswith("inf"):
        return level
    return int(level) if level.lstrip("-").isdecimal() else float(level)
