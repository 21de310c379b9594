"""One M-step for the coefficients, by the solver's name."""

from dataclasses import dataclass

import numpy as np

from emcore.arrays import Array
from emcore.kernels.sweeps import FIXED, SHARED, descend, sweep_gram
from emcore.solvers.conjugate import attainable_gain
from emcore.solvers.directions import along
from emcore.solvers.least_squares import exact_step, is_small
from emcore.solvers.problem import LeastSquares


@dataclass(frozen=True)
class Solver:
    name: str = "em"
    inner_steps: int | None = None  # None: until they gain next to nothing

    @classmethod
    def named(cls, name: str, inner_steps: int | str) -> "Solver":
        return cls("em" if name == "auto" else name, inner_steps if isinstance(inner_steps, int) else None)

    @property
    def decomposes(self) -> bool:
        return self.name in ("do-em", "aa-do-em")

    def keeps_apart(self, roles: Array, outcomes: int = 1) -> bool:
        """Whether no run's step in a stack depends on another's. Inner steps end for all of them together."""
        return self.name == "em" and (SHARED not in roles or is_small(outcomes, len(roles)))

    def rounds(self, most: int, enough: float) -> tuple[int, float]:
        """The limit on inner steps, and the share of their total gain below which one is the last."""
        return (most, enough) if self.inner_steps is None else (self.inner_steps, 0.0)

    def step(self, problem: LeastSquares) -> Array:
        if problem.is_settled:
            return np.zeros(problem.gradient.shape)
        if problem.directions is not None:
            smaller, widened = along(problem.directions, problem)
            return widened(self.step(smaller))
        if self.name == "em":
            return exact_step(problem)
        rounds = self.rounds(most=min(max(2 * 10**6 // len(problem.roles) ** 2, 50), 5000), enough=1e-6)
        if self.decomposes:
            return sweep_gram(problem.gram, problem.gradient, problem.precisions, problem.roles, *rounds)
        free = np.flatnonzero(problem.roles != FIXED)
        largest = np.linalg.eigvalsh(problem.gram[:, free[:, None], free])[:, -1].copy()
        return descend(problem.gram, problem.gradient, problem.precisions, problem.roles, largest, *rounds)

    def slack(self, problem: LeastSquares) -> float:
        if self.name == "em" or problem.is_settled:
            return 0.0
        if problem.directions is not None:
            return self.slack(along(problem.directions, problem)[0])
        curvatures, patience = np.einsum("kii->ki", problem.gram), 3 * problem.gradient.size
        return attainable_gain(
            lambda step: step @ problem.gram,
            problem.gradient,
            curvatures,
            problem.precisions,
            problem.roles,
            patience,
        )
