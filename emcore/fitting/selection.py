"""Fitting each candidate, and choosing among them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import log
from typing import Any

from emcore.driver.em import Rule, Run
from emcore.errors import FitError
from emcore.fitting.identification import why_unidentified
from emcore.fitting.preparation import Candidate, Preparation
from emcore.options import Options
from emcore.search.journal import Journal
from emcore.search.race import Runner
from emcore.search.search import Search

_CRITERIA = ("log_likelihood", "free_parameters", "aic", "bic", "icl", "entropy")


@dataclass(frozen=True)
class Outcome:
    candidate: Candidate
    winner: Runner | None
    obstacle: str | None = None

    @cached_property
    def criteria(self) -> dict[str, Any]:
        if self.winner is None:
            return dict.fromkeys(_CRITERIA)
        model, entropy, log_likelihood = (
            self.winner.model,
            self.winner.entropy,
            self.winner.run.log_likelihood,
        )
        free = model.blocks.free
        aic, bic = 2 * free - 2 * log_likelihood, log(model.rows.observations) * free - 2 * log_likelihood
        return dict(zip(_CRITERIA, (log_likelihood, free, aic, bic, bic + 2 * entropy, entropy), strict=True))

    @cached_property
    def unidentified(self) -> str | None:
        return None if self.winner is None else why_unidentified(self.winner.model)

    def row(self, chosen: bool) -> dict[str, Any]:
        collapsed = self.winner is not None and self.winner.collapsed
        return {
            "components": self.candidate.components,
            "covariance": self.candidate.covariance,
            **self.criteria,
            "converged": self.winner is not None and self.winner.run.converged,
            "collapsed": collapsed,
            "chosen": chosen,
            "reason": "A component collapsed in every run."
            if collapsed
            else self.obstacle or self.unidentified,
        }


def _relatives(candidate: Candidate, outcomes: Iterable[Outcome]) -> list[Runner]:
    """The fit with one component fewer, the best with as many, and this candidate's own earlier one."""
    fitted = {outcome.candidate: outcome.winner for outcome in outcomes if outcome.winner}
    alike = [other for other in fitted if other.components == candidate.components]
    best = sorted(alike, key=lambda other: -fitted[other].run.log_likelihood)[:1]
    kin = dict.fromkeys([Candidate(candidate.components - 1, candidate.covariance), *best, candidate])
    return [fitted[other] for other in kin if other in fitted]


def _could_win(outcome: Outcome, leader: Outcome, criterion: str) -> bool:
    """Whether a full search might change the choice: the candidate is close, or next in line."""
    candidate = outcome.candidate
    extra = candidate.components - leader.candidate.components
    if outcome.winner is None or outcome.winner.collapsed:
        return extra <= 1
    gap = outcome.criteria[criterion] - leader.criteria[criterion]
    close = gap < max(20, 2 * outcome.winner.model.free_for_each)
    flexible = candidate.covariance in (leader.candidate.covariance, "full")
    return close or extra == 0 or (abs(extra) == 1 and flexible)


def fit_candidates(ready: Preparation, options: Options, journal: Journal) -> list[Outcome]:
    """Of many candidates, each gets a brief search, and those that could win then get a full one."""
    outcomes = {candidate: Outcome(candidate, None, candidate.obstacle) for candidate in ready.candidates}
    starts, rule = None if options.starts == "auto" else options.starts, Rule.of(options, options.solver)

    def fit(candidate: Candidate, brief: bool) -> None:
        model, earlier = ready.model(candidate), outcomes[candidate].winner
        search = Search(
            model, rule, journal, options.seed, starts, _relatives(candidate, outcomes.values()), brief
        )
        try:
            if ready.init is None:
                winner = search.run()
            else:
                winner = search.conclude(Runner(journal.new_run(), Run(ready.init), model))
            if earlier is None or winner.beats(earlier, options.tolerance):
                outcomes[candidate] = Outcome(candidate, winner)
        except FitError as error:
            outcomes[candidate] = Outcome(candidate, earlier, None if earlier else str(error))

    feasible = [candidate for candidate in ready.candidates if not candidate.obstacle]
    brief = len(feasible) > 2 and starts is None
    for candidate in feasible:
        fit(candidate, brief)
    waiting = [candidate for candidate in feasible if brief and candidate.components > 1]
    while waiting:
        leader = choose(list(outcomes.values()), options.criterion)
        hopeful = next((own for own in waiting if _could_win(outcomes[own], leader, options.criterion)), None)
        if hopeful is None:
            break
        waiting.remove(hopeful)
        fit(hopeful, brief=False)
    return list(outcomes.values())


def choose(outcomes: list[Outcome], criterion: str) -> Outcome:
    """The lowest criterion, among the identified and sound fits if there are any."""
    ranked = [
        (outcome.unidentified is not None, outcome.winner.collapsed, outcome.criteria[criterion], index)
        for index, outcome in enumerate(outcomes)
        if outcome.winner
    ]
    if not ranked:
        raise FitError(str(outcomes[0].obstacle))
    return outcomes[min(ranked)[-1]]
