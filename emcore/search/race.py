"""Runs of one model on one set of rows, raced against each other within a budget."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isfinite

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.covariance.collapse import Health
from emcore.driver.em import Rule, Run
from emcore.model.model import Model
from emcore.search.climb import ModelProblem
from emcore.search.geometry import Random
from emcore.search.journal import Journal, Label

SPRINT = 10
"""Iterations after which runs are first compared."""
_POOLED_STEPS = 5
_LONGEST = 300


@dataclass(eq=False)
class Runner:
    number: int
    run: Run
    model: Model

    @cached_property
    def _sums(self) -> Array:
        return self.model.posterior_sums(self.run.parameters)

    @property
    def sizes(self) -> Array:
        return self._sums[0]

    @property
    def entropy(self) -> float:
        return max(float(self._sums[1].sum()), 0.0)

    @property
    def clarity(self) -> float:
        """The lowest, over components, of the posterior that a component's own rows give it."""
        return float((self._sums[2] / self.sizes).min())

    def _posterior(self) -> tuple[Array, Array]:
        """Posteriors, and the weights that a subsample's rows have in all the data."""
        rows = self.model.rows
        posterior = self.model.posterior(self.run.parameters).responsibilities / np.maximum(
            rows.weights, 1e-300
        )
        return posterior, rows.weights if rows.emphasis is None else rows.weights * rows.lay(
            1 / rows.emphasis
        )

    @cached_property
    def _rows(self) -> Array:
        return self.sizes if self.model.rows.emphasis is None else np.matmul(*self._posterior())

    @cached_property
    def health(self) -> Array:
        return self.model.emission.health(self.run.parameters, self._rows)

    def _fits_chance(self) -> bool:
        """Whether a small component gains no more than its parameters would by chance.

        On a subsample that can beat a true split which only all the rows make plain.
        """
        each = self.model.free_for_each
        if not (small := self._rows < 3 * each).any():
            return False
        posterior, weights = self._posterior()
        losses = -np.log(np.maximum(1 - posterior[small], 1e-16)) @ weights - self._rows[small]  # without it
        return bool(losses.min() < 4 * each)

    @cached_property
    def collapsed(self) -> bool:
        return bool(self.health.max() == Health.COLLAPSED) or (
            self.model.rows.sampled and self._fits_chance()
        )

    def beats(self, other: "Runner", margin: float = 0.0) -> bool:
        """A sound fit beats a collapsed one whatever their likelihoods."""
        higher = self.run.log_likelihood > other.run.log_likelihood + margin
        if higher:
            return other.collapsed or not self.collapsed
        return other.collapsed and not self.collapsed


@dataclass
class Race:
    model: Model
    rule: Rule  # its tolerance is the coarse one at which runs are compared
    journal: Journal
    seed: int
    scale: float  # from these rows to all
    budget: float  # estimated seconds
    finished: list[Runner] = field(default_factory=list)

    def enter(self, start: Callable[[Model, Random], Parameters], steps: int, pooled: bool = False) -> Runner:
        """A new run, taken this many steps. A `pooled` one takes its first with a common covariance."""
        number, model = self.journal.new_run(), self.model
        if pooled:
            model = self._pooled
        runner = Runner(number, Run(start(model, np.random.default_rng([self.seed, number]))), model)
        self.budget -= 4 * model.iteration_seconds
        if model is not self.model:
            warm = self.advance(runner, min(steps, _POOLED_STEPS), replace(self.rule, acceleration=None)).run
            runner = Runner(number, replace(warm, converged=False, fell_to=None, plain_steps=0), self.model)
        return self.advance(runner, steps)

    @cached_property
    def _pooled(self) -> Model:
        emission = self.model.emission.pooled()
        return self.model if emission is None else replace(self.model, emission=emission)

    def advance(self, runner: Runner, steps: int, rule: Rule | None = None) -> Runner:
        """The run after `steps` iterations in all, or once it has converged."""
        if runner.run.ended:
            return runner
        model = runner.model
        rule = replace(rule or self.rule, max_iterations=min(steps, self.rule.max_iterations))
        label = Label("search", runner.number, model.components, self.scale, model.blocks.describe)
        run = self.journal.climb(ModelProblem(model), rule, runner.run, label)
        self.budget -= (run.e_steps - runner.run.e_steps) * model.iteration_seconds
        return Runner(runner.number, run, model)

    def leaders(self, runners: Iterable[Runner], count: int) -> list[Runner]:
        """The best few that differ, sound ones first."""
        ranked = sorted(
            (r for r in runners if isfinite(r.run.log_likelihood)), key=lambda r: -r.run.log_likelihood
        )
        sound: list[Runner] = []
        for runner in ranked:
            if len(sound) == count:
                break
            if not (sound and self.agree(sound[-1], runner, 0.05)) and not runner.collapsed:
                sound.append(runner)
        return sound or ranked[:1]

    def agree(self, one: Runner, other: Runner, share: float = 1.0) -> bool:
        return abs(one.run.log_likelihood - other.run.log_likelihood) < share * self.rule.tolerance

    def heat(self, runners: list[Runner], count: int) -> list[Runner]:
        """Take the leading third further, and finish the best `count`. Returns all, as far as they got."""
        leaders = self.leaders(runners, max(3, len(runners) // 3) if self.budget > 0 else 1)
        runners = [self.advance(runner, 3 * SPRINT) if runner in leaders else runner for runner in runners]
        self.finish(runners, count)
        return runners

    def finish(self, runners: list[Runner], count: int) -> None:
        """Take the leaders to their optima. One that collapses on the way gives its place to the next."""
        waiting = list(runners)
        while count and (leader := next(iter(self.leaders(waiting, 1)), None)):
            done = self.advance(leader, _LONGEST)
            self.finished.append(done)
            waiting = [
                runner for runner in waiting if runner is not leader and not self.agree(runner, leader, 0.05)
            ]
            count -= not done.collapsed
            if leader.collapsed or (self.budget <= 0 and not self.best.collapsed) or self.budget < -1:
                break

    def contenders(self, count: int, gap: float) -> list[Runner]:
        """The best finished run, and other optima within `gap` of it."""
        best, *others = self.leaders(self.finished, count)
        close = [runner for runner in others if runner.run.log_likelihood > best.run.log_likelihood - gap]
        return [best, *(runner for runner in close if not self.agree(runner, best, 0.2))]

    @property
    def has_fit(self) -> bool:
        return any(isfinite(runner.run.log_likelihood) for runner in self.finished)

    @property
    def best(self) -> Runner:
        return self.leaders(self.finished, 1)[0]
