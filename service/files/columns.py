"""Each column as the numbers, dates or text that are written in it, with a notice of whatever changed."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from emcore.errors import InputError, suggestion
from service.files import numbers
from service.files.dates import AmbiguousDates, may_be_months, written_dates
from service.files.options import ReadOptions
from service.files.report import Report

PADDING = " \t\r\n\0\u00a0\u3000\ufeff\u200b"
TRUTH_VALUES = [{"true", "false"}, {"True", "False"}, {"TRUE", "FALSE"}]
PLAIN_NUMBER = r"^[-+]?(\d*[.,]?\d*([eE][-+]?\d+)?|(?i:inf|infinity))$"


@dataclass(frozen=True)
class ColumnReader:
    options: ReadOptions
    mark: str | None = None  # the file's decimal mark
    separator: str = ""
    declared: bool = False  # the file states its columns' types, so text holds no numbers

    def read(
        self, cells: Sequence[pa.ChunkedArray], names: list[str], report: Report
    ) -> list[pa.ChunkedArray]:
        for name in set(self.options.text).difference(names):
            raise InputError(f"`text`: the file has no column {name!r:.80}. {suggestion(name, names)}")
        drafts = [Report(unit=report.unit, lines=report.lines) for _ in cells]  # to keep the notices in order
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            columns = list(pool.map(self._column, cells, names, drafts))
        report.notices += [notice for draft in drafts for notice in draft.notices]
        return columns

    def _column(self, cells: pa.ChunkedArray, name: str, report: Report) -> pa.ChunkedArray:
        column = _without_stated_gaps(cells, self.options.missing)
        if name in self.options.text:
            column = column.cast(pa.string())
        elif column.type == pa.string() and column.null_count < len(column):
            column = self._dates(column, name, report) if self.declared else self._typed(column, name, report)
            if column.type != pa.string():  # so that -99 also matches -99.0
                column = _without_stated_gaps(column, self.options.missing)
        if column.null_count > cells.null_count:
            counts = pc.value_counts(cells.filter(pc.is_null(column)).drop_null())[:10].to_pylist()
            found = ", ".join(f"{each['values']!r:.40} in {each['counts']:,}" for each in counts)
            remedy = " `missing` says which spellings mean that." * (self.options.missing is None)
            report.notice("missing", f"read as missing: {found} of {len(cells):,} cells.{remedy}", name)
        return column

    def _typed(self, cells: pa.ChunkedArray, name: str, report: Report) -> pa.ChunkedArray:
        guess_gaps = self.options.missing is None
        if not may_be_months(cells, self.options.date_order):
            with suppress(numbers.Codes):  # found again below, without padding and gaps
                if (plain := numbers.plain_numbers(cells, self.mark, self.separator)) is not None:
                    return plain
        trimmed = pc.utf8_trim(cells, PADDING)
        text = numbers.without_gaps(trimmed, numbers.GAPS if guess_gaps else frozenset({""}))
        if (dates := self._dates(text, name, report)) is not text:
            return dates
        if text.null_count < len(text) and _are_truth_values(text):
            return pc.equal(pc.ascii_lower(text), "true")
        figures = numbers.without_gaps(text, numbers.GAPS_AMONG_NUMBERS) if guess_gaps else text
        try:
            column = numbers.written_numbers(figures, self.mark, self.separator, self.options.decimal)
        except numbers.Codes as codes:
            if isinstance(codes, numbers.AlikeCodes):
                message = f"stays text, so that {codes} stay apart. If they are numbers, state `decimal`."
                report.notice("kept_as_text", message, name)
            column = None
        except numbers.AmbiguousNumber as doubt:
            assert report.lines is not None
            raise InputError(
                f"{report.unit.capitalize()} {report.lines[doubt.row]}: {cells[doubt.row].as_py()!r} "
                f"in column {name!r} may have a decimal mark or a thousands separator. "
                "Save the numbers without thousands separators, or state the `decimal` mark."
            ) from None
        if column is None:
            column = text if pc.all(pc.string_is_ascii(text)).as_py() else pc.utf8_normalize(text, "NFC")
        _report_respelling(cells if column.type == pa.string() else trimmed, column, name, report)
        return column

    def _dates(self, text: pa.ChunkedArray, name: str, report: Report) -> pa.ChunkedArray:
        """`text` as dates, or else `text` itself."""
        try:
            dates = written_dates(text, self.options.date_order)
        except AmbiguousDates as doubt:
            message = f"stays text, since dates such as {_first(text)!r} can be read as {doubt}. "
            report.notice("ambiguous_dates", message + "Set `date_order` to one of those.", name)
            return text
        if dates is None:
            return text
        spelled, read = _first(text), dates[_first_row(text)].cast(pa.string()).as_py()[:10]
        if not re.match(r"\d{4}-\d\d-\d\d", spelled):
            remedy = "If not so, state `date_order`, or name it under `text`."
            report.notice("dates", f"read as dates, such as {spelled!r} as {read}. {remedy}", name)
        return dates


def _first_row(column: pa.ChunkedArray) -> int:
    return pc.index(pc.is_valid(column), True).as_py()


def _first(column: pa.ChunkedArray) -> str:
    return column[_first_row(column)].as_py()


def _are_truth_values(text: pa.ChunkedArray) -> bool:
    """Whether the cells are true and false, all in one of the known spellings."""
    spelling = next((pair for pair in TRUTH_VALUES if _first(text) in pair), None)
    return spelling is not None and set(pc.unique(text).drop_null().to_pylist()) <= spelling


def _without_stated_gaps(cells: pa.ChunkedArray, spellings: frozenset[str] | None) -> pa.ChunkedArray:
    """Text matches as it is spelled, and numbers by their value."""
    if not spellings:
        return cells
    if cells.type == pa.string():
        is_gap = pc.is_in(pc.utf8_trim(cells, PADDING), pa.array(sorted(spellings)))
    elif pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        values = [value for spelling in spellings for value in numbers.possible_values(spelling)[:1]]
        is_gap = pc.is_in(cells.cast(pa.float64(), safe=False), pa.array(values, pa.float64()))
    else:
        return cells
    return pc.if_else(is_gap, pa.scalar(None, cells.type), cells)


def _report_respelling(cells: pa.ChunkedArray, column: pa.ChunkedArray, name: str, report: Report) -> None:
    """Of text that differs from what was typed, and of numbers that lost a sign such as $ or %."""
    if column.type == pa.string():
        changed = pc.not_equal(cells, column)
    else:
        signs = pc.invert(pc.match_substring_regex(cells, PLAIN_NUMBER))
        grouped = pc.and_(
            pc.match_substring_regex(cells, numbers.EITHER_WAY),
            pc.greater_equal(pc.abs(column.cast(pa.float64(), safe=False)), 1000),
        )
        changed = pc.or_(signs, grouped)
    if (row := pc.index(changed, True).as_py()) >= 0:
        example = f"{cells[row].as_py()!r:.60} as {column[row].as_py()!r:.60}"
        count = f"{pc.sum(changed).as_py():,} of {len(cells):,} cells"
        report.notice("respelled", f"{count} were respelled, such as {example}. `text` leaves them.", name)
