"""Fitting a mixture or a chain: from the preparation, through the selection, to the result."""

from dataclasses import replace
from typing import Any

import numpy as np

from emcore.covariance.registry import spec_fields
from emcore.data.table import Table
from emcore.fitted.state import fit_name, state_after
from emcore.fitting.completion import Completion
from emcore.fitting.identification import zero_notes
from emcore.fitting.outcomes import Outcome, choose, is_spoilt_by_ties
from emcore.fitting.preparation import Preparation, prepare
from emcore.fitting.selection import Selection
from emcore.fitting.uncertainty import standard_errors
from emcore.fitting.verdicts import ending_notes, health_notes, optima, search_notes
from emcore.notes import note
from emcore.options import Options
from emcore.search.journal import Journal


class MixtureFitter:
    def __init__(self, table: Table, options: Options) -> None:
        self._ready, self._options = prepare(table, options), options

    @property
    def candidates(self) -> list[dict[str, Any]]:
        return [
            {"components": own.components, **spec_fields(own.covariance)} for own in self._ready.candidates
        ]

    @property
    def ordered(self) -> bool:
        return self._ready.design.ordered

    def identity(self) -> str:
        return self._ready.identity(self._options)

    def result(self, journal: Journal) -> dict[str, Any]:
        ready, options = self._ready, self._options
        if ready.known and ready.known[0].partial_init:
            ready = replace(ready, init=Completion(ready.known[0], options, journal).run())
        steering = options.model_copy(update={"starts": 1}) if ready.is_determined else options
        outcomes = Selection(ready, steering, journal).run()
        if is_spoilt_by_ties(outcomes, options.criterion) and (coarser := ready.coarsened(options)):
            ready, outcomes = coarser, Selection(coarser, steering, journal).run()
        return _result(ready, options, outcomes, journal)


def _result(
    ready: Preparation, options: Options, outcomes: list[Outcome], journal: Journal
) -> dict[str, Any]:
    chosen = choose(outcomes, options.criterion)
    assert chosen.finding is not None
    model, run, standing = chosen.model, chosen.winner.run, chosen.winner.standing
    shares = standing.sizes / standing.sizes.sum()
    order = np.arange(model.components)
    if ready.init is None:  # only components of one kind change places
        keys = model.emission.sort_key(run.parameters, shares)
        order[np.argsort(model.kinds, kind="stable")] = np.lexsort((keys, model.kinds))
    parameters = model.blocks.reordered(run.parameters, order)
    if ready.init is None and not model.has_fixed:
        parameters = model.emission.sorted_within(parameters, shares[order])
    described = model.blocks.describe(parameters)

    notes = ready.notes + health_notes(standing.health[order])
    notes += model.emission.warnings(parameters, lambda: model.expect(parameters)[0].emission)
    if chosen.unidentified:
        notes.append(note("not_identified", f"{chosen.unidentified} Other estimates fit just as well."))
    notes += zero_notes(model) + ending_notes(run) + search_notes(chosen, outcomes, options.criterion)
    state = state_after(ready.design, model, parameters, fit_name(run.log_likelihood, shares[order].tolist()))
    errors = None
    if options.standard_errors:
        errors, doubts = standard_errors(
            model, parameters, lambda: journal.beat(model.components), ready.weight_kind == "relative"
        )
        notes += doubts
    spec = ready.design.spec.with_covariance(chosen.candidate.covariance)
    spec = spec.model_copy(update={"components": model.components})
    return {
        "model": spec.model_dump(exclude_none=True),
        "solver": model.emission.solver,
        "roles": options.model_dump(include={"weights", "sequence", "time", "keep"})
        | ({"weight_kind": ready.weight_kind} if ready.weight_kind else {})
        | ({"labels": options.labels} if ready.labels else {}),
        "labels": ready.labels,
        "criterion": options.criterion,
        "data_columns": model.rows.table.names,
        **chosen.criteria,
        "converged": run.converged,
        "stop_reason": run.stop_reason,
        "iterations": run.iterations,
        "e_steps": run.e_steps,
        "trace": run.trace,
        "observations": int(total) if (total := model.rows.observations).is_integer() else total,
        "shares": shares[order].tolist(),
        "durations": model.regime.durations(parameters),
        "state": state,
        "stand_ins": model.regime.stand_ins(),
        "parameters": described,
        "standard_errors": errors,
        "candidates": [outcome.row(chosen, options.criterion) for outcome in outcomes],
        "optima": optima(chosen.finding),
        "warnings": notes,
    }
