"""Where climbs begin: a subspace estimate, principal components, a smaller fit grown, or chance."""

from functools import cached_property

import numpy as np

from emcore.arrays import Array
from emcore.statespace.smoother import Signals
from emcore.statespace.system import System

_MOST_ROWS = 20_000
_MOST_CELLS = 2_000_000
_MOST_REGRESSORS = 200


def _ridged(gram: Array) -> Array:
    return gram + np.diag(1e-8 * np.diag(gram) + 1e-8)


def _least_squares(regressors: Array, targets: Array) -> tuple[Array, Array]:
    """The coefficients, and the residuals' covariance."""
    coefficients = np.linalg.solve(_ridged(regressors.T @ regressors), regressors.T @ targets)
    residuals = targets - regressors @ coefficients
    return coefficients.T, residuals.T @ residuals / len(targets)


def _leading_axes(values: Array, count: int) -> Array:
    return np.linalg.eigh(values.T @ values)[1][:, ::-1][:, :count]


def _interpolated(column: Array) -> Array:
    seen = np.flatnonzero(~np.isnan(column))
    return np.interp(np.arange(len(column)), seen, column[seen]) if len(seen) else np.zeros(len(column))


class Starts:
    """For signals in standard units. `given` has NaN for each entry that a start may choose."""

    def __init__(self, signals: Signals, given: System) -> None:
        width = signals.outputs.shape[1] + signals.inputs.shape[1]
        rows = min(len(signals.outputs), _MOST_ROWS, _MOST_CELLS // width)
        self._given, self._states, self._inputs = given, given.states, signals.inputs[:rows]
        self._outputs = np.column_stack([_interpolated(column) for column in signals.outputs[:rows].T])
        self._firsts = signals.firsts[signals.firsts < rows]
        lengths = np.diff(self._firsts, append=rows)
        self._bounds = np.repeat(self._firsts, lengths), np.repeat(self._firsts + lengths - 1, lengths)

    def _window(self, values: Array, leads: range) -> Array:
        """For each row, the values so many rows later, side by side. A series' ends are repeated."""
        rows = np.clip(np.arange(len(values)) + np.array(leads, int)[:, None], *self._bounds)
        return values[rows.T].reshape(len(values), -1)

    @cached_property
    def _components(self) -> Array:
        """The outputs, or a few principal components of many."""
        centred = self._outputs - self._outputs.mean(axis=0)
        return centred @ _leading_axes(centred, 2 * self._states + 4)

    def subspace(self) -> System:
        """Canonical variate analysis (Larimore 1990): the part of the past that predicts the future."""
        y, u, n = self._components, self._inputs, self._states
        width = y.shape[1] + u.shape[1]
        horizon = max(min(2 * n + 3, len(y) // (6 * width), _MOST_REGRESSORS // width), -(-n // y.shape[1]))
        reach = min(horizon, max(_MOST_REGRESSORS // width, 1))
        past = np.hstack([self._window(y, range(-horizon, 0)), self._window(u, range(1 - reach, 1))])
        past -= past.mean(axis=0)
        coming = np.column_stack([self._window(u, range(1, reach)), np.ones(len(y))])
        _, joint = _least_squares(coming, np.hstack([past, self._window(y, range(horizon))]))
        joint, k = joint + 1e-4 * np.eye(len(joint)), past.shape[1]
        before, after = (
            np.linalg.inv(np.linalg.cholesky(_ridged(own))) for own in (joint[:k, :k], joint[k:, k:])
        )
        return self._from_states(
            past @ (before.T @ np.linalg.svd(before @ joint[:k, k:] @ after.T)[0][:, :n])
        )

    def principal(self) -> System:
        """The state is the leading principal components of the latest outputs."""
        y = self._components
        recent = self._window(y, range(0, -self._states // y.shape[1], -1))
        return self._from_states(recent @ _leading_axes(recent, self._states))

    def _from_states(self, states: Array) -> System:
        states, ones = states / (states.std(axis=0) + 1e-6), np.ones(len(states))
        before = self._window(states, range(-1, 0))
        transition, state_noise = _least_squares(np.column_stack([before, self._inputs, ones]), states)
        state_noise += np.diag(0.1 * np.diag(state_noise) + 1e-8)
        measurement, noise = _least_squares(np.column_stack([ones, states]), self._outputs)
        carried = ((measurement[:, 1:] @ state_noise) * measurement[:, 1:]).sum(axis=1)
        noise = self._shaped(np.maximum(np.diag(noise) / 2, carried / 10 + 1e-6))
        system = System(transition, state_noise, measurement, noise, states[self._firsts].mean(axis=0))
        is_free = np.isnan(self._given.transition).all() and np.isnan(self._given.measurement).all()
        return system if is_free else self._levelled(self._aligned(system))

    def _shaped(self, variances: Array) -> Array:
        return variances if self._given.noise.ndim == 1 else np.diag(variances)

    def random(self, rng: np.random.Generator) -> System:
        """Independent modes: slow ones, quick ones, and cycles at frequencies that the outputs have."""
        n, p = self._states, self._outputs.shape[1]
        system, j = self._given.map(np.zeros_like), 0
        while j < n:
            modulus = 1 - 10 ** rng.uniform(-2, -0.2)
            if j + 1 < n and rng.random() < 0.5:
                cos, sin = np.cos(angle := self._frequency(rng)), np.sin(angle)
                system.dynamics[j : j + 2, j : j + 2] = modulus * np.array([[cos, sin], [-sin, cos]])
                j += 2
            else:
                system.dynamics[j, j] = modulus * rng.choice([1, -1], p=[0.85, 0.15])
                j += 1
        changes = np.diff(self._outputs, axis=0) if rng.random() < 0.5 else self._outputs
        loadings = changes.T @ rng.normal(size=(len(changes), n)) + 1e-3 * rng.normal(size=(p, n))
        system.loadings[:] = loadings / np.linalg.norm(loadings, axis=1, keepdims=True)
        system.state_noise[:] = np.diag(10 ** rng.uniform(-2, 0, n))
        system.noise[:] = self._shaped(np.power(10, rng.uniform(-1.5, 0, p)))
        return self._levelled(system)

    def _frequency(self, rng: np.random.Generator) -> float:
        """In radians a row, drawn by the periodogram of the outputs' changes."""
        changes = np.diff(self._components, axis=0, prepend=self._components[:1])
        power = (np.abs(np.fft.rfft(changes, axis=0)) ** 2).sum(axis=1) + 1e-12
        return 2 * np.pi * rng.choice(len(power), p=power**2 / (power @ power)) / len(changes)

    def grown(self, smaller: System, rng: np.random.Generator) -> System:
        """A fit with fewer states, and faint new ones beside them."""
        system, k = self.random(rng), smaller.states
        system.transition[:k], system.dynamics[k:, :k], system.drift[k:], system.initial[k:] = 0, 0, 0, 0
        system.dynamics[:k, :k] = smaller.dynamics
        system.transition[:k, system.states :] = smaller.transition[:, k:]
        system.state_noise[:k, :k] = smaller.state_noise + 0.05 * np.diag(np.diag(smaller.state_noise) + 1e-4)
        system.loadings[:, k:] *= 0.3
        system.measurement[:, : 1 + k], system.initial[:k] = smaller.measurement, smaller.initial
        system.noise[:] = smaller.noise + self._shaped(np.full(len(smaller.noise), 0.01))
        return system

    def _aligned(self, system: System) -> System:
        """In the nearest basis that gives the loadings their given values."""
        inverse = np.eye(self._states)
        for column, wanted in zip(inverse.T, self._given.loadings.T, strict=True):
            loadings = system.loadings[known := ~np.isnan(wanted)]
            column += np.linalg.lstsq(loadings, wanted[known] - loadings @ column, rcond=1e-3)[0]
        if not np.linalg.cond(inverse) < 1e6:
            return system
        return system.in_basis(np.linalg.inv(inverse), np.zeros(self._states))

    def _levelled(self, system: System) -> System:
        """With the given entries, and the other constants such that the outputs have their own level."""
        given, system = self._given, system.under(self._given)
        leak = np.eye(self._states) - system.dynamics
        pushed = system.input_effects @ self._inputs.mean(axis=0)
        offsets, drifts = ~np.isnan(given.offsets), ~np.isnan(given.drift)
        lines = np.vstack([system.loadings[offsets], 1e-3 * leak[drifts]])
        targets = np.append(-given.offsets[offsets], 1e-3 * (given.drift + pushed)[drifts])
        level = np.linalg.lstsq(lines, targets, rcond=1e-6)[0]
        system.offsets[:], system.drift[:] = -system.loadings @ level, leak @ level - pushed
        first = self._outputs[self._firsts].mean(axis=0)
        system.initial[:] = level + np.linalg.lstsq(system.loadings, first, rcond=1e-2)[0]
        return system.under(given)
