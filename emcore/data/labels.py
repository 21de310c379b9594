"""The column of `labels`: each row's component, where it is known."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emcore.arrays import Array
from emcore.data.levels import ordered_levels
from emcore.data.rows import UNKNOWN, Rows
from emcore.errors import InputError
from emcore.notes import Note, note

Level = str | float | bool


class Labelled(NamedTuple):
    rows: Rows
    levels: list[Level]  # of the first components
    notes: list[Note]


def labelled(rows: Rows, name: str, unusable: Array | None) -> Labelled:
    """The rows with their `known` components. The labels of `unusable` rows are passed over.

    The levels are those of the rows that count. Blank text is no label.
    """
    codes, names = rows.table.labels(name)
    codes = rows.pick(codes)
    seen = np.flatnonzero(np.bincount((codes + 1) * (rows.weights[rows.slots] > 0))[1:])
    levels = ordered_levels(rows.table, name, (names[code] for code in seen if names[code].strip()))
    if not levels:
        raise InputError(f"Column {name!r} has no label in any row that counts.", "labels")
    place = {level: k for k, level in enumerate(levels)}
    known = np.array([*(place.get(own, UNKNOWN) for own in names), UNKNOWN], np.int32)[codes]
    if unusable is not None:
        known[unusable] = UNKNOWN
    notes = []
    if levels[:2] == ["-1", "0"]:
        message = f"The label -1 in {name!r} was taken for a class. If it means unknown, mark it as missing."
        notes.append(note("label_minus_one", message))
    kind = rows.table.kind_of_cells(name)
    return Labelled(replace(rows, known=known), [_as_given(own, kind) for own in levels], notes)


def _as_given(level: str, kind: str) -> Level:
    """Numbers and bools stay what they are, so that a predicted label equals the cell that it stands for."""
    if kind == "bool":
        return level == "true"
    if kind != "number" or level.endswith("inf"):
        return level
    return int(level) if level.lstrip("-").isdecimal() else float(level)
