"""One search for all models. Its effort follows the problem, by counts of work and never by a clock."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from emcore.arrays import Parameters
from emcore.em import Rule, Run
from emcore.errors import FitError
from emcore.journal import Journal, Label
from emcore.model import Model
from emcore.search.climb import ModelProblem
from emcore.search.geometry import Random
from emcore.search.moves import Moves
from emcore.search.race import Race, Runner
from emcore.search.samples import sample_sizes, subsample
from emcore.search.starts import Starts

_SCOUTS = 4
_SPRINT = 10
_MOVE_SPRINT = 8
_LEAST_BUDGET = 1.0


@dataclass(frozen=True)
class Search:
    model: Model
    rule: Rule
    journal: Journal
    seed: int
    starts: int | None  # None: as many as the problem needs
    relatives: Sequence[Runner] = ()
    """Finished fits of other candidates, with as many components or one fewer."""

    def run(self) -> Runner:
        """The winner, after its last run on all the data."""
        sizes = sample_sizes(self.model)
        sizes = sizes[:1] if self.starts == 1 or self.model.components == 1 else sizes
        rng = np.random.default_rng([self.seed, self.model.components, 1])
        race = self._race(subsample(self.model, sizes[0], rng, None) if sizes else self.model, 1.0)
        easy = self._open(race)
        for size in sizes[1:]:
            larger = self._race(subsample(self.model, size, rng, race.best.run.parameters), 0.5)
            self._carry(race, larger)
            race = larger
            self._improve(race, patience=1, easy=easy)
        if sizes:
            whole = self._race(self.model, 1.0)
            contenders = self._contenders(race, 2, gap=3.0)
            if len(contenders) == 1:
                return self.conclude(
                    Runner(self.journal.new_run(), Run(contenders[0].run.parameters), self.model)
                )
            entered = [whole.enter(partial(_given, runner.run.parameters), 4) for runner in contenders]
            return self.conclude(whole.leaders(entered, 1)[0])
        contenders = self._contenders(race, 3, gap=0.5)
        if len(contenders) > 1 and self.rule.tolerance > 0:
            contenders = [race.advance(_reopened(runner), 1000, self.rule) for runner in contenders]
        return self.conclude(race.leaders(contenders, 1)[0])

    def conclude(self, runner: Runner) -> Runner:
        """Take the run on to the user's tolerance, and show all of it as the final one."""
        label = Label("final", runner.number, self.model.components, 1.0, self.model.describe)
        run = self.journal.climb(
            ModelProblem(self.model), self.rule, _reopened(runner).run, label, report_from=0
        )
        if not np.isfinite(run.log_likelihood):
            raise FitError(
                "The likelihood is not finite at the start. Check `init`, and the data for extreme values."
            )
        return Runner(runner.number, run, self.model)

    def _race(self, model: Model, share: float) -> Race:
        scale = self.model.rows.observations / model.rows.observations
        tolerance = max(self.rule.tolerance, 0.05 if model is self.model else 0.5)
        budget = share * max(_LEAST_BUDGET, 30 * self.model.iteration_seconds)
        return Race(model, replace(self.rule, tolerance=tolerance), self.journal, self.seed, scale, budget)

    def _open(self, race: Race) -> bool:
        """Race the starts, and improve on the best. Returns whether the problem proved easy."""
        model, starts = race.model, Starts(race.model)

        def enter(index: int) -> Runner:
            def start(own: Model, rng: Random) -> Parameters:
                return own.start(starts.draw(index, rng), own.emission.blank(own.components, rng))

            return race.enter(start, _SPRINT, pooled=index % 2 == 1)

        single = model.components == 1 and model.emission.spec.type != "nonlinear"
        runners = [enter(index) for index in range(1 if single else self.starts or _SCOUTS)]
        if len(runners) == 1:
            race.finished += runners
            return self._require_fit(race)
        easy = self.starts is None and self._is_easy(race, runners)
        spare = 0.6 * race.budget
        while (
            self.starts is None
            and not easy
            and len(runners) < 12 + 2 * model.components
            and race.budget > spare
        ):
            runners.append(enter(len(runners)))
        runners += self._from_relatives(race)
        if not easy:
            leaders = race.leaders(runners, max(3, len(runners) // 3))
            runners = [
                race.advance(runner, 3 * _SPRINT) if runner in leaders else runner for runner in runners
            ]
        race.finish(runners, 1 if easy else 3)
        self._require_fit(race)
        self._improve(race, patience=1 if easy else 3, easy=easy)
        return easy

    def _require_fit(self, race: Race) -> bool:
        if not race.leaders(race.finished, 1):
            raise FitError(
                "No start gave a finite likelihood. Check the data for extreme values, or give `init`."
            )
        return True

    def _is_easy(self, race: Race, scouts: list[Runner]) -> bool:
        """Whether unlike starts reach one optimum at once, in which rows are sure of their component."""
        best = next(iter(race.leaders(scouts, 1)), None)
        if best is None or not best.run.converged or best.collapsed:
            return False
        agreeing = sum(race.agree(best, scout, 10) for scout in scouts)
        return agreeing >= 3 and best.entropy < 0.1 * race.model.rows.observations

    def _from_relatives(self, race: Race) -> list[Runner]:
        entered = []
        for relative in self.relatives:
            model = relative.model if race.model is self.model else relative.model.on(race.model.rows)
            moves = Moves(model, relative.run.parameters)
            if model.components == race.model.components:
                near = model.emission_part(relative.run.parameters, np.arange(model.components))
                entered.append(race.enter(partial(_restarted, moves, near), _SPRINT))
                continue
            for k, cut in np.ndindex(model.components, 2):
                entered.append(race.enter(partial(_grown, moves, k, cut), _SPRINT))
        return entered

    def _improve(self, race: Race, patience: int, easy: bool) -> None:
        """Rounds of moves, until `patience` of them in a row bring nothing."""
        components, failures, rounds = race.model.components, 0, 0
        if components == 1 or self.starts == 1 or (easy and components == 2 and race.model is self.model):
            return
        while failures < patience and race.budget > 0:
            best = race.best
            if not best.run.converged and best.run.iterations >= self.rule.max_iterations:
                return
            moves, runners = Moves(race.model, best.run.parameters), []
            for index in range(components if easy else max(2 * components, 6)):
                if race.budget > 0:
                    runners.append(race.enter(partial(_moved, moves, index, failures), _MOVE_SPRINT))
            # Many moves lead straight back. They must not crowd out those that are on their way elsewhere.
            fresh = [runner for runner in runners if not race.agree(runner, best, 2)]
            if easy:
                fresh = [runner for runner in fresh if runner.beats(best)]
            race.finish(
                [race.advance(runner, 3 * _MOVE_SPRINT) for runner in race.leaders(fresh, 3)],
                1 if easy else 2,
            )
            failures, rounds = (0 if race.best.beats(best, race.rule.tolerance) else failures + 1), rounds + 1

    def _contenders(self, race: Race, count: int, gap: float) -> list[Runner]:
        leaders = race.leaders(race.finished, count)
        close = [
            runner
            for runner in leaders[1:]
            if runner.run.log_likelihood > leaders[0].run.log_likelihood - gap
        ]
        return [leaders[0], *(runner for runner in close if not race.agree(runner, leaders[0], 0.2))]

    def _carry(self, smaller: Race, larger: Race) -> None:
        contenders = self._contenders(smaller, 3, gap=smaller.model.space.free / 4 + 10)
        larger.finish(
            [larger.enter(partial(_given, runner.run.parameters), _SPRINT) for runner in contenders], 1
        )


def _reopened(runner: Runner) -> Runner:
    return Runner(runner.number, replace(runner.run, converged=False), runner.model)


def _given(parameters: Parameters, model: Model, rng: Random) -> Parameters:
    return parameters


def _restarted(moves: Moves, near: Parameters, model: Model, rng: Random) -> Parameters:
    return model.start(moves.responsibilities, near)


def _grown(moves: Moves, k: int, cut: int, model: Model, rng: Random) -> Parameters:
    return moves.grown(k, cut, rng)


def _moved(moves: Moves, index: int, failures: int, model: Model, rng: Random) -> Parameters:
    """First the likeliest merge with a split of each component in turn; then ever less likely ones."""
    components = model.components
    lap = index // components + failures * max(2, 6 // components)
    pair = 0 if lap < 2 else min(int(rng.exponential(0.7 * lap)), len(moves.pairs) - 1)
    return moves.moved(moves.pairs[pair], index % components, lap + (index if lap > 1 else 0), rng)
