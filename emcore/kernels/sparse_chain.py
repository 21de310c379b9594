"""Forward-backward in logs, for a chain with impossible steps.

Scaled probabilities lose a state that falls below 1e-290. Where every step is possible it is back at the
next row. In a left-to-right chain it is gone for good, though later rows may show it to be the true one.
"""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel


@inline
def _log_dot(logs: Array, log_weights: Array) -> float:
    """ln Σ exp(logs + log_weights)"""
    top, rest = -np.inf, 0.0
    for i in range(len(logs)):
        top = max(top, logs[i] + log_weights[i])
    for i in range(len(logs)):
        below = logs[i] + log_weights[i] - top
        rest += 1.0 if below == 0 else np.exp(below) if below > -40 else 0.0
    return top if rest <= 1 else top + np.log(rest)


@kernel
def forward_backward_in_logs(
    densities: Array, log_transition: Array, log_initial: Array, slots: Array, opens: Array
) -> tuple[Array, Array, Array, Array, Array]:
    """By slot: smoothed, filtered and row terms. Then the expected first states and steps."""
    components, count = len(densities), len(slots)
    smoothed, filtered = np.zeros(densities.shape), np.zeros(densities.shape)
    row_terms, logs = np.zeros(densities.shape[1]), np.empty((count, components))
    first, steps, nothing = np.zeros(components), np.zeros((components, components)), np.zeros(components)
    peaks = np.empty(count)  # kept apart, so that a huge one cannot swamp the digits of the rest
    for row in range(count):
        slot = slots[row]
        peaks[row] = -np.inf
        for k in range(components):
            logs[row, k] = log_initial[k] if opens[row] else _log_dot(logs[row - 1], log_transition[:, k])
            peaks[row] = max(peaks[row], logs[row, k] + densities[k, slot])
        for k in range(components):
            logs[row, k] += densities[k, slot] - peaks[row]
        row_terms[slot] = _log_dot(logs[row], nothing)
        for k in range(components):
            logs[row, k] -= row_terms[slot]
            filtered[k, slot] = np.exp(logs[row, k])
    ahead, message = np.zeros(components), np.zeros(components)
    for row in range(count - 1, -1, -1):
        slot, linked = slots[row], row + 1 < count and not opens[row + 1]
        for k in range(components):
            message[k] = _log_dot(ahead, log_transition[k]) if linked else 0.0
        scale = _log_dot(logs[row], message)  # 0 but for rounding, which would add up
        for k in range(components):
            share = logs[row, k] + message[k] - scale
            smoothed[k, slot] = np.exp(share) if share > -230 else 0.0
            first[k] += smoothed[k, slot] if opens[row] else 0.0
            for to in range(components if linked else 0):
                share = logs[row, k] + log_transition[k, to] + ahead[to] - scale
                steps[k, to] += np.exp(share) if share > -230 else 0.0
        for k in range(components):
            ahead[k] = message[k] - scale + (densities[k, slot] - peaks[row]) - row_terms[slot]
        row_terms[slot] += peaks[row]
    return smoothed, filtered, row_terms, first, steps
