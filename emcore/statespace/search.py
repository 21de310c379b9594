"""A few varied starts for one candidate, each climbed to its own maximum."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite

import numpy as np

from emcore.driver.em import Driver, Rule, Run
from emcore.errors import InputError
from emcore.options import Options
from emcore.search.checkpoint import stored
from emcore.search.journal import Journal, Label
from emcore.statespace.candidate import Candidate
from emcore.statespace.constraints import Chart, Constraints
from emcore.statespace.em import EmProblem
from emcore.statespace.newton import NewtonProblem
from emcore.statespace.peaks import Peak, ranked, with_exact_zeros
from emcore.statespace.starts import Starts
from emcore.statespace.system import System

FEWEST_STARTS, MOST_STARTS = 4, 10
"""Between these, the search ends once two starts have found its best maximum."""
MOST_NEWTON_PARAMETERS = 1500
"""A Hessian costs a pass for each parameter. Larger models have accelerated EM alone."""
_EM_ITERATIONS = 15
_ROUND_ITERATIONS = 2
"""From one Hessian to the next. Both are raised for a model whose Hessian costs more passes."""
_SEARCH_ITERATIONS = 150
"""For each start. Only the best goes on beyond them."""
_HOPELESS_GAP, _HOPELESS_STARTS, _HOPELESS_ITERATIONS = 3.0, 3, 35
"""While a candidate is so many nats short of winning, it gets only so many starts and iterations of each."""
_LONG_HESSIAN = 10**6  # rows × parameters


@stored
@dataclass(frozen=True)
class Climbs:
    """The starts that have been climbed, and the distinct maxima that they found, best first."""

    starts: int
    peaks: list[Peak]


class Search:
    def __init__(
        self, candidate: Candidate, options: Options, journal: Journal, smaller: System | None, bar: float
    ) -> None:
        """`smaller` is the best fit with fewer states, if any, and `bar` the merit it takes to win."""
        self._candidate, self._options, self._journal = candidate, options, journal
        self._smaller, self._bar = smaller, bar
        self._smoother, self._constraints = candidate.smoother(), candidate.constraints
        self._rule = Rule.of(options, options.solver)
        is_accelerated = self._rule.acceleration is not None and options.tolerance > 0
        self._has_newton = is_accelerated and self._constraints.count <= MOST_NEWTON_PARAMETERS

    def run(self) -> list[Peak]:
        """The best first. None at all if no start has a finite likelihood."""
        peaks = self._journal.loop(Climbs(0, []), self._next).peaks
        if not peaks:
            return []
        run = self._climb(peaks[0].run, "final", self._options.max_iterations)
        if run.converged and self._has_newton:
            run = with_exact_zeros(run, self._constraints, self._smoother)
        return [replace(self._peak(run), times=peaks[0].times), *peaks[1:]]

    @property
    def _wanted_starts(self) -> int | None:
        if self._candidate.init is not None or not self._constraints.count:
            return 1
        return None if self._options.starts == "auto" else self._options.starts

    def _next(self, climbs: Climbs) -> Climbs | None:
        number, peaks = climbs.starts, climbs.peaks
        is_replicated = number >= FEWEST_STARTS and peaks and peaks[0].times > 1
        is_hopeless = number >= _HOPELESS_STARTS and peaks and peaks[0].merit < self._bar - _HOPELESS_GAP
        wanted = self._wanted_starts
        if number == (wanted or MOST_STARTS) or (not wanted and (is_replicated or is_hopeless)):
            return None
        most = self._options.max_iterations
        phase, most = ("final", most) if wanted == 1 else ("search", min(most, _SEARCH_ITERATIONS))
        run = self._climb(Run(self._start(number)), phase, most, peaks)
        if not isfinite(run.log_likelihood):
            return Climbs(number + 1, peaks)
        return Climbs(number + 1, ranked(peaks, self._peak(run), self._options.ranking == "evidence"))

    def _peak(self, run: Run) -> Peak:
        return Peak.of(run, self._smoother, bool(self._constraints.free.initial.any()))

    @cached_property
    def _starts(self) -> Starts:
        return Starts(self._smoother.signals, self._candidate.given)

    def _start(self, number: int) -> System:
        given = self._candidate.given
        rng = np.random.default_rng([self._options.seed, self._candidate.states, number])
        if not np.isnan(given.flat()).any():
            return self._constraints.imposed(given)
        if number < 2:
            start = self._starts.principal() if number else self._starts.subspace()
        elif self._smaller is not None and number % 2 == 0:
            start = self._starts.grown(self._smaller, rng)
        else:
            start = self._starts.random(rng)
        start = self._constraints.imposed(start.under(given))
        return start if self._candidate.init is None else self._completed(start)

    def _completed(self, start: System) -> System:
        """What a partial `init` leaves out is fitted to what it gives, if that can be held fixed."""
        with suppress(InputError):
            held, run = Constraints(self._candidate.given, self._candidate.spherical), Run(start)
            problem = EmProblem(self._smoother, held, Chart(held, start))
            Driver(problem, Rule(0.1, 2 * _EM_ITERATIONS), run).climb(
                lambda: self._journal.beat(start.states)
            )
            start = run.parameters
        return start

    def _climb(self, run: Run, phase: str, most: int, known: Sequence[Peak] = ()) -> Run:
        """EM, and then rounds of Newton's steps. Those end early at a maximum that is `known`."""
        if run.trace and (run.ended or run.iterations >= most):
            return run
        candidate, constraints = self._candidate, self._constraints
        label = Label(
            phase,
            self._journal.new_run(),
            candidate.states,
            1.0,
            lambda own: candidate.in_data_units(own).to_json(),
        )
        if not (run.trace and self._has_newton):
            limit = min(most, _EM_ITERATIONS + constraints.count // 2) if self._has_newton else most
            problem = EmProblem(self._smoother, constraints, Chart(constraints, run.parameters))
            rule, run = replace(self._rule, max_iterations=limit), replace(run, memory=None)
            run = replace(
                self._journal.climb(problem, rule, run, label, max(run.iterations, 0)),
                earlier=[],
                plain_steps=0,
            )
        if not (self._has_newton and isfinite(run.log_likelihood) and run.iterations < most):
            return run
        run = Run(run.parameters, run.trace, e_steps=run.e_steps)

        def step(own: Run) -> Run | None:
            is_hopeless = (
                own.iterations >= _HOPELESS_ITERATIONS and own.log_likelihood < self._bar - _HOPELESS_GAP
            )
            if own.ended or own.iterations >= most or (is_hopeless and phase == "search"):
                return None
            if any(peak.is_reached_by(own) for peak in known):
                return None
            return self._round(own, label, most)

        return self._journal.loop(run, step)

    def _round(self, run: Run, label: Label, most: int) -> Run:
        """Newton's steps from one Hessian. The run has converged once a fresh one finds nothing to gain."""
        candidate, smoother, count = self._candidate, self._smoother, self._constraints.count
        origin = candidate.balanced(run.parameters, smoother)

        def beat() -> None:
            if smoother.rows * count > _LONG_HESSIAN:
                self._journal.beat(origin.states)

        problem = NewtonProblem(
            smoother, self._constraints, origin, candidate.identification.allowed_changes(origin), beat
        )
        limit = min(most, run.iterations + _ROUND_ITERATIONS + count // 3)
        rule = Rule(self._rule.tolerance, limit, "auto" if problem.size else None)
        shown = replace(label, describe=lambda own: label.describe(problem.system(own)))
        steps = self._journal.climb(
            problem, rule, Run(np.zeros(problem.size), run.trace), shown, run.iterations
        )
        converged = steps.converged and steps.log_likelihood - run.log_likelihood < 10 * rule.tolerance
        e_steps = run.e_steps + problem.size + steps.e_steps
        return Run(problem.system(steps.parameters), steps.trace, converged, steps.fell_to, e_steps)
