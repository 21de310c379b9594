"""What `predict` returns, as arrays, as JSON and as a flat table."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import date, time
from functools import cached_property
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.cells import is_arrow, is_missing, label, to_array
from emcore.notes import Note


def _plain(cell: Any) -> Any:
    if is_missing(cell) or (isinstance(cell, float) and abs(cell) == np.inf):
        return None
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, np.generic):
        return _plain(cell.item())
    return cell if isinstance(cell, str | int | float | list | dict) else str(cell)


def as_json(values: Array) -> list[Any]:
    """With null for a row that has no answer."""
    if values.dtype.kind == "M":
        return [None if text == "NaT" else text for text in np.datetime_as_string(values, "auto").tolist()]
    if values.dtype.kind == "m":
        return as_json(values / np.timedelta64(1, "s"))
    if values.dtype == object:
        return [_plain(cell) for cell in values]
    cells = values.tolist()
    if values.dtype.kind == "f" and values.size:
        for row in np.flatnonzero(~np.isfinite(values if values.ndim == 1 else values[:, 0])).tolist():
            cells[row] = None
    return cells


def arrow_column(values: Any) -> Any:
    import pyarrow as pa

    try:
        return values if is_arrow(values) else pa.array(to_array(values), from_pandas=True)
    except (pa.ArrowException, OverflowError):  # cells of mixed kinds, or integers past 64 bits
        return pa.array([None if is_missing(cell) else label(cell) for cell in to_array(values)])


@dataclass(frozen=True, eq=False)
class RowAnswers(ABC):
    """What every model says of each input row. Where a row has no answer, numbers are NaN."""

    log_likelihood: Array
    expected: dict[str, Array]
    imputed: dict[str, Array]
    kept_sources: dict[str, Any]
    state: dict[str, Any] | None
    warnings: list[Note]
    index: Any = field(default=None, kw_only=True, repr=False)
    """That of the pandas frame that was given."""

    @abstractmethod
    def _hidden_json(self, span: slice) -> dict[str, Any]:
        """What the model says of its hidden variable in these rows."""

    @abstractmethod
    def _hidden_columns(self) -> dict[str, Any]:
        """The same of all rows, as Arrow columns."""

    @property
    def rows(self) -> int:
        return len(self.log_likelihood)

    @cached_property
    def kept(self) -> dict[str, Array]:
        return {name: to_array(source) for name, source in self.kept_sources.items()}

    def __getitem__(self, key: str) -> Any:
        return getattr(self, key)

    def to_dict(self, offset: int = 0, limit: int | None = None) -> dict[str, Any]:
        span = slice(offset, None if limit is None else offset + limit)
        out = self._hidden_json(span) | {"log_likelihood": as_json(self.log_likelihood[span])}
        for key in ("expected", "imputed", "kept"):
            if self[key]:
                out[key] = {name: as_json(values[span]) for name, values in self[key].items()}
        return out | {"state": self.state, "warnings": self.warnings}

    def to_arrow(self) -> Any:
        """One flat pyarrow table. A kept column whose name is taken gets the prefix `kept_`."""
        import pyarrow as pa

        answers = self._hidden_columns() | {"log_likelihood": arrow_column(self.log_likelihood)}
        for prefix in ("expected", "imputed"):
            answers |= {f"{prefix}_{name}": arrow_column(values) for name, values in self[prefix].items()}
        leading = {"row": pa.array(np.arange(self.rows))}
        for name, source in self.kept_sources.items():
            while name in answers or name in leading:
                name = f"kept_{name}"
            leading[name] = arrow_column(source)
        return pa.table(leading | answers)

    def to_pandas(self) -> Any:
        """That table, with the index of the frame that was given. A kept column that is in the index is not
        repeated."""
        table = self.to_arrow()
        frame = table.to_pandas()
        if "component" in frame and table["component"].null_count:
            frame["component"] = frame["component"].astype("Int64")
        if self.index is None:
            return frame
        repeated = [name for name in self.index.names if name in self.kept_sources]
        return frame.drop(columns=repeated, errors="ignore").set_axis(self.index)


def numbered_columns(prefix: str, matrix: Array | None) -> dict[str, Any]:
    lines = () if matrix is None else matrix.T
    return {f"{prefix}_{k}": arrow_column(line) for k, line in enumerate(lines)}


@dataclass(frozen=True, eq=False)
class Predictions(RowAnswers):
    """Of a mixture or a chain. Where a row has no answer, `component` is -1."""

    component: Array
    probabilities: Array
    filtered: Array | None
    label: Array | None = None
    """After a fit with `labels`: that of each row's `component`, or None where it has none."""

    def _hidden_json(self, span: slice) -> dict[str, Any]:
        others = (key for key in ("label", "probabilities", "filtered") if self[key] is not None)
        component = [None if k < 0 else k for k in self.component[span].tolist()]
        return {"component": component} | {key: as_json(self[key][span]) for key in others}

    def _hidden_columns(self) -> dict[str, Any]:
        import pyarrow as pa

        answers = {"component": pa.array(self.component, mask=self.component < 0)}
        if self.label is not None:
            answers["label"] = arrow_column(self.label)
        return (
            answers
            | numbered_columns("probability", self.probabilities)
            | numbered_columns("filtered", self.filtered)
        )
