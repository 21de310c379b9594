"""The half of the Kalman filter and smoother that does not depend on the observed values.

A row's outputs are taken one at a time, so nothing is inverted and a missing cell is just passed over
(Durbin and Koopman 2012, section 6.4). With n states and p outputs:

    A dynamics, C loadings, Q the state's noise, R the outputs' variances,
    P the state's covariance, f = c·P·cᵀ + R an innovation's variance, k = P·cᵀ/f its gain,
    N the information that later rows hold about the state.

A *stretch* is a run of rows with the same P, f and k. It is one row long until they have settled.
Every matrix here has its rows padded with zeros to whole vectors.
"""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel
from emcore.kernels.simd import LANES, load, spread, store, total

_SETTLED = 1e-26
"""The square of the relative change below which a covariance counts as constant."""
_LOG_TAU = float(np.log(2 * np.pi))


@inline
def _combine(out: Array, row: int, weights: Array, line: int, matrix: Array, first: int, count: int) -> None:
    """out[row] = weights[line] @ matrix[first : first + count]"""
    for lane in range(0, out.shape[1], LANES):
        sums = spread(0.0)
        for j in range(np.uint64(count)):
            sums += weights[np.uint64(line), j] * load(matrix, (first + np.int64(j), lane))
        store(out, (row, lane), sums)


@inline
def _add(out: Array, row: int, factor: float, source: Array, line: int) -> None:
    for lane in range(0, out.shape[1], LANES):
        store(out, (row, lane), load(out, (row, lane)) + factor * load(source, (line, lane)))


@inline
def _set(out: Array, row: int, factor: float, source: Array, line: int) -> None:
    for lane in range(0, out.shape[1], LANES):
        store(out, (row, lane), factor * load(source, (line, lane)))


@inline
def _dot(one: Array, row: int, other: Array, line: int) -> float:
    sums = spread(0.0)
    for lane in range(0, one.shape[1], LANES):
        sums += load(one, (row, lane)) * load(other, (line, lane))
    return total(sums)


@inline
def _is_settled(new: Array, old: Array, scales: Array) -> bool:
    """Also makes `new` symmetric, since unstable dynamics would amplify the asymmetry of rounding."""
    settled = True
    for i in range(len(new)):
        for j in range(i + 1):
            new[j, i] = new[i, j]
            settled &= (new[i, j] - old[i, j]) ** 2 <= _SETTLED * scales[i, i] * scales[j, j]
    return settled


@kernel
def filter_covariances(
    system: tuple[Array, Array, Array, Array, Array],
    entries: Array,
    observed: Array,
    repeats: Array,
    opens: Array,
    stretches: tuple[Array, Array, Array, Array],
) -> int:
    """Fills `stretches`, and returns their number.

    `entries` stacks each series' P before its first row, or holds one for all. `repeats` marks the rows that
    lack the same cells as the row before, and `opens` has a series' number at its first row, and else -1.
    A stretch gets its first row, n + p lines of `gains` (the filtered P, then each k), each 1/f (0 for a
    missing cell), and the constant of a row's log-density.
    """
    dynamics, transposed, state_noise, loadings, noise = system
    firsts, gains, precisions, constants = stretches
    (n, width), p = dynamics.shape, len(loadings)
    now, before, predicted = np.zeros((n, width)), np.zeros((n, width)), np.zeros((n, width))
    work, count, settled = np.zeros((1, width)), 0, False
    for t in range(len(opens)):
        if settled and repeats[t]:
            continue
        for j in range(n):
            if opens[t] >= 0:
                _set(now, j, 1.0, entries, opens[t] * n % len(entries) + j)
            _set(before, j, 1.0, now, j)
        for j in range(n):
            _combine(work, 0, dynamics, j, before, 0, n)
            _combine(now, j, work, 0, transposed, 0, n)
            _add(now, j, 1.0, state_noise, j)
            _set(predicted, j, 1.0, now, j)
        base, logs, product = count * (n + p), 0.0, 1.0
        for i in range(p):
            precisions[count, i] = 0.0
            if not observed[t, i]:
                continue
            _combine(work, 0, loadings, i, now, 0, n)
            variance = _dot(work, 0, loadings, i) + noise[i]
            precisions[count, i] = precision = 1.0 / variance if variance > 0 else np.nan
            _set(gains, base + n + i, precision, work, 0)
            for j in range(n):
                _add(now, j, -work[0, j], gains, base + n + i)
            if not 1e-200 < product * precision < 1e200:  # one logarithm serves many cells
                logs, product = logs + np.log(product), 1.0
            logs, product = logs - _LOG_TAU, product * precision
        settled = _is_settled(now, before, predicted) and repeats[t]
        for j in range(n):
            _set(gains, base + j, 1.0, now, j)
        firsts[count], constants[count] = t, (logs + np.log(product)) / 2
        count += 1
    firsts[count] = len(opens)
    return count


@kernel
def smooth_covariances(
    system: tuple[Array, Array, Array, Array, Array],
    opens: Array,
    stretches: tuple[Array, Array, Array, Array],
    count: int,
    variances: Array,
) -> tuple[Array, Array]:
    """Sums over the rows, by the recursion for N. `variances` gets each row's diag V, if it has rows.

    With V the smoothed covariance and P the filtered one, the first result has n lines for each of: N;
    N[t+1]·A·P; V; V at the last rows of series; and N at the first rows. Then come p lines of
    R⁻¹·Cov(noise, state). The second result has, for each output, the variance of its smoothing error.
    """
    dynamics, transposed, _, loadings, _ = system
    firsts, gains, precisions, _ = stretches
    (n, width), p = dynamics.shape, len(loadings)
    sums, spreads = np.zeros((5 * n + p, width)), np.zeros(p)
    now, later, state = np.zeros((n, width)), np.zeros((n, width)), np.zeros((n, width))
    moved, work = np.zeros((n, width)), np.zeros((2, width))
    for stretch in range(count - 1, -1, -1):
        base, first, stop, settled = stretch * (n + p), firsts[stretch], firsts[stretch + 1], False
        while stop > first:
            rows = stop - first if settled else 1
            weight, is_last = float(rows), stop == len(opens) or opens[stop] >= 0
            for j in range(n):
                _set(later, j, 0.0 if is_last else 1.0, now, j)
                _set(state, j, 1.0, gains, base + j)
                _combine(moved, j, later, j, dynamics, 0, n)
            for j in range(n):
                _combine(now, j, transposed, j, moved, 0, n)
                _combine(work, 0, moved, j, state, 0, n)
                _add(sums, n + j, weight, work, 0)
            for j in range(n):  # V = P - P·N·P
                _combine(work, 0, state, j, now, 0, n)
                _combine(work, 1, work, 0, state, 0, n)
                _add(work, 1, -1.0, state, j)
                _add(sums, 2 * n + j, -weight, work, 1)
                if is_last:
                    _add(sums, 3 * n + j, -1.0, work, 1)
                for t in range(stop - rows, min(stop, len(variances))):
                    variances[t, j] = -work[1, j]
            for i in range(p - 1, -1, -1):
                precision, gain = precisions[stretch, i], base + n + i
                if precision == 0:
                    continue
                _combine(work, 0, gains, gain, now, 0, n)  # g = N·k
                variance = precision + _dot(work, 0, gains, gain)
                spreads[i] += weight * variance
                _combine(work, 1, work, 0, state, 0, n)
                _add(work, 1, -1.0, gains, gain)
                _add(sums, 5 * n + i, weight, work, 1)
                _set(work, 1, variance, loadings, i)
                _add(work, 1, -1.0, work, 0)
                for j in range(n):  # N and P as they were before this output
                    _add(now, j, loadings[i, j], work, 1)
                    _add(now, j, -work[0, j], loadings, i)
                    _add(state, j, gains[gain, j] / precision, gains, gain)
            settled, stop = _is_settled(now, later, later), stop - rows
            for j in range(n):
                _add(sums, j, weight, now, j)
                if opens[stop] >= 0:
                    _add(sums, 4 * n + j, 1.0, now, j)
    return sums, spreads
