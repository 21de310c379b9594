"""Distances and moments of normal residuals. A Gaussian is the regression with no term but the intercept.

`values` holds P terms and then T outcomes; `coefficients` is K×T×(1+P), the intercept first.
A block of rows is worked on in `lines`: a line of ones, the terms, and one component's residuals.
"""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel
from emcore.kernels.products import add_gram, mirror
from emcore.kernels.simd import (
    BLOCK,
    STRIP,
    TILE,
    aligned,
    load_strip,
    load_tile,
    spread_strip,
    spread_tile,
    store,
    total,
)


@kernel
def new_lines(values: Array) -> Array:
    lines = aligned(1 + values.shape[0], BLOCK + STRIP)  # an odd stride spreads them over the cache's sets
    for r in range(BLOCK + STRIP):
        lines[0, r] = 1.0
    return lines


@inline
def copy_terms(values: Array, at: int, count: int, terms: int, lines: Array) -> None:
    for j in range(terms):
        for r in range(0, count, STRIP):
            store(lines, (1 + j, r), load_strip(values, (j, at + r)))


@inline
def write_residuals(values: Array, at: int, count: int, coefficients: Array, lines: Array) -> None:
    """Moments are taken of residuals, not of outcomes, or tight and distant clusters lose their digits."""
    outcomes, first = coefficients.shape
    for t in range(outcomes):
        intercept = coefficients[t, 0]
        for r in range(0, count, STRIP):
            residual = load_strip(values, (first - 1 + t, at + r)) - intercept
            for j in range(1, first):
                residual -= coefficients[t, j] * load_strip(values, (j - 1, at + r))
            store(lines, (first + t, r), residual)


@inline
def write_norms(
    lines: Array,
    count: int,
    whitener: Array,
    offset: float,
    slope: float,
    out: Array,
    at: int,
) -> None:
    """out[at + r] = offset + slope·‖whitener @ residuals[:, r]‖², for a lower triangular or T×1 whitener."""
    size, diagonal = whitener.shape[0], whitener.shape[1] == 1
    first = lines.shape[0] - size
    head = size if diagonal else size % 4
    for r in range(0, count, TILE):
        norm = spread_tile(0.0)
        for i in range(head):
            z = whitener[i, 0 if diagonal else i] * load_tile(lines, (first + i, r))
            if not diagonal:
                for j in range(i):
                    z += whitener[i, j] * load_tile(lines, (first + j, r))
            norm += z * z
        for i in range(head, size, 4):
            z0 = z1 = z2 = z3 = spread_tile(0.0)
            for j in range(i + 4):
                x = load_tile(lines, (first + j, r))
                z0 += whitener[i, j] * x
                z1 += whitener[i + 1, j] * x
                z2 += whitener[i + 2, j] * x
                z3 += whitener[i + 3, j] * x
            norm = norm + z0 * z0 + z1 * z1 + z2 * z2 + z3 * z3
        store(out, (at + r,), norm * slope + offset)


@kernel
def distances(
    values: Array,
    start: int,
    stop: int,
    coefficients: Array,
    whiteners: Array,
    offsets: Array,
    slope: float,
    out: Array,
) -> None:
    """out[k, row - start] = offsets[k] + slope · the squared Mahalanobis distance from component k."""
    lines = new_lines(values)
    for at in range(start, stop, BLOCK):
        count = min(BLOCK, stop - at)
        for k in range(len(coefficients)):
            write_residuals(values, at, count, coefficients[k], lines)
            write_norms(lines, count, whiteners[k], offsets[k], slope, out[k], at - start)


@kernel
def _weighty_rows(weights: Array, count: int) -> Array:
    """The rows whose weight could show in a sum beside the largest."""
    rows, found, largest = np.empty(count + 1, np.uint32), 0, 0.0
    for r in range(count):
        largest = weights[r] if weights[r] > largest else largest
    for r in range(count):
        rows[found] = r
        found += weights[r] > 1e-19 * largest
    return rows[:found]


@kernel
def _add_moments_of(
    values: Array, start: int, rows: Array, coefficients: Array, weights: Array, lines: Array, out: Array
) -> None:
    """The moments of these rows alone, packed into full blocks."""
    packed, own = lines[1:], np.empty(BLOCK)
    for first in range(0, len(rows), BLOCK):
        chosen = rows[first : first + BLOCK]
        count = -(-len(chosen) // STRIP) * STRIP
        for j in range(-1, len(values)):
            source, line = (weights, own) if j < 0 else (values[j, start:], packed[j])
            for r in range(len(chosen)):
                line[r] = source[chosen[r]]
            for r in range(len(chosen), count):
                line[r] = 0.0
        write_residuals(packed, 0, count, coefficients, lines)
        add_gram(lines, count, own, 0, out)


@kernel
def moments(values: Array, start: int, stop: int, coefficients: Array, weights: Array) -> Array:
    """For each component, Σ weight·z·zᵀ with z = (1, terms, residuals)."""
    lines, size = new_lines(values), len(values)
    out, done = np.zeros((len(coefficients), size + 1, size + 1)), np.zeros(len(coefficients), np.bool_)
    # A row's products cost about size / 25 times as much as packing it, so wide rows are worth sifting.
    for k in range(len(coefficients) if size >= 20 else 0):
        rows = _weighty_rows(weights[k], stop - start)
        if len(rows) * (size + 25) < (stop - start) * size:
            _add_moments_of(values, start, rows, coefficients[k], weights[k], lines, out[k])
            done[k] = True
    for at in range(start, stop, BLOCK):
        count, copied = min(BLOCK, stop - at), False
        for k in range(len(coefficients)):
            if done[k]:
                continue
            if not copied:
                copy_terms(values, at, count, coefficients.shape[2] - 1, lines)
                copied = True
            write_residuals(values, at, count, coefficients[k], lines)
            add_gram(lines, count, weights[k], at - start, out[k])
    mirror(out)
    return out


@kernel
def diagonal_moments(values: Array, start: int, stop: int, means: Array, weights: Array) -> Array:
    """K×(1+T)×2: for each component, Σ weight·z and Σ weight·z² with z = (1, outcomes - means)."""
    out = np.zeros((len(means), 1 + len(values), 2))
    for at in range(start, stop, 2 * BLOCK):
        for t in range(-1, len(values)):
            for k in range(len(means)):
                first = second = spread_strip(0.0)
                for r in range(at, min(at + 2 * BLOCK, stop), STRIP):
                    z = load_strip(values, (t, r)) - means[k, t, 0] if t >= 0 else spread_strip(1.0)
                    weighted = z * load_strip(weights, (k, r - start))
                    first += weighted
                    second += weighted * z
                out[k, 1 + t, 0] += total(first)
                out[k, 1 + t, 1] += total(second)
    return out
