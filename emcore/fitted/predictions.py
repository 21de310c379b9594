"""What `predict` returns, as arrays, as JSON and as a flat table."""

from dataclasses import dataclass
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


@dataclass(frozen=True, eq=False)
class Predictions:
    """An entry for each input row. Where a row has no answer, `component` is -1 and numbers are NaN."""

    component: Array
    probabilities: Array
    filtered: Array | None
    log_likelihood: Array
    expected: dict[str, Array]
    imputed: dict[str, Array]
    kept_sources: dict[str, Any]
    state: dict[str, Any] | None
    warnings: list[Note]
    label: Array | None = None
    """After a fit with `labels`: that of each row's `component`, or None where it has none."""

    @property
    def rows(self) -> int:
        return len(self.component)

    @cached_property
    def kept(self) -> dict[str, Array]:
        return {name: to_array(source) for name, source in self.kept_sources.items()}

    def __getitem__(self, key: str) -> Any:
        return getattr(self, key)

    def to_dict(self, offset: int = 0, limit: int | None = None) -> dict[str, Any]:
        span = slice(offset, None if limit is None else offset + limit)
        out: dict[str, Any] = {"component": [None if k < 0 else k for k in self.component[span].tolist()]}
        for key in ("label", "probabilities", "filtered", "log_likelihood"):
            if self[key] is not None:
                out[key] = as_json(self[key][span])
        for key in ("expected", "imputed", "kept"):
            if self[key]:
                out[key] = {name: as_json(values[span]) for name, values in self[key].items()}
        return out | {"state": self.state, "warnings": self.warnings}

    def to_arrow(self) -> Any:
        """One flat pyarrow table. A kept column whose name is taken gets the prefix `kept_`."""
        import pyarrow as pa

        def column(values: Any) -> Any:
            try:
                return values if is_arrow(values) else pa.array(to_array(values), from_pandas=True)
            except (pa.ArrowException, OverflowError):  # cells of mixed kinds, or integers past 64 bits
                return pa.array([None if is_missing(cell) else label(cell) for cell in to_array(values)])

        answers = {"component": pa.array(self.component, mask=self.component < 0)}
        if self.label is not None:
            answers["label"] = column(self.label)
        for prefix, matrix in (("probability", self.probabilities), ("filtered", self.filtered)):
            answers |= {
                f"{prefix}_{k}": column(line) for k, line in enumerate(() if matrix is None else matrix.T)
            }
        answers["log_likelihood"] = column(self.log_likelihood)
        for prefix in ("expected", "imputed"):
            answers |= {f"{prefix}_{name}": column(values) for name, values in self[prefix].items()}
        leading = {"row": pa.array(np.arange(self.rows))}
        for name, source in self.kept_sources.items():
            while name in answers or name in leading:
                name = f"kept_{name}"
            leading[name] = column(source)
        return pa.table(leading | answers)
