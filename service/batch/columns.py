"""Gives the blocks of a file the types that its whole columns have.

One late cell can change how a column is read: 2.5 among integers, 13/02/2024 among dates in doubt, 007
among numbers. So each block is read behind some witnesses, which are at first the column's first cells. A
block that changes how the witnesses are read adds to them, and the file is then gone through again.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emcore.errors import InputError
from service.batch.spool import LINE, Spool
from service.files.columns import ColumnReader
from service.files.report import Report

WITNESSES = 1000  # as many as the reader itself looks at first
#: Of all columns together. Two spellings may clash that no one block has, such as the codes 1.1 and 1.10.
DISTINCT_CELLS = 200_000

#: A column as it was read, or why it could not be. Later cells may clear up the doubt.
Reading: TypeAlias = pa.ChunkedArray | InputError


def _alike(one: Reading, other: Reading) -> bool:
    if isinstance(one, InputError) or isinstance(other, InputError):
        return type(one) is type(other)
    return one.type == other.type and one.equals(other[: len(one)])


class _Column:
    """Its methods take tables of two columns: cells, and their lines."""

    def __init__(self, reader: ColumnReader, name: str, first: pa.Table, most_distinct: int) -> None:
        options = replace(reader.options, text=tuple({name} & set(reader.options.text)))
        self._reader, self._name = replace(reader, options=options), name
        self._distinct = first.schema.empty_table() if first[0].type == pa.string() else None
        self._most_distinct = most_distinct
        self._witnesses = first.schema.empty_table()
        self._add_witnesses(first.drop_null()[:WITNESSES])

    def _read(self, cells: pa.Table, report: Report) -> Reading:
        both = pa.concat_tables([self._witnesses, cells])
        report.lines = both[LINE].to_numpy()
        try:
            return self._reader.read([both[0]], [self._name], report)[0]
        except InputError as error:
            return error

    def _add_witnesses(self, cells: pa.Table) -> None:
        self._witnesses = pa.concat_tables([self._witnesses, cells.take(np.arange(len(cells)))])  # a copy
        self._reading = self._read(cells[:0], Report())

    @property
    def witnesses(self) -> int:
        return len(self._witnesses)

    def _changes_reading(self, cells: pa.Table) -> bool:
        return not _alike(self._reading, self._read(cells, Report()))

    def _learn_from(self, cells: pa.Table) -> None:
        while len(cells) > WITNESSES:
            halves = cells[: len(cells) // 2], cells[len(cells) // 2 :]
            if (half := next(filter(self._changes_reading, halves), None)) is None:
                break
            cells = half
        self._add_witnesses(cells)

    def read(self, cells: pa.Table, report: Report) -> Reading:
        while not _alike(self._reading, reading := self._read(cells, draft := Report())):
            self._learn_from(cells)
        report.notices += draft.notices
        if self._distinct is not None:
            seen = pa.concat_tables([self._distinct, cells])
            if len(distinct := pc.unique(seen[0])) > self._most_distinct:
                self._distinct = None
            elif len(distinct) > len(self._distinct):
                self._distinct = seen.take(pc.index_in(distinct, seen[0]))
        return reading if isinstance(reading, InputError) else reading[len(self._witnesses) :]

    def review(self) -> None:
        """After the last block."""
        while self._distinct is not None and self._changes_reading(self._distinct):
            self._learn_from(self._distinct)
        self._distinct = None


def typed_blocks(
    blocks: Callable[[], Iterator[pa.Table]], reader: ColumnReader, notices: list[dict[str, Any]]
) -> Spool:
    """`blocks` gives tables of cells whose last column is `LINE`. Adds each column's first `notices`."""
    first = next(blocks())
    names = first.column_names[:-1]
    reader.read([cells[:0] for cells in first.columns[:-1]], names, Report())  # which checks the options
    columns = {
        name: _Column(reader, name, first.select([name, LINE]), DISTINCT_CELLS // len(names))
        for name in names
    }

    def witnesses() -> int:
        return sum(own.witnesses for own in columns.values())

    before = None
    while before != witnesses():
        before, typed = witnesses(), Spool()
        found: dict[tuple[str, str], dict[str, Any]] = {}
        doubts: list[InputError] = []
        for block in blocks():
            report = Report()
            read = {name: own.read(block.select([name, LINE]), report) for name, own in columns.items()}
            doubts = doubts or [own for own in read.values() if isinstance(own, InputError)]
            if before == witnesses() and not doubts:
                typed.append(pa.table(read | {LINE: block[LINE]}))
            for notice in report.notices:
                found.setdefault((notice["code"], notice["column"]), notice)
        for own in columns.values():
            own.review()
    if doubts:
        raise doubts[0]
    remark = " (Any count is of one part of the file.)" * (len(typed) > 1)
    notices += [own | {"message": own["message"] + remark} for own in found.values()]
    return typed
