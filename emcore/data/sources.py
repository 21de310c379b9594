"""Columns as NumPy arrays, from lists, arrays, pandas, Polars and Arrow. None of the three is imported."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.errors import InputError


def is_arrow(source: Any) -> bool:
    return type(source).__module__.startswith("pyarrow")


def split_columns(data: Any) -> dict[str, Any]:
    """The data's columns by name, each still in its own library's form."""
    pairs: list[tuple[Any, Any]]
    if hasattr(data, "to_arrow") and hasattr(data, "columns"):
        data = data.to_arrow()
    if is_arrow(data) and hasattr(data, "column_names"):
        pairs = list(zip(data.column_names, data.columns, strict=True))
    elif isinstance(data, Mapping) or hasattr(data, "columns"):
        pairs = list(data.items())
    elif isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        pairs = [(name, [row.get(name) for row in data]) for name in names]
    else:
        pairs = [(f"x{j}", column) for j, column in enumerate(_as_matrix(data).T)]
    columns = {str(name): column for name, column in pairs}
    if len(columns) < len(pairs):
        twice = Counter(str(name) for name, _ in pairs).most_common(1)[0][0]
        raise InputError(f"Two columns are named {twice!r}. Rename one.", "data")
    return columns


def _as_matrix(data: Any) -> Array:
    matrix = np.array(data, dtype=object) if isinstance(data, list | tuple) else np.asanyarray(data)
    if matrix.ndim == 1 and len(matrix) and isinstance(matrix[0], list | tuple):
        raise InputError("The rows differ in length. Mark a missing value with None.", "data")
    if matrix.ndim not in (1, 2):
        raise InputError("The data must be a 2-D array, a mapping of columns, or a table.", "data")
    return matrix if matrix.ndim == 2 else matrix[:, None]


def to_array(source: Any) -> Array:
    """A column of floats, integers, booleans or datetimes; or of objects, where that alone keeps it exact."""
    if type(source).__module__.startswith("polars"):
        source = source.to_arrow()
    if is_arrow(source):
        source = source.cast(source.type.value_type) if hasattr(source.type, "index_type") else source
        if source.null_count and "int" in str(source.type):
            return _from_cells(source.to_pylist())
        source = source.to_numpy(zero_copy_only=False)
    elif hasattr(source, "isna") and (source.dtype == object or not isinstance(source.dtype, np.dtype)):
        source = source.astype(object).where(~source.isna(), None).tolist()
    if isinstance(source, list | tuple | range | np.ma.MaskedArray):
        return _from_cells(source.tolist() if isinstance(source, np.ma.MaskedArray) else source)
    array = np.asarray(source)
    return array if array.dtype.kind in "fiubM" or array.ndim != 1 else _from_cells(array.tolist())


def _from_cells(cells: Any) -> Array:
    types = set(map(type, cells))
    if types == {int} and min(cells) >= -(2**63) and max(cells) < 2**63:
        return np.array(cells, dtype=np.int64)
    if types and all(issubclass(kind, float | None) for kind in types):
        return np.array(cells, dtype=np.float64)
    return np.fromiter(cells, dtype=object, count=len(cells))
