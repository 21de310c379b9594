"""Standard errors of a state-space fit, from the observed information of its exact score."""

from collections.abc import Callable
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.fitting.uncertainty import error_axes, missing_error_notes
from emcore.notes import Note
from emcore.statespace.candidate import Candidate
from emcore.statespace.constraints import Chart, Pattern
from emcore.statespace.newton import natural_directions
from emcore.statespace.peaks import on_boundary
from emcore.statespace.smoother import Smoother
from emcore.statespace.system import System


def _edges(pattern: Pattern, covariance: Array, free: Array) -> Array:
    edge = on_boundary(pattern, covariance)
    return free & (edge if covariance.ndim == 1 else np.outer(edge, edge))


def standard_errors(
    candidate: Candidate,
    smoother: Smoother,
    system: System,
    canonical: Callable[[System], System] | None,
    beat: Callable[[], None],
) -> tuple[dict[str, Any], list[Note]]:
    """Shaped like the result's `parameters`. The delta method carries them to its basis and units."""
    constraints, statistics = candidate.constraints, smoother.expect(system)[0]
    assert statistics is not None
    chart, changes = Chart(constraints, system), candidate.identification.allowed_changes(system)
    point = chart.pack(system)
    directions = natural_directions(constraints, chart, system, statistics, changes)
    reported = canonical or candidate.in_data_units

    def score(coordinates: Array) -> Array:
        beat()
        vector = point + coordinates @ directions
        own = smoother.expect(chart.unpack(vector))[0]
        return np.zeros(len(directions)) if own is None else directions @ chart.score(vector, own.score)

    def spread(axes: Array) -> System:
        total = system.map(np.zeros_like)
        for axis in axes:
            length = 1e-4 / max(1.0, np.abs(axis).max())
            low, high = (
                reported(chart.unpack(point + sign * length * axis @ directions)) for sign in (-1, 1)
            )
            total = total.map(np.hypot, high.map(lambda a, b, length=length: (a - b) / (2 * length), low))
        return total

    errors, drifts = map(spread, error_axes(score, np.zeros(len(directions)), np.arange(len(directions))))
    for change in [] if canonical else changes:  # these ridges are known exactly
        moved = reported(system.map(np.add, change)).map(np.subtract, reported(system))
        drifts = drifts.map(np.hypot, moved)
    edges = system.map(lambda own: np.zeros(own.shape, bool))
    edges.state_noise[:] = _edges(constraints.state_noise, system.state_noise, constraints.free.state_noise)
    edges.noise[:] = _edges(constraints.noise, system.noise, constraints.free.noise)
    loose = drifts.map(lambda drift, error, edge: ~(drift <= 1e-3 * error) & ~edge, errors, edges)
    errors = errors.map(
        lambda own, edge, lost: np.where(edge | lost | np.isinf(own), np.nan, own), edges, loose
    )
    return errors.to_json(), missing_error_notes(edges.flat().sum(), loose.flat().sum())
