"""From a table and options to a model that is ready to fit. Whatever is wrong with them shows here."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import numpy as np

from emcore.arrays import Parameters
from emcore.data import redundancy
from emcore.data.matrix import Matrix
from emcore.data.order import in_time_order
from emcore.data.rows import Rows
from emcore.data.series import Series
from emcore.data.table import Table
from emcore.data.terms import Term
from emcore.data.weights import WeightKind, guess_notes, scaled, weight_kind
from emcore.errors import InputError
from emcore.families.registry import family
from emcore.fitting.resolve import ignored_columns, named_columns, resolve
from emcore.model.design import Reading
from emcore.model.model import Model
from emcore.notes import Note, note
from emcore.options import Options, as_list
from emcore.parameters.given import Given
from emcore.regimes.base import Regime

_SIMPLER = {"full": ["tied", "diag"], "tied": ["diag"]}


@dataclass(frozen=True)
class Candidate:
    components: int
    covariance: str | None
    obstacle: str | None = None  # why it cannot be fitted


def _listed(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else np.asarray(value).tolist()


@dataclass(frozen=True)
class Binding:
    reading: Reading
    base: Model
    candidates: list[Candidate]
    init: Parameters | None
    notes: list[Note]
    weight_kind: WeightKind | None

    def identity(self, options: Options) -> str:
        """A hash of all that a fit depends on."""
        rows, needs = self.base.rows, self.reading.needs
        digest = sha256(json.dumps(options.model_dump(), sort_keys=True, default=_listed).encode())
        digest.update(self.reading.spec.model_dump_json().encode())
        for name in needs.labels:
            codes, levels = rows.table.labels(name)
            digest.update(json.dumps(levels).encode() + codes.tobytes())
        numbers = {*needs.numbers, *(variable.column for variable in self.reading.inputs)}
        columns = [rows.table.numbers(name) for name in sorted(numbers)]
        for array in (*columns, rows.row_weights, rows.series.order, rows.series.bounds):
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def model(self, candidate: Candidate) -> Model:
        model = replace(self.base, components=candidate.components)
        return model.with_covariance(candidate.covariance) if candidate.covariance else model


def _rows(table: Table, options: Options, reading: Reading) -> tuple[Rows, list[Note]]:
    series, notes = Series.of(table, options.sequence), list[Note]()
    if options.time is not None or reading.ordered:
        series, notes = in_time_order(table, options.sequence, options.time)
    rows = reading.rows(table, series if reading.ordered else Series.of(table, None))
    if options.weights is not None and options.weight_kind is not None:
        rows = replace(
            rows, row_weights=scaled(table.numbers(options.weights), options.weight_kind, rows.skipped)
        )
    if rows.count == 0:
        raise InputError(f"No series is longer than the {reading.presample} rows that its lags need.", "data")
    for name in reading.columns:
        gaps = table.labels(name)[0] < 0 if name in reading.needs.labels else table.missing(name)
        if gaps is not None and gaps.all():
            raise InputError(f"Column {name!r} has no value at all.", "data", "columns", name)
    if rows.observations == 0:
        raise InputError("No row counts: each lacks its outcomes or a predictor, or has weight 0.", "data")
    if rows.skipped is not None:
        message = (
            f"{rows.skipped.sum()} rows lack all outcomes or a predictor, and add nothing to the likelihood."
        )
        notes.append(note("skipped_rows", message))
    return rows, notes


def _obstacle(spec: Any, components: int, covariance: str | None, rows: Rows) -> str | None:
    distinct = rows.effective

    def needed(count: int, kind: str | None) -> int:
        return family(spec.type).rows_needed(
            spec.model_copy(update={"covariance": kind} if kind else {}), count
        )

    def fits(count: int, kind: str | None) -> bool:
        return count <= distinct and needed(count, kind) <= max(rows.observations, distinct)

    if fits(components, covariance):
        return None
    fewer = next(
        (count for count in range(min(components - 1, distinct), 0, -1) if fits(count, covariance)), 0
    )
    smaller = [f"{fewer} component{'s' * (fewer > 1)}"] * bool(fewer)
    smaller += [
        f"covariance {kind!r}" for kind in _SIMPLER.get(str(covariance), []) if fits(components, kind)
    ][:1]
    return (
        f"With {components} component{'s' * (components > 1)} this model needs at least "
        f"{needed(components, covariance)} rows, and {distinct} count. "
        f"Try {' or '.join(smaller) or 'fewer columns or terms'}."
    )


def _candidates(spec: Any, rows: Rows) -> list[Candidate]:
    kinds = as_list(getattr(spec, "covariance", None))
    pairs = [(components, kind) for components in sorted(as_list(spec.components)) for kind in kinds]
    candidates = [Candidate(*pair, _obstacle(spec, *pair, rows)) for pair in pairs]
    if all(candidate.obstacle for candidate in candidates):
        raise InputError(str(candidates[0].obstacle), "model", "components")
    return candidates


def _regime(reading: Reading, rows: Rows) -> tuple[Regime, list[str]]:
    """With the names of its redundant predictors, which it leaves out."""
    dropped: list[str] = []

    def gating_matrix(rows: Rows, terms: list[Term]) -> Matrix:
        matrix = Matrix.standardised(rows, terms)
        lines = redundancy.dependents(matrix, range(len(terms)), intercept=True)
        dropped.extend(matrix.names[j] for j in lines)
        return matrix.without(lines)

    return reading.regime(rows, gating_matrix), dropped


def _rows_may_differ(table: Table, reading: Reading, narrowed: Reading) -> bool:
    if (narrowed.outcomes, narrowed.inputs) == (reading.outcomes, reading.inputs):
        return False
    numeric = {*reading.needs.numbers, *(variable.column for variable in reading.inputs)}
    return narrowed.presample != reading.presample or any(table.missing(name) is not None for name in numeric)


def _bound(table: Table, options: Options, reading: Reading, notes: list[Note]) -> Binding:
    rows, row_notes = _rows(table, options, reading)
    spec, candidates = reading.spec, _candidates(reading.spec, rows)
    regime, dropped = _regime(reading, rows)
    kept = [name for name in spec.switching.predictors if name not in dropped]
    spec = spec.model_copy(update={"switching": spec.switching.model_copy(update={"predictors": kept})})
    emission = family(spec.type).for_fitting(spec, rows, options)
    notes = [*notes, *emission.notes, *redundancy.redundancy_notes(dropped)]
    narrowed = Reading.of(emission.spec, table)
    if dropped or _rows_may_differ(table, reading, narrowed):
        return _bound(table, options, narrowed, notes)  # what was left out must not decide which rows count
    base = Model(regime, emission, candidates[0].components)
    return Binding(narrowed, base, candidates, None, notes + row_notes, options.weight_kind)


def bind(table: Table, options: Options) -> Binding:
    table = table.spelled(named_columns(options))
    reading = resolve(table, options)
    guessed, name = options.weight_kind is None, options.weights
    kind = None if name is None else weight_kind(table, name, options.weight_kind)
    options = options.model_copy(update={"weight_kind": kind})
    binding = _bound(table, options, reading, ignored_columns(table, options, reading))
    if name is not None and kind and guessed:
        binding.notes.extend(guess_notes(table.numbers(name), name, kind, binding.base.rows.observations))
    if options.init is None:
        return binding
    if len(binding.candidates) > 1:
        raise InputError("`init` starts one model, so `components` and `covariance` cannot be lists.", "init")
    init = binding.model(binding.candidates[0]).parse(Given(options.init))
    return replace(
        binding, init=init, base=replace(binding.base, regime=binding.base.regime.started_at(init))
    )
