"""Each candidate's fit, with its criteria, and the choice among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log
from typing import Any

from emcore.covariance.collapse import Health
from emcore.covariance.registry import spec_fields
from emcore.errors import FitError
from emcore.fitting.identification import free_parameters, why_unidentified
from emcore.fitting.preparation import Candidate
from emcore.model.model import Model
from emcore.search.optima import Optimum
from emcore.search.search import Finding

OVERSTATED = "Its components close in on single values of a discrete column, which overstates its likelihood."
_CRITERIA = ("log_likelihood", "free_parameters", "aic", "bic", "icl", "entropy")


@dataclass(frozen=True)
class Outcome:
    candidate: Candidate
    model: Model
    finding: Finding | None
    obstacle: str | None

    @property
    def winner(self) -> Optimum:
        assert self.finding is not None
        return self.finding.winner

    def penalty(self, criterion: str) -> float:
        """What the criterion charges for the parameters."""
        return (2 if criterion == "aic" else log(self.model.rows.units)) * free_parameters(self.model)

    @cached_property
    def criteria(self) -> dict[str, Any]:
        if self.finding is None:
            return dict.fromkeys(_CRITERIA)
        log_likelihood, entropy, free = (
            self.winner.run.log_likelihood,
            self.winner.standing.entropy,
            free_parameters(self.model),
        )
        aic, bic = (self.penalty(name) - 2 * log_likelihood for name in ("aic", "bic"))
        return dict(zip(_CRITERIA, (log_likelihood, free, aic, bic, bic + 2 * entropy, entropy), strict=True))

    def charged(self, criterion: str) -> float:
        """The criterion, with no rounded value worth more than its cell."""
        return float(self.criteria[criterion] + 2 * self.winner.standing.excess)

    @cached_property
    def unidentified(self) -> str | None:
        return None if self.finding is None else why_unidentified(self.model)

    @property
    def collapsed(self) -> bool:
        return self.finding is not None and not self.winner.standing.sound

    @property
    def flaws(self) -> tuple[bool, bool]:
        """A fit with fewer of these wins, whatever the criterion."""
        return self.unidentified is not None, self.collapsed

    def reason(self, chosen: "Outcome", criterion: str) -> str | None:
        """Why it could not be fitted, or lost whatever its criterion."""
        if self.collapsed:
            return "A component collapsed in every run."
        if self.finding and not self.unidentified and self.criteria[criterion] < chosen.criteria[criterion]:
            return OVERSTATED
        return self.obstacle or self.unidentified

    def row(self, chosen: "Outcome", criterion: str) -> dict[str, Any]:
        return {
            "components": self.candidate.components,
            **spec_fields(self.candidate.covariance),
            **self.criteria,
            "excess": self.finding and self.winner.standing.excess,
            "converged": self.finding is not None and self.winner.run.converged,
            "collapsed": self.collapsed,
            "chosen": self is chosen,
            "reason": self.reason(chosen, criterion),
        }


def in_order(outcomes: Sequence[Outcome], criterion: str) -> list[int]:
    """The places of those that have a fit: by criterion, but the identified and sound ones first."""
    keys = [(own.flaws, own.charged(criterion), i) for i, own in enumerate(outcomes) if own.finding]
    return [key[-1] for key in sorted(keys)]


def choose(outcomes: Sequence[Outcome], criterion: str) -> Outcome:
    if not (order := in_order(outcomes, criterion)):
        doubt = " And check that the model is defined at the `fixed` values." * outcomes[0].model.has_fixed
        raise FitError(f"{outcomes[0].obstacle}{doubt}")
    return outcomes[order[0]]


def is_spoilt_by_ties(outcomes: Sequence[Outcome], criterion: str) -> bool:
    """Whether a component on tied values spoilt the chosen fit, or all that have more than one component."""
    chosen = choose(outcomes, criterion)
    larger = [own for own in outcomes if own.finding and own.candidate.components > 1]
    suspects = larger if chosen.candidate.components == 1 else [chosen]
    return bool(suspects) and all(
        own.collapsed and Health.HEAPED in own.winner.standing.health for own in suspects
    )
