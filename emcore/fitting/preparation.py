"""From a table and options to a model that is ready to fit: spec → design → rows → regime and emission.

Whatever is wrong with the input shows on this way, so a job can be checked without being fitted.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import numpy as np

from emcore.arrays import Parameters
from emcore.covariance.registry import simpler
from emcore.data import redundancy
from emcore.data.distinct import distinct_rows
from emcore.data.labels import Level, labelled
from emcore.data.matrix import Matrix
from emcore.data.rows import Rows
from emcore.data.table import Table
from emcore.data.terms import Term
from emcore.data.weights import WeightKind, guess_notes, scaled, weight_kind
from emcore.errors import InputError
from emcore.fitting.known import Known, read_known
from emcore.fitting.resolve import ignored_columns, resolve
from emcore.model.arrangement import Glimpse, arranged
from emcore.model.design import Design
from emcore.model.model import Model
from emcore.model.spec import ModelSpec
from emcore.notes import Note, count_of, listing, note
from emcore.options import Options
from emcore.regimes.base import Regime

MOST_STANDARD_ERRORS = 10_000
"""Their information matrix and its eigenvectors then take 7 GB."""


@dataclass(frozen=True)
class Candidate:
    components: int
    covariance: str | None
    obstacle: str | None = None  # why it cannot be fitted


def _listed(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else np.asarray(value).tolist()


@dataclass(frozen=True)
class Preparation:
    design: Design
    base: Model  # of the first candidate
    candidates: list[Candidate]
    init: Parameters | None
    notes: list[Note]
    weight_kind: WeightKind | None
    labels: list[Level] | None  # of the first components
    known: Sequence[Known] = ()  # for each candidate, if the options give any parameters

    def identity(self, options: Options) -> str:
        """A hash of all that a fit depends on."""
        rows, needs = self.base.rows, self.design.needs
        digest = sha256(json.dumps(options.model_dump(), sort_keys=True, default=_listed).encode())
        digest.update(self.design.spec.model_dump_json().encode())
        digest.update(rows.whole.checksum.encode() if rows.whole else b"")
        for name in needs.labels:
            codes, levels = rows.table.labels(name)
            digest.update(json.dumps(levels).encode() + codes.tobytes())
        numbers = {*needs.numbers, *(variable.column for variable in self.design.inputs)}
        columns = [rows.table.numbers(name) for name in sorted(numbers)]
        for array in (*columns, rows.row_weights, rows.known, rows.series.order, rows.series.bounds):
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        return digest.hexdigest()

    @property
    def is_determined(self) -> bool:
        """Whether labels or fixed entries leave nothing to search for."""
        return all(own.model.is_determined for own in self.known) if self.known else self.base.is_determined

    def coarsened(self, options: Options) -> "Preparation | None":
        if self.init is not None or (emission := self.base.emission.coarsened()) is None:
            return None
        base, notes = replace(self.base, emission=emission), [*self.notes, *emission.notes]
        try:
            return replace(self, base=base, notes=notes, known=()).knowing(options)
        except InputError:  # a fixed variance lies below the new floor
            return None

    def knowing(self, options: Options) -> "Preparation":
        """The preparation with `fixed` and `init` read. A candidate that cannot take them is not fitted."""
        if options.init is None and not options.fixed:
            return self
        candidates, known, errors = [], [], []
        for candidate, model in zip(self.candidates, self.models(), strict=True):
            try:
                known.append(Known(model) if candidate.obstacle else read_known(model, options))
                candidates.append(candidate)
            except InputError as error:
                known.append(Known(model))
                candidates.append(replace(candidate, obstacle=str(error)))
                errors.append(error)
        if all(own.obstacle for own in candidates):
            raise errors[-1]
        return replace(self, candidates=candidates, init=known[0].init, known=known)

    def models(self, rows: Rows | None = None) -> list[Model]:
        """Each candidate's, perhaps on other rows. Those of one covariance structure share their emission."""
        if self.known:
            return [own.model.on(rows) if rows else own.model for own in self.known]
        base = self.base.on(rows) if rows else self.base
        kinds = dict.fromkeys(own.covariance for own in self.candidates)
        bases = {kind: base.with_covariance(kind) if kind else base for kind in kinds}
        return [replace(bases[own.covariance], components=own.components) for own in self.candidates]

    def distinct_rows(self) -> Rows | None:
        """Fewer rows that give the same likelihood, if many are equal."""
        rows, design = self.base.rows, self.design
        if design.chain or rows.whole:
            return None
        columns = [rows.pick(rows.table.labels(name)[0]) for name in design.needs.labels]
        columns += [rows.numbers(name) for name in design.needs.numbers]
        columns += [rows.numbers(*variable) for variable in design.inputs]
        return distinct_rows(rows, columns if rows.known is None else [*columns, rows.known])


def _weighted_rows(
    table: Table, options: Options, design: Design, kind: WeightKind | None
) -> tuple[Rows, list[Note]]:
    if isinstance(table, Glimpse) and (excerpt := table.excerpt(design, kind)):
        return excerpt
    rows, notes = arranged(table, design, options.sequence, options.time)
    if options.weights is not None and kind is not None:
        rows = replace(rows, row_weights=scaled(rows.numbers(options.weights), kind, rows.repeats))
    return rows, notes


def _rows(table: Table, options: Options, design: Design, kind: WeightKind | None) -> tuple[Rows, list[Note]]:
    rows, notes = _weighted_rows(table, options, design, kind)
    if rows.count == 0:
        raise InputError(f"No series is longer than the {design.presample} rows that its lags need.", "data")
    for name in design.columns:
        gaps = rows.table.labels(name)[0] < 0 if name in design.needs.labels else rows.table.missing(name)
        if gaps is not None and gaps.all():
            raise InputError(f"Column {name!r} has no value at all.", "data", "columns", name)
    if rows.observations == 0:
        raise InputError("No row counts: each lacks its outcomes or a predictor, or has weight 0.", "data")
    if rows.skipped_count:
        count, added = rows.skipped_count, "nothing" if options.labels is None else "no more than a label"
        lack, add = ("lacks", "adds") if count == 1 else ("lack", "add")
        message = f"{count_of(count, 'row')} {lack} all outcomes or a predictor, and {add} {added}"
        notes.append(note("skipped_rows", f"{message} to the likelihood."))
    return rows, notes


def _obstacle(spec: ModelSpec, components: int, covariance: str | None, rows: Rows) -> str | None:
    distinct = rows.effective
    if rows.grouped and components > (series := rows.effective_units):
        return f"A panel of {series} series cannot have {components} components. Each needs a series."

    def needed(count: int, kind: str | None) -> int:
        return spec.with_covariance(kind).rows_needed(count)

    def fits(count: int, kind: str | None) -> bool:
        return count <= distinct and needed(count, kind) <= max(rows.observations, distinct)

    if fits(components, covariance):
        return None
    fewer = next(
        (count for count in range(min(components - 1, distinct), 0, -1) if fits(count, covariance)), 0
    )
    smaller = [count_of(fewer, "component")] * bool(fewer)
    smaller += [f"covariance {kind!r}" for kind in simpler(covariance) if fits(components, kind)][:1]
    return (
        f"With {count_of(components, 'component')} this model needs at least "
        f"{needed(components, covariance)} rows, and {distinct} count. "
        f"Try {' or '.join(smaller) or 'fewer columns or terms'}."
    )


def _label_obstacle(components: int, rows: Rows, levels: list[Level] | None) -> str | None:
    if levels is None or components == len(levels) or (components > len(levels) and not rows.all_labelled):
        return None
    found = f"`labels` has {count_of(len(levels), 'level')} ({listing(levels, 6)})"
    if components < len(levels):
        return f"{found}, and each needs a component, so {components} is too few."
    return f"{found} and every row has one, so no row is left for any further component."


def _candidates(spec: ModelSpec, rows: Rows, levels: list[Level] | None) -> list[Candidate]:
    candidates = [
        Candidate(size, kind, _label_obstacle(size, rows, levels) or _obstacle(spec, size, kind, rows))
        for size in spec.sizes
        for kind in spec.covariances()
    ]
    if all(candidate.obstacle for candidate in candidates):
        raise InputError(str(candidates[0].obstacle), "model", "components")
    return candidates


def _regime(design: Design, rows: Rows) -> tuple[Regime, list[str]]:
    """The regime, and the names of the redundant predictors that it leaves out."""
    dropped: list[str] = []

    def gating_matrix(rows: Rows, terms: list[Term]) -> Matrix:
        matrix = Matrix.standardised(rows, terms)
        redundant = redundancy.dependents(matrix, range(len(terms)), intercept=True)
        dropped.extend(matrix.names[j] for j in redundant)
        return matrix.without(redundant)

    return design.regime(rows, gating_matrix), dropped


def _rows_may_differ(table: Table, design: Design, narrowed: Design) -> bool:
    if (narrowed.outcomes, narrowed.inputs) == (design.outcomes, design.inputs):
        return False
    numeric = {*design.needs.numbers, *(variable.column for variable in design.inputs)}
    return narrowed.presample != design.presample or any(table.missing(name) is not None for name in numeric)


def _built(table: Table, options: Options, design: Design, kind: WeightKind | None) -> Preparation:
    """Columns that prove redundant must not decide which rows count, so this starts over without them."""
    notes = ignored_columns(table, options, design)
    while True:
        rows, row_notes = _rows(table, options, design, kind)
        if narrower := design.with_levels_in(rows):
            design = narrower
            continue
        levels = None
        if options.labels is not None:  # a mixture has no weights for a row that lacks their predictors
            rows, levels, more = labelled(rows, options.labels, () if design.chain else design.gating)
            row_notes += more
        candidates = _candidates(design.spec, rows, levels)
        regime, dropped = _regime(design, rows)
        spec, emission = design.spec.emission(rows, options.settings)
        notes += [*emission.notes, *redundancy.redundancy_notes(dropped)]
        switching = spec.switches.without(dropped)
        wider, design = design, Design.of(spec.model_copy(update={"switching": switching}), table)
        if not (dropped or _rows_may_differ(rows.table, wider, design)):
            base = Model(regime, emission, candidates[0].components)
            return Preparation(design, base, candidates, None, notes + row_notes, kind, levels)


def _check_size_for_errors(ready: Preparation) -> None:
    """Any candidate may win, and would then need its standard errors."""
    pairs = zip(ready.candidates, ready.models(), strict=True)
    if (free := max(model.blocks.free for own, model in pairs if not own.obstacle)) > MOST_STANDARD_ERRORS:
        message = f"Standard errors are limited to {MOST_STANDARD_ERRORS:,} parameters, and this model has"
        raise InputError(f"{message} {free:,}.", "standard_errors")


def prepare(table: Table, options: Options) -> Preparation:
    table = table.spelled(options.named_columns)
    design, weights = resolve(table, options), options.weights
    kind = None if weights is None else weight_kind(table, weights, options.weight_kind)
    ready = _built(table, options, design, kind)
    if weights is not None and kind and options.weight_kind is None:
        ready.notes.extend(guess_notes(table.numbers(weights), weights, kind, ready.base.rows.units))
    if options.init is not None and len(ready.candidates) > 1:
        raise InputError("`init` starts one model, so `components` and `covariance` cannot be lists.", "init")
    if options.standard_errors:
        _check_size_for_errors(ready)
    return ready.knowing(options)
