"""How many of the free parameters the outputs can determine.

Any invertible x → T·x + s gives another system with the same law of the outputs. Fixed entries rule out
some or all of these *changes of basis*. They can also hide parameters, as of a state that nothing loads.
"""

from functools import cached_property

import numpy as np

from emcore.arrays import Array
from emcore.statespace.constraints import Chart, Constraints
from emcore.statespace.smoother import Signals, Smoother
from emcore.statespace.system import System

_NEGLIGIBLE = 1e-9
_MOST_PROBED = 2000
"""Of more free parameters, only the changes of basis are discounted."""


def basis_changes(system: System) -> list[System]:
    """The system's derivative in each entry of [T s], at T = I and s = 0, row by row."""
    n, changes = system.states, []
    for i in range(n):
        for j in range(n):
            change = system.map(np.zeros_like)
            change.transition[i] = system.transition[j]
            change.dynamics[:, j] -= system.dynamics[:, i]
            change.state_noise[i] = system.state_noise[j]
            change.state_noise[:, i] += system.state_noise[j]
            change.loadings[:, j], change.initial[i] = -system.loadings[:, i], system.initial[j]
            changes.append(change)
        change = system.map(np.zeros_like)
        change.drift[:] = np.eye(n)[i] - system.dynamics[:, i]
        change.offsets[:], change.initial[i] = -system.loadings[:, i], 1.0
        changes.append(change)
    return changes


def complement(lines: Array) -> Array:
    """Orthonormal rows that span the orthogonal complement of these."""
    if not lines.size:
        return np.eye(lines.shape[1])
    lines = lines / np.maximum(np.linalg.norm(lines, axis=1, keepdims=True), 1e-300)
    _, values, vectors = np.linalg.svd(lines, full_matrices=len(lines) < lines.shape[1])
    return vectors[(values > _NEGLIGIBLE).sum() :]


class Identification:
    """Ranks are taken at a random system that obeys the constraints, where they are those of almost all."""

    def __init__(self, constraints: Constraints) -> None:
        self._constraints, self._states = constraints, constraints.fixed.states
        self._held = ~constraints.free.flat()

    @cached_property
    def _typical(self) -> System:
        rng, fixed = np.random.default_rng(0), self._constraints.fixed
        system = fixed.map(lambda own: rng.normal(size=own.shape))
        system.dynamics[:] = 0.95 * np.linalg.qr(system.dynamics)[0]
        for covariance in (system.state_noise, system.noise):
            spread = covariance**2 if covariance.ndim == 1 else covariance @ covariance.T / len(covariance)
            covariance[:] = spread + (1 if covariance.ndim == 1 else np.eye(len(covariance)))
        system.state_noise[:] /= 10
        system = self._constraints.imposed(system)
        for means in (system.offsets, system.drift, system.initial):  # large ones would swamp all the rest
            means[:] = np.arcsinh(means)
        return system

    @property
    def has_density(self) -> bool:
        """False if the fixed entries leave some combination of a first row's outputs without any noise."""
        if (self._constraints.fixed.noise_variances != 0).all() and self._typical.noise.ndim == 1:
            return True
        system = self._typical
        covariance = (
            system.loadings @ system.state_noise @ system.loadings.T + system.named()["noise_covariance"]
        )
        return bool(np.linalg.matrix_rank(covariance, hermitian=True) == len(covariance))

    def _breaches(self, changes: list[System]) -> Array:
        """changes × fixed entries: how each change of basis would move them."""
        return np.array([own.flat()[self._held] for own in changes])

    @cached_property
    def _allowed(self) -> Array:
        """Which entries of [T s] may change by themselves."""
        n = self._states
        if not self._held.any():
            return np.ones((n, n + 1), bool)
        return ~self._breaches(basis_changes(self._typical)).any(axis=1).reshape(n, n + 1)

    @cached_property
    def open_changes(self) -> int:
        """The dimension of the changes of basis that the fixed entries allow."""
        if self._allowed.all():
            return self._allowed.size
        return len(complement(self._breaches(basis_changes(self._typical)).T))

    @property
    def is_basis_free(self) -> bool:
        """Whether any T is allowed, and with it either any s or none."""
        return (
            bool(self._allowed[:, :-1].all())
            and self.open_changes == self._states**2 + self._states * self.is_shift_free
        )

    @property
    def is_shift_free(self) -> bool:
        return bool(self._allowed[:, -1].all())

    def allowed_changes(self, system: System) -> list[System]:
        """Derivatives of the system that span the allowed changes of basis."""
        if not self.open_changes:
            return []
        changes = basis_changes(system)
        if self.open_changes == self._allowed.sum():
            return [own for own, allowed in zip(changes, self._allowed.ravel(), strict=True) if allowed]
        breaches = self._breaches(changes).T
        mixes = np.linalg.svd(breaches, full_matrices=len(breaches) < len(changes))[2][-self.open_changes :]
        parts = [np.tensordot(mixes, np.array(own), 1) for own in zip(*changes, strict=True)]
        return [System(*own) for own in zip(*parts, strict=True)]

    @cached_property
    def count(self) -> int:
        """The scores of random data span exactly the directions in which the law of the outputs changes."""
        constraints, n = self._constraints, self._states
        most = constraints.count - self.open_changes
        if not self._held.any() or not 0 < constraints.count <= _MOST_PROBED:
            return most
        system, rng, rows = self._typical, np.random.default_rng(0), 3 * n + 6
        chart, scores = Chart(constraints, system), []
        point, shapes = chart.pack(system), [(rows, len(system.noise)), (rows, system.input_effects.shape[1])]
        for _ in range(constraints.count + 10):
            signals = Signals(rng.normal(size=shapes[0]), rng.normal(size=shapes[1]), np.zeros(1, int))
            if (statistics := Smoother(signals, n, system.noise.ndim == 2).expect(system)[0]) is None:
                return most
            scores.append(chart.score(point, statistics.score))
            if len(scores) == most + 1 and constraints.count - len(complement(np.array(scores))) >= most:
                return most  # more scores could only add to the rank
        return min(most, constraints.count - len(complement(np.array(scores))))
