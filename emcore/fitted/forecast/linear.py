"""Exact forecasts where the outcomes are linear in their own past, and do not govern the switching.

Along one sequence of components, a branch, the future is then normal. The predictive law is the mixture of
all branches. Once there are too many, those that end alike are merged, which still keeps the means exact.
Sums of Student t noise have no closed law, so with that only the means are.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy  # its modules load on first use

from emcore.arrays import Array
from emcore.families.base.normal_law import Normal
from emcore.fitted.forecast.origin import Origin, blocks
from emcore.fitted.forecast.process import Process
from emcore.formula.expression import evaluated

_MOST_BRANCHES = 64
_NEWTON_ROUNDS, _HALVINGS = 20, 48
_MOST_CELLS = 2**16
"""In the covariances of all branches."""


class Branches(NamedTuple):
    """A branch's state is its latest outcomes, newest first."""

    weights: Array  # branches × the last component
    means: Array  # branches × state
    covariances: Array | None  # None once branches have been merged


def is_linear(process: Process) -> bool:
    is_normal = process.additive and isinstance(process.distributions[0], Normal)
    return is_normal and process.motion is not None and set(process.predictors).isdisjoint(process.fed[:, 0])


def _laws_of_motion(origin: Origin, steps: int) -> Iterator[tuple[Array, Array, Array]]:
    """For each step: the transitions, the intercepts (K×T), and the slopes on the state (K×T×state)."""
    process, predictor = origin.process, origin.process.predictor
    (fed, columns, lags, _), count, outcomes = process.fed.T, process.components, len(process.outcomes)
    program, size = process.motion, process.depth * outcomes
    assert program is not None
    for span in blocks(steps, count * (outcomes * size + count) + len(process.variables)):
        known = origin.known(span)
        known[fed] = 0.0
        values = np.moveaxis(evaluated(program, known, predictor.coefficients), 2, 0)
        values = values.reshape(len(values), count, outcomes, -1)
        slopes = np.zeros((len(values), count, outcomes, size))
        slopes[..., (lags - 1) * outcomes + columns] = values[..., 1:]
        transitions = np.broadcast_to(process.transitions(known), (len(values), count + 1, count))
        yield from zip(transitions, values[..., 0], slopes, strict=True)


def _stepped(old: Branches, transition: Array, intercepts: Array, slopes: Array, noise: Array) -> Branches:
    weights, (count, outcomes, size) = old.weights @ transition[: old.weights.shape[1]], slopes.shape
    covariances = None
    if old.covariances is not None and weights.size <= min(_MOST_BRANCHES, _MOST_CELLS // size**2):
        before = old.means[:, None].repeat(count, axis=1)
        shared = slopes @ old.covariances[:, None]
        covariances = np.empty((*weights.shape, size, size))
        covariances[..., :outcomes, :outcomes] = shared @ slopes.swapaxes(1, 2) + noise
        covariances[..., :outcomes, outcomes:] = shared[..., :-outcomes]
        covariances[..., outcomes:, :outcomes] = shared[..., :-outcomes].swapaxes(2, 3)
        covariances[..., outcomes:, outcomes:] = old.covariances[:, None, :-outcomes, :-outcomes]
        covariances = covariances.reshape(-1, size, size)
    else:
        masses = weights.sum(axis=0, keepdims=True)
        before, weights = ((weights / np.maximum(masses, 1e-300)).T @ old.means)[None], masses
    newest = intercepts + (slopes @ before[..., None])[..., 0]
    means = np.concatenate([newest, before[..., :-outcomes]], axis=2).reshape(-1, size)
    return Branches((weights[:, :, None] * np.eye(count)).reshape(-1, count), means, covariances)


def linear_forecast(origin: Origin, steps: int, levels: Array) -> tuple[Array, Array]:
    """The means (steps × outcomes), and the quantiles (levels × steps × outcomes) while they are exact."""
    process, (law,) = origin.process, origin.process.distributions
    assert isinstance(law, Normal)
    outcomes = len(process.outcomes)
    noise = np.array([law.covariance(k, list(range(outcomes))) for k in range(process.components)])
    state = origin.recent(process.depth).T[::-1].reshape(1, -1)
    branching = type(law) is Normal and state.size**2 <= _MOST_CELLS
    certain = np.zeros((1, state.size, state.size)) if branching else None
    branches, means, mixtures = Branches(origin.sources[None], state, certain), [], []
    for motion in _laws_of_motion(origin, steps):
        branches = _stepped(branches, *motion, noise)
        weights, centres = branches.weights.sum(axis=1), branches.means[:, :outcomes].copy()
        means.append(weights @ centres)
        if branches.covariances is not None:
            mixtures.append(
                (weights, centres, np.sqrt(np.einsum("bii->bi", branches.covariances)[:, :outcomes]))
            )
    if not mixtures:
        return np.array(means), np.empty((len(levels), 0, outcomes))
    shape = len(mixtures), len(mixtures[-1][0]), outcomes
    padded = np.zeros(shape[:2]), np.zeros(shape), np.ones(shape)
    for step, mixture in enumerate(mixtures):
        for whole, own in zip(padded, mixture, strict=True):
            whole[step, : len(own)] = own
    return np.array(means), _normal_quantiles(*padded, levels)


def _normal_quantiles(weights: Array, centres: Array, spreads: Array, levels: Array) -> Array:
    """levels × steps × outcomes, of mixtures of normals. `centres` are steps × branches × outcomes.

    Newton's steps need a tenth as many rounds as halving, which takes over where they leave the bracket
    or go round in circles.
    """
    wanted, shares = levels[:, None, None], weights[:, :, None]
    own = centres + spreads * scipy.special.ndtri(wanted[..., None])
    low, high = np.where(shares > 0, own, np.inf).min(axis=2), np.where(shares > 0, own, -np.inf).max(axis=2)
    x, tolerance = (shares * own).sum(axis=2), 1e-12 * (high - low) + 1e-15 * np.maximum(abs(low), abs(high))
    for done in range(_NEWTON_ROUNDS + _HALVINGS):
        z = (x[:, :, None] - centres) / spreads
        excess = (shares * scipy.special.ndtr(z)).sum(axis=2) - wanted
        low, high = np.where(excess < 0, x, low), np.where(excess < 0, high, x)
        newton = x - excess * np.sqrt(2 * np.pi) / (shares / spreads * np.exp(-0.5 * z * z)).sum(axis=2)
        is_sound = (low <= newton) & (newton <= high) & (done < _NEWTON_ROUNDS)
        x, before = np.where(is_sound, newton, low / 2 + high / 2), x
        if not (abs(x - before) > tolerance).any():
            break
    return x
