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
from emcore.search.race import SPRINT, Race, Runner
from emcore.search.samples import sample_sizes, subsample
from emcore.search.starts import Starts

_SCOUTS = 4
_WAVES = 3  # and as many again while every fit has collapsed
_ROWS_FOR_EACH_PARAMETER = 40  # with fewer, chance makes local optima that several starts can share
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
        patience = self._open(race)
        if not race.leaders(race.finished, 1):
            raise FitError(
                "No start gave a finite likelihood. Check the data for extreme values, or give `init`."
            )
        self._improve(race, patience)
        for size in sizes[1:]:
            larger = self._race(subsample(self.model, size, rng, race.best.run.parameters), 0.5)
            self._carry(race, larger)
            race = larger
            self._improve(race, 1)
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

    def _open(self, race: Race) -> int:
        """Race the starts. Returns how many fruitless rounds of moves the problem then deserves."""
        model, plain, tamed = race.model, Starts(race.model), Starts(race.model, tamed=True)

        def enter(index: int, starts: Starts = plain) -> Runner:
            def start(own: Model, rng: Random) -> Parameters:
                return own.start(starts.draw(index, rng), own.emission.blank(own.components, rng))

            return race.enter(start, SPRINT, pooled=index % 2 == 1 and starts is plain)

        single = model.components == 1 and model.emission.spec.type != "nonlinear"
        runners = [enter(index) for index in range(1 if single else self.starts or _SCOUTS)]
        if len(runners) == 1:
            race.finished += runners
            return 0
        if self.starts is not None:
            race.heat(runners + self._from_relatives(race), 3)
            return 2
        plenty = model.rows.count >= _ROWS_FOR_EACH_PARAMETER * model.space.free
        if _agreed(race, runners, clarity=0.9 if plenty else 0.98):
            race.finish(runners + self._from_relatives(race), 1)
            return 0 if model.components <= 2 and not model.emission.needs(model.emission.spec).inputs else 1
        runners = [race.advance(runner, 3 * SPRINT) for runner in runners]
        if plenty and _agreed(race, runners, clarity=0.7):
            race.finish(runners + self._from_relatives(race), 1)
            return 1
        spare, drawn = 0.5 * race.budget, len(runners)
        fresh = self._from_relatives(race)
        for wave in range(1, 2 * _WAVES + 1):
            while drawn < _SCOUTS + wave * (8 + 2 * model.components) and race.budget > spare:
                fresh.append(enter(drawn, tamed if wave not in (1, 3) or drawn % 4 == 0 else plain))
                drawn += 1
            runners = race.heat(runners + fresh, 3) if wave == 1 else runners + race.heat(fresh, 2)
            fresh, sound = [], [best for best in race.leaders(race.finished, 1) if not best.collapsed]
            if sound and _hits(race, sound[0], runners) >= 3:
                return 2
            if sound and wave >= _WAVES:
                break
        return 4

    def _from_relatives(self, race: Race) -> list[Runner]:
        entered = []
        for relative in self.relatives:
            model = relative.model if race.model is self.model else relative.model.on(race.model.rows)
            moves = Moves(model, relative.run.parameters)
            if model.components == race.model.components:
                near = model.emission_part(relative.run.parameters, np.arange(model.components))
                entered.append(race.enter(partial(_restarted, moves, near), SPRINT))
                continue
            for k, cut in np.ndindex(model.components, 2):
                entered.append(race.enter(partial(_grown, moves, k, cut), SPRINT))
        return entered

    def _improve(self, race: Race, patience: int) -> None:
        """Rounds of moves, until `patience` of them in a row bring nothing."""
        components, failures, hopeful = race.model.components, 0, patience > 1
        while components > 1 and failures < patience and race.budget > 0:
            best = race.best
            if not best.run.converged and best.run.iterations >= self.rule.max_iterations:
                return
            moves, runners = Moves(race.model, best.run.parameters), []
            for index in range(max(2 * components, 6) if hopeful or components == 2 else components):
                if race.budget > 0:
                    runners.append(race.enter(partial(_moved, moves, index, failures), _MOVE_SPRINT))
            # Many moves lead straight back. They must not crowd out those that are on their way elsewhere.
            leaders = race.leaders([runner for runner in runners if not race.agree(runner, best, 2)], 3)
            if hopeful:
                race.finish([race.advance(runner, 3 * _MOVE_SPRINT) for runner in leaders], 2)
            else:
                race.finish([runner for runner in leaders if runner.beats(best)], 1)
            failures += 1
            if race.best.beats(best, race.rule.tolerance):
                failures, patience, hopeful = 0, max(patience, 2), True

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
            [larger.enter(partial(_given, runner.run.parameters), SPRINT) for runner in contenders], 1
        )


def _hits(race: Race, best: Runner, runners: list[Runner]) -> int:
    return sum(race.agree(best, runner, 4) for runner in runners)


def _agreed(race: Race, scouts: list[Runner], clarity: float) -> bool:
    """Whether unlike starts reach one optimum, in which rows clearly belong to their components."""
    best = next(iter(race.leaders(scouts, 1)), None)
    if best is None or not best.run.converged or best.collapsed or _hits(race, best, scouts) < 3:
        return False
    return best.clarity > clarity and not _too_few_components(best)


def _too_few_components(fit: Runner) -> bool:
    """Whether a split gains much at once. There are then many ways to group the clusters, and many optima."""
    moves, larger = (
        Moves(fit.model, fit.run.parameters),
        replace(fit.model, components=fit.model.components + 1),
    )
    rng, each = np.random.default_rng(0), fit.model.space.free / fit.model.components
    for k in range(fit.model.components):
        parameters = moves.grown(k, 0, rng)
        for _ in range(3):
            parameters = larger.maximize(larger.expect(parameters)[0], parameters)
        if larger.expect(parameters)[1] > fit.run.log_likelihood + 2 * each + 0.03 * fit.sizes[k]:
            return True
    return False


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
