"""Filtering in logs, and smoothing from that, for a chain with impossible steps.

Scaled probabilities lose a state that falls below 1e-290. Where every step is possible it is back at the
next row. In a left-to-right chain it is gone for good, though later rows may show it to be the true one.
The work grows with the number of possible steps, not with K².
"""

from typing import NamedTuple

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel

_index = np.uint64
"""An index that cannot be negative spares Numba a check at each use."""


class Steps(NamedTuple):
    """The possible ones. Those into state k are listed from bounds[k] up to bounds[k + 1]."""

    bounds: Array
    sources: Array
    logs: Array


def possible_steps(transition: Array) -> Steps:
    targets, sources = transition.T.nonzero()
    bounds = targets.searchsorted(np.arange(len(transition) + 1))
    return Steps(bounds.astype(np.uint64), sources.astype(np.uint64), np.log(transition[sources, targets]))


@inline
def _weigh_sources(
    logs: Array, row: int, steps: Steps, to: int, least: float, odds: Array
) -> tuple[float, float]:
    """Each step from `row` into state `to` gets its `odds` beside the likeliest, or 0 if their log is under
    `least`. Returns the log-probability of the likeliest, and the sum of the odds."""
    top, mass, into = -np.inf, 0.0, range(steps.bounds[to], steps.bounds[to + 1])
    for step in into:
        odds[step] = logs[_index(row), steps.sources[step]] + steps.logs[step]
        top = odds[step] if odds[step] > top else top
    for step in into:
        below = odds[step] - top
        odds[step] = 0.0 if not below > least else 1.0 if below == 0 else np.exp(below)
        mass += odds[step]
    return top, mass


@kernel
def filter_in_logs(
    densities: Array, steps: Steps, log_initial: Array, slots: Array, opens: Array
) -> tuple[Array, Array]:
    """By row: the logs of the filtered probabilities, rows × K, and the row terms."""
    components, count = len(densities), len(slots)
    logs, row_terms, odds = np.empty((count, components)), np.empty(count), np.empty(len(steps.logs))
    for row in range(count):
        slot, peak, mass = slots[row], -np.inf, 0.0
        for k in range(components):
            if opens[row]:
                logs[row, k] = log_initial[k]
            else:
                top, sources = _weigh_sources(logs, row - 1, steps, k, -40.0, odds)
                logs[row, k] = top + np.log(sources) if sources > 1 else top
            peak = max(peak, logs[row, k] + densities[k, slot])
        top = -np.inf  # 0, unless the peak is so huge that it swamped the digits of the prior
        for k in range(components):
            logs[row, k] += densities[k, slot] - peak
            top = max(top, logs[row, k])
        for k in range(components):
            mass += np.exp(logs[row, k] - top) if logs[row, k] - top > -40 else 0.0
        rest = top + np.log(mass)
        for k in range(components):
            logs[row, k] -= rest
        row_terms[row] = peak + rest
    return logs, row_terms


@kernel
def smooth_from_logs(logs: Array, steps: Steps, opens: Array) -> Array:
    """In place, the filter's `logs` become smoothed probabilities. Returns the expected steps, K×K.

    Each state's smoothed probability is shared among its sources, by their odds given the rows so far.
    """
    count, components = logs.shape
    expected, odds, own = np.zeros((components, components)), np.empty(len(steps.logs)), np.empty(components)
    for row in range(count - 1, -1, -1):
        linked = row + 1 < count and not opens[row + 1]
        for k in range(components):
            own[k] = 0.0 if linked else np.exp(logs[row, k])
        for to in range(components if linked else 0):
            if logs[row + 1, to] > 0:
                share = logs[row + 1, to] / _weigh_sources(logs, row, steps, to, -230.0, odds)[1]
                for step in range(steps.bounds[to], steps.bounds[to + 1]):
                    own[steps.sources[step]] += share * odds[step]
                    expected[steps.sources[step], to] += share * odds[step]
        for k in range(components):
            logs[row, k] = own[k] if own[k] > 1e-100 else 0.0
    return expected
