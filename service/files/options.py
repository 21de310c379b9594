"""The settings that overrule the reader's guesses. The command's flags and an upload's query give them."""

import csv
import re
from dataclasses import dataclass
from typing import Self

from emcore.errors import InputError

NO_SEPARATOR = "\x1f"
SEPARATOR_NAMES = {"tab": "\t", "space": " ", "none": NO_SEPARATOR}
DATE_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class ReadOptions:
    """None leaves the choice to the reader."""

    header: range | None = None  # its lines, from 1, of which the first has the names; empty for no header
    footer: int | None = None  # how many of the last rows are no data
    missing: frozenset[str] | None = None
    text: tuple[str, ...] = ()
    date_order: str | None = None
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    @classmethod
    def parse(
        cls,
        *,
        header: str | None = None,
        footer: int | None = None,
        missing: list[str] | None = None,
        text: list[str] | None = None,
        date_order: str | None = None,
        decimal: str | None = None,
        separator: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> Self:
        """From the values as the user wrote them."""
        if decimal not in (None, ".", ","):
            raise InputError("`decimal` is . or , (a point or a comma).")
        if date_order and date_order.lower() not in DATE_ORDERS:
            raise InputError("`date_order` is dmy, mdy or ymd: the order of day, month and year.")
        if separator and separator not in (*",;:|\t ", *SEPARATOR_NAMES):
            raise InputError("`separator` is one of , ; : | or the word tab, space or none.")
        if footer is not None and not 0 <= footer < 100_000:
            raise InputError("`footer` is how many of the last rows to pass over, from 0 to 99,999.")
        return cls(
            header=_header_lines(header) if header else None,
            footer=footer,
            missing=None if missing is None else frozenset(items(missing)),
            text=tuple(items(text or [])),
            date_order=date_order.lower() if date_order else None,
            decimal=decimal,
            separator=SEPARATOR_NAMES.get(separator, separator) if separator else None,
            encoding=_codec(encoding) if encoding else None,
            sheet=sheet or None,
        )


def items(values: list[str]) -> list[str]:
    """Of a setting given once or more, each a list with commas. A name with a comma goes in double quotes."""
    rows = csv.reader((" ".join(value.splitlines()) for value in values), skipinitialspace=True)
    return [item.strip() for row in rows for item in row if item.strip()]


def _header_lines(text: str) -> range:
    text = text.strip().lower()
    if text in ("none", "no", "false"):
        return range(0)
    ends = re.fullmatch(r"([1-9]\d{0,4})(?:-(\d{1,5}))?", "1" if text in ("yes", "true") else text)
    if not ends or int(ends[2] or ends[1]) < int(ends[1]):
        raise InputError(
            "`header` is the line with the names, counted from 1; or lines such as 3-4, "
            "where units follow the names; or none."
        )
    return range(int(ends[1]), int(ends[2] or ends[1]) + 1)


def _codec(name: str) -> str:
    try:
        "a,b".encode(name, "replace")
        if not re.search("punycode|escape", name, re.IGNORECASE):  # codecs of Python that no file is saved in
            return name
    except (LookupError, ValueError):
        pass
    raise InputError(f"There is no `encoding` {name!r:.60}. Examples: utf-8, windows-1250, shift_jis.")
