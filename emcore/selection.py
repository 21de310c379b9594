"""Fitting each candidate, and choosing among them."""

from dataclasses import dataclass
from functools import cached_property
from math import log
from typing import Any

from emcore.binding import Binding, Candidate
from emcore.em import Rule, Run
from emcore.errors import FitError
from emcore.journal import Journal
from emcore.options import Options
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
        free = model.space.free
        aic, bic = 2 * free - 2 * log_likelihood, log(model.rows.observations) * free - 2 * log_likelihood
        return dict(zip(_CRITERIA, (log_likelihood, free, aic, bic, bic + 2 * entropy, entropy), strict=True))

    def row(self, chosen: bool) -> dict[str, Any]:
        collapsed = self.winner is not None and self.winner.collapsed
        return {
            "components": self.candidate.components,
            "covariance": self.candidate.covariance,
            **self.criteria,
            "converged": self.winner is not None and self.winner.run.converged,
            "collapsed": collapsed,
            "chosen": chosen,
            "reason": "A component collapsed in every run." if collapsed else self.obstacle,
        }


def _relatives(candidate: Candidate, outcomes: list[Outcome]) -> list[Runner]:
    """The fit with one component fewer, and the best with as many but another covariance."""
    fitted = [(outcome.candidate, outcome.winner) for outcome in outcomes if outcome.winner]
    smaller = [
        winner
        for other, winner in fitted
        if other == Candidate(candidate.components - 1, candidate.covariance)
    ]
    alike = [winner for other, winner in fitted if other.components == candidate.components]
    return smaller + sorted(alike, key=lambda winner: -winner.run.log_likelihood)[:1]


def fit_candidates(binding: Binding, options: Options, journal: Journal) -> list[Outcome]:
    outcomes: list[Outcome] = []
    starts = None if options.starts == "auto" else options.starts
    for candidate in binding.candidates:
        if candidate.obstacle:
            outcomes.append(Outcome(candidate, None, candidate.obstacle))
            continue
        model = binding.model(candidate)
        search = Search(
            model,
            Rule.of(options, options.solver),
            journal,
            options.seed,
            starts,
            _relatives(candidate, outcomes),
        )
        try:
            if binding.init is None:
                winner = search.run()
            else:
                winner = search.conclude(Runner(journal.new_run(), Run(binding.init), model))
            outcomes.append(Outcome(candidate, winner))
        except FitError as error:
            outcomes.append(Outcome(candidate, None, str(error)))
    return outcomes


def choose(outcomes: list[Outcome], criterion: str) -> Outcome:
    """The lowest criterion, among the sound fits if there are any."""
    ranked = [
        (outcome.winner.collapsed, outcome.criteria[criterion], index)
        for index, outcome in enumerate(outcomes)
        if outcome.winner
    ]
    if not ranked:
        raise FitError(str(outcomes[0].obstacle))
    return outcomes[min(ranked)[2]]
