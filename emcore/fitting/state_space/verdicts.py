"""What a state-space result says of its maximum: its poles, its rivals, and warnings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from emcore.notes import Note, listing, note
from emcore.statespace.candidate import Candidate
from emcore.statespace.peaks import Peak, on_boundary
from emcore.statespace.system import System

EXACT = "It reproduces a column exactly, where the likelihood has no bound."
TUNED_START = "It owes its height to an initial state that is tuned to predict the first rows almost exactly."


def poles(system: System) -> list[dict[str, float | None]]:
    """The eigenvalues of the dynamics, largest first. A complex one is a cycle, with a `period` in rows."""
    values = sorted(map(complex, np.linalg.eigvals(system.dynamics)), key=lambda own: (-abs(own), -own.imag))
    return [
        {
            "real": own.real,
            "imaginary": own.imag,
            "period": float(2 * np.pi / abs(np.angle(own))) if own.imag else None,
        }
        for own in values
    ]


def optima(peaks: Sequence[Peak]) -> list[dict[str, Any]]:
    """The winner, and then its rivals from the highest down. There are no clusters to agree on."""
    winner, rivals = peaks[0], sorted(peaks[1:], key=lambda own: -own.run.log_likelihood)
    return [
        {
            "log_likelihood": own.run.log_likelihood,
            "times_found": own.times,
            "agreement": None,
            "passed_over": (EXACT if own.exact else TUNED_START)
            if own.run.log_likelihood > winner.run.log_likelihood
            else None,
        }
        for own in [winner, *rivals]
    ]


def search_notes(peaks: Sequence[Peak]) -> list[Note]:
    notes = []
    if peaks[0].times == 1 and len(peaks) > 1:
        message = (
            "The search found this optimum only once, so a better one may exist. See `optima`. "
            "Try more `starts` or fewer states."
        )
        notes.append(note("unreplicated_optimum", message))
    if higher := next((own for own in optima(peaks) if own["passed_over"]), None):
        gain = higher["log_likelihood"] - peaks[0].run.log_likelihood
        message = (
            f"An optimum whose log-likelihood is higher by {gain:.4g} was set aside. {higher['passed_over']}"
        )
        notes.append(note("passed_over", message))
    return notes


def boundary_notes(candidate: Candidate, peak: Peak, outputs: Sequence[str]) -> list[Note]:
    system, constraints, notes = peak.run.parameters, candidate.constraints, []
    silent = [outputs[i] for i in np.flatnonzero(on_boundary(constraints.noise, system.noise)).tolist()]
    parts = [f"the noise of {'a combination of ' * (system.noise.ndim == 2)}{listing(silent)}"] * bool(silent)
    if on_boundary(constraints.state_noise, system.state_noise).any():
        parts.append("the state's noise" + " in some direction" * (system.states > 1))
    if parts:
        message = (
            f"The likelihood is highest with a variance of 0 for {' and for '.join(parts)}. "
            "This is a maximum on the boundary, as is common."
        )
        notes.append(note("zero_variance", message))
    if peak.exact:
        message = (
            f"The model reproduces {listing([outputs[i] for i in peak.exact])} exactly, so the likelihood "
            "rests on the floor of the noise. Leave out columns that follow from others, or try fewer states."
        )
        notes.append(note("exact_fit", message))
    elif peak.excess:
        message = (
            "The initial state is tuned to predict the first rows almost exactly, which adds about "
            f"{peak.excess:.1f} to the log-likelihood. The choice of `states` does not count that. "
            "It suits only this series: to score others, fit them together with it."
        )
        notes.append(note("tuned_initial_state", message))
    return notes


def pole_notes(candidate: Candidate, system: System) -> list[Note]:
    """Under a unit root, rows·(1 - pole) is below 10 in about nine samples of ten."""
    modulus = float(np.abs(np.linalg.eigvals(system.dynamics)).max())
    margin = min(10 / len(candidate.raw.outputs), 0.05)
    if modulus < 1 - margin or not candidate.constraints.free.dynamics.any():
        return []
    where = "outside" if modulus > 1 else "at or near"
    message = (
        f"The dynamics have a pole of modulus {modulus:.4f}, {where} the "
        "unit circle: a trend or a lasting cycle, from which forecasts do not return to a mean."
    )
    return [note("unit_root", message)]


def identification_notes(candidate: Candidate, is_canonical: bool) -> list[Note]:
    own = candidate.identification
    if own.is_basis_free and not is_canonical:
        message = (
            "A state barely reaches the outputs, so the basis is not the canonical one, and other estimates "
            "fit just as well. Try fewer states."
        )
    elif hidden := candidate.constraints.count - own.count - own.open_changes * is_canonical:
        message = (
            f"With these fixed entries, the data cannot determine {hidden} of the free parameters. They are "
            "not counted, and other estimates fit just as well."
        )
    else:
        return []
    return [note("not_identified", message)]
