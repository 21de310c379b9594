"""Columns of text or of a categorical type: whether a predictor is one, and the order of its levels."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from emcore.data.cells import is_arrow, is_number, label, reads_as_number
from emcore.data.defaults import check_labels, holds_codes
from emcore.data.rows import Rows
from emcore.data.table import Table
from emcore.data.terms import Levels

_FEW_NUMBERS = 10


def holds_levels(table: Table, name: str) -> bool:
    """Numbers written as text stay numbers. So do those with a stray word, whose error shows the cell.

    A few whole numbers beside a word, as in "1", "2", "3+", are levels, and so are codes such as "007".
    """
    if (kind := table.kind(name)) != "text":
        return kind == "category"
    cells = table.some_cells(name)
    if any(is_number(type(cell)) for cell in cells):
        return False
    levels = table.labels(name)[1]
    numbers = [float(level) for level in levels if reads_as_number(level)]
    if 2 * sum(map(reads_as_number, cells)) <= len(cells) or holds_codes(cells):
        return True
    few = len(numbers) <= min(_FEW_NUMBERS, table.rows // 4) and all(own.is_integer() for own in numbers)
    return few and len(numbers) < len(levels)


def declared_levels(table: Table, name: str) -> list[str]:
    if table.kind(name) != "category":
        return []
    source = table.source(name)
    if type(source).__module__.startswith("polars"):
        source = source.to_arrow()
    if not is_arrow(source):
        return list(map(label, source.dtype.categories.tolist()))
    chunks = source.chunks if hasattr(source, "chunks") else [source]
    if not source.type.ordered and all(_is_as_met(chunk.indices.drop_null().unique()) for chunk in chunks):
        return []
    return [label(cell) for chunk in chunks for cell in chunk.dictionary.to_pylist()]


def _is_as_met(codes: Any) -> bool:
    """Whether the levels are listed as they first occur. An encoder does that, so nobody chose the order."""
    return codes.to_pylist() == list(range(len(codes)))


def ordered_levels(table: Table, name: str, seen: Iterable[str], first: Sequence[str] = ()) -> list[str]:
    """The `seen` levels, sorted: those listed `first`, then as the column's type declares, then numbers by
    size, then text."""
    declared = dict.fromkeys([*first, *declared_levels(table, name)])
    ranks = {level: rank for rank, level in enumerate(declared)}

    def key(level: str) -> tuple[int, float, str]:
        return ranks.get(level, len(ranks)), float(level) if reads_as_number(level) else float("inf"), level

    return sorted(seen, key=key)


def counted_levels(rows: Rows, name: str) -> list[str]:
    """The levels that a column has in the rows that count, in no particular order."""
    codes, levels = rows.table.labels(name)
    counts = np.bincount((rows.pick(codes) + 1) * (rows.weights[rows.slots] > 0))[1:]
    return [levels[code] for code in np.flatnonzero(counts)]


def predictor_levels(table: Table, names: Iterable[str], given: Levels | None) -> dict[str, list[str]]:
    """The levels of each named column that holds some, or that the spec has `given` some. Names that are no
    column are passed over."""
    found, given = {}, given or {}
    for name in names:
        if name in table and (name in given or holds_levels(table, name)):
            check_labels(table, name, weighted=False)
            found[name] = ordered_levels(table, name, table.labels(name)[1], given.get(name, ()))
    return found
