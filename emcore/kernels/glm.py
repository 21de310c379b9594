"""What all generalised linear models share: structural zeros, and the sums of a Newton step.

A row's log-density depends on a few predictors: η, perhaps a dispersion, and last perhaps the logit ζ of a
structural zero. In its `derivatives`, [a, 0] is the score in predictor a, and [a, 1 + b] for b ≤ a is the
information, minus the second derivative in a and b. Each entry is components × slots.
"""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel
from emcore.kernels.elementary import exp, log, maximum
from emcore.kernels.normal import copy_terms
from emcore.kernels.products import mirror
from emcore.kernels.simd import (
    BLOCK,
    LANES,
    REGISTER,
    STRIP,
    TILE,
    Vector,
    aligned,
    if_less,
    load_register,
    load_strip,
    load_tile,
    spread_register,
    spread_strip,
    spread_tile,
    store,
    total,
)

_NEVER = -1e100
Three = tuple[Vector, Vector, Vector]


@inline
def _chances(logit: Vector) -> tuple[Vector, Vector, Vector]:
    """p, 1 - p, each to its last digit, and the greater of the two."""
    odds = exp(0.0 - maximum(logit, 0.0 - logit), -200.0)
    large = 1.0 / (1.0 + odds)
    return if_less(logit, 0.0, odds * large, large), if_less(logit, 0.0, large, odds * large), large


@kernel
def inflate(
    data: Array, start: int, discrete: bool, logits: Array, densities: Array, derivatives: Array
) -> None:
    """In place, from ln p(y) to ln(π·[y = 0] + (1 - π)·p(y)), and likewise any derivatives.

    Only a `discrete` p gives zeros itself.
    """
    last = len(derivatives) - 1
    for k in range(len(logits)):
        for r in range(0, logits.shape[1], TILE):
            y, logit, own = (
                load_tile(data, (0, start + r)),
                load_tile(logits, (k, r)),
                load_tile(densities, (k, r)),
            )
            zero = own if discrete else spread_tile(_NEVER)
            prior, rest, likelier_before = _chances(logit)
            structural, drawn, likelier = _chances(if_less(0.0, y, -250.0, logit - zero))
            top = if_less(0.0, y, own, maximum(zero, logit)) - maximum(logit, spread_tile(0.0))
            store(densities, (k, r), top + log(likelier_before / likelier))
            if last < 0:
                continue
            doubt = structural * drawn
            for a in range(last - 1, -1, -1):
                score = load_tile(derivatives, (a, 0, k, r))
                for b in range(a + 1):
                    lost = doubt * score * load_tile(derivatives, (b, 0, k, r))
                    store(
                        derivatives,
                        (a, 1 + b, k, r),
                        drawn * load_tile(derivatives, (a, 1 + b, k, r)) - lost,
                    )
                store(derivatives, (last, 1 + a, k, r), doubt * score)
                store(derivatives, (a, 0, k, r), drawn * score)
            store(derivatives, (last, 0, k, r), structural * rest - drawn * prior)
            store(derivatives, (last, 1 + last, k, r), prior * rest - doubt)


@inline
def _three(lines: Array, first: int, r: int) -> Three:
    return (
        load_register(lines, (first, r)),
        load_register(lines, (first + 1, r)),
        load_register(lines, (first + 2, r)),
    )


@inline
def _add_scaled(sums: Three, factor: Vector, three: Three) -> Three:
    return sums[0] + factor * three[0], sums[1] + factor * three[1], sums[2] + factor * three[2]


@inline
def _add_totals(out: Array, i: int, j: int, sums: Three) -> None:
    out[i, j] += total(sums[0])
    out[i, j + 1] += total(sums[1])
    out[i, j + 2] += total(sums[2])


@inline
def _add_band(left: Array, lines: Array, count: int, i: int, out: Array) -> None:
    """out[i + a, j] += Σᵣ left[a, r]·lines[j, r] for a < 3 and j ≤ i + a. Nine sums fit any registers."""
    zero = spread_register(0.0)
    for j in range(0, i, 3):
        s0 = s1 = s2 = (zero, zero, zero)
        for r in range(0, count, REGISTER):
            a, b = _three(left, 0, r), _three(lines, j, r)
            s0, s1, s2 = _add_scaled(s0, a[0], b), _add_scaled(s1, a[1], b), _add_scaled(s2, a[2], b)
        _add_totals(out, i, j, s0)
        _add_totals(out, i + 1, j, s1)
        _add_totals(out, i + 2, j, s2)
    s0 = s1 = s2 = (zero, zero, zero)
    for r in range(0, count, REGISTER):  # the sums above the diagonal are never read, and so left out
        a, b = _three(left, 0, r), _three(lines, i, r)
        s0, s1, s2 = _add_scaled(s0, a[0], b), _add_scaled(s1, a[1], b), _add_scaled(s2, a[2], b)
    out[i, i] += total(s0[0])
    out[i + 1, i] += total(s1[0])
    out[i + 1, i + 1] += total(s1[1])
    _add_totals(out, i + 2, i, s2)


@inline
def _weighted(values: Array, at: int, weights: Array, count: int, out: Array) -> None:
    """out = values[at:]·weights"""
    for r in range(0, count, STRIP):
        store(out, (r,), load_strip(values, (at + r,)) * load_strip(weights, (r,)))


@inline
def _dot(line: Array, weights: Array, count: int) -> float:
    sums = spread_strip(0.0)
    for r in range(0, count, STRIP):
        sums += load_strip(line, (r,)) * load_strip(weights, (r,))
    return total(sums)


@kernel
def newton_sums(
    values: Array, start: int, edges: Array, derivatives: Array, weights: Array
) -> tuple[Array, Array]:
    """Each component's information and gradient, summed over the weighted rows.

    Predictor a has the coefficients from edges[a] to edges[a + 1]: one alone, or an intercept and one for
    each line of `values`.
    """
    (components, slots), width = weights.shape, 1 + len(values)
    padded = (width + 3) // 3 * 3  # with room for the gradient, as one more line of the products
    information, gradient = np.zeros((components, edges[-1], edges[-1])), np.zeros((components, edges[-1]))
    grams = np.zeros((components, 3, padded, padded))  # of η with η, ζ with η, and ζ with ζ
    lines, left, own = aligned(padded, BLOCK + LANES), aligned(3, BLOCK + LANES), aligned(1, BLOCK)[0]
    for r in range(BLOCK):
        left[0, r] = left[1, r] = left[2, r] = 0.0
        for j in range(padded):
            lines[j, r] = j == 0
    for at in range(0, slots, BLOCK):
        count = min(BLOCK, slots - at)
        copy_terms(values, start + at, count, len(values), lines)
        for k in range(components):
            shares = weights[k, at:]
            for a in range(len(derivatives)):
                size = edges[a + 1] - edges[a]
                for b in range(-1 if size == 1 else 0, a + 1):
                    _weighted(derivatives[a, 1 + b, k], at, shares, count, own)
                    other = edges[b + 1] - edges[b] if b >= 0 else 1
                    if b < 0:
                        gradient[k, edges[a]] += _dot(lines[0], own, count)
                    elif size == 1 or other == 1:
                        for j in range(size * other):
                            row, column = edges[a] + j * (size > 1), edges[b] + j * (other > 1)
                            information[k, row, column] += _dot(lines[j], own, count)
                    else:
                        for i in range(0, padded, 3):
                            for j in range(i, min(i + 3, width)):
                                _weighted(lines[j], 0, own, count, left[j - i])
                            if i + 3 > width:
                                _weighted(derivatives[a, 0, k], at, shares, count, left[width - i])
                            _add_band(left, lines, count, i, grams[k, min(a, 1) + min(b, 1)])
    wide = 0 if width == 1 else 3 if len(edges) > 2 and edges[-1] - edges[-2] > 1 else 1
    for k in range(components):
        for place in range(wide):
            row, column = edges[-2] * (place > 0), edges[-2] * (place > 1)
            for i in range(width):
                gradient[k, row + i] = grams[k, place, width, i]
                for j in range(width):
                    information[k, row + i, column + j] = grams[k, place, max(i, j), min(i, j)]
    mirror(information)
    return information, gradient
