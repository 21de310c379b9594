"""Fitting a state-space model: each number of states is searched, and the criterion chooses."""

import json
from functools import partial
from hashlib import sha256
from math import inf, log
from typing import Any

import numpy as np

from emcore.data.cells import LARGEST
from emcore.data.order import in_time_order
from emcore.data.redundancy import redundancy_notes
from emcore.data.table import Table
from emcore.errors import FitError, InputError
from emcore.fitting.state_space import checks, verdicts
from emcore.fitting.state_space.errors import standard_errors
from emcore.fitting.verdicts import ending_notes
from emcore.notes import Note, listing, note
from emcore.options import Options
from emcore.search.journal import Journal
from emcore.statespace.candidate import Candidate
from emcore.statespace.model import FilterPass, system_name
from emcore.statespace.parsing import read_system
from emcore.statespace.peaks import Peak
from emcore.statespace.rows import SeriesRows
from emcore.statespace.search import Search
from emcore.statespace.state import entries_of, series_ends
from emcore.statespace.system import System

_CRITERIA = ("log_likelihood", "free_parameters", "aic", "bic")
_NO_FIT = "No start gave a finite likelihood."


class StateSpaceFitter:
    ordered = True

    def __init__(self, table: Table, options: Options) -> None:
        checks.check_options(options)
        table = table.spelled(options.named_columns)
        for field, name in (
            ("time", options.time),
            ("sequence", options.sequence),
            *(("keep", own) for own in options.keep),
        ):
            if name is not None:
                table.require(name, field)
        self._options, self._spec = options, options.state_space.resolved(table, options.roles)
        series, self._notes = in_time_order(table, options.sequence, options.time)
        used = {*self._spec.named_columns(), *options.roles}
        if options.state_space.chooses_columns() and (
            ignored := [name for name in table.names if name not in used]
        ):
            message = f"The model leaves out {listing(ignored)}. Name the columns to choose others."
            self._notes.append(note("ignored_columns", message))
        self._series_rows = SeriesRows(self._spec, table, series)
        self._signals = self._series_rows.signals()
        self._candidates = self._read_candidates()
        self._obstacles = [checks.obstacle(own) for own in self._candidates]
        if all(self._obstacles):
            raise InputError(str(self._obstacles[0]), "model", "states")

    def _read_candidates(self) -> list[Candidate]:
        spec, options, candidates = self._spec, self._options, []
        systems = [read_system(options.fixed, "fixed", spec, states) for states in spec.sizes]
        checks.check_outputs(self._signals, spec, systems[0])
        redundant = checks.redundant_inputs(self._signals.inputs, systems[0])
        self._notes += redundancy_notes([spec.inputs[j].name for j in redundant])
        for fixed in systems:
            fixed.input_effects[:, redundant] = 0.0
            init = None if options.init is None else read_system(options.init, "init", spec, fixed.states)
            candidates.append(Candidate(self._signals, fixed, init, spec.covariance == "spherical"))
            checks.check_size(candidates[-1], options)
        return candidates

    @property
    def candidates(self) -> list[dict[str, Any]]:
        return [{"states": own.states} for own in self._candidates]

    def identity(self) -> str:
        options, signals = self._options.model_dump(exclude={"fixed", "init"}), self._signals
        digest = sha256(json.dumps([options, self._spec.model_dump()], sort_keys=True).encode())
        given = [own.flat() for own in (self._candidates[0].fixed, self._candidates[0].init) if own]
        for array in (signals.outputs, signals.inputs, signals.firsts, *given):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def result(self, journal: Journal) -> dict[str, Any]:
        found = journal.loop(list[list[Peak]](), partial(self._search_next, journal))
        rows = [self._row(*own) for own in zip(self._candidates, found, self._obstacles, strict=True)]
        criterion, fitted = self._options.criterion, [i for i, peaks in enumerate(found) if peaks]
        if not fitted:
            raise FitError(_NO_FIT + " Check that `fixed` and `init` leave each output some noise.")
        chosen = min(fitted, key=lambda i: self._charged(self._candidates[i], found[i]))
        rows[chosen]["chosen"] = True
        result = self._described(self._candidates[chosen], found[chosen], rows[chosen], journal)
        if (best := min(fitted, key=lambda i: rows[i][criterion])) != chosen:
            message = (
                f"The candidate with {rows[best]['states']} states has a better {criterion.upper()}, and was "
                f"set aside. {rows[best]['reason'] or verdicts.TUNED_START} To get it, fit it alone."
            )
            result["warnings"].append(note("passed_over", message))
        return result | {"candidates": rows}

    def _search_next(self, journal: Journal, found: list[list[Peak]]) -> list[list[Peak]] | None:
        if (number := len(found)) == len(self._candidates):
            return None
        if self._obstacles[number]:
            return [*found, []]
        smaller = next((peaks[0].run.parameters for peaks in reversed(found) if peaks), None)
        leader = min(
            (self._charged(*own) for own in zip(self._candidates, found, strict=False) if own[1]), default=inf
        )
        candidate = self._candidates[number]
        bar = (self._penalty(candidate, self._options.criterion) - leader) / 2
        return [*found, Search(candidate, self._options, journal, smaller, bar).run()]

    def _penalty(self, candidate: Candidate, criterion: str) -> float:
        return (2 if criterion == "aic" else log(self._signals.observations)) * candidate.identification.count

    def _charged(self, candidate: Candidate, peaks: list[Peak]) -> float:
        """The criterion, without the likelihood's excess. A fit that reproduces a column has none."""
        return (
            inf if peaks[0].exact else self._penalty(candidate, self._options.criterion) - 2 * peaks[0].merit
        )

    def _row(self, candidate: Candidate, peaks: list[Peak], obstacle: str | None) -> dict[str, Any]:
        row = {"states": candidate.states, **dict.fromkeys(_CRITERIA), "converged": False, "collapsed": False}
        if not peaks:
            return row | {"chosen": False, "reason": obstacle or _NO_FIT}
        run, free, exact = peaks[0].run, candidate.identification.count, bool(peaks[0].exact)
        aic, bic = (self._penalty(candidate, name) - 2 * run.log_likelihood for name in ("aic", "bic"))
        row |= dict(zip(_CRITERIA, (run.log_likelihood, free, aic, bic), strict=True))
        return row | {
            "converged": run.converged,
            "collapsed": exact,
            "chosen": False,
            "reason": verdicts.EXACT if exact else None,
        }

    def _estimates(
        self, candidate: Candidate, system: System, journal: Journal
    ) -> tuple[System, Any, list[Note]]:
        """In the result's basis and units, with any standard errors."""
        smoother = candidate.smoother()
        canonical = candidate.canonical(system, smoother)
        errors, notes = None, verdicts.identification_notes(candidate, canonical is not None)
        if self._options.standard_errors:
            beat = partial(journal.beat, system.states)
            errors, doubts = standard_errors(candidate, smoother, system, canonical, beat)
            notes += doubts
        return (canonical or candidate.in_data_units)(system), errors, notes

    def _described(
        self, candidate: Candidate, peaks: list[Peak], row: dict[str, Any], journal: Journal
    ) -> dict[str, Any]:
        options, spec, run, series_rows = self._options, self._spec, peaks[0].run, self._series_rows
        system, errors, doubts = self._estimates(candidate, run.parameters, journal)
        if not (np.abs(system.flat()) <= LARGEST**2).all():
            raise FitError("The estimates overflow in the data's units. Rescale the most extreme columns.")
        entries = entries_of(system, [None] * len(series_rows.begun))
        ends = series_ends(
            series_rows, FilterPass(system, series_rows, self._signals, entries, []).smoother.ends()
        )
        notes = self._notes + verdicts.boundary_notes(candidate, peaks[0], spec.outputs)
        notes += verdicts.pole_notes(candidate, system) + ending_notes(run) + verdicts.search_notes(peaks)
        return {
            "model": spec.model_copy(update={"states": system.states}).model_dump(exclude_none=True),
            "solver": "em",
            "roles": options.model_dump(include={"sequence", "time", "keep"}),
            "criterion": options.criterion,
            "data_columns": series_rows.table.names,
            **{name: row[name] for name in _CRITERIA},
            "converged": run.converged,
            "stop_reason": run.stop_reason,
            "iterations": run.iterations,
            "e_steps": run.e_steps,
            "trace": run.trace,
            "observations": self._signals.observations,
            "inputs": [own.name for own in spec.inputs],
            "poles": verdicts.poles(system),
            "state": {"fit": system_name(run.log_likelihood, system), "start": "new", "series": ends},
            "parameters": system.to_json(),
            "standard_errors": errors,
            "optima": verdicts.optima(peaks),
            "warnings": notes + doubts,
        }
