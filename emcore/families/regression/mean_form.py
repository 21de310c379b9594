"""Hamilton's form: y - μ[s] = Σ φⱼ[s]·(y[-j] - μ[s[-j]]) + noise, where μ may have predictors.

Given a history, the components of a row and of its lags, that is a linear regression. So the E-step is that
of one regression for each history, and the M-step goes from their coefficients back to μ and φ.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.data.matrix import Matrix
from emcore.data.terms import Term, Variable
from emcore.families.regression.linear import LinearRegression
from emcore.kernels.histories import intercept_form
from emcore.kernels.matrices import residual_scatter
from emcore.parameters.blocks import Block
from emcore.parameters.states import States
from emcore.solvers.directions import directions_of, unfixed_directions
from emcore.solvers.problem import OWN, LeastSquares
from emcore.solvers.solver import Solver

_SHORTENINGS = (0.3, 0.3, 0.1, 0.0, 0.0)
"""Of a Gauss-Newton step that has lost, as it can since μ and φ multiply each other."""
_STARTING_STEPS = 2


@lru_cache(64)
def _histories_at(components: int, *lags: int) -> Array:
    return States.of(components, depth=max(lags)).histories.take(lags, axis=1)


@dataclass(frozen=True, eq=False)
class MeanTerms:
    """A regression's terms, told apart into the lags of its target and the terms of μ."""

    target: str
    terms: Sequence[Term]

    @cached_property
    def is_lag(self) -> Array:
        return np.array([term[0].column == self.target for term in self.terms], bool)

    @cached_property
    def lags(self) -> list[int]:
        return [term[0].lag for term, is_lag in zip(self.terms, self.is_lag, strict=True) if is_lag]

    @cached_property
    def of_mean(self) -> list[Term]:
        return [term for term, is_lag in zip(self.terms, self.is_lag, strict=True) if not is_lag]

    @cached_property
    def expanded(self) -> list[Term]:
        """The terms of each history's regression."""
        shifted = [(own._replace(lag=own.lag + lag),) for lag in (0, *self.lags) for (own,) in self.of_mean]
        return [*shifted, *((Variable(self.target, lag),) for lag in self.lags)]

    def states(self, components: int) -> States:
        return States.of(components, depth=max(self.lags))

    @cached_property
    def _columns(self) -> tuple[Array, Array]:
        return np.flatnonzero(np.append(True, ~self.is_lag)), 1 + np.flatnonzero(self.is_lag)

    def by_history(self, values: Array, derive: bool = False) -> tuple[Array, Array]:
        """From runs × K × (1+P) coefficients: those of the `expanded` terms, runs × states × terms, and with
        `derive` their Jacobian."""
        histories = _histories_at(values.shape[1], 0, *self.lags)
        return intercept_form(np.ascontiguousarray(values), histories, *self._columns, derive)

    def matrix(self, plain: Matrix) -> Matrix:
        """The matrix of the `expanded` terms and the target, from that of the `terms` and the target. Each
        lag gets the units of its own column."""
        lines = [*np.tile(np.flatnonzero(~self.is_lag), 1 + len(self.lags)), *[-1] * (1 + len(self.lags))]
        terms = [*self.expanded, plain.terms[-1]]
        return replace(plain, terms=terms, centres=plain.centres[lines], scales=plain.scales[lines]).on(
            plain.rows
        )


class _Batch(NamedTuple):
    """Neighbouring runs of a stack that have as many components. A lone run is one too."""

    states: States
    components: slice
    lines: slice  # those of their states

    def by_run(self, values: Array) -> Array:
        """From a parameter of all the runs to runs × K × the rest, flattened."""
        return values[self.components].reshape(-1, self.states.components, values[0].size)

    def summed(self, by_state: Array) -> Array:
        """From a number for each of these runs' states to runs × K."""
        return by_state.reshape(-1, self.states.count // self.states.components, self.states.components).sum(
            axis=1
        )


@dataclass(frozen=True, eq=False)
class MeanRegression(LinearRegression):
    """Its `coefficients` are μ's and φ. Axis 0 of its densities, statistics and means is the history."""

    form: MeanTerms

    def blocks(self, components: int) -> list[Block]:
        """φ has no units, and does not move the intercept."""
        matrix, is_lag = self.matrix, self.form.is_lag
        lines = np.where(is_lag, -1, np.cumsum(~is_lag) - 1)
        units = replace(matrix, centres=matrix.centres[lines] * ~is_lag, scales=matrix.scales[lines])
        return [
            self.coefficients.block(components, units, matrix.centres[-1:], self.covariance.scales),
            self.covariance.block(self.matrices_key, components),
        ]

    def _batches(self, components: int) -> Iterator[_Batch]:
        first = line = 0
        for size, runs in groupby(self.covariance.groups.sizes if self.covariance.groups else [components]):
            states, count = self.form.states(size), len(list(runs))
            yield _Batch(
                states,
                slice(first, first := first + count * size),
                slice(line, line := line + count * states.count),
            )

    def _by_history(self, parameters: Parameters) -> Parameters:
        values, variances = [], []
        for batch in self._batches(len(parameters["covariances"])):
            own = self.form.by_history(batch.by_run(parameters["coefficients"]))[0]
            values.append(own.reshape(-1, 1, own.shape[2]))
            variances.append(
                batch.by_run(parameters["covariances"])[:, batch.states.owners].reshape(-1, 1, 1)
            )
        return {"coefficients": np.concatenate(values), "covariances": np.concatenate(variances)}

    def residuals(self, parameters: Parameters, component: int) -> Array:
        alone = replace(self, covariance=replace(self.covariance, groups=None))
        return LinearRegression.residuals(alone, parameters, component)

    def prepare(self, parameters: Parameters) -> Any:
        return super().prepare(self._by_history(parameters))

    def standard_means(self, parameters: Parameters) -> Array:
        return super().standard_means(self._by_history(parameters))

    # The M-step.

    @cached_property
    def _free_directions(self) -> dict[int, Array]:
        return {}

    def _directions(self, components: int) -> Array:
        """The ways in which all components' coefficients, end to end, may move."""
        if (held := directions_of(self.held.get("coefficients"))) is not None:
            return held.reshape(1, 1, components * len(self.roles), held.shape[-1])
        if components not in self._free_directions:
            self._free_directions[components] = unfixed_directions(components, self.roles)[None, None]
        return self._free_directions[components]

    def _linearised(
        self, batch: _Batch, moments: Array, parameters: Parameters
    ) -> tuple[LeastSquares, Array]:
        """Each run as one regression on all its coefficients; and the coefficients of its states."""
        by_history, jacobian = self.form.by_history(batch.by_run(parameters["coefficients"]), derive=True)
        (runs, states, terms, size), own = jacobian.shape, moments[batch.lines]
        variances = batch.by_run(parameters["covariances"])[:, batch.states.owners, :, None]
        weighted = (jacobian / variances).reshape(runs, -1, size)
        products = (own[:, :, :-1].copy() @ jacobian.reshape(-1, terms, size)).reshape(runs, states, -1, size)
        gram = weighted.transpose(0, 2, 1) @ products[:, :, :-1].reshape(runs, -1, size)
        gradient = (products[:, :, -1:] / variances).sum(axis=1)
        roles, directions = np.full(size, OWN), self._directions(batch.states.components)
        return LeastSquares(gram, gradient, np.ones((runs, 1, 1)), roles, directions), by_history

    def _problem(self, moments: Array, parameters: Parameters) -> LeastSquares:
        (batch,) = self._batches(len(parameters["covariances"]))
        return self._linearised(batch, moments, parameters)[0]

    def _stepped(self, batch: _Batch, moments: Array, parameters: Parameters) -> tuple[Array, Array, Array]:
        """The step, and each component's scatter after it and its mass."""
        (problem, before), own = self._linearised(batch, moments, parameters), moments[batch.lines]
        values = batch.by_run(parameters["coefficients"])
        precisions = 1 / batch.by_run(parameters["covariances"])
        step, old = self.method.step(problem).reshape(values.shape), batch.summed(own[:, -1, -1])
        for shortening in _SHORTENINGS:
            change = self.form.by_history(values + step)[0] - before
            scatter = batch.summed(residual_scatter(own, change.reshape(len(own), 1, -1)))
            if not (lost := ((scatter - old) * precisions[:, :, 0]).sum(axis=1) > 0).any():
                break
            step[lost] *= shortening
        return step.ravel(), scatter.ravel(), batch.summed(own[:, 0, 0]).ravel()

    def maximize(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        shape = parameters["coefficients"].shape
        parts = [self._stepped(batch, statistics, parameters) for batch in self._batches(shape[0])]
        step, scatter, masses = map(np.concatenate, zip(*parts, strict=True))
        return self._moved(parameters, step.reshape(shape), scatter[:, None, None], masses)

    def gradients(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        values, variances = parameters["coefficients"], parameters["covariances"]
        sums = self.form.states(len(values)).by_component(statistics)
        return {
            "coefficients": self._problem(statistics, parameters).gradient.reshape(values.shape),
            "covariances": self.covariance.gradient(sums[:, -1:, -1:], sums[:, 0, 0], variances),
        }

    # The search.

    @property
    def cost(self) -> float:
        """The cost of all the histories of one component, if there are two components."""
        return float(super().cost * 2 ** (max(self.form.lags) - 1))

    @property
    def has_inputs(self) -> bool:
        """Its components are mostly levels of the series, which distances between rows do show."""
        return bool(self.form.of_mean)

    @property
    def can_pool(self) -> bool:
        return False

    @cached_property
    def _earlier(self) -> Array:
        """depth × slots: the slot of each earlier row. A series' first row stands in for those before it."""
        rows, lags = self.rows, np.arange(1, max(self.form.lags) + 1)
        assert rows.opens is not None
        slots, earlier = np.asarray(rows.slots), np.zeros((len(lags), rows.width), np.intp)
        firsts = np.flatnonzero(rows.opens)[rows.members]
        earlier[:, slots] = slots[np.maximum(np.arange(rows.count) - lags[:, None], firsts)]
        return earlier

    def by_state(self, responsibilities: Array) -> Array:
        """The histories' responsibilities, as if neighbouring rows chose their components independently."""
        parts = []
        for batch in self._batches(len(responsibilities)):
            joint = batch.by_run(responsibilities)
            shares = (joint + 1e-12) / (joint + 1e-12).sum(axis=1, keepdims=True)
            for earlier in self._earlier:
                joint = (shares[:, :, None, earlier] * joint[:, None]).reshape(len(joint), -1, len(earlier))
            parts.append(joint.reshape(-1, self.rows.width))
        return np.concatenate(parts)

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        """From blank parameters, each μ begins at the mean of its rows: at 0, φ's step would take it for an
        intercept."""
        if not near["coefficients"].any() and self.roles[0] == OWN:
            values = near["coefficients"].copy()
            values[:, 0, 0] = (
                responsibilities @ self.matrix.values[-1] / (responsibilities.sum(axis=1) + 1e-9)
            )
            near = near | {"coefficients": values}
        exact = replace(self, method=Solver(self.method.name))
        for _ in range(_STARTING_STEPS):
            near = exact.maximize(self.gather(responsibilities, near), near)
        return near
