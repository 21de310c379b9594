"""Predictions for a table that is large: worked out a piece at a time, and the same as those of the whole."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import emcore
from service import pages
from worker.jobs.settings import MIB
from worker.storage.table import StoredTable

PIECE_BYTES = 64 * MIB
#: Of the requests' memory. A piece is copied a few times on its way, and others may be under way.
PIECE_SHARE = 1 / 8


class Piece(NamedTuple):
    start: int
    table: "emcore.Table"
    predictions: "emcore.Predictions"


class Plan(NamedTuple):
    """How a table is cut. Where a row depends on its series, `spans` keep each series whole."""

    rows: int
    spans: list[tuple[int, int]] | None

    @classmethod
    def of(
        cls, fit: "emcore.Fit", data: StoredTable, row_bytes: int, memory_bytes: int, sequence: str | None
    ) -> "Plan | None":
        """None if the table is one piece. A model with series is cut only if `sequence` names them."""
        rows = data.rows_in(min(PIECE_BYTES, PIECE_SHARE * memory_bytes), row_bytes)
        if rows >= data.rows or not data.is_divisible:
            return None
        if fit.state is None:
            return cls(rows, None)
        spans = data.spans(rows, data.series_edges(sequence)) if sequence else []
        return cls(rows, spans) if len(spans) > 1 else None


class Scorer:
    """`imputed` has the columns that any row of the table lacks, so those are found before the first piece.

    With `checked`, every piece is tried then, so that a bad cell is an error before the reply begins.
    """

    def __init__(
        self,
        fit: "emcore.Fit",
        data: StoredTable,
        state: Any,
        plan: Plan,
        checked: bool,
        fields: list[str] | None = None,
    ) -> None:
        self._fit, self._state, self._plan, self._fields = fit, state, plan, fields
        self._imputed = self._imputed_columns(data, checked)

    def _tables(self, data: StoredTable, start: int, stop: int) -> Iterator[tuple[int, pa.Table]]:
        """Those that hold these rows."""
        if self._plan.spans is None:
            return data.pieces(self._plan.rows, start, stop)
        return ((a, data.read(a, b)) for a, b in self._plan.spans if a < stop and start < b)

    def _imputed_columns(self, data: StoredTable, checked: bool) -> dict[str, np.dtype]:
        found: dict[str, np.dtype] = {}
        imputes = self._fields is None or "imputed" in self._fields
        unseen = set(data.gappy if imputes else ())
        for _, table in self._tables(data, 0, data.rows) if unseen or checked else ():
            gappy = {name for name in unseen if table[name].null_count}
            if gappy or checked:
                predictions = self._fit.predict(table, state=self._state)
                imputed = predictions.imputed if imputes else {}
                found |= {name: values.dtype for name, values in imputed.items()}
                # A gap among the first rows of a series, which only serve as lags, is not imputed.
                unseen -= gappy if self._plan.spans is None else set(imputed)
            if not (unseen or checked):
                break
        position = {name: j for j, name in enumerate(data.names)}
        return dict(sorted(found.items(), key=lambda item: position.get(item[0], len(position))))

    def _pieces(self, data: StoredTable, start: int, stop: int) -> Iterator[Piece]:
        for first, cells in self._tables(data, start, stop):
            table = emcore.as_table(cells).spelled(self._imputed)
            own = self._fit.predict(table, state=self._state).only(self._fields)
            imputed = {
                name: own.imputed[name] if name in own.imputed else as_given(table, name, kind)
                for name, kind in self._imputed.items()
            }
            yield Piece(first, table, own.changed(imputed=imputed))

    def tables(self, data: StoredTable) -> Iterator[pa.Table]:
        """The flat table, in pieces with one schema."""
        schema = None
        for start, _, predictions in self._pieces(data, 0, data.rows):
            table = predictions.to_arrow()
            table = table.set_column(0, "row", pc.add(table["row"], start))
            schema = schema or pa.schema(map(self._typed, table.schema))
            yield table.cast(schema)
        data.check()

    def _typed(self, field: pa.Field) -> pa.Field:
        """A column with no value in the first piece may have some in the next."""
        if field.name == "label" and self._fit.labels:
            return field.with_type(pa.array(self._fit.labels).type)
        text = [f"imputed_{name}" for name, kind in self._imputed.items() if kind.hasobject]
        return field.with_type(pa.string()) if field.name in text else field

    def page(self, data: StoredTable, offset: int, limit: int, sequence: str | None) -> dict[str, Any]:
        stop = min(offset + limit, data.rows)
        content: dict[str, Any] = {}
        for start, table, predictions in self._pieces(data, min(offset, data.rows - 1), stop):
            first = max(offset, start)
            piece = pages.page(pages.split(predictions, table, sequence), first - start, stop - first)
            content = pages.joined(content, piece) if content else piece
        if content["state"]:
            content["state"] |= {"continues_fit": True}  # the other pieces' series stand where the fit ended
        return content | {"offset": offset, "total": data.rows}

    def sample(self, data: StoredTable) -> pa.Table:
        """About one piece, to draw: evenly spaced rows, or the first series."""
        tables = (table for _, table in self._tables(data, 0, data.rows))
        if self._plan.spans is not None:
            return next(tables)
        step = -(-data.rows // self._plan.rows)
        return pa.concat_tables(table.take(np.arange(0, table.num_rows, step)) for table in tables)


def as_given(table: "emcore.Table", name: str, kind: np.dtype) -> np.ndarray:
    if kind.hasobject:
        codes, levels = table.labels(name)
        return np.array([*levels, None], object)[codes]
    return table.numbers(name)
