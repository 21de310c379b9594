"""A text file in blocks of whole rows, and CSV read that way as `files.delimited` reads it whole."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from emcore.errors import InputError
from service.batch.columns import typed_blocks
from service.batch.spool import LINE, Spool
from service.files import delimited, grid
from service.files.encoding import report_bad_bytes, utf8
from service.files.layout import HEAD_ROWS, TAIL_ROWS
from service.files.names import column_names
from service.files.options import ReadOptions
from service.files.report import Report

HEAD_LETTERS = 2**20
SAMPLED_BYTES, SAMPLES = 2**16, 20


class Text:
    """A file whose encoding is known."""

    def __init__(self, path: Path, stated: str | None, report: Report) -> None:
        with path.open("rb") as file:
            blocks = iter(lambda: file.read(SAMPLED_BYTES) + file.readline(2**20), b"")
            sample = next(blocks) + b"".join(islice((own for own in blocks if not own.isascii()), SAMPLES))
        utf8(sample, stated, draft := Report())
        report.choices |= draft.choices
        report.notices += [notice for notice in draft.notices if not notice["lines"]]
        self._open = partial(path.open, encoding=draft.choices["encoding"], errors="replace", newline="")
        self._report, self._is_sound = report, True

    def head(self, lines: int) -> bytes:
        """At least so many lines, and more in case its cells have several."""
        with self._open() as file:
            head = "".join(islice(file, lines)) + file.read(HEAD_LETTERS) + file.readline()
        return head.removeprefix("\ufeff").encode()

    def blocks(
        self, letters: int, skipped: int = 0, whole_rows: Callable[[str], int] = len
    ) -> Iterator[tuple[int, bytes]]:
        """After `skipped` lines, blocks that end where `whole_rows` says, with the lines before each."""
        with self._open() as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            for _ in range(skipped):
                file.readline()
            rest = ""
            while text := rest + (more := file.read(letters) + file.readline()):
                end = whole_rows(text) if more and len(rest) <= delimited.LONGEST_CELL else len(text)
                block, rest = text[:end], text[end:]
                if self._is_sound:
                    self._is_sound = not report_bad_bytes(block, self._report, skipped)
                if block:
                    yield skipped, block.encode(errors="replace")
                skipped += block.count("\n") + block.count("\r") - block.count("\r\n")


def _whole_rows(separator: str) -> Callable[[str], int]:
    """Finds where the last whole row ends. A quote opens a cell only at its start, so 5" opens none."""
    mark = re.escape(separator)
    cell = rf' *+(?:"(?:[^"]++|"")*+"|(?!"))[^{mark}\r\n]*+'
    rows = re.compile(rf"(?:{cell}(?:{mark}{cell})*+(?:\r\n?|\n))*+")
    return lambda text: match.end() if '"' in text and (match := rows.match(text)) else len(text)


def _data_rows(
    text: Text,
    dialect: delimited.Dialect,
    letters: int,
    options: ReadOptions,
    report: Report,
    misfits: list[delimited.Misfit],
) -> Iterator[grid.Cells]:
    """Only the last block may end in notes or totals, so it is made long enough. Adds to `misfits`."""
    held: list[grid.Cells] = []
    for skipped, data in text.blocks(letters, dialect.first_line - 1, _whole_rows(dialect.separator)):
        cells, misfit = delimited.cells_of(data, dialect, options, report, skipped)
        misfits += [misfit] if misfit else []
        held.append(cells)
        while sum(own.filled().sum() for own in held[1:]) >= 2 * TAIL_ROWS + (options.footer or 0):
            body = grid.data_rows(held.pop(0), dialect.layout, replace(options, footer=0), report)
            for misfit in misfits:
                delimited.refuse_misfit(misfit, body.lines, dialect.layout)
            yield body
    columns = zip(*(own.columns for own in held), strict=True)
    joined = [
        pa.chunked_array([chunk for own in parts for chunk in own.chunks], pa.string()) for parts in columns
    ]
    last = grid.Cells(joined, np.concatenate([own.lines for own in held]))
    yield grid.data_rows(last, dialect.layout, options, report)


def delimited_blocks(
    path: Path, letters: int, options: ReadOptions, report: Report
) -> tuple[Spool, list[str]]:
    """The typed blocks, and the file's own name of each column."""
    text = Text(path, options.encoding, report)
    head = text.head(HEAD_ROWS + (options.header.stop if options.header else 1))
    dialect = delimited.dialect_of(head, options, report)
    misfits: list[delimited.Misfit] = []
    header = grid.full_header(dialect.layout, dialect.layout.width)
    raw, used, first = Spool(), {n for n, name in enumerate(header) if name.strip()}, None
    for cells in _data_rows(text, dialect, letters, options, report, misfits):
        if len(last := cells):
            first = first or cells
            used |= {n for n, own in enumerate(cells.columns) if n not in used and not grid.is_blank(own)}
            raw.append(pa.table([*cells.columns, cells.lines], [*map(str, range(len(header))), LINE]))
    if first is None:
        raise InputError("The file has no rows of data.")
    reader, kept = grid.column_reader(first, dialect.separator, options, report), sorted(used)
    names = column_names([header[n] for n in kept])

    def cells_without(count: int) -> Iterator[pa.Table]:
        for block in _without_last(raw, count):
            yield block.select([*kept, len(header)]).rename_columns([*names, LINE])

    typed = Spool()

    def read(count: int) -> grid.Typed:
        nonlocal typed
        notices: list[dict[str, Any]] = []
        typed = typed_blocks(partial(cells_without, count), reader, notices)
        return grid.Typed(kept, [_Pieces(typed, name) for name in names], notices)

    _, totals = grid.without_totals(last, dialect.layout, options, report, read)
    lines = last.lines[: len(last) - totals]
    for misfit in misfits:
        delimited.refuse_misfit(misfit, lines, dialect.layout)
    if totals and typed[-1][LINE][-1].as_py() > lines[-1]:  # a total without a label was read as data
        typed = Spool(_without_last(typed, 1))
    return typed, [header[n] for n in kept]


def _without_last(blocks: Spool, rows: int) -> Iterator[pa.Table]:
    for number, block in enumerate(blocks, 1):
        yield block[: len(block) - rows] if number == len(blocks) else block


class _Pieces(Sequence[pa.ChunkedArray]):
    """One column of the blocks."""

    def __init__(self, blocks: Spool, name: str) -> None:
        self._blocks, self._name = blocks, name

    def __len__(self) -> int:
        return len(self._blocks)

    def __getitem__(self, index: Any) -> pa.ChunkedArray:
        return self._blocks[index][self._name]
