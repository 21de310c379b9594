"""Sharing the effort among candidates.

Of many candidates, each is screened, the hopeful ones are screened again, and those that then contend get
the very search that a direct fit of them would.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from math import inf

from emcore.driver.em import Rule
from emcore.errors import FitError
from emcore.fitting.outcomes import Outcome, in_order
from emcore.fitting.preparation import Preparation
from emcore.fitting.searches import Searches
from emcore.options import Options
from emcore.search import policy
from emcore.search.checkpoint import stored
from emcore.search.journal import Journal
from emcore.search.optima import ranked
from emcore.search.race import Contest
from emcore.search.screening import Screening, screens_together
from emcore.search.search import Finding, Search
from emcore.search.settings import Settings

_NO_FIT = "No start gave a finite likelihood."


class Effort(IntEnum):
    NONE = 0
    SCREENED = 1
    SCREENED_AGAIN = 2
    SEARCHED = 3


@stored
@dataclass(frozen=True)
class Attempt:
    """What has been done for one candidate."""

    effort: int = Effort.NONE
    finding: Finding | None = None
    obstacle: str | None = None
    gain: float = 0.0  # in its criterion, by the latest effort

    def followed_by(self, effort: Effort, finding: Finding) -> "Attempt":
        old = self.finding.winner if self.finding and self.finding.winner.standing.sound else finding.winner
        return Attempt(effort, finding, None, max(2 * (finding.winner.merit - old.merit), 0.0))


class Selection:
    def __init__(self, ready: Preparation, options: Options, journal: Journal) -> None:
        self._ready, self._criterion, self._candidates = ready, options.criterion, ready.candidates
        starts, rule = None if options.starts == "auto" else options.starts, Rule.of(options, options.solver)
        self._settings = Settings(rule, journal, options.seed, starts, options.ranking == "evidence")
        models, distinct = ready.models(), ready.distinct_rows()
        self._models = ready.models(distinct) if distinct else models
        self._searches = Searches(self._models, self._settings)
        self._latest = [Outcome(*pair, None, None) for pair in zip(self._candidates, models, strict=True)]
        # With `fixed`, a quick look may leave clusters in the wrong slots.
        several = sum(not own.obstacle for own in ready.candidates) > 2
        self._screens = starts is None and several and not options.fixed

    def run(self) -> list[Outcome]:
        attempts = [
            Attempt(Effort.SEARCHED if own.obstacle else Effort.NONE, None, own.obstacle)
            for own in self._candidates
        ]
        return self._outcomes(self._settings.journal.loop(attempts, self._step))

    def _outcomes(self, attempts: Sequence[Attempt]) -> list[Outcome]:
        """Those that have not changed are kept, with the criteria that they have worked out."""
        self._latest = [
            old
            if old.finding is own.finding and old.obstacle == own.obstacle
            else replace(old, finding=own.finding, obstacle=own.obstacle)
            for old, own in zip(self._latest, attempts, strict=True)
        ]
        return self._latest

    def _step(self, attempts: list[Attempt]) -> list[Attempt] | None:
        outcomes = self._outcomes(attempts)
        order = in_order(outcomes, self._criterion)
        untried = [i for i, own in enumerate(attempts) if own.effort == Effort.NONE]
        if untried and self._screens:
            changed = self._screened(attempts, order, untried, Effort.SCREENED)
        elif untried:
            changed = self._searched(attempts, untried)
        elif hopeful := order and self._hopeful(attempts, outcomes, outcomes[order[0]]):
            changed = self._screened(attempts, order, hopeful, Effort.SCREENED_AGAIN)
        elif contenders := self._contenders(attempts, outcomes, order):
            changed = self._searched(attempts, contenders)
        else:
            return None
        attempts = [changed.get(i, own) for i, own in enumerate(attempts)]
        order = in_order(self._outcomes(attempts), self._criterion)
        if order and order[0] in changed and changed[order[0]].gain > policy.HOPEFUL_GAP:
            self._reopen_beside(attempts, order[0])
        self._lighten(attempts, order, min(changed))
        return attempts

    # Who gets more effort.

    def _doubts(self, attempts: Sequence[Attempt], effort: Effort) -> Mapping[str | None, float]:
        """For each structure, the most that this effort has yet gained for one of its candidates."""
        doubts = defaultdict[str | None, float](float)
        for candidate, own in zip(self._candidates, attempts, strict=True):
            if own.effort >= effort:
                doubts[candidate.covariance] = max(doubts[candidate.covariance], own.gain)
        return doubts

    def _hopeful(
        self, attempts: Sequence[Attempt], outcomes: Sequence[Outcome], leader: Outcome
    ) -> list[int]:
        """Those near the leader, in their criterion or in their number of components. And those of its
        structure that are far worse than both their neighbours, which shows a poor optimum."""
        curve = {
            own.candidate.components: own.charged(self._criterion)
            for own in outcomes
            if own.finding and not own.collapsed and own.candidate.covariance == leader.candidate.covariance
        }

        doubts = self._doubts(attempts, Effort.SCREENED_AGAIN)

        def is_near(own: Outcome) -> bool:
            extra = own.candidate.components - leader.candidate.components
            is_kin = own.candidate.covariance == leader.candidate.covariance
            if is_kin and abs(extra) == 1:
                return True
            if own.finding is None or own.collapsed:
                return extra <= 0
            beside = max(curve.get(own.candidate.components + step, inf) for step in (-1, 1))
            if is_kin and own.charged(self._criterion) > beside + policy.HOPEFUL_GAP:
                return True
            reach = max(policy.HOPEFUL_GAP, own.model.free_for_each) * (1 if extra else 3)
            reach += doubts[own.candidate.covariance]
            return own.charged(self._criterion) < leader.charged(self._criterion) + reach

        waiting = (
            i for i, own in enumerate(attempts) if own.effort == Effort.SCREENED and outcomes[i] is not leader
        )
        return [i for i in waiting if self._candidates[i].components > 1 and is_near(outcomes[i])]

    def _contenders(
        self, attempts: Sequence[Attempt], outcomes: Sequence[Outcome], order: Sequence[int]
    ) -> list[int]:
        """If no screening gave a fit, all contend."""
        doubts = self._doubts(attempts, Effort.SEARCHED)
        is_alone = len({own.covariance for own in self._candidates}) == 1

        def contends(own: Outcome, gain: float) -> bool:
            leader = outcomes[order[0]]
            reach = policy.CONTENDING_GAP + doubts[own.candidate.covariance] / 2
            if is_alone:  # with no other structure to start from, what gained much may gain more
                reach = max(reach, gain / 4)
            return (
                own.flaws == leader.flaws
                and own.charged(self._criterion) <= leader.charged(self._criterion) + reach
            )

        waiting = [i for i in order or range(len(attempts)) if attempts[i].effort < Effort.SEARCHED]
        return [i for i in waiting if not order or i == order[0] or contends(outcomes[i], attempts[i].gain)]

    def _reopen_beside(self, attempts: list[Attempt], leader: int) -> None:
        """When the leader's fit has much improved, its neighbours may gain from it too."""
        for i, own in enumerate(attempts):
            near = abs(self._candidates[i].components - self._candidates[leader].components) <= 1
            if near and own.effort == Effort.SCREENED_AGAIN:
                attempts[i] = replace(own, effort=Effort.SCREENED)

    # The effort.

    def _screened(
        self, attempts: Sequence[Attempt], order: Sequence[int], waiting: Sequence[int], effort: Effort
    ) -> dict[int, Attempt]:
        """The first that is waiting, with as many of its structure as can go along."""
        models, kind = self._models, self._candidates[waiting[0]].covariance
        kin = [i for i, own in enumerate(self._candidates) if own.covariance == kind]
        batch = [i for i in waiting if i == waiting[0] or (i in kin and screens_together(models[i]))]
        fits = {i: own.winner for i in reversed(order) if (own := attempts[i].finding)}
        usable = {i: own for i, own in fits.items() if own.run.parameters is not None}
        known = {models[i].components: own for i, own in usable.items() if i in kin}
        peers = {models[i].components: (models[i], own) for i, own in usable.items() if i not in kin}
        screening = Screening(models[batch[-1]], self._settings, known, peers)
        found = screening.run(self._contest(attempts, order, batch), effort > Effort.SCREENED)
        changed = {}
        for i in batch:
            rivals = [own for own in (fits.get(i), found.get(models[i].components)) if own]
            best = ranked(rivals, self._settings.by_evidence)
            changed[i] = (
                attempts[i].followed_by(effort, Finding(best[0])) if best else Attempt(effort, None, _NO_FIT)
            )
        return changed

    def _contest(self, attempts: Sequence[Attempt], order: Sequence[int], batch: Sequence[int]) -> Contest:
        """The criterion in nats. What ICL charges for overlap is not known beforehand, so it counts as 0."""
        outcomes, criterion = self._outcomes(attempts), self._criterion
        handicaps = {self._models[i].components: outcomes[i].penalty(criterion) / 2 for i in batch}
        sound = [-outcomes[i].charged(criterion) / 2 for i in order[:1] if not any(outcomes[i].flaws)]
        return Contest(handicaps, max(sound, default=-inf))

    def _searched(self, attempts: Sequence[Attempt], waiting: Sequence[int]) -> dict[int, Attempt]:
        """The first that is waiting."""
        i, init = waiting[0], self._ready.init
        search, earlier = Search(self._models[i], self._settings), attempts[i].finding
        try:
            finding = self._searches.run(search, waiting) if init is None else search.run_from(init)
        except FitError as error:
            return {i: Attempt(Effort.SEARCHED, None, str(error))}
        if earlier and earlier.winner.run.parameters is not None:
            finding = search.challenged(finding, earlier.winner)
        return {i: attempts[i].followed_by(Effort.SEARCHED, finding)}

    def _lighten(self, attempts: list[Attempt], order: Sequence[int], latest: int) -> None:
        """Where parameters are many, only the leaders and the latest fit keep theirs. The winner is always a
        searched candidate, so the best of those is among them."""
        best_searched = next((i for i in order if attempts[i].effort == Effort.SEARCHED), None)
        room = policy.KEPT_NUMBERS
        for i in order:
            room -= self._models[i].blocks.free
            if room < 0 and i not in (order[0], latest, best_searched) and (finding := attempts[i].finding):
                lighter = replace(finding, winner=finding.winner.without_parameters())
                attempts[i] = replace(attempts[i], finding=lighter)
