"""Columns of text as numbers, and the one place that settles the decimal mark."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

# "None", "-" and the like can be levels of a category, so they are gaps only among numbers.
GAPS = frozenset({"", "na", "n/a", "nan", "null", "#n/a", "<na>", "nat", "\\n"})
GAPS_AMONG_NUMBERS = GAPS | {"none", "nil", "missing", "n.a.", "-nan", "-", "--", "–", "—", "?", "."}
GAPS_AMONG_NUMBERS |= {"#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}

_EXPONENT = r"([eE][-+]?\d+)?"
WRITTEN_WITH = {
    ".": rf"^[-+]?(((\d+|[1-9]\d{{0,2}}(,\d{{3}})+)(\.\d*)?|\.\d+){_EXPONENT}|(?i:inf|infinity))$",
    ",": rf"^[-+]?(((\d+|[1-9]\d{{0,2}}(\.\d{{3}})+)(,\d*)?|,\d+){_EXPONENT}|(?i:inf|infinity))$",
}
EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
RESPELLINGS = [
    (r"^[−–]", "-"),
    (r"^([-+(]?)[$€£¥] ?", r"\1"),
    (r" ?[$€£¥%](\)?)$", r"\1"),
    (r"^\(([\d.,' ]+)\)$", r"-\1"),
    (r"^([\d.,' ]+)-$", r"-\1"),
]
SPACED_THOUSANDS = r"^[-+]?[1-9]\d{0,2}([ '’]\d{3})+([.,]\d*)?$"
SAMPLE_CELLS = 20_000


class AmbiguousNumber(Exception):
    """The cell in `row` reads as two different numbers, and nothing in the file says which."""

    def __init__(self, row: int) -> None:
        self.row = row


def without_gaps(text: pa.ChunkedArray, gaps: frozenset[str] = GAPS) -> pa.ChunkedArray:
    is_gap = pc.is_in(pc.ascii_lower(text), pa.array(sorted(gaps)))
    return pc.if_else(is_gap, pa.scalar(None, text.type), text)


def _count(mask: pa.ChunkedArray) -> int:
    return pc.sum(mask).as_py() or 0


def _matches(text: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(text, pattern)


def _marks_shown(text: pa.ChunkedArray) -> set[str]:
    """The decimal marks that some cell can be read with, and with no other."""
    point, comma = _matches(text, WRITTEN_WITH["."]), _matches(text, WRITTEN_WITH[","])
    shown = {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}
    return {mark for mark, mask in shown.items() if _count(mask)}


def decimal_mark(columns: Sequence[pa.ChunkedArray]) -> str | None:
    """The file's decimal mark, if its first rows show one and only one."""
    rows = max(SAMPLE_CELLS // max(len(columns), 1), 20)
    sample = pa.chunked_array([chunk for text in columns for chunk in text[:rows].chunks], pa.string())
    marks = _marks_shown(pc.utf8_trim_whitespace(sample))
    return marks.pop() if len(marks) == 1 else None


def plain_numbers(text: pa.ChunkedArray, mark: str | None, separator: str) -> pa.ChunkedArray | None:
    """The quick way, for a column whose every cell is a bare number with the expected mark."""
    if mark == ",":
        if _count(pc.match_substring(text, ".")):
            return None
        text = pc.replace_substring(text, ",", ".")
    elif mark is None and separator != "," and _count(_matches(text, EITHER_WAY)):
        return None
    return _cast(text)


def _cast(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """int64 or float64; but codes stay text where a number would lose leading zeros or digits."""
    if text.null_count == len(text):
        return text
    for kind in (pa.int64(), pa.float64()):
        try:
            text[:20].cast(kind)  # a cast that fails is slow, so try a few cells first
            numbers = text.cast(kind)
        except pa.ArrowInvalid:
            continue
        if kind == pa.int64():
            padded = pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 1))
            return text if _count(padded) else numbers
        if _count(is_nan := pc.is_nan(numbers)):  # the other cells may be integers
            return _cast(pc.if_else(is_nan, pa.scalar(None, text.type), text))
        if _count(pc.greater(pc.abs(numbers), 2.0**53)) and pc.all(_matches(text, r"^[-+]?\d+$")).as_py():
            return text
        return numbers
    return None


def written_numbers(text: pa.ChunkedArray, mark: str | None, separator: str) -> pa.ChunkedArray | None:
    """Numbers as people write them, or None for a column that is not mostly numbers.

    If some cells are no numbers the column stays text, with the others in plain form, so that the
    engine can point at a faulty one.
    """
    text = without_gaps(text, GAPS_AMONG_NUMBERS)
    if text.null_count == len(text):
        return None
    if (plain := plain_numbers(text, mark, separator)) is not None:
        return plain
    if not _mostly_numbers(_respelled(text.drop_null()[:1000])):
        return None
    tidy = _respelled(text)
    unclear = _matches(tidy, EITHER_WAY)
    marks = _marks_shown(tidy)
    if len(marks) == 1:
        mark = marks.pop()
    elif _count(unclear) and (marks or not mark):
        mark = None if marks else _usual_mark(tidy, unclear, separator)
        if mark is None:
            raise AmbiguousNumber(pc.index(unclear, True).as_py())
    for each in sorted(WRITTEN_WITH, key=lambda each: each == (mark or ".")):  # the settled mark wins
        bare = pc.replace_substring(pc.replace_substring(tidy, "," if each == "." else ".", ""), ",", ".")
        text = pc.if_else(_matches(tidy, WRITTEN_WITH[each]), bare, text)
    numbers = _cast(text)
    return text if numbers is None else numbers


def _respelled(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without currency and percent signs or spaces between thousands, and with a leading minus."""
    if not _count(_matches(text, r"[^-+\d.,eE]|-$")):
        return text
    text = pc.utf8_normalize(text, "NFKC")
    for pattern, replacement in RESPELLINGS:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return pc.if_else(_matches(text, SPACED_THOUSANDS), pc.replace_substring_regex(text, "[ '’]", ""), text)


def _mostly_numbers(text: pa.ChunkedArray) -> bool:
    return 2 * _count(_matches(text, "|".join(WRITTEN_WITH.values()))) > len(text)


def _usual_mark(text: pa.ChunkedArray, unclear: pa.ChunkedArray, separator: str) -> str | None:
    """The mark in a column whose only marked cells are like 1.234 or 1,234, where custom leaves no doubt.

    Grouping leaves numbers below 1000 bare, whereas a fixed three decimals marks every cell.
    """
    some_bare = _count(_matches(text, r"^[-+]?[1-9]\d{0,2}$")) > 0
    points = _count(pc.and_(unclear, pc.match_substring(text, ".")))
    if points == _count(unclear):
        return None if some_bare and separator == ";" else "."
    if points:
        return None
    if separator == ";":
        return None if some_bare else ","
    return "." if some_bare and separator == "," else None
