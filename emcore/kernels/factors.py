"""The E-step of factor analysis, x = μ + Λ·f + ε, at a cost that is linear in the number of columns.

Given a row's observed cells, its factors f have the covariance V = (I + ΛᵀΨ⁻¹Λ)⁻¹ and the mean
z = V·ΛᵀΨ⁻¹·(x - μ). With e = x - μ - Λ·z, its squared distance is eᵀΨ⁻¹e + zᵀz, in which nothing cancels.
"""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel
from emcore.kernels.elementary import log
from emcore.kernels.products import cross
from emcore.kernels.simd import BLOCK, STRIP, Vector, aligned, if_less, load_strip, spread_strip, store, total


@inline
def _invert(present: Array, r: int, loadings: Array, precisions: Array, offsets: Array, v: Array) -> Vector:
    """Fills v (q² × a strip) with V, by Gauss-Jordan elimination. Returns the log-density at the mean."""
    columns, q = loadings.shape
    peak = spread_strip(0.0)
    for d in range(columns):
        peak += offsets[d] * load_strip(present, (d, r))
    for i in range(q):
        for j in range(i + 1):
            entry = spread_strip(1.0 if i == j else 0.0)
            for d in range(columns):
                entry += loadings[d, i] * loadings[d, j] * precisions[d] * load_strip(present, (d, r))
            store(v, (i * q + j, 0), entry)
            store(v, (j * q + i, 0), entry)
    for p in range(q):
        pivot = load_strip(v, (p * q + p, 0))
        peak -= 0.5 * log(pivot)
        store(v, (p * q + p, 0), spread_strip(1.0))
        for j in range(q):
            store(v, (p * q + j, 0), load_strip(v, (p * q + j, 0)) / pivot)
        for i in range(q):
            if i != p:
                multiple = load_strip(v, (i * q + p, 0))
                store(v, (i * q + p, 0), spread_strip(0.0))
                for j in range(q):
                    entry = load_strip(v, (i * q + j, 0)) - multiple * load_strip(v, (p * q + j, 0))
                    store(v, (i * q + j, 0), entry)
    return peak


@inline
def _explain(lines: Array, present: Array, r: int, loadings: Array, precisions: Array, v: Array) -> Vector:
    """Turns x - μ, in the first lines, into e, and puts z after the ones. Returns the squared distance."""
    columns, q = loadings.shape
    first, distance = columns + 1, spread_strip(0.0)
    for j in range(q):
        pull = spread_strip(0.0)
        for d in range(columns):
            pull += loadings[d, j] * precisions[d] * load_strip(lines, (d, r))
        store(v, (q * q + j, 0), pull)
    for i in range(q):
        z = spread_strip(0.0)
        for j in range(q):
            z += load_strip(v, (i * q + j, 0)) * load_strip(v, (q * q + j, 0))
        store(lines, (first + i, r), z)
        distance += z * z
    for d in range(columns):
        e = load_strip(lines, (d, r))
        for j in range(q):
            e -= loadings[d, j] * load_strip(lines, (first + j, r))
        if present.shape[1] > STRIP:
            e *= load_strip(present, (d, r))
        store(lines, (d, r), e)
        distance += precisions[d] * e * e
    return distance


@kernel
def factor_pass(
    values: Array,
    start: int,
    gappy: bool,
    means: Array,
    loadings: Array,
    precisions: Array,
    offsets: Array,
    out: Array,
    collecting: bool,
) -> tuple[Array, Array, Array]:
    """Fills `out` with the log-densities: K × slots. With K·(1 + q) lines, each is followed by its z.

    When `collecting`, `out` holds weights instead, and for each component it returns the weighted sums of
      - (1, z) times (e, 1, z),
      - e², and
      - (1, V) times (whether each cell is present, 1), or only times 1 unless the values are `gappy`.
    """
    components, columns, q = loadings.shape
    count, each, seen = out.shape[1], len(out) // components, columns + 1 if gappy else 1
    moments, squares = np.zeros((components, 1 + q, columns + 1 + q)), np.zeros((components, columns))
    doubts = np.zeros((components, 1 + q * q, seen))
    width = min(BLOCK, count) + STRIP
    lines, present = aligned(columns + 1 + q, width), aligned(columns + 1, width if gappy else STRIP)
    v, by_score, by_doubt = aligned(q * q + q, STRIP), aligned(1 + q, width), aligned(1 + q * q, width)
    lines[columns], present[:] = 1.0, 1.0
    for k in range(components):
        peak = _invert(present, 0, loadings[k], precisions[k], offsets[k], v)
        for first in range(0, count, BLOCK):
            size = min(BLOCK, count - first)
            for r in range(0, size, STRIP):
                for d in range(columns):
                    x = load_strip(values, (d, start + first + r))
                    store(lines, (d, r), if_less(-np.inf, x, x - means[k, d], 0.0))
                    if gappy:
                        store(present, (d, r), if_less(-np.inf, x, 1.0, 0.0))
                if gappy:
                    peak = _invert(present, r, loadings[k], precisions[k], offsets[k], v)
                distance = _explain(lines, present, r, loadings[k], precisions[k], v)
                if not collecting:
                    store(out, (k * each, first + r), peak - 0.5 * distance)
                    for j in range(1, each):
                        store(out, (k * each + j, first + r), load_strip(lines, (columns + j, r)))
                    continue
                weight = load_strip(out, (k, first + r))
                for j in range(1 + q):
                    store(by_score, (j, r), weight * load_strip(lines, (columns + j, r)))
                store(by_doubt, (0, r), weight)
                for j in range(q * q):
                    store(by_doubt, (1 + j, r), weight * load_strip(v, (j, 0)))
            if collecting:
                _add(cross(by_score, lines, 0, size), moments[k])
                _add(cross(by_doubt, present if gappy else lines[columns : columns + 1], 0, size), doubts[k])
                for d in range(columns):
                    square = spread_strip(0.0)
                    for r in range(0, size, STRIP):
                        e = load_strip(lines, (d, r))
                        square += load_strip(by_score, (0, r)) * e * e
                    squares[k, d] += total(square)
    return moments, squares, doubts


@inline
def _add(part: Array, whole: Array) -> None:
    for i in range(part.shape[0]):
        for j in range(part.shape[1]):
            whole[i, j] += part[i, j]
