"""Judging the maxima that a search finds, and naming the variances that are 0 at one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from emcore.arrays import Array
from emcore.driver.em import Run
from emcore.search.checkpoint import stored
from emcore.statespace.constraints import NOISE_FLOOR, Constraints, Pattern
from emcore.statespace.smoother import Smoother
from emcore.statespace.system import System, symmetric

_SAME_HEIGHT = 0.02
_PINNED = 1e-3
"""A cell whose innovation has less than this share of its column's usual variance is fitted exactly."""
_SMALL = 1e-2
"""In standard units, a larger variance is not even tried at 0."""
LISTED = 10


@stored
@dataclass(frozen=True)
class Peak:
    """The likelihood has two kinds of pole, at which only the floor of the noise keeps it finite.

    The initial state is certain, so where neither noise reaches an output at once, a series' first row can be
    fitted *exactly*. That earns an `excess` which says nothing of the other rows. And if the model can
    reproduce a whole column, that column is `exact`.
    """

    run: Run
    excess: float
    exact: list[int]
    times: int = 1

    @classmethod
    def of(cls, run: Run, smoother: Smoother) -> Self:
        smoother.filter(run.parameters)
        variances = smoother.innovation_variances()
        usual = np.nanmedian(variances, axis=0)
        excess = -np.log((variances / usual)[variances < _PINNED * usual]).sum() / 2
        return cls(run, float(excess), np.flatnonzero(usual < 30 * NOISE_FLOOR).tolist())

    @property
    def merit(self) -> float:
        return self.run.log_likelihood - self.excess

    @property
    def is_sound(self) -> bool:
        return not (self.excess or self.exact)


def ranked(peaks: list[Peak], new: Peak) -> list[Peak]:
    """With one more. Of two at the same height the earlier one stays, unless it had yet to converge."""
    for index, old in enumerate(peaks):
        if abs(old.merit - new.merit) < _SAME_HEIGHT and old.is_sound == new.is_sound:
            is_better = new.merit > old.merit + _SAME_HEIGHT / 20 or new.run.converged > old.run.converged
            new, peaks = (
                replace(new if is_better else old, times=old.times + 1),
                peaks[:index] + peaks[index + 1 :],
            )
            break
    return sorted([*peaks, new], key=lambda own: (bool(own.exact), -own.merit))[:LISTED]


def _flattened(pattern: Pattern, covariance: Array) -> Iterator[Array]:
    """Changes that each take one small variance, or one small eigenvalue of a block, to the floor."""
    for owner, variance in enumerate(pattern.lone(covariance) / pattern.shares):
        if variance < _SMALL:
            change = np.zeros(covariance.shape)
            pattern.set_lone(change, (np.arange(len(pattern.shares)) == owner) * (pattern.floor - variance))
            yield change
    for square in pattern.squares:
        values, vectors = np.linalg.eigh(covariance[square])
        for value, vector in zip(values[values < _SMALL], vectors.T, strict=False):
            change = np.zeros(covariance.shape)
            change[square] = symmetric(np.outer(vector, vector)) * (pattern.floor - value)
            yield change


def with_exact_zeros(run: Run, constraints: Constraints, smoother: Smoother) -> Run:
    """A climb only nears a variance of 0. Each small one is set to 0, if that loses no likelihood."""
    system: System = run.parameters
    height = smoother.filter(system)
    trials = [(own, 0.0) for own in _flattened(constraints.state_noise, system.state_noise)]
    for q, r in [*trials, *((0.0, own) for own in _flattened(constraints.noise, system.noise))]:
        trial = constraints.imposed(
            replace(system, state_noise=system.state_noise + q, noise=system.noise + r)
        )
        if (reached := smoother.filter(trial)) > height - 1e-9:
            system, height = trial, reached
    return replace(run, parameters=system, trace=[*run.trace[:-1], max(height, run.log_likelihood)])


def on_boundary(pattern: Pattern, covariance: Array) -> Array:
    """Which variables have a free variance that is 0, or lie in a free block that is singular."""
    edge, least = np.zeros(len(covariance), bool), 1.01 * pattern.floor + 1e-15
    edge[pattern.singles] = covariance[(pattern.singles,) * covariance.ndim] <= least
    for block, square in zip(pattern.blocks, pattern.squares, strict=True):
        values = np.linalg.eigvalsh(covariance[square])
        edge[block] = values[0] <= least + 1e-14 * values[-1]
    return edge
