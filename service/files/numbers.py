"""Columns of text as numbers, and the one place that settles the decimal mark."""

import re
from collections.abc import Sequence

import numpy as np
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
FRACTION = r"\.0+[1-9]"
TELEPHONE = r"^\+\d{7,}$"
SAMPLE_CELLS = 20_000


class AmbiguousNumber(Exception):
    """The cell in `row` reads as two different numbers, and nothing in the file says which."""

    def __init__(self, row: int) -> None:
        self.row = row


class Codes(Exception):
    """The cells are ids or codes, which numbers would not give back."""


class AlikeCodes(Codes):
    """Two codes, such as 1.1 and 1.10, are the same number. The message shows them."""


def without_gaps(text: pa.ChunkedArray, gaps: frozenset[str]) -> pa.ChunkedArray:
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


def plain_numbers(
    text: pa.ChunkedArray, mark: str | None, separator: str, stated: str | None = None
) -> pa.ChunkedArray | None:
    """The quick way, for a column whose every cell is a bare number with the expected mark."""
    if mark == ",":
        if _count(pc.match_substring(text, ".")):
            return None
        return _cast(pc.replace_substring(text, ",", "."), text, merge=stated == mark)
    if mark is None and separator != "," and _count(_matches(text, EITHER_WAY)):
        return None
    return _cast(text, text, merge=stated == ".")


def _cast(bare: pa.ChunkedArray, typed: pa.ChunkedArray, *, merge: bool) -> pa.ChunkedArray | None:
    """`bare` as int64 or float64. Raises `Codes` where a number would lose leading zeros, a plus or digits.

    `typed` has the cells as in the file. `merge` allows two spellings of one number.
    """
    if bare.null_count == len(bare):
        return bare
    for kind in (pa.int64(), pa.float64()):
        try:
            bare[:20].cast(kind)  # a cast that fails is slow, so try a few cells first
            numbers = bare.cast(kind)
        except pa.ArrowInvalid:
            continue
        if kind == pa.int64():
            if _count(pc.and_(pc.starts_with(bare, "0"), pc.greater(pc.binary_length(bare), 1))):
                raise Codes
            return numbers
        if _count(is_nan := pc.is_nan(numbers)):  # the other cells may be integers
            return _cast(pc.if_else(is_nan, pa.scalar(None, bare.type), bare), typed, merge=merge)
        if all(pc.all(_matches(part, r"^[-+]?\d+$"), min_count=0).as_py() for part in (bare[:20], bare)):
            telephones = pc.min(numbers).as_py() >= 0 and _count(_matches(bare, TELEPHONE))
            if telephones or _count(pc.greater_equal(pc.abs(numbers), 2.0**53)):
                raise Codes
        if not merge and (pair := _alike_codes(bare, numbers)):
            raise AlikeCodes(" and ".join(f"{typed[row].as_py()!r:.60}" for row in pair))
        return numbers
    return None


def _alike_codes(bare: pa.ChunkedArray, numbers: pa.ChunkedArray) -> list[int]:
    """The rows of two distinct cells that are the same number, unless the column is of measurements.

    Measurements are often written unevenly, as 2 beside 2.0. They are known by a negative value; or, unless
    each cell is unique as an id is, by a fraction such as 1.05, which no numbering 1.1, 1.2, ... 1.10 has.
    """
    first = bare[:1000].drop_null()
    if pc.min(numbers).as_py() < 0 or (
        len(pc.unique(first)) < len(first) and _count(_matches(first, FRACTION))
    ):
        return []
    values = np.sort(numbers.drop_null().to_numpy())
    repeated = bare.filter(pc.is_in(numbers, pa.array(np.unique(values[1:][values[1:] == values[:-1]]))))
    spellings = pc.unique(repeated)
    if len(spellings) < len(repeated):
        if _count(_matches(first, FRACTION)):
            return []
        spellings = spellings.filter(pc.invert(_matches(spellings, r"\.0*$|^\+")))
    values = spellings.cast(pa.float64()).to_numpy()
    order = np.argsort(values, kind="stable")
    alike = np.flatnonzero((values[order[1:]] == values[order[:-1]]) & (values[order[1:]] != 0))
    return [pc.index(bare, spellings[n]).as_py() for n in order[alike[0] :][:2]] if len(alike) else []


def possible_values(cell: str) -> list[float]:
    """What one cell may mean: with a decimal point, and with a decimal comma."""
    tidy = _respelled(pa.chunked_array([[cell]]))[0].as_py()
    marks = [mark for mark, pattern in WRITTEN_WITH.items() if re.match(pattern, tidy, re.ASCII)]
    values = (float(tidy.replace("," if mark == "." else ".", "").replace(",", ".")) for mark in marks)
    return [value for value in values if np.isfinite(value)]


def written_numbers(
    text: pa.ChunkedArray, mark: str | None, separator: str, stated: str | None
) -> pa.ChunkedArray | None:
    """Numbers as people write them, or None for a column that is not mostly numbers.

    If some cells are no numbers the column stays text, with the others in plain form, so that the
    engine can point at a faulty one. A `stated` decimal mark says that cells with that mark are numbers.
    """
    if text.null_count == len(text):
        return None
    if (plain := plain_numbers(text, mark, separator, stated)) is not None:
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
    plain = text
    for each in sorted(WRITTEN_WITH, key=lambda each: each == (mark or ".")):  # the settled mark wins
        bare = pc.replace_substring(pc.replace_substring(tidy, "," if each == "." else ".", ""), ",", ".")
        plain = pc.if_else(_matches(tidy, WRITTEN_WITH[each]), bare, plain)
    numbers = _cast(plain, text, merge=stated is not None and stated == mark)
    if numbers is None and _count(_matches(plain, TELEPHONE)):
        return None
    return plain if numbers is None else numbers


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
