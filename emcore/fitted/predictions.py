"""What `predict` returns, as arrays, as JSON and as a flat table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, fields
from datetime import date, time
from itertools import filterfalse
from typing import Any, Self

import numpy as np

from emcore.arrays import Array
from emcore.data.cells import is_arrow, is_missing, label, to_array
from emcore.errors import InputError
from emcore.notes import Note, listing
from emcore.threads import cached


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


_ALWAYS = ("kept_sources", "warnings", "index")
_BY_COLUMN = ("expected", "imputed")


@dataclass(frozen=True, eq=False)
class RowAnswers(ABC):
    """What every model says of each input row. Where a row has no answer, numbers are NaN.

    `deferred` answers work out each field when it is first read, and otherwise behave as any others.
    """

    log_likelihood: Array
    expected: dict[str, Array]
    imputed: dict[str, Array]
    kept_sources: dict[str, Any]
    state: dict[str, Any] | None
    warnings: list[Note]
    index: Any = field(default=None, kw_only=True, repr=False)
    """That of the pandas frame that was given."""

    @classmethod
    def deferred(cls, rows: int, work_out: Callable[[str], Any], **known: Any) -> Self:
        """`work_out` gives any field that is not `known`, from its name."""
        answers = cls.__new__(cls)
        vars(answers).update(known, rows=rows, _work_out=work_out)
        return answers

    def __getattr__(self, name: str) -> Any:
        own = vars(self)
        if name in self.__dataclass_fields__ and (work_out := own.get("_work_out")):
            own.setdefault(name, work_out(name))
        if name not in own:
            raise AttributeError(f"Predictions have no field {name!r}.")
        if own.keys() >= self.__dataclass_fields__.keys() - {"index"}:
            own.pop("_work_out", None)  # which frees the rows and the working arrays
        return own[name]

    def __getstate__(self) -> dict[str, Any]:
        return {own.name: self[own.name] for own in fields(self)} | {"rows": self.rows}

    def changed(self, **values: Any) -> Self:
        """As `dataclasses.replace`, but it reads no field."""
        answers = type(self).__new__(type(self))
        vars(answers).update(vars(self), rows=self.rows, **values)
        vars(answers).pop("kept", None)
        return answers

    def only(self, names: Collection[str] | str | None) -> Self:
        """With just these fields worked out, beside `kept` and `warnings`. None stands for all."""
        if names is None:
            return self
        names = [names] if isinstance(names, str) else names
        known = [own.name for own in fields(self) if own.name not in _ALWAYS]

        def has(name: str) -> bool:
            return name in known and self[name] is not None and (name != "expected" or bool(self.expected))

        for name in filterfalse(has, names):
            present = listing([*filter(has, known)])
            raise InputError(f"This model predicts no {name!r:.60}. Its fields are {present}.", "fields")
        if not names:
            raise InputError("Name at least one field, or leave `fields` out for all.", "fields")
        blanks: dict[str, Any] = {own: {} if own in _BY_COLUMN else None for own in known if own not in names}
        return self.changed(**blanks, _work_out=None)

    @property
    def _hidden(self) -> list[str]:
        """The fields that tell of the model's hidden variable."""
        return [own.name for own in fields(self) if own.name not in RowAnswers.__dataclass_fields__]

    def _read_largest(self) -> None:
        """The matrices first, since the pass for one gives the smaller fields on its way."""
        for key in reversed(self._hidden):
            self[key]

    def _json(self, key: str, values: Array) -> list[Any]:
        return as_json(values)

    @abstractmethod
    def _hidden_columns(self) -> dict[str, Any]:
        """Those fields as Arrow columns."""

    @cached
    def rows(self) -> int:
        return len(self.log_likelihood)

    @cached
    def kept(self) -> dict[str, Array]:
        return {name: to_array(source) for name, source in self.kept_sources.items()}

    def __getitem__(self, key: str) -> Any:
        return getattr(self, key)

    def to_dict(self, offset: int = 0, limit: int | None = None) -> dict[str, Any]:
        span = slice(offset, None if limit is None else offset + limit)
        self._read_largest()
        keys = (key for key in (*self._hidden, "log_likelihood") if self[key] is not None)
        out: dict[str, Any] = {key: self._json(key, self[key][span]) for key in keys}
        for key in (*_BY_COLUMN, "kept"):
            if self[key]:
                out[key] = {name: as_json(values[span]) for name, values in self[key].items()}
        return out | {"state": self.state, "warnings": self.warnings}

    def to_arrow(self) -> Any:
        """One flat pyarrow table. A kept column whose name is taken gets the prefix `kept_`."""
        import pyarrow as pa

        self._read_largest()
        answers = self._hidden_columns()
        if self.log_likelihood is not None:
            answers["log_likelihood"] = arrow_column(self.log_likelihood)
        for prefix in _BY_COLUMN:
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
    label: Array | None
    """After a fit with `labels`: that of each row's `component`, or None where it has none."""
    probabilities: Array
    filtered: Array | None

    def _json(self, key: str, values: Array) -> list[Any]:
        return [None if k < 0 else k for k in values.tolist()] if key == "component" else as_json(values)

    def _hidden_columns(self) -> dict[str, Any]:
        import pyarrow as pa

        answers = {}
        if self.component is not None:
            answers["component"] = pa.array(self.component, mask=self.component < 0)
        if self.label is not None:
            answers["label"] = arrow_column(self.label)
        return (
            answers
            | numbered_columns("probability", self.probabilities)
            | numbered_columns("filtered", self.filtered)
        )
