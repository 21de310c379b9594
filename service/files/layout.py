"""Where the table begins and ends in a grid of text cells. `grid` reports whatever is passed over here."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from emcore.errors import InputError
from service.files.numbers import GAPS_AMONG_NUMBERS
from service.files.options import ReadOptions

Row = Sequence[str]
HEAD_ROWS = 200
TAIL_ROWS = 12

# Loosely a number, a date or a time: enough to tell data from names.
VALUE = re.compile(
    r"[-+−($€£¥ ]*[.,]?\d[-+\d.,:/'’\s]*([eE][-+]?\d+|T[-+\d:.]+Z?|[AP]M|Z|Q[1-4])?[-)%$€£¥ ]*"
    r"|\d\d?[- ][a-z]{3,9}[- ]\d{2,4}[\d: ]*|[a-z]{3,9} \d\d?, \d{4}[\d: ]*",
    re.IGNORECASE,
)
UNIT = re.compile(
    r"[(\[].*[)\]]|.{0,7}[%°µμΩ/²³$€£].{0,7}|-|units?|[kmcnM]?(m|g|s|V|A|W|N|J|l|L|Hz|Pa|Wh|mol|bar)"
    r"|K|C|F|h|min|sec|days?|years?|deg[CF]?|rad|rpm|ppm|ppb|psi|mph|dB|Nm|lbs?|ft|in|pcs|USD|EUR|GBP"
)


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    names_row: int | None  # the header's position
    start: int  # the position of the first row after the header
    width: int
    numeric: list[int]  # the columns of numbers or dates
    stated: bool = False  # by the user


def find_layout(head: Sequence[Row], lines: Sequence[int], options: ReadOptions) -> Layout:
    """The layout of a table, from its first rows. Titles, export details and units are passed over."""
    stated, gaps = options.header, options.missing or ()
    rows = [["NA" if cell.strip() in gaps else cell.strip() for cell in row] for row in head]
    filled = [position for position, row in enumerate(rows) if any(row) and not is_comment(row)]
    if stated:
        filled = [position for position in filled if lines[position] >= stated.stop]
    body = [rows[position] for position in filled[len(filled) // 2 :]]
    if not body:
        return Layout(None, None, len(rows), 0, [])
    body = [row for row in body if not _is_note(row)] or body
    width = Counter(map(len, body)).most_common(1)[0][0]
    rows = [row + [""] * (width - len(row)) for row in rows]
    body = [row + [""] * (width - len(row)) for row in body]
    used = [column for column in range(width) if any(row[column] for row in body)]
    numeric = [column for column in used if _mostly_values([row[column] for row in body])]
    if stated:
        if stated.start not in lines or not any(rows[position := lines.index(stated.start)]):
            raise InputError(f"`header` is {stated.start}, but there are no names there.")
        names = _commented_header(head[position], width) or list(head[position])
        return Layout(names, position, filled[0], width, numeric, stated=True)
    if stated is not None:
        start = next((n for n in filled if width == 1 or not _is_note(rows[n])), filled[0])
        return Layout(None, None, start, width, numeric, stated=True)
    top = _after_export_details(rows, numeric)
    filled = [position for position in filled if position >= top] or filled
    header, start = _above_values(rows, filled, used, numeric) if numeric else _above_text(rows, filled, used)
    if header is None and start and (commented := _commented_header(head[start - 1], width)):
        return Layout(commented, start - 1, start, width, numeric)
    return Layout(None if header is None else list(head[header]), header, start, width, numeric)


def _commented_header(row: Row, width: int) -> list[str] | None:
    """`# x,y`, as NumPy's `savetxt` writes a header, or one whose first name is like `# of items`."""
    if len(row) != width or not row[0].startswith("#"):
        return None
    first = row[0].lstrip("# ")
    return [first, *row[1:]] if " " not in first else list(row) if any(row[1:]) else None


def is_comment(row: Row) -> bool:
    return bool(row) and (row[0].startswith(("# ", "```")) or (row[0].startswith("#") and len(row) == 1))


def _is_text(cell: str) -> bool:
    return cell.lower() not in GAPS_AMONG_NUMBERS and not VALUE.fullmatch(cell)


def _mostly_values(cells: Row) -> bool:
    return sum(bool(VALUE.fullmatch(cell)) for cell in cells) > sum(map(_is_text, cells))


def _is_note(row: Row) -> bool:
    """Some words and nothing beside them."""
    cells = [cell for cell in row if cell]
    return len(cells) == 1 and " " in cells[0] and _is_text(cells[0])


def _is_label(row: Row) -> bool:
    """A title, or a label and its value."""
    cells = [cell for cell in row if cell]
    return 0 < len(cells) <= 2 and _is_text(cells[0])


def _after_export_details(rows: list[list[str]], numeric: list[int]) -> int:
    """The position after a block of labels that an empty row parts from a header."""
    top = 0
    for position, (row, following) in enumerate(pairwise(rows)):
        alone = len(row) > 1 and sum(map(bool, row)) == 1  # a title may be a date
        if any(row) and not (alone or _is_label(row) or is_comment(row)):
            break
        if not any(row) and numeric and all(_is_text(following[column]) for column in numeric):
            top = position + 1
    return top


def _above_values(
    rows: list[list[str]], filled: list[int], used: list[int], numeric: list[int]
) -> tuple[int | None, int]:
    """The header's position, if there is one, and the data's, in a table with numbers or dates."""

    def texts(position: int) -> int:
        return sum(_is_text(rows[position][column]) for column in numeric)

    def names(position: int) -> int:
        return len({rows[position][column] for column in used} - {""})

    def is_data(position: int) -> bool:
        row = rows[position]
        cells = sum(bool(row[column]) for column in used)
        detail = _is_label(row) and (cells < len(used) or next(filter(None, row)).endswith(":"))
        return not texts(position) and not detail

    first = next((position for position in filled if is_data(position)), len(rows))
    named = any(names(position) >= len(numeric) for position in filled if position < first)
    if not named and first < len(rows) - 1 and _counts_columns(rows[first], rows[first + 1 :], numeric):
        return first, first + 1
    candidates = [position for position in filled if position < first and texts(position)]
    most = max(map(names, candidates), default=0)
    candidates = [position for position in candidates if names(position) == most]
    if not candidates or (len(used) > 1 and most == 1 and _is_note(rows[candidates[-1]])):
        return None, next((position for position in filled if not texts(position)), first)

    def is_units(position: int) -> bool:
        cells = [rows[position][column] for column in numeric if rows[position][column]]
        return texts(position) > 0 and 2 * sum(bool(UNIT.fullmatch(cell)) for cell in cells) > len(cells)

    def describes(position: int) -> bool:
        """Other words above each column of numbers. A row of data would repeat a word, such as `unknown`."""
        words = {rows[position][column] for column in numeric}
        return texts(position) == len(words) == len(numeric) > 1 and not _recurring(rows, position, used)

    header = candidates[0]
    for later in candidates[1:]:
        # Text in the only column of numbers may be a faulty cell, which must not be taken for the header.
        title = _is_note(rows[header]) and not _is_note(rows[later])
        if not is_units(later) and (title or (_is_label(rows[header]) and texts(later) == len(numeric) > 1)):
            header = later
    start = header + 1
    while start < first and (is_units(start) or describes(start) or not any(rows[start])):
        start += 1
    dashes = [position for position in filled if position >= start and "-" in rows[position]]
    if dashes == [start] and set(rows[start]) <= {"-", ""}:  # the unit of pure numbers, not a gap
        start += 1
    return header, start


def _counts_columns(row: Row, below: Sequence[Row], numeric: list[int]) -> bool:
    """Whether a row of numbers is a header: 0, 1, 2 as pandas writes it, or a run of years or wavelengths."""

    def counted(cells: Row) -> list[int]:
        labels = [cells[column] for column in numeric if cells[column]]
        return [int(label) for label in labels] if all(label.isdecimal() for label in labels) else []

    labels = counted(row)
    steps = {second - first for first, second in pairwise(labels)}
    if len(steps) != 1 or min(steps) < 1:
        return False
    unlike_below = not any(map(counted, below))
    if labels[:2] == [0, 1]:
        rare = len(labels) > 4 and not set(labels) <= {value for r in below for value in counted(r)}
        return unlike_below or rare or not row[0]
    years = 1800 < labels[0] < 2200 and not any(1800 < value < 2200 for r in below for value in counted(r))
    return (years and steps == {1}) or (unlike_below and len(labels) > 3)


def _above_text(rows: list[list[str]], filled: list[int], used: list[int]) -> tuple[int | None, int]:
    """The same for a table of text alone, where a name is what does not recur in its column."""
    wide = [
        position
        for position in filled
        if sum(bool(rows[position][column]) for column in used) >= max(len(used) - 1, min(len(used), 2))
    ]
    first = wide[0] if wide else filled[0]
    for gap in range(first, min(first + 10, len(rows) - 3)):
        if not any(rows[gap]) and not any(_recurring(rows, row, used) for row in range(first, gap + 2)):
            first = gap + 1  # what stood above the empty row was a title
    return (None, first) if 2 * _recurring(rows, first, used) > len(used) else (first, first + 1)


def _recurring(rows: list[list[str]], position: int, used: list[int]) -> int:
    cells, below = rows[position], rows[position + 1 :]
    return sum(bool(cells[column]) and any(row[column] == cells[column] for row in below) for column in used)


def footer_rows(tail: Sequence[Row], layout: Layout) -> int:
    """How many of the last rows are no data: empty ones, comments and notes."""
    rows = [[cell.strip() for cell in row] for row in tail]
    end = len(rows)
    while end:
        row, above = rows[end - 1], rows[: end - 1]
        column, label = next(((column, cell) for column, cell in enumerate(row) if cell), (0, ""))
        set_apart = not any(next((other for other in reversed(above) if not _is_note(other)), row))
        out_of_place = layout.width > 1 and (column in layout.numeric or ":" in label)
        note = _is_note(row) and (out_of_place or (set_apart and layout.numeric))
        if label and not (note or (is_comment(row) and not any(row[1:]))):
            break
        end -= 1
    return len(rows) - end
