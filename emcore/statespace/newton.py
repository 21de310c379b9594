"""The end of a climb. EM crawls on these models, and stalls for good as a variance nears 0.

The smoother's score is exact even there, so the last steps are Newton's, on the same driver.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from emcore.arrays import Array
from emcore.driver.em import Problem
from emcore.statespace.constraints import Chart, Constraints
from emcore.statespace.identification import complement
from emcore.statespace.smoother import Smoother, Statistics
from emcore.statespace.system import System, symmetric

_DIFFERENCE = 1e-6
_REACH = 0.5
"""The longest first step, in the units of `natural_directions`."""
_LEAST_DAMPING = 1e-4
_LEAST_GAIN = 1e-9
_LOADINGS_WEIGHT = 1e3
"""The basis is held still mostly by the loadings. That keeps the ridges of the likelihood straight."""


def state_spread(statistics: Statistics) -> tuple[Array, Array]:
    """The state's mean and covariance over all rows."""
    moments = statistics.measurement_moments / statistics.measurement_moments[0, 0]
    return moments[0, 1:], moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])


def whitener(moments: Array) -> Array:
    """W with W·moments·Wᵀ = I, or as near to that as singular moments allow."""
    scales = np.sqrt(np.abs(np.diag(moments)) + 1e-12)
    values, vectors = np.linalg.eigh(moments / np.outer(scales, scales))
    return (vectors / np.sqrt(np.maximum(values, 1e-14))) @ vectors.T / scales


def natural_directions(
    constraints: Constraints, chart: Chart, system: System, statistics: Statistics, changes: list[System]
) -> Array:
    """Directions in the chart that span all but the `changes` of basis, with those of x₀ last.

    Each moves a row's mean or spread by about one standard deviation of its noise.
    """
    free, rows = constraints.free, statistics.measurement_moments[0, 0]
    x = np.sqrt(np.diag(system.state_noise) + np.abs(np.diag(state_spread(statistics)[1])) / rows + 1e-12)
    y = np.sqrt(system.noise_variances + system.loadings**2 @ x**2)
    first = statistics.opening[: -system.states]  # x₀ can be far out, and is no guide to the other rows
    later = statistics.transition_moments - np.outer(first, first) / first[-1]
    lines, start = np.zeros((constraints.coefficients,) * 2), 0
    for masks, moments, scales in (
        (free.transition, later, x),
        (free.measurement, statistics.measurement_moments, y),
    ):
        distinct = {mask.tobytes(): mask for mask in masks}
        whiteners = {key: whitener(moments[mask][:, mask] / rows) for key, mask in distinct.items()}
        for mask, scale in zip(masks, scales, strict=True):
            span, start = slice(start, start + mask.sum()), start + mask.sum()
            lines[span, span] = scale * whiteners[mask.tobytes()]
    if changes and len(lines):
        tangents = np.linalg.solve(
            lines.T, np.array([np.concatenate(chart.coefficients(own)) for own in changes]).T
        )
        tangents[free.transition.sum() :] *= _LOADINGS_WEIGHT
        lines = complement(tangents.T) @ lines
    others = np.concatenate([chart.state_noise.scales(x), chart.noise.scales(y), x[free.initial]])
    directions = np.zeros((len(lines) + len(others), constraints.count))
    directions[: len(lines), : lines.shape[1]] = lines
    directions[len(lines) :, lines.shape[1] :] = np.diag(others)
    return directions


class NewtonProblem(Problem):
    """Its parameters are coordinates in which the Hessian at the origin is about -I, so that Newton's step is
    the score itself. The driver's BFGS then learns how the curvature changes along the way.

    x₀ is no coordinate: each pass solves for it. It would bend the ridges, and run off as a pole nears 0.
    """

    def __init__(
        self,
        smoother: Smoother,
        constraints: Constraints,
        origin: System,
        changes: list[System],
        beat: Callable[[], None],
    ) -> None:
        self._smoother, self._solved = smoother, np.flatnonzero(constraints.free.initial)
        statistics, _ = smoother.expect(origin)
        if statistics is None:
            raise FloatingPointError("The likelihood is not finite at the origin.")
        self._chart = Chart(constraints, origin)
        self._point = self._chart.pack(origin)
        directions = natural_directions(constraints, self._chart, origin, statistics, changes)
        self._directions = directions[: len(directions) - len(self._solved)]
        self.size = len(self._directions)
        score, products = self.expect(np.zeros(self.size))[0], np.empty((self.size, self.size))
        for product, step in zip(products, _DIFFERENCE * np.eye(self.size), strict=True):
            beat()
            product[:] = (score - self.expect(step)[0]) / _DIFFERENCE
        curvatures, axes = np.linalg.eigh(symmetric(products))
        damping = _LEAST_DAMPING
        while np.linalg.norm(score @ axes / (np.abs(curvatures) + damping)) > _REACH:
            damping *= 2
        self._directions = (axes / np.sqrt(np.abs(curvatures) + damping)).T @ self._directions
        self._convex = np.flatnonzero(curvatures < -_LEAST_DAMPING)[:3]

    def expect(self, parameters: Array) -> tuple[Array, float]:
        """The statistics are the score."""
        vector = self._point + parameters @ self._directions
        statistics, log_likelihood = self._smoother.expect(self._chart.unpack(vector), self._solved)
        if statistics is None:
            return np.zeros(self.size), log_likelihood
        return self._directions @ self._chart.score(vector, statistics.score), log_likelihood

    def system(self, parameters: Array) -> System:
        self.expect(parameters)
        system = self._chart.unpack(self._point + parameters @ self._directions)
        return replace(system, initial=self._smoother.initial.copy())

    def maximize(self, statistics: Array, parameters: Array) -> Array:
        return parameters + statistics

    def retries(self, statistics: Array, parameters: Array) -> Iterator[Array]:
        gain = statistics @ statistics / _LEAST_GAIN
        return (parameters + statistics / 4**power for power in range(1, 12) if gain > 4**power)

    def escapes(self, statistics: Array, parameters: Array, log_likelihood: float) -> Iterator[Array]:
        """A variance of 0 has no score even where it should grow, but the likelihood is convex there."""
        for axis in np.eye(self.size)[self._convex]:
            for length in (0.3, -0.3, 0.03, -0.03):
                yield parameters + length * axis

    def rounding(self, parameters: Array, log_likelihood: float) -> float:
        """Unlike EM's, a Newton step may lose. It is then not taken."""
        return np.inf

    def pack(self, parameters: Array) -> Array:
        return parameters

    def unpack(self, vector: Array) -> Array:
        return vector

    def score(self, statistics: Array, parameters: Array, vector: Array) -> Array:
        return statistics
