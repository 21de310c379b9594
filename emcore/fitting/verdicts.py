"""What a result says of its search: the optima that it met, and warnings about the one that it chose."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.covariance.collapse import Health
from emcore.driver.em import Run
from emcore.fitting.outcomes import OVERSTATED, Outcome
from emcore.notes import Note, listing, note
from emcore.search import policy
from emcore.search.optima import Optimum
from emcore.search.search import Finding


def _why_passed_over(rival: Optimum, winner: Optimum) -> str | None:
    if rival.run.log_likelihood <= winner.run.log_likelihood:
        return None
    if not rival.standing.sound:
        return (
            "It has a component on one repeated value that is no class of its own, where the density has no "
            "bound. To get it, give an `init` with a narrow component there."
        )
    if rival.merit <= winner.merit:
        return f"{OVERSTATED} To fit those values, make the column a 'categorical' part of a 'mixed' model."
    return (
        "Its evidence is lower: its components fit their own rows too closely. "
        "To get it, set `ranking` to 'likelihood'."
    )


def optima(finding: Finding) -> list[dict[str, Any]]:
    """The winner, and then its rivals from the highest down."""
    winner, rivals = finding.winner, sorted(finding.rivals, key=lambda own: -own.optimum.run.log_likelihood)
    return [
        {
            "log_likelihood": own.run.log_likelihood,
            "times_found": len(own.origins),
            "agreement": agreement,
            "passed_over": _why_passed_over(own, winner),
        }
        for own, agreement in [(winner, 1.0), *((own.optimum, own.agreement) for own in rivals)]
    ][: policy.LISTED_OPTIMA]


def search_notes(chosen: Outcome, outcomes: Sequence[Outcome], criterion: str) -> list[Note]:
    assert chosen.finding is not None
    notes, height = [], chosen.winner.run.log_likelihood
    if not chosen.finding.replicated:
        message = (
            "The search found this optimum only once, beside others that cluster differently, so a "
            "better one may exist. See `optima`. Try more `starts`, fewer components or a simpler model."
        )
        notes.append(note("unreplicated_optimum", message))
    if higher := next((own for own in optima(chosen.finding) if own["passed_over"]), None):
        gain = higher["log_likelihood"] - height
        message = (
            f"An optimum whose log-likelihood is higher by {gain:.4g} was set aside. {higher['passed_over']}"
        )
        notes.append(note("passed_over", message))
    better = [own for own in outcomes if own.finding and own.criteria[criterion] < chosen.criteria[criterion]]
    if best := min(better, key=lambda own: own.criteria[criterion], default=None):
        kind = f" and covariance {best.candidate.covariance!r}" if best.candidate.covariance else ""
        message = (
            f"The candidate with {best.candidate.components} components{kind} has a better "
            f"{criterion.upper()}, and was set aside. {best.reason(chosen, criterion)} "
            "To get it, fit it alone."
        )
        notes.append(note("passed_over", message))
    return notes


def health_notes(health: Array) -> list[Note]:
    notes = []
    if collapsed := np.flatnonzero(health >= Health.HEAPED).tolist():
        message = (
            f"Component {listing(collapsed)} collapsed onto a few rows or one value, so the likelihood "
            "overstates this fit. Try fewer components, covariance 'tied', or 'student_t' if there are "
            "outliers."
        )
        notes.append(note("collapsed_component", message))
    if repeated := np.flatnonzero(health == Health.REPEATED_VALUE).tolist():
        message = (
            f"Component {listing(repeated)} holds a value or an exact relation that repeats far more often "
            "than its neighbours. Its variance rests on the floor, and the likelihood depends on that floor."
        )
        notes.append(note("repeated_value", message))
    return notes


def ending_notes(run: Run) -> list[Note]:
    if run.fell_to is not None:
        message = (
            f"Iteration {run.iterations + 1} took the log-likelihood from {run.log_likelihood:.10g} to "
            f"{run.fell_to:.10g}, which a correct step cannot do. These are the estimates before it, and no "
            "maximum. Look for extreme values or nearly collinear columns, or try fewer components."
        )
        return [note("failed_step", message)]
    message = f"The fit was still climbing after {run.iterations} iterations. Raise `max_iterations`."
    return [] if run.converged else [note("not_converged", message)]
