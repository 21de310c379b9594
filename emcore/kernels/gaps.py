"""The normal kernels for rows with missing outcomes.

With precision Λ, the missing residuals m of a row have mean -Λₘₘ⁻¹·Λₘₒ·rₒ and covariance Λₘₘ⁻¹. Filled
with that mean, the row has the distance of its observed part, so the complete kernels do the rest.
A chunk's rows are sorted by pattern, and each run of one pattern is filled at once.
"""

from typing import NamedTuple

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel
from emcore.kernels.normal import copy_terms, new_lines, write_norms, write_residuals
from emcore.kernels.products import add_gram, mirror
from emcore.kernels.simd import BLOCK, LANES, aligned, if_less, load, spread, store

_LANE = np.arange(float(LANES))


class Gaps(NamedTuple):
    """One chunk, sorted by pattern. No run crosses the end of a block."""

    values: Array
    origin: Array  # for each sorted row, its place in the chunk
    block_runs: Array  # block b has the runs block_runs[b] to block_runs[b + 1]
    run_starts: Array
    run_stops: Array
    run_missing: Array  # how many outcomes the run lacks
    run_columns: Array  # for each run: its missing outcomes, then its observed ones


@inline
def _invert_missing(precision: Array, columns: Array, missing: int, inverse: Array) -> float:
    """inverse = Λₘₘ⁻¹, by sweeping each pivot in turn. Returns ln |Λₘₘ|."""
    for a in range(missing):
        for b in range(missing):
            inverse[a, b] = precision[columns[a], columns[b]]
    log_determinant, product = 0.0, 1.0
    for p in range(missing):
        product *= inverse[p, p]
        if not 1e-100 < product < 1e100:
            log_determinant, product = log_determinant + np.log(product), 1.0
        scale = 1.0 / inverse[p, p]
        inverse[p, p] = 1.0
        for b in range(missing):
            inverse[p, b] *= scale
        for a in range(missing):
            if a != p:
                factor, inverse[a, p] = inverse[a, p], 0.0
                for b in range(missing):
                    inverse[a, b] -= factor * inverse[p, b]
    return log_determinant + np.log(product)


@inline
def _fill_run(
    gaps: Gaps, run: int, at: int, precision: Array, lines: Array, work: Array, pull: Array
) -> float:
    """Fill a run's missing residuals. Leaves Λₘₘ⁻¹ in `work`, and returns ln |Λₘₘ|."""
    missing, columns, size = gaps.run_missing[run], gaps.run_columns[run], len(precision)
    first, stop = len(lines) - size, gaps.run_stops[run] - at
    log_determinant = _invert_missing(precision, columns, missing, work)
    for r in range(gaps.run_starts[run] - at, stop, LANES):
        for a in range(missing):
            value = spread(0.0)
            for o in range(missing, size):
                value -= precision[columns[a], columns[o]] * load(lines, (first + columns[o], r))
            store(pull, (a, 0), value)
        for a in range(missing):
            value = spread(0.0)
            for b in range(missing):
                value += work[a, b] * load(pull, (b, 0))
            place = (first + columns[a], r)
            store(lines, place, if_less(load(_LANE, (0,)), stop - r, value, load(lines, place)))
    return log_determinant


@kernel
def distances(
    gaps: Gaps,
    coefficients: Array,
    whiteners: Array,
    precisions: Array,
    offsets: Array,
    slope: float,
    column_offsets: Array,
    determinant_slope: float,
    out: Array,
) -> None:
    """As for complete rows, plus determinant_slope·ln |Λₘₘ|, less the missing outcomes' column_offsets."""
    values, size = gaps.values, precisions.shape[1]
    lines, work, pull = new_lines(values), np.empty((size, size)), aligned(size, LANES)
    norms, shifts = np.empty(BLOCK), np.empty(BLOCK)
    for at in range(0, values.shape[1], BLOCK):
        count = min(BLOCK, values.shape[1] - at)
        for k in range(len(coefficients)):
            write_residuals(values, at, count, coefficients[k], lines)
            shifts[:] = 0.0
            for run in range(gaps.block_runs[at // BLOCK], gaps.block_runs[at // BLOCK + 1]):
                shift = determinant_slope * _fill_run(gaps, run, at, precisions[k], lines, work, pull)
                for a in range(gaps.run_missing[run]):
                    shift -= column_offsets[gaps.run_columns[run, a]]
                for r in range(np.uint64(gaps.run_starts[run] - at), np.uint64(gaps.run_stops[run] - at)):
                    shifts[r] = shift
            write_norms(lines, count, whiteners[k], offsets[k], slope, norms, 0)
            for r in range(np.uint64(count)):
                out[k, gaps.origin[np.uint64(at) + r]] = norms[r] + shifts[r]


@kernel
def moments(gaps: Gaps, coefficients: Array, precisions: Array, weights: Array, shares: Array) -> Array:
    """Expected moments: `weights` on the filled rows, and `shares` on the covariance of what was filled."""
    values, size = gaps.values, precisions.shape[1]
    lines, work, pull = new_lines(values), np.empty((size, size)), aligned(size, LANES)
    out = np.zeros((len(coefficients), len(lines), len(lines)))
    first, sorted_weights = len(lines) - size, np.empty(BLOCK)
    for at in range(0, values.shape[1], BLOCK):
        count = min(BLOCK, values.shape[1] - at)
        copy_terms(values, at, count, first - 1, lines)
        for k in range(len(coefficients)):
            write_residuals(values, at, count, coefficients[k], lines)
            for run in range(gaps.block_runs[at // BLOCK], gaps.block_runs[at // BLOCK + 1]):
                _fill_run(gaps, run, at, precisions[k], lines, work, pull)
                mass, columns = 0.0, gaps.run_columns[run]
                for r in range(np.uint64(gaps.run_starts[run]), np.uint64(gaps.run_stops[run])):
                    mass += shares[k, gaps.origin[r]]
                for a in range(gaps.run_missing[run]):
                    for b in range(a + 1):
                        out[k, first + columns[a], first + columns[b]] += mass * work[a, b]
            for r in range(np.uint64(count)):
                sorted_weights[r] = weights[k, gaps.origin[np.uint64(at) + r]]
            add_gram(lines, count, sorted_weights, 0, out[k])
    mirror(out)
    return out


@kernel
def filled_residuals(gaps: Gaps, coefficients: Array, precision: Array, out: Array) -> None:
    """One component's residuals, outcomes × rows, the missing ones at their conditional means."""
    values, size = gaps.values, len(precision)
    lines, work, pull = new_lines(values), np.empty((size, size)), aligned(size, LANES)
    for at in range(0, values.shape[1], BLOCK):
        count = min(BLOCK, values.shape[1] - at)
        write_residuals(values, at, count, coefficients, lines)
        for run in range(gaps.block_runs[at // BLOCK], gaps.block_runs[at // BLOCK + 1]):
            _fill_run(gaps, run, at, precision, lines, work, pull)
        for t in range(size):
            for r in range(count):
                out[t, gaps.origin[at + r]] = lines[len(lines) - size + t, r]
