"""The half of the Kalman filter and smoother that is linear in the observed values.

The symbols and the stretches are those of `kalman_covariances`. Within a stretch, each row applies the same
linear map. For a long one that map is first written out as a matrix, by applying it to unit vectors.
"""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel
from emcore.kernels.simd import LANES, load, spread, store, total

_WIDEST_MAP = 256
"""Past this many inputs, the matrix costs more than the steps that it stands for."""


@inline
def _probes(rows: int, size: int) -> int:
    """How many unit vectors go through a stretch's map before its rows do."""
    return size if rows > 2 * size and size <= _WIDEST_MAP else 0


@inline
def _apply(matrix: Array, given: Array, out: Array, row: int, column: int) -> None:
    """out[row, column:] = given @ matrix"""
    for lane in range(0, matrix.shape[1], LANES):
        sums = spread(0.0)
        for j in range(len(given)):
            sums += given[j] * load(matrix, (j, lane))
        store(out, (row, column + lane), sums)


@inline
def _put(source: Array, out: Array, row: int, column: int) -> None:
    for lane in range(0, source.shape[1], LANES):
        store(out, (row, column + lane), load(source, (0, lane)))


@kernel
def filter_means(
    transition: Array,
    measurement: Array,
    entries: Array,
    data: Array,
    opens: Array,
    stretches: tuple[Array, Array, Array, Array],
    count: int,
    forward: Array,
    row_terms: Array,
) -> None:
    """A row of `data` is (outputs, inputs, 1). Its row of `forward` gets (innovations, filtered state).

    `transition` acts on (inputs, 1, state), and `measurement` on (1, state). `entries` has each series' state
    before its first row, or one for all.
    """
    firsts, gains, precisions, constants = stretches
    n, p, known = np.uint64(len(transition)), np.uint64(len(measurement)), np.uint64(data.shape[1])
    size, width, one = known + n, forward.shape[1], np.uint64(1)
    given, unit, answer, matrix = (
        np.zeros(size),
        np.zeros(size),
        np.zeros((1, width)),
        np.empty((size, width)),
    )
    for stretch in range(count):
        first, stop, base = firsts[stretch], firsts[stretch + 1], np.uint64(stretch) * (n + p) + n
        for j in range(n if opens[first] >= 0 else np.uint64(0)):
            given[known + j] = entries[opens[first] % len(entries), j]
        probes = _probes(stop - first, np.int64(size))
        for t in range(first - probes, stop):
            row, is_probe = np.uint64(t), t < first
            if is_probe:
                unit[first - t - 1] = 1.0
            else:
                for j in range(known):
                    given[j] = data[row, j]
            if probes and not is_probe:
                _apply(matrix, given, forward, t, 0)
            else:
                source = unit if is_probe else given
                for j in range(n):
                    value = 0.0
                    for m in range(size - p):
                        value += transition[j, m] * source[p + m]
                    answer[0, p + j] = value
                for i in range(p):
                    answer[0, i] = 0.0
                    if precisions[stretch, i] != 0:
                        value = source[i] - measurement[i, 0] * source[known - one]
                        for j in range(n):
                            value -= measurement[i, one + j] * answer[0, p + j]
                        answer[0, i] = value
                        for j in range(n):
                            answer[0, p + j] += gains[base + i, j] * value
                if is_probe:
                    unit[first - t - 1] = 0.0
                    _put(answer, matrix, first - t - 1, 0)
                    continue
                _put(answer, forward, t, 0)
            for j in range(n):
                given[known + j] = forward[row, p + j]
            squares = spread(0.0)
            for lane in range(0, precisions.shape[1], LANES):
                innovations = load(forward, (t, lane))
                squares += innovations * load(precisions, (stretch, lane)) * innovations
            row_terms[row] = constants[stretch] - total(squares) / 2


@kernel
def smooth_means(
    dynamics: Array,
    loadings: Array,
    opens: Array,
    stretches: tuple[Array, Array, Array, Array],
    count: int,
    forward: Array,
    backward: Array,
    column: int,
) -> Array:
    """From `column` on, a row of `backward` gets (r, smoothed state, e). Returns their sums of squares.

    r = Q⁻¹·E[state noise] and e = R⁻¹·E[measurement noise] are the scores of the row's drift and offsets,
    which stay finite as Q or R goes to 0. The first n columns get the smoothed state of the row before.
    """
    firsts, gains, precisions, _ = stretches
    n, p, width = np.uint64(len(dynamics)), np.uint64(len(loadings)), backward.shape[1] - column
    known, size, start = p + n, p + n + n, np.uint64(column)
    given, unit, answer, matrix = (
        np.zeros(size),
        np.zeros(size),
        np.zeros((1, width)),
        np.empty((size, width)),
    )
    squares = np.zeros((1, width))
    for stretch in range(count - 1, -1, -1):
        first, stop, base = firsts[stretch], firsts[stretch + 1], np.uint64(stretch) * known
        for j in range(n if stop == len(opens) or opens[stop] >= 0 else np.uint64(0)):
            given[known + j] = 0.0
        probes = _probes(stop - first, np.int64(size))
        for t in range(stop + probes - 1, first - 1, -1):
            row, is_probe = np.uint64(t), t >= stop
            if is_probe:
                unit[t - stop] = 1.0
            else:
                for j in range(known):
                    given[j] = forward[row, j]
            if probes and not is_probe:
                _apply(matrix, given, backward, t, column)
            else:
                source = unit if is_probe else given
                for j in range(n):
                    value = 0.0
                    for m in range(n):
                        value += dynamics[m, j] * source[known + m]
                    answer[0, j] = value
                for j in range(n):
                    value = source[p + j]
                    for m in range(n):
                        value += gains[base + j, m] * answer[0, m]
                    answer[0, n + j] = value
                for step in range(p):
                    i = p - step - np.uint64(1)
                    answer[0, n + n + i] = 0.0
                    if precisions[stretch, i] != 0:
                        value = source[i] * precisions[stretch, i]
                        for j in range(n):
                            value -= gains[base + n + i, j] * answer[0, j]
                        answer[0, n + n + i] = value
                        for j in range(n):
                            answer[0, j] += loadings[i, j] * value
                if is_probe:
                    unit[t - stop] = 0.0
                    _put(answer, matrix, t - stop, 0)
                    continue
                _put(answer, backward, t, column)
            following = np.uint64(min(t + 1, len(opens) - 1))
            for j in range(n):
                given[known + j] = backward[row, start + j]
                if following > row:
                    backward[following, j] = backward[row, start + n + j]
            for lane in range(0, width, LANES):
                values = load(backward, (t, column + lane))
                store(squares, (0, lane), load(squares, (0, lane)) + values * values)
    return squares
