"""Matrix products in which one side is a stretch of the data's rows."""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel
from emcore.kernels.simd import (
    LANES,
    REGISTER,
    STRIP,
    Vector,
    load_register,
    load_strip,
    spread_register,
    spread_strip,
    store,
    total,
)

Four = tuple[Vector, Vector, Vector, Vector]
_BAND = 4 if REGISTER == LANES else 2
"""A tile of sums has this many rows of four. It must fit in the registers: 32 with AVX-512, and else 16."""


@inline
def load_four(matrix: Array, first: int, last: int, at: int) -> Four:
    """Four lines of `matrix` from `first` on. Those past `last` repeat it, and are thrown away later."""
    return (
        load_register(matrix, (first, at)),
        load_register(matrix, (min(first + 1, last), at)),
        load_register(matrix, (min(first + 2, last), at)),
        load_register(matrix, (min(first + 3, last), at)),
    )


@inline
def add_scaled(sums: Four, factor: Vector, four: Four) -> Four:
    return (
        sums[0] + factor * four[0],
        sums[1] + factor * four[1],
        sums[2] + factor * four[2],
        sums[3] + factor * four[3],
    )


@inline
def _add_totals(out: Array, i: int, j: int, last: int, sums: Four) -> None:
    """out[i, j + c] += the total of sums[c], as far as column `last`."""
    if i < out.shape[0]:
        out[i, j] += total(sums[0])
        if j + 1 <= last:
            out[i, j + 1] += total(sums[1])
        if j + 2 <= last:
            out[i, j + 2] += total(sums[2])
        if j + 3 <= last:
            out[i, j + 3] += total(sums[3])


@inline
def _add_band(out: Array, i: int, j: int, last: int, sums: tuple[Four, Four, Four, Four]) -> None:
    _add_totals(out, i, j, last, sums[0])
    _add_totals(out, i + 1, j, last, sums[1])
    if _BAND > 2:  # sums that are never read are left out by the compiler
        _add_totals(out, i + 2, j, last, sums[2])
        _add_totals(out, i + 3, j, last, sums[3])


@inline
def add_gram(lines: Array, count: int, weights: Array, at: int, out: Array) -> None:
    """out[i, j] += Σᵣ weights[at + r]·lines[i, r]·lines[j, r] over r < count, for j ≤ i."""
    last = out.shape[0] - 1
    zero = spread_register(0.0)
    for i in range(4, last + 1, _BAND):
        for j in range(0, i - 3, 4):
            s0 = s1 = s2 = s3 = (zero, zero, zero, zero)
            for r in range(0, count, REGISTER):
                w = load_register(weights, (at + r,))
                a, b = load_four(lines, i, last, r), load_four(lines, j, last, r)
                s0, s1 = add_scaled(s0, w * a[0], b), add_scaled(s1, w * a[1], b)
                s2, s3 = add_scaled(s2, w * a[2], b), add_scaled(s3, w * a[3], b)
            _add_band(out, i, j, last, (s0, s1, s2, s3))
    for i in range(0, last + 1, 4):  # on the diagonal, where only ten sums of sixteen are read
        s0 = s1 = s2 = s3 = (zero, zero, zero, zero)
        for r in range(0, count, REGISTER):
            w, a = load_register(weights, (at + r,)), load_four(lines, i, last, r)
            s0, s1 = add_scaled(s0, w * a[0], a), add_scaled(s1, w * a[1], a)
            s2, s3 = add_scaled(s2, w * a[2], a), add_scaled(s3, w * a[3], a)
        _add_totals(out, i, i, i, s0)
        _add_totals(out, i + 1, i, i + 1, s1)
        _add_totals(out, i + 2, i, i + 2, s2)
        _add_totals(out, i + 3, i, i + 3, s3)


@inline
def mirror(matrices: Array) -> None:
    """Copy each lower triangle into the upper one."""
    for k in range(matrices.shape[0]):
        for i in range(matrices.shape[1]):
            for j in range(i):
                matrices[k, j, i] = matrices[k, i, j]


@kernel
def cross(left: Array, right: Array, start: int, stop: int) -> Array:
    """left[:, : stop - start] @ right[:, start:stop].T"""
    out = np.zeros((left.shape[0], right.shape[0]))
    last_left, last_right = left.shape[0] - 1, right.shape[0] - 1
    zero = spread_register(0.0)
    for j in range(0, last_right + 1, 4):
        for i in range(0, last_left + 1, _BAND):
            s0 = s1 = s2 = s3 = (zero, zero, zero, zero)
            for r in range(0, stop - start, REGISTER):
                a, b = load_four(left, i, last_left, r), load_four(right, j, last_right, start + r)
                s0, s1 = add_scaled(s0, a[0], b), add_scaled(s1, a[1], b)
                s2, s3 = add_scaled(s2, a[2], b), add_scaled(s3, a[3], b)
            _add_band(out, i, j, last_right, (s0, s1, s2, s3))
    return out


@kernel
def affine(coefficients: Array, values: Array, start: int, stop: int, out: Array) -> None:
    """out = coefficients[:, :1] + coefficients[:, 1:] @ the first lines of values[:, start:stop]

    It takes eight columns at a time from end to end, which is the order that memory delivers fastest.
    """
    terms = coefficients.shape[1] - 1
    for first in range(0, max(terms, 1), 8):
        for r in range(0, stop - start, STRIP):
            for k in range(coefficients.shape[0]):
                value = load_strip(out, (k, r)) if first else spread_strip(coefficients[k, 0])
                for j in range(first, min(first + 8, terms)):
                    value += coefficients[k, 1 + j] * load_strip(values, (j, start + r))
                store(out, (k, r), value)
