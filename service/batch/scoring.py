"""The predictions for a file's blocks: worked out a piece at a time, and equal to those of the whole table.

Where rows depend on their series, they are sorted by series and time, and cut between series. A series
that is longer than a piece is cut into windows that overlap. What a row hears of the past and of the
future passes through its neighbours, so windows that agree in the middle of each overlap agree with the
whole. If they do not, the model has a long memory, and the work starts again with longer windows.
A panel forgets nothing, so its series are never cut.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import emcore
from emcore.data.sources import Columns, Layout
from emcore.notes import Note
from service.batch.reading import Blocks
from service.batch.spool import LINE, ROW, Spool, in_order, regrouped
from service.scoring import as_given
from worker.storage.column_types import decoded

PIECE_BYTES = 24 * 2**20
FEWEST_ROWS = 4096
#: A window drops this part of its rows at each end.
MARGIN = 1 / 16
SEAM_ROWS = 32
TOLERANCE = 1e-10
IMPUTED = "imputed_"


class _LongMemory(Exception):
    """Rows depend on others that lie beyond their window."""


class Scoring:
    """`tables` gives the flat table of predictions. `warnings` has the first of each kind."""

    def __init__(
        self,
        result: dict[str, Any],
        blocks: Blocks,
        state: str,
        rows: int | None = None,
        fields: list[str] | None = None,
    ) -> None:
        self._fit, self._blocks, self._state = emcore.Fit.from_dict(result), blocks, state
        first, self._fields = blocks.tables[0], fields
        self._names = self._fit.named(self._table(first, blocks.names, blocks.unnamed)).names
        self._rows = rows or _piece_rows(result, self._fit.size, first.nbytes / len(first))
        self._has_series = result.get("state") is not None
        self._is_panel = result["model"].get("switching", {}).get("type") == "panel"
        roles = result.get("roles", {}) if self._has_series else {}
        self._sequence = roles.get("sequence") if roles.get("sequence") in self._names else None
        self._keys = [name for name in (self._sequence, roles.get("time")) if name in self._names]
        self.warnings: dict[str, Note] = {}

    def _table(self, cells: pa.Table, names: list[str], unnamed: bool = False) -> "emcore.Table":
        """For the engine, whose errors then name the file's lines."""
        runs: Any = np.column_stack([np.arange(len(cells)), cells[LINE].to_numpy()])
        layout = Layout(unnamed, unit=self._blocks.unit, runs=runs)
        return emcore.as_table(Columns.of(((name, cells[name]) for name in names), layout))

    def _numbered(self) -> Iterator[pa.Table]:
        start = 0
        for block in self._blocks.tables:
            columns = [decoded(block[name]) for name in (*self._blocks.names, LINE)]
            rows = np.arange(start, start := start + len(block))
            yield pa.table([*columns, rows], [*self._names, LINE, ROW])

    def tables(self) -> Iterator[pa.Table]:
        given: Iterable[pa.Table] = self._numbered()
        if self._has_series:
            given = Spool(in_order(given, [*self._keys, ROW], self._rows) if self._keys else given)
        answers, gappy = self._answers(given)
        tables = self._completed(answers, gappy)
        return filter(len, in_order(tables, ["row"], self._rows)) if self._keys else tables

    def _answers(self, given: Iterable[pa.Table]) -> tuple[Spool, Spool]:
        """The answers for each piece, and the piece itself."""
        rows = self._rows
        while True:
            answers, pieces = Spool(), Spool()
            try:
                for piece, own in self._windows(given, rows) if self._has_series else self._apart(given):
                    pieces.append(piece)
                    answers.append(own.set_column(0, "row", piece[ROW]))
                return answers, pieces
            except _LongMemory:
                rows *= 4

    def _predicted(self, piece: pa.Table) -> "emcore.Predictions":
        predictions = self._fit.predict(self._table(piece, self._names), state=self._state)
        self.warnings = {note["code"]: note for note in predictions.warnings} | self.warnings
        return predictions

    def _asked(self, predictions: "emcore.Predictions") -> pa.Table:
        return predictions.only(self._fields).to_arrow()

    def _apart(self, given: Iterable[pa.Table]) -> Iterator[tuple[pa.Table, pa.Table]]:
        return ((piece, self._asked(self._predicted(piece))) for piece in regrouped(given, self._rows))

    def _windows(self, given: Iterable[pa.Table], rows: int) -> Iterator[tuple[pa.Table, pa.Table]]:
        margin, pieces = int(rows * MARGIN), regrouped(given, rows // 2)
        held, seam = next(pieces), None  # after a seam, the first `margin` rows that are held are done
        while len(held):
            for more in pieces:
                if len(held := pa.concat_tables([held, more])) >= rows:
                    is_last = False
                    break
            else:
                is_last = True
            stop = len(held) if is_last else self._last_series_start(held)
            if not stop and self._is_panel:
                raise _LongMemory
            predictions, start = self._predicted(held[: stop or len(held)]), 0 if seam is None else margin
            # Only all the fields show whether two windows agree.
            answers = self._asked(predictions) if stop and seam is None else predictions.to_arrow()
            asked = answers if self._fields is None else self._asked(predictions)
            if seam is not None and not _agree(seam, answers[start : start + len(seam)]):
                raise _LongMemory
            if stop:
                seam, rest = None, held[stop:]
            else:
                stop = len(held) - margin
                seam, rest = answers[stop : stop + min(SEAM_ROWS, margin)], held[stop - margin :]
            yield held[start:stop], asked[start:stop]
            held = rest

    def _last_series_start(self, rows: pa.Table) -> int:
        if self._sequence is None:
            return 0
        return max(pc.index(rows[self._sequence], rows[self._sequence][-1]).as_py(), 0)

    def _completed(self, answers: Spool, pieces: Spool) -> Iterator[pa.Table]:
        """With one schema. A column is imputed if any row lacks it, and is as given in the other pieces."""
        schema = pa.unify_schemas([own.schema for own in answers], promote_options="permissive")
        schema = pa.schema(sorted(schema, key=self._place))
        for number, own in enumerate(answers):
            if lacking := [field for field in schema if field.name not in own.column_names]:
                table = self._table(pieces[number], self._names)
                for field in lacking:
                    kind = np.dtype(float if pa.types.is_floating(field.type) else object)
                    cells = as_given(table, field.name.removeprefix(IMPUTED), kind)
                    own = own.append_column(field, [pa.array(cells, field.type, from_pandas=True)])
            yield own.select(schema.names).cast(schema)

    def _place(self, field: pa.Field) -> int:
        """Imputed columns come last, in the order in which the model lists them."""
        name = field.name.removeprefix(IMPUTED)
        is_imputed = field.name.startswith(IMPUTED) and field.name not in self._names
        return json.dumps(self._fit.model).find(json.dumps(name)) if is_imputed else -1


def _piece_rows(result: dict[str, Any], size: int, row_bytes: float) -> int:
    """From a rough count of the numbers that the engine holds for each row."""
    ends = (result.get("state") or {}).get("series") or [{}]
    states = max(size, len(ends[0].get("probabilities") or ()))  # more, in Hamilton's form
    numbers = 6 * (states + 2) + result.get("free_parameters", 0) / size
    return max(int(PIECE_BYTES / (3 * row_bytes + 8 * numbers)), FEWEST_ROWS)


def _agree(one: pa.Table, other: pa.Table) -> bool:
    for name in set(one.column_names[1:]) & set(other.column_names):
        if not pa.types.is_floating(one[name].type):
            if one[name].to_pylist() != other[name].to_pylist():
                return False
            continue
        first, second = one[name].to_numpy(), other[name].to_numpy()
        if re.fullmatch(r"(probability|filtered)_\d+", name):  # later rows may make much of a tiny one
            scale = np.maximum(np.nan_to_num(first), 1e-290)
        else:
            scale = np.abs(first[np.isfinite(first)]).max(initial=0)
        if not np.allclose(first, second, rtol=0, atol=TOLERANCE * scale, equal_nan=True):
            return False
    return True
