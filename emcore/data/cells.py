"""One column from a list, NumPy, pandas, Polars or Arrow: its declared kind, and its cells as an array."""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np

from emcore.arrays import Array

Kind = Literal["number", "bool", "duration", "text", "category", "date", "empty"]

LARGEST = 1e150
"""Squares of larger numbers overflow."""

_KINDS: dict[tuple[str, ...], Kind] = {
    ("bool",): "bool",
    ("category", "dictionary", "categorical", "enum"): "category",
    ("date", "timestamp", "period", "extension<pandas.period"): "date",
    ("timedelta", "duration"): "duration",
}
"""By the beginning of a type's name, in any of the libraries."""
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d.*)?)?$")


def is_arrow(source: Any) -> bool:
    return type(source).__module__.startswith("pyarrow")


def is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float) and cell != cell)


def is_number(kind: type) -> bool:
    return issubclass(kind, Real | Decimal) and kind is not bool


def is_date(cell: Any) -> bool:
    """A date, a date written in the ISO way, or a pandas period."""
    if isinstance(cell, str):
        return bool(_ISO_DATE.match(cell))
    return isinstance(cell, date) or type(cell).__name__ == "Period"


def reads_as_number(cell: Any) -> bool:
    try:
        return not isinstance(cell, bool) and abs(float(cell)) <= LARGEST
    except (TypeError, ValueError, OverflowError):
        return False


def label(cell: Any) -> str:
    """A level's name. Numbers that are equal have one name, so 2 and 2.0 are the same level."""
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return cell.isoformat() if isinstance(cell, date) else str(cell)


def positions(levels: Sequence[str], first: int = 0) -> dict[str, int]:
    """Booleans are named in lower case, but a fit to text may know them in a file's own spelling."""
    found = {level: index for index, level in enumerate(levels, first)}
    return {own.lower(): found[own] for own in ("True", "False", "TRUE", "FALSE") if own in found} | found


def declared_kind(source: Any) -> Kind | None:
    """What the column's type says that it holds. None if only the cells can tell."""
    declared = source.type if is_arrow(source) else getattr(source, "dtype", None)
    if isinstance(declared, np.dtype):  # asking for its name is slow
        kinds: dict[str, Kind] = {"b": "bool", "M": "date", "m": "duration"}
        return kinds.get(declared.kind)
    name = str(declared).lower()
    return next((kind for beginnings, kind in _KINDS.items() if name.startswith(beginnings)), None)


def to_array(source: Any) -> Array:
    """Floats, integers, booleans, datetimes or durations; or objects, where that alone keeps them exact."""
    if type(source) is np.ndarray and source.dtype.kind in "fiub":
        return source
    if type(source).__module__.startswith("polars"):
        source = source.to_arrow()
    if is_arrow(source):
        source = source.cast(source.type.value_type) if hasattr(source.type, "index_type") else source
        if source.null_count and "int" in str(source.type):
            return _from_cells(source.to_pylist())
        source = source.to_numpy(zero_copy_only=False)
    elif hasattr(source, "isna") and (source.dtype == object or not isinstance(source.dtype, np.dtype)):
        cells = np.array(source.astype(object), dtype=object)
        cells[np.asarray(source.isna())] = None
        source = cells.tolist()
    if isinstance(source, list | tuple | range | np.ma.MaskedArray):
        return _from_cells(source.tolist() if isinstance(source, np.ma.MaskedArray) else source)
    array = np.asarray(source)
    return array if array.dtype.kind in "fiubMm" or array.ndim != 1 else _from_cells(array.tolist())


def _from_cells(cells: Any) -> Array:
    types = set(map(type, cells))
    if types == {int} and min(cells) >= -(2**63) and max(cells) < 2**63:
        return np.array(cells, dtype=np.int64)
    if types and all(issubclass(kind, float | None) for kind in types):
        return np.array(cells, dtype=np.float64)
    if types and all(issubclass(kind, timedelta | np.timedelta64 | None) for kind in types):
        return np.array(cells, dtype="timedelta64[us]")
    if types and all(issubclass(kind, np.datetime64 | None) for kind in types):
        return np.array(cells, dtype="datetime64")
    if np.bool_ in types:
        cells = [bool(cell) if isinstance(cell, np.bool_) else cell for cell in cells]
    return np.fromiter(cells, dtype=object, count=len(cells))
