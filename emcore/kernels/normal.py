"""Distances and moments of normal residuals. A Gaussian is the regression with no term but the intercept.

`values` holds P terms and then T outcomes; `coefficients` is K×T×(1+P), the intercept first.
A block of rows is worked on in `lines`: a line of ones, the terms, and one component's residuals.
"""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel
from emcore.kernels.products import add_gram, add_scaled, load_four, mirror
from emcore.kernels.simd import (
    BLOCK,
    REGISTER,
    STRIP,
    TILE,
    aligned,
    load_register,
    load_strip,
    load_tile,
    spread_register,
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
    if coefficients.shape[2] == 1 and whiteners.shape[2] == 1:
        # Independent columns need no residuals kept. Memory delivers eight at a time, end to end, fastest.
        for first in range(0, len(values), 8):
            last = min(first + 8, len(values))
            for r in range(0, stop - start, STRIP):
                for k in range(len(coefficients)):
                    norm = load_strip(out, (k, r)) if first else spread_strip(0.0)
                    for t in range(np.uint64(first), np.uint64(last)):
                        scale = whiteners[k, t, 0]
                        z = load_strip(values, (t, start + r)) * scale - coefficients[k, t, 0] * scale
                        norm += z * z
                    store(out, (k, r), norm * slope + offsets[k] if last == len(values) else norm)
        return
    lines = new_lines(values)
    for at in range(start, stop, BLOCK):
        count = min(BLOCK, stop - at)
        for k in range(len(coefficients)):
            write_residuals(values, at, count, coefficients[k], lines)
            write_norms(lines, count, whiteners[k], offsets[k], slope, out[k], at - start)


@inline
def _sift(weights: Array, count: int, rows: Array) -> int:
    """Lists the `rows` whose weight could show in a sum beside the largest, and returns their number."""
    found, largest = 0, 0.0
    for r in range(count):
        largest = weights[r] if weights[r] > largest else largest
    for r in range(count):
        rows[found] = r
        found += weights[r] > 1e-19 * largest
    return found


@inline
def _pack(source: Array, rows: Array, count: int, line: Array) -> None:
    """line[:count] = source[rows], and then zeros."""
    for r in range(len(rows)):
        line[r] = source[rows[r]]
    for r in range(len(rows), count):
        line[r] = 0.0


@kernel
def moments(values: Array, start: int, stop: int, coefficients: Array, weights: Array) -> Array:
    """For each component, Σ weight·z·zᵀ with z = (1, terms, residuals)."""
    lines, size, components = new_lines(values), len(values), len(coefficients)
    out, found = np.zeros((components, size + 1, size + 1)), np.zeros(components, np.int64)
    # A row's products cost about size / 25 times as much as packing it, so wide rows are worth sifting.
    rows = np.empty((components * (size >= 20), stop - start + 1), np.uint32)
    for k in range(components):
        found[k] = _sift(weights[k], stop - start, rows[k]) if len(rows) else stop - start
    packed, packed_weights = lines[1:], np.zeros((1, BLOCK))
    for first in range(0, stop - start, BLOCK):
        has_terms = False
        for k in range(components):
            is_sifted = found[k] * (size + 25) < (stop - start) * size
            count = min(BLOCK, stop - start - first)
            if is_sifted:
                if first >= found[k]:
                    continue
                chosen = rows[k, first : min(first + BLOCK, found[k])]
                count = -(-len(chosen) // STRIP) * STRIP
                _pack(weights[k], chosen, count, packed_weights[0])
                for j in range(size):
                    _pack(values[j, start:], chosen, count, packed[j])
            elif not has_terms:
                copy_terms(values, start + first, count, coefficients.shape[2] - 1, lines)
            has_terms = not is_sifted
            source, at = (packed, 0) if is_sifted else (values, start + first)
            write_residuals(source, at, count, coefficients[k], lines)
            own = packed_weights[0] if is_sifted else weights[k, first:]
            add_gram(lines, count, own, 0, out[k])
    mirror(out)
    return out


@kernel
def diagonal_moments(values: Array, start: int, stop: int, means: Array, weights: Array) -> Array:
    """K×(1+T)×2: for each component, Σ weight·z and Σ weight·z² with z = (1, outcomes - means).

    Four components share the residuals from the first one's mean, and their sums then move to their own.
    One that would lose more than three digits by that move begins the next four instead.
    """
    components, zero = len(means), spread_register(0.0)
    out, masses = np.zeros((components, 1 + len(values), 2)), np.zeros(components)
    for at in range(start, stop, 4 * BLOCK):
        end = min(at + 4 * BLOCK, stop)
        for k in range(components):
            mass = spread_strip(0.0)
            for r in range(at - start, end - start, STRIP):
                mass += load_strip(weights, (k, r))
            masses[k] = total(mass)
            out[k, 0, 0] = out[k, 0, 1] = out[k, 0, 0] + masses[k]
        for t in range(len(values)):
            k = 0
            while k < components:
                origin = means[k, t, 0]
                firsts = seconds = (zero, zero, zero, zero)
                for r in range(at, end, REGISTER):
                    z = load_register(values, (t, r)) - origin
                    four = load_four(weights, k, components - 1, r - start)
                    firsts, seconds = add_scaled(firsts, z, four), add_scaled(seconds, z * z, four)
                for c in range(min(4, components - k)):
                    first, second, shift = total(firsts[c]), total(seconds[c]), means[k, t, 0] - origin
                    moved_first = first - shift * masses[k]
                    moved_second = second - shift * (first + moved_first)
                    if c and not moved_second - 1e-3 * second >= 0:
                        break
                    out[k, 1 + t, 0] += moved_first
                    out[k, 1 + t, 1] += moved_second
                    k += 1
    return out
