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
from emcore.kernels.simd import BLOCK, STRIP, Vector, aligned, if_less, load_strip, spread_strip, store, total

_NEVER = -1e100


@inline
def _lesser_odds(logit: Vector) -> Vector:
    return exp(0.0 - maximum(logit, 0.0 - logit), -200.0)


@inline
def _chances(logit: Vector) -> tuple[Vector, Vector]:
    """p and 1 - p, each to its last digit."""
    odds = _lesser_odds(logit)
    large = 1.0 / (1.0 + odds)
    return if_less(logit, 0.0, odds * large, large), if_less(logit, 0.0, large, odds * large)


@kernel
def inflate_density(data: Array, start: int, discrete: bool, logits: Array, densities: Array) -> None:
    """In place, from ln p(y) to ln(π·[y = 0] + (1 - π)·p(y)). Only a `discrete` p gives zeros itself."""
    for k in range(len(logits)):
        for r in range(0, logits.shape[1], STRIP):
            y, logit, own = (
                load_strip(data, (0, start + r)),
                load_strip(logits, (k, r)),
                load_strip(densities, (k, r)),
            )
            zero = own if discrete else spread_strip(_NEVER)
            top = if_less(0.0, y, own, maximum(zero, logit)) - maximum(logit, spread_strip(0.0))
            rest = (1.0 + if_less(0.0, y, 0.0, _lesser_odds(logit - zero))) / (1.0 + _lesser_odds(logit))
            store(densities, (k, r), top + log(rest))


@kernel
def inflate_derivatives(
    data: Array, start: int, discrete: bool, logits: Array, densities: Array, derivatives: Array
) -> None:
    """In place, from those of ln p(y), whose values are the `densities`, to those with structural zeros."""
    last = len(derivatives) - 1
    for k in range(len(logits)):
        for r in range(0, logits.shape[1], STRIP):
            y, logit = load_strip(data, (0, start + r)), load_strip(logits, (k, r))
            zero = load_strip(densities, (k, r)) if discrete else spread_strip(_NEVER)
            prior, rest = _chances(logit)
            structural, drawn = _chances(if_less(0.0, y, _NEVER, logit - zero))
            doubt = structural * drawn
            for a in range(last - 1, -1, -1):
                score = load_strip(derivatives, (a, 0, k, r))
                for b in range(a + 1):
                    lost = doubt * score * load_strip(derivatives, (b, 0, k, r))
                    store(
                        derivatives,
                        (a, 1 + b, k, r),
                        drawn * load_strip(derivatives, (a, 1 + b, k, r)) - lost,
                    )
                store(derivatives, (last, 1 + a, k, r), doubt * score)
                store(derivatives, (a, 0, k, r), drawn * score)
            store(derivatives, (last, 0, k, r), structural * rest - drawn * prior)
            store(derivatives, (last, 1 + last, k, r), prior * rest - doubt)


@inline
def _dot(lines: Array, j: int, weights: Array, count: int) -> float:
    sums = spread_strip(0.0)
    for r in range(0, count, STRIP):
        sums += load_strip(lines, (j, r)) * load_strip(weights, (r,))
    return total(sums)


@kernel
def newton_sums(
    values: Array, start: int, edges: Array, derivatives: Array, weights: Array
) -> tuple[Array, Array]:
    """Each component's information and gradient, summed over the weighted rows.

    Predictor a has the coefficients from edges[a] to edges[a + 1]: one alone, or an intercept and one for
    each line of `values`.
    """
    components, slots = weights.shape
    information, gradient = np.zeros((components, edges[-1], edges[-1])), np.zeros((components, edges[-1]))
    lines, own, width = new_lines(values), aligned(1, BLOCK)[0], 1 + len(values)
    grams = np.zeros((components, 3, width, width))  # of η with η, ζ with η, and ζ with ζ
    for at in range(0, slots, BLOCK):
        count = min(BLOCK, slots - at)
        copy_terms(values, start + at, count, len(values), lines)
        for k in range(components):
            for a in range(len(derivatives)):
                size = edges[a + 1] - edges[a]
                for b in range(-1, a + 1):
                    for r in range(0, count, STRIP):
                        value = load_strip(derivatives, (a, 1 + b, k, at + r)) * load_strip(
                            weights, (k, at + r)
                        )
                        store(own, (r,), value)
                    other = edges[b + 1] - edges[b] if b >= 0 else 1
                    if size > 1 and other > 1:
                        add_gram(lines, count, own, 0, grams[k, min(a, 1) + min(b, 1)])
                        continue
                    for j in range(size * other):
                        if b < 0:
                            gradient[k, edges[a] + j] += _dot(lines, j, own, count)
                        else:
                            row, column = edges[a] + j * (size > 1), edges[b] + j * (other > 1)
                            information[k, row, column] += _dot(lines, j, own, count)
    for k in range(components):
        for place in range(3 if edges[-1] - edges[-2] > 1 and len(edges) > 2 else 1):
            row, column = edges[-2] * (place > 0), edges[-2] * (place > 1)
            for i in range(width):
                for j in range(width):
                    information[k, row + i, column + j] += grams[k, place, max(i, j), min(i, j)]
    mirror(information)
    return information, gradient
