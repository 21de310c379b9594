"""Loops for the discrete families. `codes` (columns × slots) number the levels of all columns in one run."""

import math

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import kernel
from emcore.kernels.simd import LANES, aligned, load, spread, store


@kernel
def log_factorials(counts: Array) -> Array:
    """For each slot, Σ ln y! over the columns."""
    small, out = np.empty(min(256, counts.size)), np.zeros(counts.shape[1])
    for y in range(len(small)):
        small[y] = math.lgamma(y + 1.0)
    for j in range(len(counts)):
        for r in range(len(out)):
            y = counts[j, r]
            out[r] += small[int(y)] if y < len(small) else math.lgamma(y + 1.0)
    return out


@kernel
def large_count_density(counts: Array, start: int, rates: Array, out: Array) -> None:
    """For counts of any size, NaN where missing: ln p(y | λ) = ln p(y | y) - (y·ln(y / λ) - (y - λ))."""
    for r in range(out.shape[1]):
        for k in range(len(out)):
            out[k, r] = 0.0
        for j in range(len(counts)):
            y = counts[j, start + r]
            if np.isnan(y):
                continue
            if y < 1000:
                peak = y * math.log(max(y, 1.0)) - y - math.lgamma(y + 1.0)
            else:  # Stirling's series
                peak = -0.5 * math.log(2 * math.pi * y) - 1 / (12 * y) + 1 / (360 * y**3)
            for k in range(len(out)):
                rate = rates[k, j]
                ratio = math.log1p((y - rate) / rate) if 2 * y > rate else math.log(max(y, 1.0) / rate)
                out[k, r] += peak - (y * ratio - (y - rate))


@kernel
def look_up(codes: Array, start: int, table: Array, out: Array) -> None:
    """out[k, r] = Σⱼ table[codes[j, start + r], k]. The table's width is a multiple of LANES."""
    components, count = out.shape
    if len(codes) == 1:  # nothing to sum, so vectors across the components would only need turning
        for k in range(components):
            for r in range(np.uint64(count)):
                out[k, r] = table[codes[0, np.uint64(start) + r], k]
        return
    sums = aligned(count, LANES)
    for first in range(0, components, LANES):
        for r in range(count):
            value = spread(0.0)
            for j in range(len(codes)):
                value += load(table, (codes[j, np.uint64(start + r)], first))
            store(sums, (r, 0), value)
        for k in range(first, min(first + LANES, components)):
            for r in range(np.uint64(count)):
                out[k, r] = sums[r, np.uint64(k - first)]


@kernel
def tally(codes: Array, start: int, levels: int, weights: Array) -> Array:
    """components × levels: the weight of the rows that have each level."""
    components, count = weights.shape
    if len(codes) == 1:
        alone = np.zeros((components, levels))
        for k in range(components):
            for r in range(np.uint64(count)):
                alone[k, codes[0, np.uint64(start) + r]] += weights[k, r]
        return alone
    out, sums, turned = np.empty((components, levels)), aligned(levels, LANES), aligned(count, LANES)
    for first in range(0, components, LANES):
        last = min(first + LANES, components)
        for r in range(count):
            store(turned, (r, 0), spread(0.0))
            for k in range(np.uint64(first), np.uint64(last)):
                turned[r, k - np.uint64(first)] = weights[k, r]
        for level in range(levels):
            store(sums, (level, 0), spread(0.0))
        for r in range(count):
            weight = load(turned, (r, 0))
            for j in range(len(codes)):
                place = (codes[j, np.uint64(start + r)], 0)
                store(sums, place, load(sums, place) + weight)
        for k in range(first, last):
            for level in range(levels):
                out[k, level] = sums[level, k - first]
    return out
