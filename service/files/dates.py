"""Columns of text as dates or timestamps."""

import re
from datetime import date, datetime
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

Days = tuple[date, ...]


def _numeric(fields: str, marks: str) -> list[str]:
    return [mark.join(f"%{field}" for field in order) for order in fields.split() for mark in marks]


NAMED_MONTHS = ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y", "%b %d, %Y", "%b %d %Y", "%b %Y", "%b-%Y")
FORMATS = {
    "dmy": [
        *_numeric("dmY dmy", "/-."),
        *_numeric("mY", "/-"),
        *(form.replace("%b", month) for month in ("%b", "%B") for form in NAMED_MONTHS),
    ],
    "mdy": _numeric("mdY mdy", "/-"),
    "ymd": [*_numeric("Ymd", "/-."), *_numeric("Ym ymd", "/-"), "%Y年%m月%d日"],
}
#: Against custom, or numbers as well, so only read in an order that the user states.
STATED_FORMATS = {"dmy": [], "mdy": _numeric("mdY mdy", "."), "ymd": _numeric("ymd", ".")}
DOTTED_MONTH = r"^\s*(0?[1-9]|1[0-2])\.(19|20)\d\d\s*$"
DOTTED_YEAR_AND_MONTH = r"^\s*(19|20)\d\d\.(0[1-9]|1[0-2])\s*$"
DAY_AND_TIME = (
    r"^(?P<day>[^:]+?)(?:,?[ T]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[AaPp][Mm])? ?(?P<zone>Z|UTC|[-+]\d\d:?\d\d)?)?$"
)
QUARTER = re.compile(r"(\d{4})[- ]?Q([1-4])|Q([1-4])[- ](\d{4})", re.IGNORECASE)
VERSION = re.compile(r"\d\.\d\d?\.\d\d|\d\d\.\d\.\d\d")
ISO_TYPES = (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.timestamp("ns"))


class AmbiguousDates(Exception):
    """All cells are dates in more than one order of day, month and year. The message names the orders."""


def may_be_months(text: pa.ChunkedArray, order: str | None) -> bool:
    """Whether the first cells are like 01.2010, and so must be tried as dates before they are numbers."""
    pattern = DOTTED_YEAR_AND_MONTH if order == "ymd" else DOTTED_MONTH
    return bool(pc.all(pc.match_substring_regex(text[:100].drop_null()[:5], pattern)).as_py())


def written_dates(text: pa.ChunkedArray, order: str | None) -> pa.ChunkedArray | None:
    """`text` as dates, if every cell is one in the same spelling."""
    sample = text.drop_null()[:5]
    if not len(sample) or not pc.all(pc.match_substring_regex(sample, r"^.{0,12}\d\d.{0,36}$")).as_py():
        return None
    for kind in ISO_TYPES:
        try:
            sample.cast(kind)
            return text.cast(kind)
        except pa.ArrowInvalid:
            continue
    days = [day["day"] for day in pc.extract_regex(sample, DAY_AND_TIME).drop_null().to_pylist()]
    return (
        _spelled_dates(text, order)
        if may_be_months(text, order) or (days and _readings(days, order))
        else None
    )


def _spelled_dates(text: pa.ChunkedArray, order: str | None) -> pa.ChunkedArray | None:
    parts = pc.extract_regex(text, DAY_AND_TIME)
    if parts.null_count > text.null_count:
        return None
    spelled = pc.struct_field(parts, "day")
    distinct = pc.unique(spelled).drop_null()
    readings = _readings(distinct.to_pylist(), order)
    if not readings:
        return None
    days = pc.take(pa.array(_settled(readings, order), pa.date32()), pc.index_in(spelled, distinct))
    return (
        _with_time(days, parts) if pc.any(pc.not_equal(pc.struct_field(parts, "hour"), "")).as_py() else days
    )


def _readings(days: list[str], stated: str | None) -> dict[str, Days]:
    """`days` as dates, for each order of day, month and year in which one format reads them all."""
    if not stated and all(map(VERSION.fullmatch, days)):
        return {}
    formats = FORMATS | ({stated: FORMATS[stated] + STATED_FORMATS[stated]} if stated else {})
    if all(re.match(DOTTED_MONTH, day) for day in days) and (stated or any(day[0] == "0" for day in days)):
        formats = {"dmy": ["%m.%Y"]}
    elif stated == "ymd" and all(re.match(DOTTED_YEAR_AND_MONTH, day) for day in days):
        formats = {"ymd": ["%Y.%m"]}
    days = [QUARTER.sub(_first_month, day) for day in days]
    readings = {}
    for order, forms in formats.items():
        for form in forms:
            try:
                readings[order] = tuple(datetime.strptime(day, form).date() for day in days)
                break
            except ValueError:
                continue
    return readings


def _settled(readings: dict[str, Days], stated: str | None) -> Days:
    """The one reading that holds. Which of day and month comes first is never guessed.

    But 31/01/20 is nearly always a date with the year first too. A wrong place for the year scatters a
    series over decades, so the reading wins that alone is evenly spaced, or else alone in order.
    """
    if stated in readings:
        return readings[stated]
    candidates = set(readings.values())
    if len(candidates) == 1:
        return candidates.pop()
    if len(readings.get("ymd", ())) >= 10:
        for test in (_is_even, _is_in_order):
            passed = list(filter(test, candidates))
            if len(passed) == 1 and (len(candidates) == 2 or passed[0] == readings["ymd"]):
                return passed[0]
    raise AmbiguousDates(" or ".join(readings))


def _is_even(days: Days) -> bool:
    """Allows for weekends and holidays."""
    steps = [later - earlier for earlier, later in pairwise(sorted(set(days)))]
    return bool(steps) and max(steps) <= 7 * min(steps)


def _is_in_order(days: Days) -> bool:
    return sorted(days) in (list(days), list(reversed(days)))


def _first_month(quarter: re.Match[str]) -> str:
    return f"{quarter[1] or quarter[4]}-{3 * int(quarter[2] or quarter[3]) - 2}"


def _with_time(days: pa.ChunkedArray, parts: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Respells each cell in ISO form, so that Arrow checks and parses it."""
    hour, minute, second, half, zone = (
        pc.struct_field(parts, name) for name in ("hour", "minute", "second", "half", "zone")
    )
    hour = pc.utf8_lpad(hour, 2, "0").cast(pa.int64())
    hour = pc.if_else(pc.and_(pc.not_equal(half, ""), pc.equal(hour, 12)), 0, hour)
    hour = pc.if_else(pc.equal(pc.ascii_lower(half), "pm"), pc.add(hour, 12), hour).cast(pa.string())
    fields = (pc.utf8_lpad(field, 2, "0") for field in (hour, minute, pc.replace_substring(second, ",", ".")))
    clock = pc.binary_join_element_wise(*fields, ":")
    zone = pc.replace_substring(zone, "UTC", "Z")
    iso = pc.binary_join_element_wise(days.cast(pa.string()), "T", clock, zone, "")
    for kind in ISO_TYPES[1:]:
        try:
            return iso.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None
