"""Improving a race's best fit by moves."""

from functools import partial

import numpy as np

from emcore.arrays import Parameters
from emcore.model.model import Model
from emcore.search.geometry import Random
from emcore.search.race import Race
from emcore.search.trials import Trials

_SPRINT = 8
_MOST_SPLITS = 10
_CLEAR_GAIN = 30.0
"""A move that gains this many nats at once ends its round."""


def _moved(trials: Trials, index: int, failures: int, model: Model, rng: Random) -> Parameters:
    """First the likeliest merge with each split, the most promising first; then ever less likely ones."""
    moves, splits = trials.moves, min(model.components, _MOST_SPLITS)
    lap = index // splits + failures * max(2, 6 // splits)
    k = np.argsort(-trials.split_gains, kind="stable")[
        (index % splits + failures * splits) % model.components
    ]
    pair = 0 if lap < 2 else min(int(rng.exponential(0.7 * lap)), len(moves.pairs) - 1)
    return moves.moved(moves.pairs[pair], int(k), lap + (index if lap > 1 else 0), rng)


class Improver:
    def __init__(self, race: Race) -> None:
        self.race = race
        self._trials: Trials | None = None

    @property
    def trials(self) -> Trials:
        """Of the best fit so far."""
        best = self.race.best
        if self._trials is None or self._trials.fit is not best:
            self._trials = Trials(best)
            self.race.budget -= 20 * self.race.model.iteration_seconds
        return self._trials

    def is_done(self) -> bool:
        return self.race.has_fit and self.race.model.components > 1 and self.trials.is_conclusive

    def _round(self, count: int, failures: int, thorough: bool) -> bool:
        """Returns whether it gained."""
        race, trials, runners = self.race, self.trials, []
        for index in range(count):
            runners.append(race.enter(partial(_moved, trials, index, failures), _SPRINT))
            if race.budget <= 0 or runners[-1].beats(trials.fit, _CLEAR_GAIN):
                break
        # Many moves lead straight back. They must not crowd out those that are on their way elsewhere.
        leaders = race.leaders([runner for runner in runners if not race.agree(runner, trials.fit, 2)], 3)
        if thorough and not runners[-1].beats(trials.fit, _CLEAR_GAIN):
            race.finish([race.advance(runner, 3 * _SPRINT) for runner in leaders], 2)
        else:
            race.finish([runner for runner in leaders if runner.beats(trials.fit)], 1)
        return race.best.beats(trials.fit, race.rule.tolerance)

    def _can_move(self) -> bool:
        race = self.race
        if not race.has_fit or race.budget <= 0 or race.model.components == 1:
            return False
        return race.best.run.converged or race.best.run.iterations < race.rule.max_iterations

    def repair(self) -> None:
        """Only the obvious moves, for as long as they work."""
        while self._can_move() and self.trials.wants_a_split and self._round(2, 0, thorough=False):
            pass

    def improve(self, patience: int) -> None:
        """Rounds of moves, until `patience` of them in a row bring nothing."""
        failures, splits = 0, min(self.race.model.components, _MOST_SPLITS)
        while failures < patience and self._can_move() and not self.is_done():
            gained = self._round(max(2 * splits, 6) if patience > 1 else splits, failures, patience > 1)
            failures, patience = (0, max(patience, 2)) if gained else (failures + 1, patience)

    def adopt_strays(self) -> None:
        """Give a component to the rows that fit worst: a rare group, if a smaller sample missed one."""
        race, best, moves = self.race, self.race.best, self.trials.moves
        if moves.has_strays():
            starts = [
                partial(lambda pair, _, rng: moves.adopting(pair, rng), pair) for pair in moves.pairs[:3]
            ]
            runners = [race.enter(start, _SPRINT) for start in starts]
            race.finish([runner for runner in runners if runner.beats(best)], 1)
