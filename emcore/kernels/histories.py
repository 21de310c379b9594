"""A chain whose state is the components of a row and of some rows before it, as in Hamilton (1989).

State `oldest·G + r` is followed only by the K states `r·K + next`, where G is the number of states over K.
`r` is what remains of a history without its oldest row. The forward pass works in logs: an outlier comes
back as a lag, and may then favour a history that it had all but ruled out.

`densities` are states × slots, `log_steps` is K×K×(1 or slots), and `log_entries` is series × states.
"""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel
from emcore.kernels.elementary import exp, log, maximum
from emcore.kernels.simd import LANES, load, spread, store

IMPOSSIBLE = -1e250
"""The log of a probability of 0: finite, so that differences of logs are numbers."""
_index = np.uint64
"""An index that cannot be negative spares Numba a check at each use."""


@kernel
def in_logs(initial: Array, steps: Array, firsts: Array, histories: Array) -> tuple[Array, Array]:
    """The `log_steps`, and the `log_entries` of series that begin at the slots `firsts`."""
    log_initial, log_steps = np.empty_like(initial), np.empty_like(steps)
    for i in range(len(steps)):
        log_initial[i] = max(np.log(initial[i]), IMPOSSIBLE)
        for j in range(len(steps)):
            for slot in range(steps.shape[2]):
                log_steps[i, j, slot] = max(np.log(steps[i, j, slot]), IMPOSSIBLE)
    logs = np.empty((len(firsts), len(histories)))
    for series in range(len(firsts)):
        step = firsts[series] * (log_steps.shape[2] > 1)
        for state in range(len(histories)):
            logs[series, state] = log_initial[histories[state, -1]]
            for lag in range(1, histories.shape[1]):
                logs[series, state] += log_steps[histories[state, lag], histories[state, lag - 1], step]
    return log_steps, logs


@inline
def _extend(
    before: Array, log_steps: Array, log_entries: Array, opened: int, densities: Array, slot: int, logs: Array
) -> None:
    """A score for each state: from one for each remainder at the row `before` or, unless `opened` is -1, from
    the entry of that series."""
    if opened >= 0:
        for state in range(len(densities)):
            logs[state] = log_entries[opened, state] + densities[state, slot]
        return
    components, step = _index(len(log_steps)), _index(slot * (log_steps.shape[2] > 1))
    for last in range(components):
        for k in range(components):
            log_step = log_steps[last, k, step]
            for older in range(_index(len(densities)) // (components * components)):
                r = older * components + last
                logs[r * components + k] = before[r] + log_step + densities[r * components + k, _index(slot)]


@inline
def _forget_oldest(logs: Array, size: int, oldest: Array, remainders: Array) -> None:
    """From the log of each state, those of the `remainders`, and P(`oldest` | remainder)."""
    for r in range(0, size, LANES):
        top, whole = spread(-1e308), spread(0.0)
        for k in range(len(oldest)):
            top = maximum(load(logs, (k * size + r,)), top)
        for k in range(len(oldest)):
            odds = exp(load(logs, (k * size + r,)) - top, -230.0)
            store(oldest, (k, r), odds)
            whole += odds
        inverse = 1.0 / whole
        for k in range(len(oldest)):
            store(oldest, (k, r), load(oldest, (k, r)) * inverse)
        store(remainders, (r,), top + log(whole))


@kernel
def filter_histories(
    densities: Array, log_steps: Array, log_entries: Array, slots: Array, opens: Array, by_row: bool
) -> tuple[Array, Array, Array]:
    """The filtered probabilities in two factors: P(oldest | remainder), rows × K × G, and P(remainder),
    rows × G, with G padded to whole vectors. Then the row terms, by slot.

    Smoothing needs P(remainder) only at a series' last row. Unless `by_row`, the others get none, and only
    the sum of a series' terms is right.
    """
    states, components, count = len(densities), len(log_steps), len(slots)
    size, series = states // components, -1
    padded = -(-size // LANES) * LANES
    logs, remainders, row_terms = np.zeros(states + LANES), np.zeros(padded), np.zeros(densities.shape[1])
    oldest, shares = np.empty((count, components, padded)), np.empty((count, padded))
    for row in range(_index(count)):
        series += opens[row]
        _extend(remainders, log_steps, log_entries, series if opens[row] else -1, densities, slots[row], logs)
        _forget_oldest(logs, size, oldest[row], remainders)
        peak, mass = -np.inf, 0.0
        for r in range(_index(size)):
            peak = max(peak, remainders[r])
        if not (by_row or row + 1 == count or opens[row + _index(1)]):
            row_terms[slots[row]] = peak
            for first in range(0, size, LANES):
                store(remainders, (first,), load(remainders, (first,)) - peak)
            continue
        for first in range(0, size, LANES):
            store(shares, (row, first), exp(load(remainders, (first,)) - peak, -230.0))
        for r in range(_index(size)):
            mass += shares[row, r]
        log_mass = np.log(mass)
        row_terms[slots[row]] = peak + log_mass
        for first in range(0, size, LANES):
            store(remainders, (first,), load(remainders, (first,)) - peak - log_mass)
            store(shares, (row, first), load(shares, (row, first)) * (1 / mass))
    return oldest, shares, row_terms


@kernel
def smooth_histories(
    oldest: Array,
    shares: Array,
    histories: Array,
    slots: Array,
    opens: Array,
    weights: Array,
    smoothed: Array,
    steps: Array,
) -> Array:
    """Fills `smoothed` with weight·probability, and adds the expected steps to `steps`, K×K×(1 or slots).
    Returns the expected number of series that begin in each component.

    No later row changes P(oldest | remainder), so the way back needs no densities.
    """
    components, states = _index(len(steps)), _index(len(smoothed))
    size, first = states // components, np.zeros(len(steps))
    later, remainders = np.empty(len(smoothed)), np.empty(shares.shape[1])
    smoothed[:] = 0.0
    for row in range(len(slots) - 1, -1, -1):
        slot, linked = _index(slots[row]), row + 1 < len(slots) and not opens[row + 1]
        step, weight = slot * _index(steps.shape[2] > 1), weights[slot]
        for r in range(size):
            share = 0.0 if linked else shares[row, r]
            for k in range(components if linked else _index(0)):
                share += later[r * components + k]
            remainders[r] = share if share > 1e-100 else 0.0
        for k in range(components):
            for r in range(size):
                later[k * size + r] = remainders[r] * oldest[_index(row), k, r]
                smoothed[k * size + r, slot] = weight * later[k * size + r]
        for last in range(components):
            for k in range(components):
                share = 0.0
                for older in range(size // components):
                    share += later[(older * components + last) * components + k]
                steps[last, k, step] += share
        for state in range(len(later) if opens[row] else 0):  # the steps before a series' first row
            first[histories[state, -1]] += later[state]
            for lag in range(2, histories.shape[1]):
                steps[histories[state, lag], histories[state, lag - 1], step] += later[state]
    return first


@kernel
def likeliest_histories(
    densities: Array, log_steps: Array, log_entries: Array, slots: Array, opens: Array
) -> Array:
    """Viterbi's path, as each row's component."""
    states, components, count = len(densities), len(log_steps), len(slots)
    size, series = states // components, -1
    logs, remainders, path = np.empty(states), np.empty(size), np.empty(count, np.int64)
    oldest = np.zeros((count, size), np.int16)
    for row in range(count):
        series += opens[row]
        _extend(remainders, log_steps, log_entries, series if opens[row] else -1, densities, slots[row], logs)
        path[row] = 0
        for r in range(size):
            for k in range(components):
                if k == 0 or logs[k * size + r] > remainders[r]:
                    remainders[r], oldest[row, r] = logs[k * size + r], k
            path[row] = r if remainders[r] > remainders[path[row]] else path[row]
        peak = remainders[path[row]]
        for r in range(size):
            remainders[r] -= peak
    state = 0
    for row in range(count - 1, -1, -1):
        r = state // components if row + 1 < count and not opens[row + 1] else path[row]
        state = oldest[row, r] * size + r
        path[row] = state % components
    return path


@kernel
def intercept_form(
    values: Array, histories: Array, of_mean: Array, of_lags: Array, derive: bool
) -> tuple[Array, Array]:
    """Hamilton's form as one linear regression for each state, and with `derive` the Jacobian of those.

    `values` is runs × K × P. Its columns `of_mean` are the coefficients of μ, the intercept first, and those
    `of_lags` are φ. `histories` has each state's component at lag 0 and at those lags. The regression's terms
    are the intercept, μ's other terms at each of these lags, and the target at the lags of φ.
    """
    (runs, components, width), (states, lags), terms = values.shape, histories.shape, len(of_mean) - 1
    coefficients = np.zeros((runs, states, lags * (terms + 1)))
    jacobian = np.zeros((runs if derive else 0, states, lags * (terms + 1), components * width))
    for run in range(runs):
        for state in range(states):
            now = histories[state, 0]
            for j in range(lags):
                then, phi = histories[state, j], of_lags[max(j - 1, 0)]
                factor = -values[run, now, phi] if j else 1.0
                for q in range(terms + 1):
                    term, mean = j * terms + q if q else 0, values[run, then, of_mean[q]]
                    coefficients[run, state, term] += factor * mean
                    if derive:
                        jacobian[run, state, term, then * width + of_mean[q]] += factor
                        jacobian[run, state, term, now * width + phi] -= mean if j else 0.0
                if j:
                    coefficients[run, state, lags * terms + j] = -factor
                if j and derive:
                    jacobian[run, state, lags * terms + j, now * width + phi] = 1.0
    return coefficients, jacobian
