"""Columns of text as dates or timestamps. A column that could be read in two ways stays text."""

import re
from datetime import date, datetime

import pyarrow as pa
import pyarrow.compute as pc

DAY_FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%d.%m.%Y", "%d.%m.%y", "%Y-%m", "%Y/%m", "%m/%Y"),
    *(mark.join(order) for mark in "/-" for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *(mark.join(order) for mark in "/-" for order in (("%d", "%m", "%y"), ("%m", "%d", "%y"))),
    *("%y/%m/%d", "%y-%m-%d"),
    *(
        form.replace("%b", month)
        for month in ("%b", "%B")
        for form in ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y", "%b %d, %Y", "%b %d %Y", "%b %Y", "%b-%Y")
    ),
]
DAY_AND_TIME = (
    r"^(?P<day>[^:]+?)(?:,?[ T]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[AaPp][Mm])? ?(?P<zone>Z|UTC|[-+]\d\d:?\d\d)?)?$"
)
QUARTER = re.compile(r"(\d{4})[- ]?Q([1-4])|Q([1-4])[- ](\d{4})", re.IGNORECASE)
VERSION = re.compile(r"\d\.\d\d?\.\d\d|\d\d\.\d\.\d\d")
ISO_TYPES = (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.timestamp("ns"))


def written_dates(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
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
    return None if _spelled_dates(sample, settle=False) is None else _spelled_dates(text, settle=True)


def _spelled_dates(text: pa.ChunkedArray, *, settle: bool) -> pa.ChunkedArray | None:
    parts = pc.extract_regex(text, DAY_AND_TIME)
    if parts.null_count > text.null_count:
        return None
    spelled = pc.struct_field(parts, "day")
    distinct = pc.unique(spelled).drop_null()
    readings = _readings(distinct.to_pylist())
    if not readings or (settle and len(readings) > 1):
        return None
    days = pc.take(pa.array(readings.pop(), pa.date32()), pc.index_in(spelled, distinct))
    return (
        _with_time(days, parts) if pc.any(pc.not_equal(pc.struct_field(parts, "hour"), "")).as_py() else days
    )


def _readings(days: list[str]) -> set[tuple[date, ...]]:
    """Every different way in which one format reads all of `days`."""
    if all(map(VERSION.fullmatch, days)):
        return set()
    days = [QUARTER.sub(_first_month, day) for day in days]
    readings = set()
    for form in DAY_FORMATS:
        try:
            readings.add(tuple(datetime.strptime(day, form).date() for day in days))
        except ValueError:
            continue
    return readings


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
