"""Parametric bootstrap tests of each number of components against the next (McLachlan 1987).

A test ends early once so many replicates have reached the observed statistic that it can no longer reject.
Its p-value is then their share, which is as valid as that of all the replicates (Besag and Clifford 1991).
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

from emcore.data.table import Table
from emcore.driver.em import Rule
from emcore.fitted.model import FittedModel
from emcore.fitting import tasks
from emcore.fitting.preparation import Preparation, prepare
from emcore.fitting.validation.candidates import Candidates, Result, Verdict
from emcore.fitting.validation.ratio import Ratio, StackedRatio
from emcore.fitting.validation.replicates import Replicates, written_out
from emcore.options import Options
from emcore.parameters.given import Given
from emcore.search.checkpoint import stored
from emcore.search.journal import Journal
from emcore.search.settings import Settings

REPLICATES = 199
LEVEL = 0.05
_FEWEST_HITS = 10
"""No test ends early with fewer, so that its p-value has a digit that means something."""
_UNTESTED = dict.fromkeys(("against", "likelihood_ratio", "p_value", "replicates"))


@stored
@dataclass(frozen=True)
class Replicate:
    log_likelihood: float  # of the null
    is_hit: bool  # whether its statistic reaches the observed one


@dataclass(frozen=True)
class Trial:
    """One test: its statistic on the data, and its replicates by number."""

    table: Table
    options: Options  # with the two numbers of components
    null: Result  # the fit with the smaller
    thorough: bool = False

    def __getstate__(self) -> dict[str, Any]:
        return {own.name: vars(self)[own.name] for own in fields(self)}

    @cached_property
    def _ready(self) -> Preparation:
        """The preparation of both models, with the floors that the null's fit had."""
        ready = prepare(self.table, self.options)
        coarser = ready.coarsened(self.options)
        return coarser if coarser and coarser.notes[-1] in self.null["warnings"] else ready

    @cached_property
    def on_data(self) -> Ratio:
        (null, larger), options = self._ready.models(), self.options
        parameters = null.imposed(null.unfixed.blocks.parse(Given(self.null["parameters"])))
        starts = None if options.starts == "auto" else options.starts
        journal = Journal(tasks.pulse, str, None)
        settings = Settings(Rule.of(options, options.solver), journal, options.seed, starts, False)
        excess = self.null["candidates"][0]["excess"]
        ratio = Ratio(null, larger, parameters, excess, settings, self.thorough)
        return StackedRatio.of(ratio, self.replicates.draw(0)) if ratio.is_small else ratio

    @cached_property
    def replicates(self) -> Replicates:
        ready, rows = self._ready, self._ready.base.rows
        if ready.weight_kind == "counts":
            options = self.options.model_copy(update={"weight_kind": "counts"})
            rows = prepare(written_out(self.table, options, ready.design.ordered), options).base.rows
        return Replicates.of(FittedModel(self.null), ready.base.rows, rows, self.options.seed)

    def replicate(self, observed: float, number: int) -> Replicate:
        real = self.on_data
        settings = replace(
            real.settings, seed=real.settings.seed + 1 + number, journal=Journal(tasks.pulse, str, None)
        )
        heights = real.on(self.replicates.draw(1 + number), settings).heights(observed)
        return Replicate(heights.null, heights.statistic >= observed)


def _charged(row: dict[str, Any]) -> float:
    """A candidate's BIC, with no rounded value worth more than its cell."""
    return float(row["bic"] + 2 * row["excess"])


@stored
@dataclass(frozen=True)
class Ladder:
    """How far the tests have got. Results are held as JSON, as a checkpoint cannot hold a user's keys."""

    scores: Sequence[dict[str, Any]]
    structure: int = 0
    null: int | None = None  # the candidate that this structure's tests have reached
    fit: str | None = None  # and its result
    thorough: bool = False
    winners: Sequence[tuple[int, float]] = ()  # of the structures before, each with its BIC
    best: str | None = None  # the result of the first of those

    def noting(self, number: int, score: dict[str, Any]) -> "Ladder":
        return replace(
            self, scores=[own | score if i == number else own for i, own in enumerate(self.scores)]
        )


@dataclass(frozen=True)
class Bootstrap:
    """Each covariance structure has its own ladder of tests, and BIC chooses among where they end."""

    candidates: Candidates
    replicates: int
    journal: Journal
    mapper: tasks.Mapper
    fit_alone: Callable[[int], Result]

    @cached_property
    def _structures(self) -> list[list[int]]:
        """For each covariance structure, its candidates that can be tested, the smallest first."""
        candidates, found = self.candidates, dict[str, list[int]]()
        for i, (own, row) in enumerate(zip(candidates.fields, candidates.rows, strict=True)):
            if candidates.is_fitted(i) and (row["collapsed"] or not candidates.is_flawed(i)):
                found.setdefault(json.dumps({**own, "components": None}), []).append(i)
        return [sorted(own, key=candidates.size) for own in found.values()]

    def run(self) -> Verdict:
        end = self.journal.loop(Ladder([_UNTESTED] * len(self.candidates.rows)), self._step)
        return Verdict([own[0] for own in end.winners], list(end.scores), json.loads(end.best or "null"))

    def _step(self, state: Ladder) -> Ladder | None:
        if state.structure == len(self._structures):
            return None
        steps = self._structures[state.structure]
        if state.null is None or state.fit is None:
            return self._moved_up(state, steps[0])
        if state.null == steps[-1]:
            return self._ended(state)
        larger, null = steps[steps.index(state.null) + 1], json.loads(state.fit)
        score = self._test(state.null, larger, null, state.thorough)
        state = state.noting(state.null, score)
        if score["p_value"] <= LEVEL:
            return self._moved_up(state, larger)
        if not state.thorough and self._missed(larger, null, score["likelihood_ratio"]):
            return replace(state, thorough=True)
        return self._ended(state)

    def _missed(self, larger: int, null: Result, statistic: float) -> bool:
        """Whether the short search fell short of a maximum that the selection found. Looking again because of
        that would let chance reject too often, so the maximum must be far beyond what chance gives."""
        row, own = self.candidates.rows[larger], null["candidates"][0]
        if row["reason"]:
            return False
        gain = 2 * (row["log_likelihood"] - row["excess"] - own["log_likelihood"] + own["excess"])
        charge = gain + _charged(row) - _charged(own)  # BIC's, for the added parameters
        return bool(gain > max(statistic + 1, 2 * charge))

    def _moved_up(self, state: Ladder, number: int) -> Ladder:
        """The ladder with this candidate as its null or, if its fit collapses, ended below it."""
        result = self.fit_alone(number)
        (row,) = result["candidates"]
        if row["reason"]:
            return self._ended(state.noting(number, row))
        return replace(state.noting(number, row), null=number, fit=json.dumps(result), thorough=False)

    def _ended(self, state: Ladder) -> Ladder:
        winners, best = list(state.winners), state.best
        if state.null is not None and state.fit is not None:
            winners = sorted(
                [*winners, (state.null, _charged(state.scores[state.null]))], key=lambda own: own[1]
            )
            best = state.fit if winners[0][0] == state.null else best
        return Ladder(state.scores, state.structure + 1, winners=winners, best=best)

    def _test(self, smaller: int, larger: int, null: Result, thorough: bool) -> dict[str, Any]:
        sizes, wanted = [self.candidates.size(own) for own in (smaller, larger)], self.replicates
        trial = Trial(self.candidates.table, self.candidates.options_for(smaller, *sizes), null, thorough)

        def report(number: int, answer: Replicate | None) -> None:
            self.journal.count(
                "bootstrap", sizes[0], number, wanted, answer.log_likelihood if answer else None
            )

        def hits(answers: Sequence[Replicate]) -> int:
            return sum(own.is_hit for own in answers)

        with tasks.pulsing(lambda: report(0, None)):
            observed = trial.on_data.heights().statistic
        task, enough = partial(trial.replicate, observed), max(int(LEVEL * wanted) + 1, _FEWEST_HITS)
        drawn = tasks.gathered(
            task, wanted, self.journal, self.mapper, report, lambda own: hits(own) == enough
        )
        p_value = enough / len(drawn) if hits(drawn) == enough else (hits(drawn) + 1) / (wanted + 1)
        return {
            "against": sizes[1],
            "likelihood_ratio": observed,
            "p_value": p_value,
            "replicates": len(drawn),
        }
