"""The M-step of a generalised linear model: one Newton step in all of a component's parameters at once.

It is a weighted least-squares problem, so the four solvers serve it as they are.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.families.regression.scalars import Scalar
from emcore.kernels.matrices import whiten
from emcore.parameters.groups import Groups
from emcore.parameters.held import Held
from emcore.solvers.directions import joint_directions
from emcore.solvers.problem import FIXED, OWN, SHARED, LeastSquares
from emcore.solvers.solver import Solver

RIDGE = 1e-12
"""On the information, which vanishes under separation. The gains then die out at finite coefficients."""
_REACH = 5.0
"""A step moves no standardised coefficient further than this, or than the largest one's size."""
_LEAST_CURVATURE = 0.1


@dataclass(frozen=True, eq=False)
class Newton:
    """The statistics are the information (K×S×S) and the gradient (K×S), the `coefficients` first."""

    coefficient_roles: Array
    sizes: Mapping[str, int]  # of each parameter, in the statistics' order
    scalars: Sequence[Scalar]
    concave: bool
    held: Mapping[str, Held]
    groups: Groups | None = None  # in a stack of runs
    cautious: bool = True

    @cached_property
    def spans(self) -> dict[str, slice]:
        stops = accumulate(self.sizes.values())
        return {
            key: slice(stop - size, stop) for (key, size), stop in zip(self.sizes.items(), stops, strict=True)
        }

    @cached_property
    def roles(self) -> Array:
        more = sum(self.sizes.values()) - len(self.coefficient_roles)
        return np.append(self.coefficient_roles, np.full(more, OWN))

    @cached_property
    def _directions(self) -> Array | None:
        return joint_directions(self.held, self.spans, self.roles)

    def is_free(self, key: str) -> Array | bool:
        """For each component, whether any of this parameter is not fixed."""
        return (
            True
            if self._directions is None
            else np.abs(self._directions[:, self.spans[key]]).sum(axis=(1, 2)) > 0
        )

    @cached_property
    def _linear(self) -> list[str]:
        """The parameters that are coefficients."""
        return [key for key in self.sizes if all(key != own.key for own in self.scalars)]

    def problem(self, statistics: Statistics, parameters: Parameters) -> LeastSquares:
        information, gradient = statistics[0].copy(), statistics[1].copy()
        diagonals = information.reshape(len(gradient), -1)[:, :: gradient.shape[1] + 1]
        diagonals += RIDGE
        for own in self.scalars:
            j = self.spans[own.key].start
            diagonals[:, j] = np.abs(statistics[0][:, j, j] + np.abs(gradient[:, j])) + 1e-100
            if (pressed := own.pressed(parameters[own.key], gradient[:, j])).any():
                gradient[pressed, j] = information[pressed, j] = information[pressed, :, j] = 0.0
                diagonals[pressed, j] = 1.0
        if not self.concave:
            if self.roles[0] == FIXED:
                information[:, 0, 1:] = information[:, 1:, 0] = 0.0
            _make_definite(information)
        # Steps in the zeros' logit tend to overshoot, and a stack cannot retry them. A ridge of the
        # gradient's length keeps them within reach, and vanishes at the maximum.
        for key in self._linear[1:] if self.cautious else ():
            span = self.spans[key]
            reach = np.maximum(0.3 * np.abs(parameters[key]).max(axis=1, keepdims=True), 1.0)
            diagonals[:, span] += np.linalg.norm(gradient[:, span], axis=1, keepdims=True) / reach
        return LeastSquares(
            information,
            gradient[:, None],
            np.ones((len(gradient), 1, 1)),
            self.roles,
            self._directions,
            self.groups,
        )

    def _balanced(self, problem: LeastSquares) -> tuple[LeastSquares, Array]:
        """The problem rescaled for gradient descent, so that no parameter is far flatter than the
        coefficients; and the scales."""
        diagonals, first = np.einsum("kii->ki", problem.gram), len(self.coefficient_roles)
        units = np.sqrt(diagonals[:, :1] / diagonals)[:, None]
        units[:, :, :first] = 1.0
        gram = problem.gram * units * units.transpose(0, 2, 1)
        return replace(problem, gram=gram, gradient=problem.gradient * units), units

    def steps(self, method: Solver, statistics: Statistics, parameters: Parameters) -> Array:
        problem = self.problem(statistics, parameters)
        if method.name != "gd-em" or self.held:
            return method.step(problem)[:, 0]
        balanced, units = self._balanced(problem)
        return (method.step(balanced) * units)[:, 0]

    def stepped(
        self, method: Solver, statistics: Statistics, parameters: Parameters, share: float
    ) -> Parameters:
        steps, moved = self.steps(method, statistics, parameters), {}
        if np.abs(steps).max() > _REACH:
            steps = steps * self._shortening(steps, parameters)
        for key in self._linear:
            moved[key] = parameters[key] + share * steps[:, self.spans[key]].reshape(parameters[key].shape)
        for own in self.scalars:
            j = self.spans[own.key].start
            moved[own.key] = own.moved(parameters[own.key], steps[:, j], statistics[1][:, j], share)
        return moved

    def _shortening(self, steps: Array, parameters: Parameters) -> Array:
        """The share of its step that keeps each component within reach: one for all, if they share a term."""
        shares = np.ones((len(steps), 1))
        for key in self._linear:
            old = np.abs(parameters[key]).reshape(len(steps), -1)
            reach = np.maximum(old.max(axis=1, keepdims=True), _REACH)
            longest = np.abs(steps[:, self.spans[key]]).max(axis=1, keepdims=True)
            shares = np.minimum(shares, reach / np.maximum(longest, reach))
        if SHARED in self.roles:
            for span in self.groups.spans if self.groups else [slice(None)]:
                shares[span] = shares[span].min()
        return shares

    def gradients(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        found = {
            key: statistics[1][:, span].reshape(parameters[key].shape) for key, span in self.spans.items()
        }
        return found | {own.key: own.gradient(parameters[own.key], found[own.key]) for own in self.scalars}


def _make_definite(information: Array) -> None:
    """Makes each matrix positive definite, in place: where the likelihood curves upwards, the step is taken
    as if it curved down as much."""
    if (bent := np.isnan(whiten(information, 0.0)[1]) & np.isfinite(information).all(axis=(1, 2))).any():
        roots = np.sqrt(np.abs(np.einsum("kii->ki", information[bent])) + 1e-100)
        scales = roots[:, :, None] * roots[:, None]
        values, vectors = np.linalg.eigh(information[bent] / scales)
        values = np.maximum(np.abs(values), _LEAST_CURVATURE)
        information[bent] = (vectors * values[:, None]) @ vectors.transpose(0, 2, 1) * scales
