"""The search for one candidate's best optimum. Large data is searched on two subsamples in turn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from emcore.arrays import Parameters
from emcore.covariance.collapse import Health
from emcore.driver.em import Run
from emcore.errors import FitError
from emcore.model.model import Model
from emcore.search import policy
from emcore.search.checkpoint import stored
from emcore.search.journal import Label
from emcore.search.optima import Optimum, adjusted_rand_index, labels_of, merged, ranked, standing_of
from emcore.search.rounds import Exploration, Rounds
from emcore.search.samples import sample_sizes, subsample
from emcore.search.settings import Settings
from emcore.search.stack import started
from emcore.search.starts import Start


@stored
@dataclass(frozen=True)
class Rival:
    optimum: Optimum  # without parameters, and with its log-likelihood on all the rows, or an estimate of it
    agreement: float


@stored
@dataclass(frozen=True)
class Finding:
    winner: Optimum
    rivals: Sequence[Rival] = ()
    replicated: bool = True
    """False if the search had to end with its winner found only once."""


@stored
@dataclass(frozen=True)
class SearchState:
    exploration: Exploration
    guide: Parameters | None = None  # the fit by which the larger subsample was drawn, once there is one
    finalists: Sequence[Optimum] = ()  # on all the rows, the likeliest winner first
    finding: Finding | None = None


class Search:
    def __init__(self, model: Model, settings: Settings) -> None:
        self.model, self.settings = model, settings
        self._larger: Rounds | None = None

    def run(self, elsewhere: Callable[[], Finding] | None = None) -> Finding:
        """`elsewhere` gets this search done by others. One that a checkpoint has begun goes on here."""
        model, fresh = self.model, SearchState(Exploration())
        if model.components == 1 and model.emission.is_concave and len(model.rows.chunks) == 1:
            start, rng = Start(model.rows.weights[None].copy()), np.random.default_rng(self.settings.seed)
            return self.run_from(*started(model, [start], False, rng))

        def step(state: SearchState) -> SearchState | None:
            if elsewhere is None or state is not fresh:
                return self._step(state)
            return replace(fresh, finding=self._reported(elsewhere()))

        finding = self.settings.journal.loop(fresh, step).finding
        assert finding is not None
        return finding

    def _reported(self, finding: Finding) -> Finding:
        journal, model = self.settings.journal, self.model
        label = Label("final", journal.new_run(), model.components, 1.0, model.blocks.describe)
        journal.report(label, finding.winner.run, 0)
        return finding

    def run_from(self, init: Parameters) -> Finding:
        number = self.settings.journal.new_run()
        return Finding(self._final(Optimum(number, Run(init), standing_of(self.model, init), [number])))

    def challenged(self, finding: Finding, other: Optimum) -> Finding:
        """With a fit that was found elsewhere as the winner, if it is better on every count."""
        winner, sample = finding.winner, self._first.model
        higher = (
            other.run.log_likelihood > winner.run.log_likelihood + policy.TOLERANCE
            or not winner.standing.sound
        )
        if not (
            higher and other.standing.sound and ranked([winner, other], self.settings.by_evidence)[0] is other
        ):
            return finding
        if not (other := self._final(other)).standing.sound:
            return finding
        agreement = adjusted_rand_index(labels_of(sample, other), labels_of(sample, winner), sample.rows)
        rivals = [Rival(winner.without_parameters(), agreement)] * winner.standing.sound
        return Finding(other, rivals, not rivals or agreement >= policy.SAME_CLUSTERS)

    def _final(self, start: Optimum) -> Optimum:
        return self.settings.climb(self.model, start, "final", self.settings.rule)

    def _rounds_on(self, stage: int, guide: Parameters | None) -> Rounds:
        key = [self.settings.seed, self.model.components, stage]
        sample = subsample(self.model, sample_sizes(self.model)[stage], np.random.default_rng(key), guide)
        return Rounds(self.settings.race(sample, self.model), key, self.settings.starts)

    @cached_property
    def _first(self) -> Rounds:
        return self._rounds_on(0, None)

    def _rounds(self, guide: Parameters | None) -> Rounds:
        if guide is None:
            return self._first
        self._larger = self._larger or self._rounds_on(1, guide)
        return self._larger

    def _step(self, state: SearchState) -> SearchState | None:
        if state.finding:
            return None
        rounds, exploration = self._rounds(state.guide), state.exploration
        if self._is_in_doubt(rounds, exploration):
            polished = self.settings.climb(self.model, exploration.optima[0], "search", self.settings.rule)
            return replace(state, exploration=rounds.with_polished(exploration, polished))
        if not exploration.ended:
            return replace(state, exploration=rounds.next(exploration))
        if not exploration.optima:
            raise FitError("No start gave a finite likelihood. Check the data for extreme values.")
        if state.guide is None and rounds.model.rows.sampled and not rounds.is_single:
            guide = exploration.optima[0].run.parameters
            leaders = self._within_chance(
                rounds.model, exploration.optima, 5, self.model.blocks.free / 4 + 10
            )
            return SearchState(self._rounds(guide).taken_over(exploration, leaders), guide)
        if not state.finalists:
            return replace(state, finalists=self._finalists(rounds.model, exploration.optima))
        return SearchState(Exploration(), finding=self._concluded(rounds.model, state))

    def _is_in_doubt(self, rounds: Rounds, exploration: Exploration) -> bool:
        """Whether the best so far may be only a slow stretch on the way to another optimum."""
        if not (exploration.optima and rounds.is_thorough and self.settings.rule.tolerance > 0):
            return False
        best = exploration.optima[0]
        is_slow = best.run.iterations > policy.SLOW_ITERATIONS and best.run.parameters is not None
        return is_slow and best.standing.sound and best.failures > 0 and not best.polished

    def _contenders(self, optima: Sequence[Optimum], count: int, gap: float) -> list[Optimum]:
        """The winner so far, and those of the next few that come within `gap` of it."""
        by_evidence = self.settings.by_evidence
        able = [own for own in optima[1:count] if own.standing.sound and own.run.parameters is not None]
        return [
            optima[0],
            *(own for own in able if own.score(by_evidence) > optima[0].score(by_evidence) - gap),
        ]

    def _within_chance(
        self, sample: Model, optima: Sequence[Optimum], count: int, gap: float
    ) -> list[Optimum]:
        """The winner on a subsample, and those of the next few that might win on other rows. They trail by
        less than `gap`, or by less than two standard errors of the difference."""
        best, *others = self._contenders(optima, count, np.inf)
        if not others:
            return [best]
        weights, terms = sample.rows.weights, sample.row_terms(best.run.parameters)

        def might_win(own: Optimum) -> bool:
            shortfall = best.score(self.settings.by_evidence) - own.score(self.settings.by_evidence)
            differences = np.where(weights > 0, terms - sample.row_terms(own.run.parameters), 0.0)
            deviations = weights * (differences - differences @ weights / weights.sum())
            return bool(shortfall < max(gap, 2 * np.linalg.norm(deviations)))

        return [best, *filter(might_win, others)]

    def _finalists(self, sample: Model, optima: Sequence[Optimum]) -> list[Optimum]:
        """Optima that the race could not tell apart are compared more closely."""
        settings, rule = self.settings, self.settings.rule
        if sample.rows.sampled:
            finalists = [settings.on_all_rows(own) for own in self._within_chance(sample, optima, 3, 3.0)]
            rule = replace(rule, max_iterations=min(4, rule.max_iterations))
        else:
            finalists = self._contenders(optima, 3, policy.CLOSE)
        if len(finalists) == 1 or rule.tolerance == 0:
            return finalists
        closer = [settings.climb(self.model, own, "search", rule) for own in finalists]
        return ranked(merged([], closer, policy.TOLERANCE / 10), settings.by_evidence)

    def _reserves(self, sample: Model, optima: Sequence[Optimum]) -> list[Optimum]:
        """The sound runners-up and then, should all of those collapse too, a better collapsed fit."""
        sound = self._contenders(optima, 4 if sample.rows.sampled else policy.LISTED_OPTIMA, np.inf)[1:]
        by_evidence = self.settings.by_evidence
        higher = (own for own in optima if own.score(by_evidence) > optima[0].score(by_evidence))
        return [*sound, *[own for own in higher if own.run.parameters is not None][:1]]

    def _concluded(self, sample: Model, state: SearchState) -> Finding:
        """A fit can still collapse on its last stretch. The runners-up then get their turn."""
        winner, optima = self._final(state.finalists[0]), state.exploration.optima
        source = next((own for own in optima if winner.origins[0] in own.origins), optima[0])
        for other in self._reserves(sample, optima):
            if winner.standing.sound:
                break
            last = self._final(self.settings.on_all_rows(other) if sample.rows.sampled else other)
            if ranked([winner, last], self.settings.by_evidence)[0] is last:
                optima, winner, source = [own for own in optima if own is not source], last, other
        if sample.rows.sampled:
            others = self._estimated(optima, source, winner, sample)
        else:
            polished = {own.number: own for own in state.finalists}
            absorbed = {own.number for own in self._contenders(optima, 3, policy.CLOSE)} - {*polished}
            others = [
                polished.get(own.number, own)
                for own in optima
                if own.number not in {winner.number, *absorbed}
            ]
        rivals = _rivals(sample, winner, others)
        differing = any(own.agreement < policy.SAME_CLUSTERS for own in rivals)
        replicated = len(winner.origins) > 1 or state.exploration.conclusive or not differing
        return Finding(winner, rivals, replicated)

    def _estimated(
        self, optima: Sequence[Optimum], source: Optimum, winner: Optimum, sample: Model
    ) -> list[Optimum]:
        """The rivals of the optimum that became the winner, each as far short of it as the subsample says."""
        scale = self.model.rows.observations / sample.rows.observations

        def estimated(own: Optimum) -> Optimum:
            shortfall = scale * (source.run.log_likelihood - own.run.log_likelihood)
            return replace(own, run=replace(own.run, trace=[winner.run.log_likelihood - shortfall]))

        others = (own for own in optima if own is not source)
        return [estimated(own) for own in others if own.merit < source.merit or not own.standing.sound]


def _rivals(sample: Model, winner: Optimum, others: Sequence[Optimum]) -> list[Rival]:
    """Any table has singularities on a few of its rows, so those are no news. A heap of equal values is."""

    def is_listed(own: Optimum) -> bool:
        if not winner.standing.sound:
            return own.standing.sound or own.run.log_likelihood < winner.run.log_likelihood
        return own.standing.sound or (own.standing.health.max() == Health.HEAPED and own.merit > winner.merit)

    if not (listed := list(filter(is_listed, others))):
        return []
    labels = labels_of(sample, winner)
    return [
        Rival(own.without_parameters(), adjusted_rand_index(labels, labels_of(sample, own), sample.rows))
        for own in listed
    ]
