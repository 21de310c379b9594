"""Filtering in logs, and smoothing from that, for a chain with impossible steps.

Scaled probabilities lose a state that falls below 1e-290. Where every step is possible it is back at the
next row. In a left-to-right chain it is gone for good, though later rows may show it to be the true one.
The work grows with the number of possible steps, not with K².
"""

from typing import NamedTuple

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel
from emcore.kernels.elementary import exp, log
from emcore.kernels.simd import LANES, if_less, load, spread, store, total

_index = np.uint64
"""An index that cannot be negative spares Numba a check at each use."""


class Steps(NamedTuple):
    """The possible ones. Those into state k are listed from bounds[k] up to bounds[k + 1]."""

    bounds: Array
    sources: Array
    chances: Array
    logs: Array


def possible_steps(transition: Array) -> Steps:
    targets, sources = transition.T.nonzero()
    bounds = targets.searchsorted(np.arange(len(transition) + 1))
    chances = transition[sources, targets]
    return Steps(bounds.astype(np.uint64), sources.astype(np.uint64), chances, np.log(chances))


@inline
def _unlogged(logs: Array, row: int, shares: Array) -> float:
    """Fills `shares`, padded to vectors, with a row's probabilities or, if tiny, 0. Returns their sum."""
    mass = spread(0.0)
    for k in range(_index(len(shares))):
        shares[k] = logs[_index(row), k] if k < _index(logs.shape[1]) else -np.inf
    for first in range(0, len(shares), LANES):
        share = exp(load(shares, (first,)), -460.0)
        store(shares, (first,), share)
        mass += share
    return total(mass)


@inline
def _weigh_sources(
    logs: Array, row: int, shares: Array, steps: Steps, to: int, odds: Array
) -> tuple[float, float]:
    """Each step from `row` into state `to` gets its `odds`. Returns the log of their unit, and their sum.

    Only a state that the row's `shares` all but rule out needs the logs.
    """
    top, mass, into = -np.inf, 0.0, range(steps.bounds[to], steps.bounds[to + 1])
    for step in into:
        odds[step] = shares[steps.sources[step]] * steps.chances[step]
        mass += odds[step]
    if mass > 1e-150:
        return 0.0, mass
    mass = 0.0
    for step in into:
        odds[step] = logs[_index(row), steps.sources[step]] + steps.logs[step]
        top = odds[step] if odds[step] > top else top
    for step in into:
        below = odds[step] - top
        odds[step] = 0.0 if not below > -40 else 1.0 if below == 0 else np.exp(below)
        mass += odds[step]
    return top, mass


@kernel
def filter_in_logs(
    densities: Array, steps: Steps, log_initial: Array, slots: Array, opens: Array
) -> tuple[Array, Array]:
    """By row: the logs of the filtered probabilities, rows × K, and the row terms."""
    components, count = len(densities), len(slots)
    logs, row_terms, odds = np.empty((count, components)), np.empty(count), np.empty(len(steps.logs))
    padded = -(-components // LANES) * LANES
    shares, masses = np.empty(padded), np.ones(padded)
    for row in range(count):
        slot, peak = slots[row], -np.inf
        for k in range(components):
            if opens[row]:
                logs[row, k], masses[k] = log_initial[k], 1.0
            else:
                logs[row, k], masses[k] = _weigh_sources(logs, row - 1, shares, steps, k, odds)
        for first in range(0, padded, LANES):
            own = load(masses, (first,))
            store(shares, (first,), if_less(0.0, own, log(own), 0.0))
        for k in range(components):
            logs[row, k] += shares[k]
            peak = max(peak, logs[row, k] + densities[k, slot])
        top = -np.inf  # 0, unless the peak is so huge that it swamped the digits of the prior
        for k in range(components):
            logs[row, k] += densities[k, slot] - peak
            top = max(top, logs[row, k])
        for k in range(components):
            logs[row, k] -= top
        mass = _unlogged(logs, row, shares)
        inverse, log_mass = 1 / mass, np.log(mass)
        for k in range(components):
            logs[row, k], shares[k] = logs[row, k] - log_mass, shares[k] * inverse
        row_terms[row] = peak + top + log_mass
    return logs, row_terms


@kernel
def smooth_from_logs(logs: Array, steps: Steps, opens: Array) -> Array:
    """In place, the filter's `logs` become smoothed probabilities. Returns the expected steps, K×K.

    Each state's smoothed probability is shared among its sources, by their odds given the rows so far.
    """
    count, components = logs.shape
    expected, odds, own = np.zeros((components, components)), np.empty(len(steps.logs)), np.empty(components)
    shares = np.empty(-(-components // LANES) * LANES)
    for row in range(count - 1, -1, -1):
        linked = row + 1 < count and not opens[row + 1]
        _unlogged(logs, row, shares)
        for k in range(components):
            own[k] = 0.0 if linked else shares[k]
        for to in range(components if linked else 0):
            if logs[row + 1, to] > 0:
                share = logs[row + 1, to] / _weigh_sources(logs, row, shares, steps, to, odds)[1]
                for step in range(steps.bounds[to], steps.bounds[to + 1]):
                    own[steps.sources[step]] += share * odds[step]
                    expected[steps.sources[step], to] += share * odds[step]
        for k in range(components):
            logs[row, k] = own[k] if own[k] > 1e-100 else 0.0
    return expected
