"""Runs of one model on one set of rows, raced in legs. After each leg those without hope are dropped."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from math import inf, isfinite
from typing import Any

import numpy as np

from emcore import threads
from emcore.driver import stopping
from emcore.driver.em import Driver, Rule, Run
from emcore.model.model import Model
from emcore.search import policy
from emcore.search.climb import ModelProblem
from emcore.search.journal import Journal, Label
from emcore.search.optima import Optimum, Standing, standing_after
from emcore.search.samples import fits_chance
from emcore.search.stack import Stack, can_stack, started
from emcore.search.starts import Entry

_LONG_RACE, _SHORT_RACE = 200, 16
"""The iterations after which a cheap run, and a costly one, leave their stack for the driver."""
_FEW_RUNS = 2
_ROUNDING = 5e-13
"""The share of the log-likelihood that a stack's step may lose unchecked. The driver forgives twice that."""


@dataclass(eq=False)
class Runner:
    number: int
    components: int
    heat: int
    origins: Sequence[int]
    run: Run
    standing: Standing | None = None
    gain: float = inf  # in the last leg
    tolerance: float = 0.0  # if it is wider than the race's
    calls: int = 0  # of Python's, for each step of its last leg
    alone: bool = False  # whether the driver runs it, not a stack

    def optimum(self) -> Optimum:
        assert self.standing is not None
        return Optimum(self.number, self.run, self.standing, self.origins)


@dataclass(frozen=True)
class Contest:
    """Heats of different models, which a criterion compares: the log-likelihood less the heat's handicap."""

    handicaps: Mapping[int, float]
    lead: float  # the best so far

    def loosen(self, runners: Sequence[Runner]) -> "Contest":
        """Widen the tolerance of the runs that are far behind. Returns the contest as it now stands."""
        sound = [own for own in runners if own.standing and own.standing.sound]
        scores = [own.optimum().merit - self.handicaps[own.heat] for own in sound]
        lead = max([self.lead, *scores])
        for own, score in zip(sound, scores, strict=True):
            own.tolerance = min(policy.FAR_SHARE * (lead - score), policy.FAR_TOLERANCE)
        return replace(self, lead=lead)


@dataclass(eq=False)
class Race:
    model: Model  # with any number of components
    rule: Rule  # its tolerance is the coarse one at which runs are compared
    journal: Journal
    scale: float  # from these rows to all
    by_evidence: bool
    spent: float = 0.0  # estimated seconds
    _models: dict[int, Model] = field(default_factory=dict)

    def model_of(self, components: int) -> Model:
        if components not in self._models:
            self._models[components] = replace(self.model, components=components)
        return self._models[components]

    def seconds(self, components: int) -> float:
        """The arithmetic of one run's iteration."""
        return self.model_of(components).arithmetic_seconds

    @cached_property
    def _stackable(self) -> bool:
        return can_stack(self.model)

    def _is_live(self, runners: Sequence[Runner]) -> bool:
        longest = max(self.seconds(own.components) for own in runners)
        return len(self.model.rows.chunks) > 1 or longest > policy.LIVE_SECONDS

    def _batches(self, runners: Sequence[Runner]) -> list[list[Runner]]:
        """Of about equal work, for a thread to take at a time. The number of threads has no say in them."""
        if not self._stackable:
            return [[own] for own in runners]
        work = np.cumsum([self.seconds(own.components) for own in runners])
        count = max(round(work[-1] / policy.STACK_SECONDS), 1)
        edges = np.searchsorted(work, work[-1] * np.arange(1, count) / count, "right").tolist()
        return [list(runners[a:b]) for a, b in pairwise([0, *edges, len(runners)]) if a < b]

    def _each(self, tasks: Sequence[Callable[[], None]], runners: Sequence[Runner]) -> None:
        """Threads pay only where a task is not mostly Python."""
        heavy = sum(self.seconds(own.components) for own in runners) > 2 * policy.CALL_SECONDS * len(tasks)
        if heavy and not self._is_live(runners):
            threads.each(lambda task: task(), tasks)
        else:
            for task in tasks:
                task()

    def enter(self, entries: Sequence[Entry], key: Sequence[int]) -> list[Runner]:
        """A runner at each entry's start. Its random draws depend on `key` and its place alone."""
        numbers = [self.journal.new_run() for _ in entries]
        runners = [
            Runner(
                number, own.components, own.heat, [number if own.origin is None else own.origin], Run(None)
            )
            for number, own in zip(numbers, entries, strict=True)
        ]
        entry_of = dict(zip(runners, entries, strict=True))

        def begin(batch: list[Runner], pooled: bool) -> None:
            rng = np.random.default_rng([*key, batch[0].number - numbers[0]])
            starts = [entry_of[own].draw(rng) for own in batch]
            for own, parameters in zip(batch, started(self.model, starts, pooled, rng), strict=True):
                own.run = Run(parameters)

        tasks = []
        for pooled in (False, True):
            if alike := [own for own in runners if entry_of[own].pooled == pooled]:
                tasks += [partial(begin, batch, pooled) for batch in self._batches(alike)]
        self._each(tasks, runners)
        self.spent += sum(
            policy.START_SECONDS + (4 + 7 * own.pooled) * self.seconds(own.components) for own in entries
        )
        return runners

    def carry(self, optima: Iterable[Optimum], heat: int) -> list[Runner]:
        """Runners at the parameters of optima that were found on other rows."""
        return [
            Runner(
                self.journal.new_run(), len(own.standing.sizes), heat, own.origins, Run(own.run.parameters)
            )
            for own in optima
        ]

    def run(
        self, runners: Sequence[Runner], rivals: Mapping[int, Optimum], contest: Contest | None = None
    ) -> dict[int, list[Optimum]]:
        """By heat: the runs that were not dropped, and the best that collapsed.

        A heat's runs must hope to beat its rival, if it has one.
        """
        found: dict[int, list[Optimum]] = {own.heat: [] for own in runners}
        alive, collapsed = list(runners), dict[int, Optimum]()
        for steps in policy.LEGS:
            self._advance(alive, steps)
            contest, running = contest and contest.loosen(alive), {}
            for own in alive:
                if own.standing is None or not isfinite(own.run.log_likelihood):
                    continue
                optimum = own.optimum()
                if not own.standing.sound:
                    collapsed[own.heat] = max(collapsed.get(own.heat, optimum), optimum, key=_worth_reporting)
                elif own.run.ended or own.run.iterations >= self.rule.max_iterations:
                    found[own.heat].append(optimum)
                else:
                    running[own] = optimum
            alive = [own for own in alive if own.standing is None] + self._hopeful(running, found, rivals)
            if not alive:
                break
        for own in alive:
            found[own.heat] += [own.optimum()] if own.standing else []
        if self.model.rows.sampled:
            found = {heat: list(map(self._judged_on_sample, own)) for heat, own in found.items()}
        for heat, optimum in collapsed.items():
            found[heat].append(optimum)
        return found

    def _judged_on_sample(self, optimum: Optimum) -> Optimum:
        standing = optimum.standing
        chance = fits_chance(self.model_of(len(standing.sizes)), optimum.run.parameters, standing.sizes)
        return replace(optimum, standing=replace(standing, sound=False)) if chance else optimum

    def _hopeful(
        self,
        running: Mapping[Runner, Optimum],
        ended: Mapping[int, list[Optimum]],
        rivals: Mapping[int, Optimum],
    ) -> list[Runner]:
        """Those whose gains, kept up a while, would beat their rival and match the leader of their heat."""
        by_evidence, tolerance = self.by_evidence, self.rule.tolerance
        leaders = {heat: max(own.score(by_evidence) for own in each) for heat, each in ended.items() if each}
        bars = {
            heat: own.score(by_evidence) + tolerance for heat, own in rivals.items() if own.standing.sound
        }
        hopeful, places = [], Counter[int]()
        for own in sorted(running, key=lambda own: -running[own].score(by_evidence)):
            score = running[own].score(by_evidence)
            leader = leaders[own.heat] = max(score, leaders.get(own.heat, score))
            if score + policy.OPTIMISM * own.gain >= max(leader - tolerance, bars.get(own.heat, -inf)):
                places[own.heat] += 1
                room = policy.ROUND_SECONDS / self.seconds(own.components) * 8 / max(own.run.iterations, 8)
                hopeful += [own] * (places[own.heat] <= max(2, room))
        # The highest run goes on whatever its evidence, so that the result can say what it passed over.
        highest = max((own for own in running if own.heat not in rivals), key=_height, default=None)
        if (
            highest
            and highest not in hopeful
            and all(own.merit < _height(highest) for own in ended[highest.heat])
        ):
            hopeful.append(highest)
        hopeful.sort(key=lambda own: own.number)
        for own in hopeful:
            # A stack's steps are cheap but plain. The driver's cost more Python, and are accelerated.
            patience = _SHORT_RACE if self.seconds(own.components) > 3 * policy.CALL_SECONDS else _LONG_RACE
            few = len(hopeful) <= _FEW_RUNS and own.run.iterations >= 2 * _SHORT_RACE
            own.alone |= few or own.run.iterations >= patience
        return hopeful

    def _advance(self, runners: Sequence[Runner], steps: int) -> None:
        before = {own: (max(own.run.iterations, 0), own.run.e_steps) for own in runners}
        live = self._is_live(runners)
        alone = [own for own in runners if own.alone or live or not self._stackable]
        together = [own for own in runners if own not in alone]
        batches = self._batches(together) if together else []
        tasks = [partial(self._stack_leg, batch, steps) for batch in batches]
        self._each([*tasks, *(partial(self._driver_leg, own, steps, live) for own in alone)], runners)
        self.spent += len(batches) * (steps + 8) * policy.CALL_SECONDS
        for own, (_, e_steps) in before.items():
            call = policy.CALL_SECONDS * own.calls
            self.spent += (own.run.e_steps - e_steps) * (call + self.seconds(own.components))
        if not live:  # of each stack, only the leader shows in the progress
            for own in (*(max(batch, key=_height) for batch in batches), *alone):
                self.journal.report(self._label(own), own.run, before[own][0])

    def _label(self, runner: Runner) -> Label:
        model = self.model_of(runner.components)
        return Label("search", runner.number, model.components, self.scale, model.blocks.describe)

    def _stack_leg(self, runners: Sequence[Runner], steps: int) -> None:
        sizes = [own.components for own in runners]
        stack = Stack(self.model, [own.run.parameters for own in runners], sizes)
        steps = min(steps, self.rule.max_iterations - max(runners[0].run.iterations, 0))
        heights = np.array([*(stack.step() for _ in range(steps)), stack.evaluate()])
        traces = np.maximum.accumulate(heights)
        rising: Any = (traces - heights <= _ROUNDING * (np.abs(traces) + 1)).all(axis=0).tolist()
        judged = stack.standings()
        for place, (own, parameters) in enumerate(zip(runners, stack.runs(), strict=True)):
            own.calls = stack.calls_for_each
            if rising[place]:
                leg = traces[:, place].tolist()
                trace = [*own.run.trace[:-1], *leg]
                own.run = Run(
                    parameters, trace, steps > 3 and self._has_settled(own, trace), e_steps=len(trace)
                )
                own.standing, own.gain = judged[place], leg[-1] - leg[len(leg) // 4]
            elif not judged[place].sound and isfinite(last := float(heights[-1, place])):
                own.run = Run(parameters, [last], e_steps=own.run.e_steps + steps)
                own.standing = judged[place]
            else:  # a step lost: the driver takes this leg again, and checks each one
                own.alone, own.standing = True, None

    def _has_settled(self, runner: Runner, trace: Sequence[float]) -> bool:
        tolerance = max(self.rule.tolerance, runner.tolerance)
        return stopping.is_still(trace, tolerance) or stopping.plain_steps_settled(trace, tolerance)

    def _driver_leg(self, runner: Runner, steps: int, live: bool) -> None:
        model, done = self.model_of(runner.components), max(runner.run.iterations, 0)
        tolerance, last = (
            max(self.rule.tolerance, runner.tolerance),
            min(done + steps, self.rule.max_iterations),
        )
        rule = replace(self.rule, tolerance=tolerance, max_iterations=last)
        if live:
            run = self.journal.climb(ModelProblem(model), rule, runner.run, self._label(runner), done)
        else:
            run = replace(runner.run, trace=list(runner.run.trace))
            Driver(ModelProblem(model), rule, run).climb(lambda: None)
        runner.run, runner.standing, runner.calls = run, standing_after(model, run), 3
        runner.gain = run.log_likelihood - run.trace[min(done + steps // 4, run.iterations)]


def _height(runner: Runner) -> float:
    return runner.run.log_likelihood if runner.run.trace else -inf


def _worth_reporting(optimum: Optimum) -> tuple[int, float]:
    """A component on a heap of equal values says more about the data than one on a few rows."""
    return -int(optimum.standing.health.max()), optimum.run.log_likelihood
