"""Rounds of fresh starts and of moves on one set of rows, until there is evidence that the best is found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import comb

import numpy as np

from emcore.model.model import Model
from emcore.search import policy
from emcore.search.checkpoint import stored
from emcore.search.crossing import crossings
from emcore.search.moves import Moves
from emcore.search.optima import Optimum, are_same, labels_of, merged, ranked
from emcore.search.race import Race
from emcore.search.replacements import can_replace, replacements
from emcore.search.starts import Entry, Starts
from emcore.search.trials import Trials

_FRESH = -1
"""The heat of a round's fresh starts. Each parent's moves have their own."""


@stored
@dataclass(frozen=True)
class Exploration:
    optima: Sequence[Optimum] = ()  # ranked
    climbers: Sequence[Optimum] = ()  # others than the best that are still to be improved by moves
    rounds: int = 0
    starts: int = 0
    spent: float = 0.0  # estimated seconds
    spent_until_best: float = 0.0
    conclusive: bool = False  # whether no split or merge could gain
    confirmed: bool = False  # whether many starts on fewer rows agreed on the best
    ended: bool = False

    @property
    def agreement(self) -> float:
        """The share of the starts that led to the best optimum, of at least two for each component."""
        if not (self.optima and self.optima[0].standing.sound):
            return 0.0
        best = self.optima[0]
        return len(best.origins) / max(self.starts, 2 * len(best.standing.sizes))

    @property
    def agreed(self) -> bool:
        return self.agreement >= 0.5


def round_width(model: Model) -> int:
    """How many fresh starts a round has, and how many moves from each parent."""
    affordable = int(policy.ROUND_SECONDS / model.arithmetic_seconds)
    wanted = policy.STARTS_FOR_EACH * model.components * model.emission.subcomponents
    return max(policy.FEWEST_STARTS, min(affordable, wanted, policy.MOST_STARTS))


def move_entries(race: Race, trials: Trials, heat: int, width: int) -> list[Entry]:
    """Where runs are costly, trials first tell which components to split."""
    model, parent, costly = trials.model, trials.fit, width <= 2 * policy.FEWEST_STARTS
    count = max(width, min(model.components, 4))
    order = np.argsort(-(trials.split_gains if costly else parent.standing.sizes), kind="stable")
    race.spent += (20 if costly else 2) * model.iteration_seconds
    stop = width + parent.failures * count
    # A parent that several starts have found stands for each of them in turn.
    origin = parent.origins[parent.failures % len(parent.origins)]
    splits = trials.wanted_splits[: model.components // 4] if costly and not parent.failures else []
    if len(splits) > 1:  # with many components, mending one a round would take long
        return [Entry(model.components, partial(trials.moves.all_at_once, splits), heat, origin)]
    return trials.moves.entries(order, range(max(stop - count, 0), stop), heat, origin)


@dataclass(frozen=True)
class Rounds:
    race: Race
    key: Sequence[int]  # of the random draws
    fixed_starts: int | None

    @property
    def model(self) -> Model:
        return self.race.model

    @cached_property
    def _starts(self) -> Starts:
        return Starts(self.model)

    @cached_property
    def _width(self) -> int:
        return round_width(self.model)

    @property
    def _is_costly(self) -> bool:
        return self._width <= 2 * policy.FEWEST_STARTS

    @property
    def is_single(self) -> bool:
        return self.fixed_starts == 1 or (self.model.components == 1 and self.model.emission.is_concave)

    @property
    def _plenty(self) -> float:
        """1 if there are enough rows for each parameter, and otherwise their share of that."""
        rows = self.model.rows.represented or self.model.rows.effective
        return min(rows / (policy.ROWS_FOR_EACH * max(self.model.blocks.free, 1)), 1.0)

    @cached_property
    def is_thorough(self) -> bool:
        """Whether optima differ by more than chance, and runs are cheap enough to seek the rare ones."""
        return self._plenty == 1 and not self._is_costly and not self.model.rows.sampled

    def _replaces(self, state: Exploration) -> bool:
        """On a subsample, newcomers are tried only once the starts have disagreed."""
        return (self.is_thorough or self._is_rough_sample(state)) and can_replace(self.model)

    def _is_rough_sample(self, state: Exploration) -> bool:
        """A subsample with many optima is searched as a whole table would be, if runs are cheap enough."""
        disagree = state.rounds >= 2 and state.agreement < policy.DISAGREEING
        return self.model.rows.sampled and disagree and not self._is_costly

    def _is_rugged(self, state: Exploration) -> bool:
        """Whether so few starts lead to the best optimum that it should learn from the others."""
        return state.rounds >= 2 and state.agreement < policy.RUGGED and self.model.components > 2

    def _is_over_budget(self, state: Exploration) -> bool:
        """With few rows for each parameter, optima differ by chance. If starts then hardly ever meet at the
        same one, they are too many to search through, and the budget shrinks."""
        model = self.model
        budget = policy.SAMPLED_BUDGET_SECONDS if model.rows.sampled else policy.BUDGET_SECONDS
        budget = policy.ROUGH_BUDGET_SECONDS if self._is_rough_sample(state) else budget
        plenty = self._plenty
        meeting = sum(len(own.origins) > 1 for own in state.optima) >= 3
        budget = max(budget * (max(plenty, 0.3) if meeting else plenty**3), policy.LEAST_BUDGET_SECONDS)
        budget = max(budget, policy.PASSES_FOR_EACH * model.components * model.arithmetic_seconds)
        return state.spent > budget or state.rounds >= policy.MOST_ROUNDS

    def next(self, state: Exploration) -> Exploration:
        race, parents, count = self.race, self._parents(state), self._fresh_count(state)
        race.spent = 0.0
        indices = range(state.starts, state.starts + count)
        entries = self._starts.entries(self.model.components, indices, _FRESH)
        for heat, parent in enumerate(parents):
            trials = Trials(self.model, parent)
            entries += move_entries(race, trials, heat, self._width)
            if self._replaces(state):
                rng = np.random.default_rng([*self.key, state.rounds, heat, 1])
                entries += replacements(race, trials.moves, parent, heat, self._width, rng)
        if parents and parents[0] is state.optima[0] and self._is_rugged(state):
            mates = [own for own in state.optima[1:] if own.standing.sound]
            entries += crossings(self.model, parents[0], mates, self._width, 0)
        if not entries:
            return replace(state, ended=True)
        found = race.run(race.enter(entries, [*self.key, state.rounds]), dict(enumerate(parents)))
        state = self._updated(replace(state, starts=indices.stop), parents, found)
        conclusive = self._is_conclusive(state)
        return replace(state, conclusive=conclusive, ended=conclusive or self._has_ended(state))

    def with_polished(self, state: Exploration, best: Optimum) -> Exploration:
        """With its best optimum taken further. If that has cost it the lead, the search goes on."""
        tolerance, old = self.race.rule.tolerance, state.optima[0]
        failures = old.failures if abs(best.merit - old.merit) < policy.CLOSE else 0
        best = replace(best, polished=True, failures=failures)
        optima = ranked(merged([best], state.optima[1:], tolerance), self.race.by_evidence)
        stands = failures > 0 and are_same(optima[0], best, tolerance)
        steps = best.run.iterations - old.run.iterations
        spent = state.spent + steps * (3 * policy.CALL_SECONDS + self.model.arithmetic_seconds)
        state = replace(state, optima=optima, spent=spent)
        return state if stands else replace(state, conclusive=False, ended=self._has_ended(state))

    def taken_over(self, smaller: Exploration, leaders: Sequence[Optimum]) -> Exploration:
        """From the leaders on fewer rows. More rows may rank them anew, and show what fewer hid."""
        race = self.race
        race.spent = 0.0
        found = race.run(race.carry(leaders, _FRESH), {})
        if not found[_FRESH]:
            return Exploration(starts=smaller.starts)
        best = ranked(found[_FRESH], race.by_evidence)[0]
        if (moves := Moves(self.model, best.run.parameters)).pairs and moves.has_strays():  # a rare group
            draws = [partial(moves.adopting, pair) for pair in moves.pairs[:3]]
            entries = [Entry(self.model.components, draw, 0, best.origins[0]) for draw in draws]
            found |= race.run(race.enter(entries, [*self.key, 0]), {0: best})
        state = self._updated(Exploration(starts=smaller.starts), [], found)
        stands = state.optima[0].standing.sound and smaller.optima[0].origins[0] in state.optima[0].origins
        common = smaller.agreement >= policy.DISAGREEING and len(state.optima[0].origins) > 1
        confirmed = stands and common and are_same(state.optima[0], best, race.rule.tolerance)
        clear = smaller.conclusive or (confirmed and state.optima[0].standing.clarity >= 0.9)
        ended = clear or self._is_over_budget(state)
        return replace(state, climbers=(), conclusive=smaller.conclusive, confirmed=confirmed, ended=ended)

    def _fresh_count(self, state: Exploration) -> int:
        model = self.model
        if self.is_single:
            return 1
        if self.fixed_starts is not None:
            return min(self.fixed_starts - state.starts, 2 * self._width)
        if not state.starts and (model.rows.sampled or self._width == policy.FEWEST_STARTS):
            return 1  # which is all that an easy problem needs
        if not state.starts and model.rows.effective_units >= policy.PLENTY_OF_ROWS * model.blocks.free:
            return policy.SCOUTS
        if not state.optima or model.components == 1:
            return self._width
        # While moves still improve the best, fresh starts can wait if they are costly or agree already.
        enough = state.confirmed or (state.agreed and state.starts >= self._width)
        can_wait = enough or (self._is_costly and not self._is_over_budget(state))
        return 0 if can_wait and not state.optima[0].failures else self._width

    def _parents(self, state: Exploration) -> list[Optimum]:
        if self.model.components == 1 or not state.optima:
            return []
        best = state.optima[0]
        return [
            *[best] * (best.failures < self._standard(state)[0] or state.rounds % 2 == 0),
            *state.climbers,
        ]

    def _updated(
        self, state: Exploration, parents: Sequence[Optimum], found: dict[int, list[Optimum]]
    ) -> Exploration:
        race, tolerance, confirmed = self.race, self.race.rule.tolerance, state.confirmed
        tried = [replace(own, failures=own.failures + 1) for own in parents]
        optima = merged(state.optima, [*tried, *(own for heat in found.values() for own in heat)], tolerance)
        optima, spent = self._kept(ranked(optima, race.by_evidence)), state.spent + race.spent
        same_best = state.optima and are_same(optima[0], state.optima[0], tolerance)
        state = Exploration(
            optima, (), state.rounds + 1, state.starts, spent, state.spent_until_best if same_best else spent
        )
        state = replace(state, confirmed=confirmed and bool(same_best))
        return replace(state, climbers=self._climbers(state, parents, found)) if optima else state

    def _kept(self, optima: Sequence[Optimum]) -> list[Optimum]:
        room = max(3, policy.KEPT_NUMBERS // (1 + self.model.blocks.free))
        sound = [own for own in optima if own.standing.sound]
        highest = max(sound, key=lambda own: own.run.log_likelihood, default=None)
        listed = [own for place, own in enumerate(sound) if place < policy.LISTED_OPTIMA or own is highest]
        listed += [own for own in optima if not own.standing.sound][:2]
        return [
            *listed[:room],
            *(own.without_parameters(labels_of(self.model, own)) for own in listed[room:]),
        ]

    def _climbers(
        self, state: Exploration, parents: Sequence[Optimum], found: dict[int, list[Optimum]]
    ) -> list[Optimum]:
        """Those that gained last round go on. Then come the best that no move has left, old or fresh."""
        best, tolerance, by_evidence = state.optima[0], self.race.rule.tolerance, self.race.by_evidence
        children = [
            ranked([parent, *found.get(heat, [])], by_evidence)[0] for heat, parent in enumerate(parents)
        ]
        gainers = [
            child
            for child, parent in zip(children, parents, strict=True)
            if not are_same(child, parent, tolerance)
        ]
        untried = [
            own
            for own in state.optima[1:]
            if own.failures < len(own.origins) and own.run.parameters is not None
        ]
        fresh = ranked(found.get(_FRESH, []), by_evidence)
        fresh = [own for own in fresh if not any(are_same(own, other, tolerance) for other in state.optima)]
        queue = [*gainers, *sorted(untried, key=lambda own: own.failures)[:1], *fresh]
        climbers = merged(
            [], [own for own in queue if own.standing.sound and not are_same(own, best, tolerance)], tolerance
        )
        if (state.agreement >= 0.25 and len(best.origins) > 2) or (self._is_costly and not best.failures):
            return []
        return climbers[: 1 if self._is_costly or state.rounds == 1 else policy.CLIMBERS]

    def _is_conclusive(self, state: Exploration) -> bool:
        """An easy problem ends at once: its starts agree, and no split or merge could gain."""
        if self.fixed_starts or self.model.components == 1 or not state.optima:
            return False
        best, is_new = state.optima[0], state.spent == state.spent_until_best
        one_is_enough = self.model.rows.sampled or self._width == policy.FEWEST_STARTS
        found_again = 2 * len(best.origins) >= max(state.starts, 3)
        return is_new and (one_is_enough or found_again) and Trials(self.model, best).is_conclusive

    def _standard(self, state: Exploration) -> tuple[int, int]:
        """On a subsample, the larger one that follows makes up for a lower standard."""
        patience, replications = next(own[1:] for own in policy.STANDARDS if state.agreement >= own[0])
        if self.model.rows.sampled and not self._is_rough_sample(state):
            return min(patience, 2), 2
        if not state.agreed and self._plenty == 1:
            count = self.model.components
            moves = min(policy.TRIES_FOR_EACH_MOVE * comb(count, 2) * (count - 1), policy.MOST_FAILED_MOVES)
            patience = max(patience, round(moves / max(self._width, 4)))
        if self.fixed_starts is None and self.model.emission.can_pool and self._replaces(state):
            patience = max(patience, round(policy.FEWEST_FAILED_MOVES / self._width))
        return patience + self._is_costly, replications

    def _has_ended(self, state: Exploration) -> bool:
        if self.is_single or self.race.rule.max_iterations == 0:
            return self.is_single or state.starts >= (self.fixed_starts or 1)
        if not state.optima:
            return state.rounds >= policy.COLLAPSED_ROUNDS
        best, scouted = (
            state.optima[0],
            state.starts >= min(policy.SCOUTS, self.fixed_starts or policy.SCOUTS),
        )
        over_budget = scouted and self._is_over_budget(state)
        if state.confirmed:
            return True
        patience, replications = self._standard(state)
        exhausted = best.failures >= patience or self.model.components == 1
        if self.fixed_starts is not None:
            return state.starts >= self.fixed_starts and (exhausted or over_budget)
        if over_budget or not exhausted:
            return over_budget
        if not best.standing.sound:
            return state.rounds >= policy.COLLAPSED_ROUNDS
        replicated = len(best.origins) >= (2 if best.failures >= policy.LONG_STANDING else replications)
        return replicated and (state.agreed or state.spent >= 2 * state.spent_until_best)
