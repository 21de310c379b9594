"""One search for all models. Its effort follows the problem, by counts of work and never by a clock."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from emcore.arrays import Parameters
from emcore.driver.em import Rule, Run
from emcore.errors import FitError
from emcore.model.model import Model
from emcore.search.climb import ModelProblem
from emcore.search.geometry import Random
from emcore.search.improve import Improver
from emcore.search.journal import Journal, Label
from emcore.search.moves import Moves
from emcore.search.race import SPRINT, Race, Runner
from emcore.search.samples import sample_sizes, subsample
from emcore.search.starts import Starts

_SCOUTS = 4
_WAVES = 3  # and as many again while every fit has collapsed
_LEAST_BUDGET = 1.0  # estimated seconds


@dataclass(frozen=True)
class Search:
    model: Model
    rule: Rule
    journal: Journal
    seed: int
    starts: int | None  # None: as many as the problem needs
    relatives: Sequence[Runner] = ()
    """Finished fits of other candidates, with as many components or one fewer."""
    brief: bool = False  # one start besides those, and only the obvious moves

    def run(self) -> Runner:
        """The winner, after its last run on all the data."""
        rng = np.random.default_rng([self.seed, self.model.components, 1])
        first, second = sample_sizes(self.model)
        race = self._race(subsample(self.model, first, rng, None), 1.0)
        self._explore(race)
        if not race.has_fit:
            raise FitError("No start gave a finite likelihood. Check the data for extreme values.")
        if race.model is not self.model and self.starts != 1 and self.model.components > 1 and not self.brief:
            race = self._refine(race, subsample(self.model, second, rng, race.best.run.parameters))
        winner = self.conclude(self._best_on_all_rows(race))
        # A fit can still collapse on its last stretch. The runners-up then get their turn.
        for runner in race.leaders(race.finished, 4)[1:] if winner.collapsed else []:
            if not (other := self.conclude(self._on_all_rows(runner))).collapsed:
                return other
        return winner

    def conclude(self, runner: Runner) -> Runner:
        """Take the run on to the user's tolerance, and show all of it as the final one."""
        label = Label("final", runner.number, self.model.components, 1.0, self.model.blocks.describe)
        run = self.journal.climb(
            ModelProblem(self.model), self.rule, _reopened(runner).run, label, report_from=0
        )
        if not np.isfinite(run.log_likelihood):
            raise FitError(
                "The likelihood is not finite at the start. Check `init`, and the data's extremes."
            )
        return Runner(runner.number, run, self.model)

    def _race(self, model: Model, share: float) -> Race:
        """On a subsample, optima a few nats apart differ by chance alone, so they count as the same."""
        scale = self.model.rows.observations / model.rows.observations
        chance = 0.0 if model is self.model else max(0.5, min(model.free_for_each / 8, 10.0))
        # On few rows an extrapolation costs as much as several iterations, so it must wait longer.
        plain = 3 * SPRINT if model.iteration_seconds < 1e-4 else SPRINT
        rule = replace(self.rule, tolerance=max(self.rule.tolerance, 0.05, chance), plain_at_first=plain)
        passes = 20 * self.model.iteration_seconds + model.components**2 * model.iteration_seconds
        return Race(model, rule, self.journal, self.seed, scale, max(share * _LEAST_BUDGET, passes))

    def _explore(self, race: Race) -> None:
        """Ever more effort, until the best fit is conclusive or more starts and moves bring nothing."""
        model, improver = race.model, Improver(race)
        plain, tamed = Starts(model), Starts(model, tamed=True)

        def enter(index: int, starts: Starts = plain) -> Runner:
            def start(own: Model, rng: Random) -> Parameters:
                return own.start(starts.draw(index, rng), own.emission.blank(own.components, rng))

            return race.enter(start, SPRINT, pooled=index % 2 == 1 and starts is plain)

        runners = [enter(0)]
        convex = model.emission.is_concave
        if self.starts == 1 or (model.components == 1 and convex):
            race.finished += runners
            return
        if self.starts is not None:
            race.heat([*runners, *map(enter, range(1, self.starts)), *self._from_relatives(race)], 3)
            improver.improve(2)
            return
        if convex and runners[0].run.converged:
            race.finished += runners
            if improver.is_done():
                return
        while not self.brief and len(runners) < (_SCOUTS if race.budget > 0 else 2):
            runners.append(enter(len(runners)))
        drawn, runners = len(runners), runners + self._from_relatives(race)
        race.finish(runners, 1)
        improver.repair()
        if self.brief:
            return
        spare = 0.5 * race.budget
        for wave in range(1, 2 * _WAVES + 1):
            if (convex or wave > 1) and improver.is_done():
                return
            fresh = []
            while drawn < _SCOUTS + wave * (8 + 2 * model.components) and race.budget > spare:
                fresh.append(enter(drawn, tamed if wave not in (1, 3) or drawn % 4 == 0 else plain))
                drawn += 1
            runners = race.heat(runners + fresh, 3) if wave == 1 else runners + race.heat(fresh, 2)
            sound = race.has_fit and not race.best.collapsed
            agreed = sound and sum(race.agree(race.best, runner, 4) for runner in runners) >= 3
            if (agreed and (wave > 1 or not improver.trials.wants_a_split)) or (sound and wave >= _WAVES):
                break
        improver.improve(2 if agreed else 4)

    def _from_relatives(self, race: Race) -> list[Runner]:
        entered = []
        for relative in self.relatives:
            model = relative.model if race.model is self.model else relative.model.on(race.model.rows)
            moves = Moves(model, relative.run.parameters)
            if model.components == race.model.components:
                near = model.emission_part(relative.run.parameters, np.arange(model.components))
                entered.append(race.enter(partial(_restarted, moves, near), SPRINT))
            else:
                entered += [race.enter(partial(_grown, moves, k), SPRINT) for k in range(model.components)]
        return entered

    def _refine(self, smaller: Race, model: Model) -> Race:
        """Carry the leaders over to more rows, which may rank them anew and show what fewer hid."""
        race = self._race(model, 0.15)
        contenders = smaller.contenders(3, gap=smaller.model.blocks.free / 4 + 10)
        race.finish([race.enter(partial(_given, runner.run.parameters), SPRINT) for runner in contenders], 1)
        if not race.has_fit:
            return smaller
        improver = Improver(race)
        if race.best.clarity < 0.9:
            improver.improve(1)
        improver.adopt_strays()
        return race

    def _on_all_rows(self, runner: Runner) -> Runner:
        if runner.model is self.model:
            return runner
        return Runner(self.journal.new_run(), Run(runner.run.parameters), self.model)

    def _best_on_all_rows(self, race: Race) -> Runner:
        """Optima that the race could not tell apart are compared more closely."""
        contenders = race.contenders(3, gap=0.5) if race.model is self.model else race.contenders(2, gap=3.0)
        if len(contenders) == 1 or self.rule.tolerance == 0:
            return self._on_all_rows(contenders[0])
        whole, steps = self._race(self.model, 1.0), 1000 if race.model is self.model else 4
        closer = [
            whole.advance(_reopened(self._on_all_rows(runner)), steps, self.rule) for runner in contenders
        ]
        return (whole.leaders(closer, 1) or closer)[0]


def _reopened(runner: Runner) -> Runner:
    return Runner(runner.number, replace(runner.run, converged=False), runner.model)


def _given(parameters: Parameters, model: Model, rng: Random) -> Parameters:
    return parameters


def _restarted(moves: Moves, near: Parameters, model: Model, rng: Random) -> Parameters:
    """Near the other fit, but for covariances that its structure stores in another form."""
    blank = model.emission.blank(model.components, rng)
    near = {name: near[name] if near[name].shape == own.shape else own for name, own in blank.items()}
    return model.start(moves.responsibilities, near)


def _grown(moves: Moves, k: int, model: Model, rng: Random) -> Parameters:
    return moves.grown(k, rng)
