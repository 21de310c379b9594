"""What all generalised linear models share: structural zeros, and the sums of a Newton step.

A row's log-density depends on a few predictors: η, perhaps a dispersion, and last perhaps the logit ζ of a
structural zero. In its `derivatives`, [a, 0] is the score in predictor a, and [a, 1 + b] for b ≤ a is the
information, minus the second derivative in a and b. Each entry is components × slots.
"""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel
from emcore.kernels.elementary import exp, log, maximum
from emcore.kernels.normal import copy_terms, new_lines
from emcore.kernels.products import add_gram, mirror
from emcore.kernels.simd import (
    BLOCK,
    STRIP,
    TILE,
    Vector,
    aligned,
    if_less,
    load_strip,
    load_tile,
    spread_strip,
    spread_tile,
    store,
    total,
)

_NEVER = -1e100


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
    information, gradient = np.zeros((components, edges[-1], edges[-1])), np.zeros((components, edges[-1]))
    grams = np.zeros((components, 3, width, width))  # of η with η, ζ with η, and ζ with ζ
    lines, own = new_lines(values), aligned(1, BLOCK)[0]
    for at in range(0, slots, BLOCK):
        count = min(BLOCK, slots - at)
        copy_terms(values, start + at, count, len(values), lines)
        for k in range(components):
            shares = weights[k, at:]
            for a in range(len(derivatives)):
                size = edges[a + 1] - edges[a]
                for b in range(-1, a + 1):
                    _weighted(derivatives[a, 1 + b, k], at, shares, count, own)
                    other = edges[b + 1] - edges[b] if b >= 0 else 1
                    if b < 0:
                        for j in range(size):
                            gradient[k, edges[a] + j] += _dot(lines[j], own, count)
                    elif size == 1 or other == 1:
                        for j in range(size * other):
                            row, column = edges[a] + j * (size > 1), edges[b] + j * (other > 1)
                            information[k, row, column] += _dot(lines[j], own, count)
                    else:
                        add_gram(lines, count, own, 0, grams[k, min(a, 1) + min(b, 1)])
    wide = 0 if width == 1 else 3 if len(edges) > 2 and edges[-1] - edges[-2] > 1 else 1
    for k in range(components):
        for place in range(wide):
            row, column = edges[-2] * (place > 0), edges[-2] * (place > 1)
            for i in range(width):
                for j in range(width):
                    information[k, row + i, column + j] = grams[k, place, max(i, j), min(i, j)]
    mirror(information)
    return information, gradient
