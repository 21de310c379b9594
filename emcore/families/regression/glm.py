"""Generalised linear regression. The M-step is one Newton step, which is a weighted least-squares problem,
so the four solvers serve it as they are."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.data.matrix import Matrix
from emcore.data.rows import Chunk, Rows
from emcore.data.table import Table
from emcore.families.base.distributions import Numeric
from emcore.families.base.emission import Emission, Revisit
from emcore.families.base.targets import MOST_FEATURES, most_varied, row_scores
from emcore.families.regression.coefficients import Coefficients
from emcore.kernels import normal
from emcore.kernels.products import affine, cross
from emcore.kernels.simd import aligned
from emcore.notes import Note, listing, note
from emcore.parameters.blocks import Block
from emcore.parameters.groups import Groups
from emcore.solvers.problem import SHARED, LeastSquares
from emcore.solvers.solver import Solver

_RIDGE = 1e-12
"""On the information, which vanishes under separation. The gains then die out at finite coefficients."""
_REACH = 5.0
"""A step moves no standardised coefficient further than this, or than the largest one's size."""
_STARTING_STEPS = 3
_UNSETTLED = 0.3


@dataclass(frozen=True)
class Response(ABC):
    """The distribution of a target, given its linear predictor η."""

    target: str
    trials: int | str

    title: ClassVar[str]
    has_trials: ClassVar[bool] = False

    @abstractmethod
    def check(self, table: Table) -> None:
        """Refuse a cell that is outside the range."""

    @abstractmethod
    def laid_out(self, rows: Rows) -> Array:
        """variables × slots: what the next three need of each row. It must be finite in every slot."""

    @abstractmethod
    def log_density(self, data: Array, start: int, predictors: Array) -> None:
        """In place, from η (components × the slots from `start` on) to the log-density."""

    @abstractmethod
    def derivatives(self, data: Array, start: int, predictors: Array, weights: Array) -> Array:
        """In place, from η to weight · ∂ ln p / ∂η. Returns weight · the information, -∂² ln p / ∂η²."""

    @abstractmethod
    def means(self, data: Array, predictors: Array) -> Array: ...

    @abstractmethod
    def distribution(self, components: int) -> Numeric: ...

    def outcomes(self, data: Array) -> Array | None:
        """By slot, how many values the target can take, if that is finite."""
        return None


@dataclass(frozen=True, eq=False)
class GeneralisedRegression(Emission):
    """The statistics are each component's information (K×P×P) and gradient (K×1×P) in its coefficients."""

    matrix: Matrix  # the terms, and then the target, which only the search reads from here
    coefficients: Coefficients
    response: Response
    offset: str | None
    method: Solver

    may_overshoot = True

    def on(self, rows: Rows) -> Self:
        return replace(self, rows=rows, matrix=self.matrix.on(rows))

    def blocks(self, components: int) -> list[Block]:
        return [self.coefficients.block(components, self.matrix, np.zeros(1), np.ones(1))]

    @cached_property
    def _data(self) -> Array:
        return self.response.laid_out(self.rows)

    @cached_property
    def _offsets(self) -> Array | None:
        return None if self.offset is None else self.rows.lay(np.nan_to_num(self.rows.numbers(self.offset)))

    def _predictors(self, coefficients: Array, chunk: Chunk, out: Array) -> Array:
        affine(coefficients, self.matrix.values, chunk.start, chunk.stop, out)
        if self._offsets is not None:
            out += self._offsets[chunk.span]
        return out

    def _all_predictors(self, coefficients: Array) -> Array:
        width = self.rows.width
        return self._predictors(coefficients, Chunk(0, 0, width), aligned(len(coefficients), width))

    def prepare(self, parameters: Parameters) -> Array:
        return parameters["coefficients"].reshape(len(parameters["coefficients"]), -1)

    def log_density(self, prepared: Array, chunk: Chunk, out: Array) -> None:
        self.response.log_density(self._data, chunk.start, self._predictors(prepared, chunk, out))

    def collect(self, prepared: Array, chunk: Chunk, responsibilities: Array) -> Statistics:
        terms, scores = self.matrix.values[:-1], aligned(len(prepared), chunk.size)
        self._predictors(prepared, chunk, scores)
        weights = self.response.derivatives(self._data, chunk.start, scores, responsibilities)
        no_outcomes = np.empty((len(prepared), 0, prepared.shape[1]))
        gradient = np.column_stack([scores.sum(axis=1), cross(scores, terms, chunk.start, chunk.stop)])
        return normal.moments(terms, chunk.start, chunk.stop, no_outcomes, weights), gradient[:, None]

    def _problem(self, statistics: Statistics) -> LeastSquares:
        information, gradient = statistics
        ridge = _RIDGE * np.eye(information.shape[1])
        return LeastSquares(
            information + ridge, gradient, np.ones((len(gradient), 1, 1)), self.coefficients.roles
        )

    def _stepped(
        self, method: Solver, statistics: Statistics, parameters: Parameters, share: float
    ) -> Parameters:
        old, step = parameters["coefficients"], method.step(self._problem(statistics))
        together = None if SHARED in self.coefficients.roles else (1, 2)
        reach = np.maximum(np.abs(old).max(axis=together, keepdims=True), _REACH)
        return {
            "coefficients": old
            + step * share * reach / np.maximum(np.abs(step).max(axis=together, keepdims=True), reach)
        }

    def maximize(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        return self._stepped(self.method, statistics, parameters, 1.0)

    def retry(
        self, statistics: Statistics, parameters: Parameters, share: float, revisit: Revisit
    ) -> Parameters:
        return self._stepped(self.method, statistics, parameters, share)

    def slack(self, statistics: Statistics, parameters: Parameters, revisit: Revisit) -> float:
        return self.method.slack(self._problem(statistics))

    def gradients(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        return {"coefficients": statistics[1]}

    @property
    def solver(self) -> str:
        return self.method.name

    @property
    def cost(self) -> float:
        size = len(self.coefficients.roles)
        return 2.5 + 0.3 * size + 0.012 * size**2

    @property
    def has_inputs(self) -> bool:
        return bool(self.coefficients.terms)

    def stacked(self, groups: Groups, prior_rows: float = 0.0) -> Self | None:
        return self if self.method.keeps_apart(self.coefficients.roles) else None

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        return {"coefficients": self.coefficients.zeros(components)}

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        """Every row counts a little in every component: the rows of one alone may well be separable."""
        softened = (
            0.9 * responsibilities
            + 0.1
            * responsibilities.mean(axis=1, keepdims=True)
            * self.rows.weights
            / self.rows.weights.mean()
        )
        fresh = {"coefficients": self.coefficients.zeros(len(responsibilities))}
        for _ in range(_STARTING_STEPS):
            fresh = self._stepped(Solver(), self.gather(softened, fresh), fresh, 1.0)
        return fresh

    def features(self) -> Array:
        return self.matrix.values[-MOST_FEATURES:]

    def deviations(self, parameters: Parameters, component: int, weights: Array) -> Array:
        scores = self._all_predictors(self.prepare(parameters)[[component]])
        self.response.derivatives(self._data, 0, scores, np.ones(scores.shape))
        return row_scores(scores, self.matrix.values[:-1][:MOST_FEATURES], weights)

    def sort_key(self, parameters: Parameters, shares: Array) -> Array:
        return most_varied(self.prepare(parameters), shares)

    @cached_property
    def level_counts(self) -> list[int] | None:
        """Rows with the same inputs share one distribution, which has one parameter fewer than outcomes."""
        counted, outcomes = self.rows.weights > 0, self.response.outcomes(self._data)
        if outcomes is None:
            return None
        inputs = [*self.matrix.values[:-1], *([] if self._offsets is None else [self._offsets])]
        marks = sum((np.sqrt(j + 2.5) * own for j, own in enumerate(inputs)), np.zeros(self.rows.width))
        patterns, members = np.unique(marks[counted], return_inverse=True)
        most = np.zeros(len(patterns))
        np.maximum.at(most, members, outcomes[counted])
        return [int((most - 1).sum()) + 1]

    def warnings(self, parameters: Parameters, statistics: Callable[[], Statistics]) -> list[Note]:
        """At a maximum Newton's next step is tiny. Under separation it never shrinks."""
        steps = np.abs(Solver().step(self._problem(statistics()))).sum(axis=(1, 2))
        if not (separated := np.flatnonzero(steps > _UNSETTLED).tolist()):
            return []
        message = (
            f"In component {listing(separated)} the terms predict some rows perfectly, so its coefficients "
            "have no finite maximum. They stop where the gains die out: trust their signs, not their sizes."
        )
        return [note("separation", message)]

    def means(self, parameters: Parameters) -> Array:
        return self.response.means(self._data, self._all_predictors(self.prepare(parameters)))[:, None]

    def imputed(self, parameters: Parameters, probabilities: Array) -> dict[str, Array]:
        if len(self.matrix.terms) - 1 not in self.matrix.missing:
            return {}
        return {self.response.target: (probabilities * self.means(parameters)[:, 0]).sum(axis=0)}
