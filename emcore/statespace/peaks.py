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
_ORDINARY_EXCESS = 3.0
"""With half a nat for each state: the most that a known initial state is worth at an ordinary maximum."""
_SMALL = 1e-2
"""In standard units, a larger variance is not even tried at 0."""
LISTED = 10


@stored
@dataclass(frozen=True)
class Peak:
    """The likelihood has two kinds of pole, at which only the floor of the noise keeps it finite.

    The initial state is certain and free. So where noise is 0, it can be tuned until a series' first rows are
    predicted far better than any later ones can be. That earns an `excess`, which says nothing of the
    system. And if the model can reproduce a whole column, that column is `exact`.
    """

    run: Run
    excess: float
    exact: list[int]
    times: int = 1

    @classmethod
    def of(cls, run: Run, smoother: Smoother, is_initial_free: bool) -> Self:
        system, series = run.parameters, len(smoother.signals.firsts)
        smoother.filter(system)
        variances, ends = smoother.innovation_variances(), smoother.ends()
        smoother.filter(system, ends)  # as unsure at the start as at the end
        usual = smoother.innovation_variances()
        excess = float(np.nansum(np.log(usual / variances))) / 2
        is_tuned = is_initial_free and excess > series * (_ORDINARY_EXCESS + system.states / 2)
        exact = np.flatnonzero(
            (usual < 30 * NOISE_FLOOR).sum(axis=0) > (usual >= 30 * NOISE_FLOOR).sum(axis=0)
        )
        return cls(run, excess if is_tuned else 0.0, exact.tolist())

    @property
    def merit(self) -> float:
        return self.run.log_likelihood - self.excess

    def is_reached_by(self, run: Run) -> bool:
        """Whether its last two iterations lie just below this maximum."""
        gaps = [self.run.log_likelihood - height for height in run.trace[-2:]]
        return self.run.converged and all(-_SAME_HEIGHT / 20 < gap < _SAME_HEIGHT / 4 for gap in gaps)


def ranked(peaks: list[Peak], new: Peak, by_merit: bool) -> list[Peak]:
    """With one more. Of two at the same height the earlier one stays, unless it had yet to converge."""
    for old in peaks:
        if abs(gain := new.run.log_likelihood - old.run.log_likelihood) < _SAME_HEIGHT:
            is_better = gain > _SAME_HEIGHT / 20 or new.run.converged > old.run.converged
            new = replace(new if is_better else old, times=old.times + 1)
            peaks = [own for own in peaks if own is not old]
            break

    def key(own: Peak) -> tuple[bool, float]:
        return bool(own.exact), -(own.merit if by_merit else own.run.log_likelihood)

    leader, *others = sorted([*peaks, new], key=key)[:LISTED]
    # Small differences of excess mean nothing, so among fits that are tuned alike the likelihood decides.
    alike = [
        own
        for own in others
        if own.exact == leader.exact and abs(own.excess - leader.excess) < _ORDINARY_EXCESS
    ]
    winner = max([leader, *alike], key=lambda own: own.run.log_likelihood)
    return [winner, *(own for own in (leader, *others) if own is not winner)]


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
