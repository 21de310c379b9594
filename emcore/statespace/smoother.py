"""The Kalman filter and smoother over a set of series, and the E-step that follows from them."""

from dataclasses import dataclass
from functools import cached_property
from math import isfinite
from typing import NamedTuple

import numpy as np

from emcore.arrays import Array
from emcore.kernels.kalman_covariances import filter_covariances, smooth_covariances
from emcore.kernels.kalman_means import filter_means, smooth_means
from emcore.kernels.simd import LANES, aligned
from emcore.statespace.system import System


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


def row_numbers(states: int, inputs: int, outputs: int, full: bool) -> int:
    """In a smoother's tables, for each row, if its covariances never settle."""
    n, p = states + outputs * full, outputs
    return (n + p) * padded(n) + padded(p) + padded(p + n) + padded(2 * n + p) + n + p + 2 * inputs + 7


@dataclass(frozen=True, eq=False)
class Signals:
    """Rows in the order of time, series after series."""

    outputs: Array  # rows × p, with NaN for a missing cell
    inputs: Array  # rows × m
    firsts: Array  # the first row of each series

    @cached_property
    def observed(self) -> Array:
        return np.ascontiguousarray(~np.isnan(self.outputs))

    @cached_property
    def observations(self) -> int:
        """The rows that have any output."""
        return int(self.observed.any(axis=1).sum())

    @cached_property
    def lasts(self) -> Array:
        return np.append(self.firsts, len(self.outputs))[1:] - 1


class Entries(NamedTuple):
    """The law of each series' state, one step before its first row."""

    means: Array  # series × n
    covariances: Array  # series × n × n


class Statistics(NamedTuple):
    """Of an E-step. EM's steps follow from the score, without the inverse of a covariance that may be 0."""

    score: System
    transition_moments: Array  # Σ E[z·zᵀ] with z = (x[t-1], u[t], 1)
    measurement_moments: Array  # the same with z = (1, x[t])
    opening: Array  # Σ over the series' first rows of (z of the transition, the score of the drift)


class Smoother:
    """Holds the tables of the latest pass, which the next one overwrites."""

    def __init__(self, signals: Signals, states: int, full: bool, constant: float = 0.0) -> None:
        """`constant` is added to each log-likelihood."""
        (rows, p), m = signals.outputs.shape, signals.inputs.shape[1]
        n = states + p * full
        self.signals, self.rows, self.states, self._n, self._p = signals, rows, states, n, p
        self._constant, self._opens = constant, np.full(rows, -1)
        self._opens[signals.firsts] = np.arange(len(signals.firsts))
        self._repeats = np.append(False, (signals.observed[1:] == signals.observed[:-1]).all(axis=1))
        self._repeats[signals.firsts] = False
        self._data = np.ones((rows, p + m + 1))
        self._data[:, :p] = np.where(signals.observed, signals.outputs, 0)
        self._data[:, p:-1] = signals.inputs
        # Room for a stretch in every row. Pages that are never written take no memory.
        gains, precisions = aligned(rows * (n + p), padded(n)), np.zeros((rows, padded(p)))
        self._stretches = np.empty(rows + 1, np.int64), gains, precisions, np.empty(rows)
        self._forward, self.row_terms = aligned(rows, padded(p + n)), np.empty(rows)
        self._matrices = (*np.zeros((3, n, padded(n))), np.zeros((p, padded(n))), np.zeros(p))
        self._certain = np.zeros((n, padded(n)))  # the covariance of the initial state
        self._column = n + m + 1  # of the backward table, after the transition's regressors

    @cached_property
    def _backward(self) -> Array:
        table = np.zeros((self.rows, self._column + padded(2 * self._n + self._p)))
        table[:, self._n : self._column] = self._data[:, self._p :]
        return table

    # The passes.

    def filter(self, system: System, entries: Entries | None = None) -> float:
        """The log-likelihood, or -inf. Without `entries`, each series starts at `system.initial`."""
        own, n = system.with_noise_as_states(), self._n
        means, covariances, dynamics = own.initial[None], self._certain, own.dynamics
        if entries is not None:
            means = np.zeros((len(entries.means), n))
            covariances = np.zeros((len(entries.means), n, padded(n)))
            means[:, : self.states], covariances[:, : self.states, : self.states] = entries
            covariances = covariances.reshape(-1, padded(n))
        a, transposed, q, c, r = self._matrices
        a[:, :n], transposed[:, :n], q[:, :n], c[:, :n] = dynamics, dynamics.T, own.state_noise, own.loadings
        r[:] = own.noise
        self._count = filter_covariances(
            self._matrices, covariances, self.signals.observed, self._repeats, self._opens, self._stretches
        )
        self._equations = (
            np.ascontiguousarray(np.concatenate([own.transition[:, n:], dynamics], axis=1)),
            np.ascontiguousarray(own.measurement),
        )
        return self._filter_means(np.array(means))

    def _filter_means(self, means: Array) -> float:
        self._means = means
        filter_means(
            *(*self._equations, means, self._data, self._opens, self._stretches, self._count),
            *(self._forward, self.row_terms),
        )
        total = float(self.row_terms.sum()) + self._constant
        return total if isfinite(total) else -np.inf

    def _smooth_means(self) -> Array:
        squares = smooth_means(
            *(self._matrices[0], self._matrices[3], self._opens, self._stretches, self._count),
            *(self._forward, self._backward, self._column),
        )
        self._backward[self.signals.firsts, : self._n] = self._means
        return squares[0, 2 * self._n : 2 * self._n + self._p]

    def _smooth_covariances(self, variances: Array) -> tuple[Array, Array]:
        sums, spreads = smooth_covariances(
            self._matrices, self._opens, self._stretches, self._count, variances
        )
        return sums[:, : self._n], spreads

    # What a pass of the filter leaves.

    def _by_row(self, by_stretch: Array) -> Array:
        return np.repeat(by_stretch, np.diff(self._stretches[0][: self._count + 1]), axis=0)

    @property
    def _filtered_covariances(self) -> Array:
        lines = self._n + self._p
        gains = self._stretches[1][: self._count * lines].reshape(self._count, lines, padded(self._n))
        return gains[:, : self.states, : self.states]

    def filtered(self) -> Array:
        return self._forward[:, self._p : self._p + self.states].copy()

    def filtered_variances(self) -> Array:
        return np.maximum(self._by_row(np.diagonal(self._filtered_covariances, axis1=1, axis2=2)), 0)

    def ends(self) -> Entries:
        """Where each series stands after its last row."""
        lasts = self.signals.lasts
        stretches = self._stretches[0][: self._count].searchsorted(lasts, "right") - 1
        means = self._forward[lasts, self._p : self._p + self.states]
        return Entries(means, self._filtered_covariances[stretches])

    def innovation_variances(self) -> Array:
        """rows × p: of each cell, given the cells before it. NaN for a missing one."""
        precisions = self._stretches[2][: self._count, : self._p]
        return self._by_row(1 / np.where(precisions > 0, precisions, np.nan))

    def one_step(self, system: System, entries: Entries) -> tuple[Array, Array]:
        """rows × p: the mean and the variance of each output, given the rows before it."""
        firsts, through = self.signals.firsts, system.loadings @ system.dynamics
        before = np.roll(self.filtered(), 1, axis=0)
        before[firsts] = entries.means
        states = before @ system.dynamics.T + self._data[:, self._p :] @ system.transition[:, self.states :].T
        carried = np.roll(self._by_row(_quadratic(through, self._filtered_covariances)), 1, axis=0)
        carried[firsts] = _quadratic(through, entries.covariances)
        fresh = _quadratic(system.loadings, system.state_noise) + system.noise_variances
        return states @ system.loadings.T + system.offsets, np.maximum(carried + fresh, 0)

    def smoothed(self) -> tuple[Array, Array, Array]:
        """Given the whole series: the states' means and variances, and the means of missing outputs."""
        variances, start = np.empty((self.rows, self._n)), self._column + self._n
        self._smooth_means()
        self._smooth_covariances(variances)
        states, measurement = self._backward[:, start : start + self._n], self._equations[1]
        outputs = states @ measurement[:, 1:].T + measurement[:, 0]
        return states[:, : self.states].copy(), np.maximum(variances[:, : self.states], 0), outputs

    # The E-step.

    def expect(self, system: System, solved: Array | None = None) -> tuple[Statistics | None, float]:
        """The entries `solved` of the initial state first move to their best values, given all the rest.

        The likelihood is quadratic in those, so that is one exact step. `initial` then gives the state.
        """
        if (log_likelihood := self.filter(system)) == -np.inf:
            return None, log_likelihood
        sums, spreads = self._smooth_covariances(np.empty((0, self._n)))
        squares = self._smooth_means()
        if solved is not None and len(solved):
            log_likelihood = self._solve_initial(system, sums[4 * self._n : 5 * self._n], solved)
            squares = self._smooth_means()
        statistics = self._statistics(system, sums, squares - spreads)
        return (statistics, log_likelihood) if isfinite(sums.sum() + squares.sum()) else (None, -np.inf)

    @property
    def initial(self) -> Array:
        return self._means[0, : self.states]

    def _solve_initial(self, system: System, information: Array, solved: Array) -> float:
        n, through, means = self.states, system.dynamics[:, solved], self._means.copy()
        score = self._backward[self.signals.firsts, self._column : self._column + n].sum(axis=0)
        means[0, solved] += damped_solve(through.T @ information[:n, :n] @ through, score @ through)
        return self._filter_means(means)

    def _statistics(self, system: System, sums: Array, noise_score: Array) -> Statistics:
        n, wide, p, table = self.states, self._n, self._p, self._backward
        r, x, e = self._column, self._column + wide, self._column + 2 * wide  # where those columns begin
        gram = table[:, :e].T @ table
        information, lagged, covariance, final = sums[: 4 * wide].reshape(4, wide, wide)
        noises = (gram[r:x, r:x] - information) / 2
        transition, regressors, state = gram[r : r + n, :r], gram[:r, :r], self._state_columns
        measurement, moments = gram[state, e : e + p].T, gram[state][:, state]
        opening = table[self.signals.firsts, : r + n].sum(axis=0)
        if wide > n:
            kept = np.r_[:n, wide:r]
            transition, regressors = transition[:, kept], regressors[kept][:, kept]
            opening = np.append(opening[kept], opening[r:])
        transition[:, :n] -= lagged[:n, :n]
        measurement[:, 1:] += sums[5 * wide :, :n]
        regressors[:n, :n] += (covariance - final)[:n, :n]
        moments[1:, 1:] += covariance[:n, :n]
        noise = noises[n:, n:] if wide > n else noise_score / 2
        score = System(transition, noises[:n, :n], measurement, noise, opening[-n:] @ system.dynamics)
        return Statistics(score, regressors, moments, opening)

    @cached_property
    def _state_columns(self) -> Array:
        """Those of (1, x[t]) in the backward table."""
        return np.append(self._column - 1, self._column + self._n + np.arange(self.states))


def _quadratic(lines: Array, covariances: Array) -> Array:
    """diag(lines·Σ·linesᵀ) for each Σ."""
    return ((lines @ covariances) * lines).sum(axis=-1)


def damped_solve(matrix: Array, right: Array) -> Array:
    """matrix⁻¹·right. A trace of damping keeps it finite where the matrix is singular."""
    matrix = matrix.copy()
    diagonal = np.einsum("...ii->...i", matrix)
    diagonal *= 1 + 1e-13
    diagonal += 1e-30
    return np.linalg.solve(matrix, right)
