"""EM for a state-space model (Shumway and Stoffer 1982), as the driver's problem."""

from dataclasses import dataclass

import numpy as np

from emcore.arrays import Array
from emcore.driver.em import Problem
from emcore.statespace.constraints import Chart, Constraints
from emcore.statespace.smoother import Smoother, Statistics, damped_solve
from emcore.statespace.system import System


def _precision(covariance: Array) -> Array:
    """Very large, where there is no variance at all."""
    return np.linalg.inv(covariance + np.diag(1e-12 * np.diag(covariance) + 1e-20))


def _coefficient_step(score: Array, pull: Array, moments: Array, covariance: Array, free: Array) -> Array:
    """The least-squares change of the free coefficients. `pull` is Σ E[residual·regressorsᵀ]."""
    if not free.any():
        return np.zeros(free.shape)
    if free.all():
        return damped_solve(moments, pull.T).T
    if covariance.ndim == 1 or (free == free[0]).all():  # each row is a regression of its own
        return damped_solve(moments * (free[:, :, None] & free[:, None]), (pull * free)[..., None])[..., 0]
    (rows, columns), step = np.nonzero(free), np.zeros(free.shape)
    information = _precision(covariance)[np.ix_(rows, rows)] * moments[np.ix_(columns, columns)]
    step[free] = damped_solve(information, score[free])
    return step


def _regression(
    score: Array, noise_score: Array, moments: Array, covariance: Array, free: Array, rows: int
) -> tuple[Array, Array]:
    """The M-step of one equation: the change of its coefficients, and its residuals' covariance after it.

    By Fisher's identity, Σ E[residual·regressorsᵀ] is covariance·score, and Σ E[residual·residualᵀ] is
    rows·covariance + 2·covariance·noise_score·covariance. A missing output is one more hidden variable.
    """
    pull = covariance[:, None] * score if covariance.ndim == 1 else covariance @ score
    step = _coefficient_step(score, pull, moments, covariance, free)
    rest = step @ moments / 2 - pull
    if covariance.ndim == 1:
        return step, covariance + 2 * (covariance**2 * noise_score + (rest * step).sum(axis=1)) / rows
    change = covariance @ noise_score @ covariance + rest @ step.T
    return step, covariance + (change + change.T) / rows


@dataclass(frozen=True)
class EmProblem(Problem):
    smoother: Smoother
    constraints: Constraints
    chart: Chart

    def expect(self, parameters: System) -> tuple[Statistics | None, float]:
        return self.smoother.expect(parameters)

    def maximize(self, statistics: Statistics, parameters: System) -> System:
        old, score, constraints, rows = parameters, statistics.score, self.constraints, self.smoother.rows
        free, fixed = constraints.free, constraints.fixed
        step, state_noise = _regression(
            *(score.transition, score.state_noise, statistics.transition_moments),
            *(old.state_noise, free.transition, rows),
        )
        change, noise = _regression(
            score.measurement, score.noise, statistics.measurement_moments, old.noise, free.measurement, rows
        )
        new = System(
            old.transition + step,
            constraints.state_noise.nearest(state_noise, fixed.state_noise),
            old.measurement + change,
            constraints.noise.nearest(noise, fixed.noise),
            old.initial.copy(),
        )
        if not free.initial.any():
            return new
        regressors, drift_score = statistics.opening[: -old.states], statistics.opening[-old.states :]
        residual = (old.state_noise @ drift_score - step @ regressors) / regressors[-1]
        new.initial[free.initial] += self._initial_step(new, residual)
        return new

    def _initial_step(self, system: System, residual: Array) -> Array:
        """From the mean residual of the first transitions. Damped, since x₀ is lost where A is near 0."""
        free, precision = self.constraints.free.initial, _precision(system.state_noise)
        through = system.dynamics[:, free]
        weighted = through.T @ precision
        return np.linalg.solve(weighted @ through + 1e-3 * precision[free][:, free], weighted @ residual)

    def pack(self, parameters: System) -> Array:
        return self.chart.pack(parameters)

    def unpack(self, vector: Array) -> System:
        return self.chart.unpack(vector)

    def score(self, statistics: Statistics, parameters: System, vector: Array) -> Array:
        return self.chart.score(vector, statistics.score)
