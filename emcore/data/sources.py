"""The forms in which data arrives, split into named columns. pandas, Polars, Arrow and SciPy are recognised
by what their objects can do, and never imported."""

import json
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.cells import is_arrow
from emcore.data.slots import FEW_CELLS
from emcore.errors import InputError
from emcore.machine import memory_limit

_COPIES_IN_A_FIT = 3


@dataclass(frozen=True)
class Layout:
    """What the data's form says, beyond its cells."""

    unnamed: bool = False
    """Whether the columns came without names, so that only their order tells them apart."""
    omitted: frozenset[str] | None = None
    """For a list of records, the fields that some record leaves out. None for any other form."""
    index: tuple[str, ...] = ()
    """The levels of a pandas index. A spec may name them, but no default takes them."""
    unit: str = "row"
    runs: Sequence[Sequence[int]] = field(default=((0, 0),))
    """Pairs of a row and its number in the source, such as a file's line. The next rows count on."""
    rows_in_all: int | None = None
    """Where the rows are only some of a larger table, its length. The `runs` then number them as it does."""

    def number(self, row: int) -> int:
        first, number = self.runs[max(bisect_right(self.runs, row, key=lambda run: run[0]) - 1, 0)]
        return int(number + row - first)

    def place(self, row: int) -> str:
        """Where the user finds this row, as in "line 59"."""
        return f"{self.unit} {self.number(row)}"


_UNNAMED = Layout(unnamed=True)


class Columns(dict[str, Any]):
    """Columns by name, each still in its own library's form."""

    layout = Layout()
    lines: Array | None = None
    """If they are the lines of one array, that array."""

    @classmethod
    def of(cls, pairs: Iterable[tuple[Any, Any]], layout: Layout) -> "Columns":
        named = [(str(name), column) for name, column in pairs]
        columns = cls(named)
        if len(columns) < len(named):
            twice = Counter(name for name, _ in named).most_common(1)[0][0]
            raise InputError(f"Two columns are named {twice!r}. Rename one.", "data")
        columns.layout = layout
        return columns


def is_dask_frame(data: Any) -> bool:
    return type(data).__module__.startswith("dask.dataframe")


def is_float_frame(data: Any) -> bool:
    """Whether it is a pandas frame whose columns are all plain float64."""
    return hasattr(data, "iloc") and data.ndim == 2 and set(data.dtypes.tolist()) == {np.dtype(float)}


def split_columns(data: Any) -> Columns:
    if isinstance(data, Columns):
        return data
    if type(data) is np.ndarray and not data.dtype.names:
        return unnamed_columns(_as_matrix(data).T)
    if is_dask_frame(data):
        raise InputError(
            "Only `fit` and `predict` take a Dask frame. Here, give rows that fit in memory, such as "
            "`frame.sample(frac=0.01).compute()` or `frame.partitions[0].compute()`.",
            "data",
        )
    if hasattr(data, "to_arrow") and hasattr(data, "columns"):  # a Polars frame
        data = data.to_arrow()
    if is_arrow(data) and hasattr(data, "column_names"):
        return _from_arrow(data)
    if hasattr(data, "iloc"):
        return _from_pandas(data)
    if hasattr(data, "tocsc"):
        return unnamed_columns(_dense(data).T)
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        return Columns.of(data.items(), Layout())
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        return record_columns(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return Columns.of(((name, data[name]) for name in data.dtype.names), Layout())
    if hasattr(data, "to_arrow") and data.name:  # a Polars series
        return Columns.of([(data.name, data)], Layout())
    return unnamed_columns([data] if is_arrow(data) or hasattr(data, "to_arrow") else _as_matrix(data).T)


@lru_cache(8)
def _default_names(count: int) -> list[str]:
    return [f"x{j}" for j in range(count)]


def unnamed_columns(columns: Iterable[Any]) -> Columns:
    listed = list(columns)
    named = Columns(zip(_default_names(len(listed)), listed, strict=True))
    named.layout, named.lines = _UNNAMED, columns if type(columns) is np.ndarray else None
    return named


def record_columns(records: Sequence[Mapping[Any, Any]]) -> Columns:
    counts = Counter(name for record in records for name in record)
    omitted = frozenset(str(name) for name, count in counts.items() if count < len(records))
    pairs = ((name, [record.get(name) for record in records]) for name in counts)
    return Columns.of(pairs, Layout(omitted=omitted))


def _from_arrow(table: Any) -> Columns:
    """A reader of files notes the table's layout in its schema."""
    noted = json.loads((table.schema.metadata or {}).get(b"emcore", b"{}"))
    layout = Layout(**{key: noted[key] for key in ("unnamed", "unit", "runs") if noted.get(key)})
    return Columns.of(zip(table.column_names, table.columns, strict=True), layout)


def _from_pandas(data: Any) -> Columns:
    """An index level counts if it has a name, or is no plain number. One with no name is called `index`."""
    unnamed = data.ndim == 1 and data.name is None
    lines = None
    if data.ndim == 1:
        pairs = [("x0" if unnamed else data.name, data)]
    elif data.size <= FEW_CELLS and is_float_frame(data):
        # Even if this copies, it costs less than asking pandas for each column.
        pairs = list(zip(data.columns.tolist(), lines := data.to_numpy().T, strict=True))
    else:
        pairs = list(data.items())
    taken, levels = {str(name) for name, _ in pairs}, {}
    for position, name in enumerate(data.index.names):
        level = data.index.get_level_values(position)
        if name is not None or level.dtype.kind in "OMm":
            levels["index" if name is None else str(name)] = level
    levels = {name: level for name, level in levels.items() if name not in taken}
    columns = Columns.of([*pairs, *levels.items()], Layout(unnamed, index=tuple(levels)))
    columns.lines = lines
    return columns


def _dense(sparse: Any) -> Array:
    needed = 8 * _COPIES_IN_A_FIT * sparse.shape[0] * sparse.shape[-1]
    if needed > memory_limit():
        raise InputError(
            f"A sparse matrix is fitted with its zeros written out, and this one would then need about "
            f"{needed / 2**30:,.0f} GiB, more memory than there is. Use fewer rows or columns.",
            "data",
        )
    return _as_matrix(sparse.toarray(order="F"))


def _as_matrix(data: Any) -> Array:
    if isinstance(data, list | tuple):
        matrix = np.array(data, dtype=object)
    else:
        matrix = data if isinstance(data, np.ma.MaskedArray) else np.asarray(data)
    if matrix.ndim == 1 and len(matrix) and isinstance(matrix[0], list | tuple):
        raise InputError("The rows differ in length. Mark a missing value with None.", "data")
    if matrix.ndim not in (1, 2):
        raise InputError("The data must be a 2-D array, a mapping of columns, or a table.", "data")
    return matrix if matrix.ndim == 2 else matrix[:, None]
