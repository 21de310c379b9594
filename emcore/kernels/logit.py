"""A multinomial logit for each source: `coefficients` is sources × components × (1+P)."""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel
from emcore.kernels.elementary import exp, log, maximum
from emcore.kernels.normal import copy_terms, new_lines
from emcore.kernels.products import add_gram
from emcore.kernels.simd import BLOCK, STRIP, aligned, load_strip, spread_strip, store, total


@inline
def _softmax(coefficients: Array, values: Array, at: int, count: int, logs: Array, shares: Array) -> None:
    """One source's log-probabilities and probabilities, components × rows, for a block."""
    components, terms = coefficients.shape
    for r in range(0, count, STRIP):
        top = spread_strip(-1e308)
        for k in range(components):
            score = spread_strip(coefficients[k, 0])
            for j in range(1, terms):
                score += coefficients[k, j] * load_strip(values, (j - 1, at + r))
            store(logs, (k, r), score)
            top = maximum(score, top)
        row_sum = spread_strip(0.0)
        for k in range(components):
            term = exp(load_strip(logs, (k, r)) - top, -600.0)
            store(shares, (k, r), term)
            row_sum += term
        inverse, log_sum = 1.0 / row_sum, log(row_sum)
        for k in range(components):
            store(shares, (k, r), load_strip(shares, (k, r)) * inverse)
            store(logs, (k, r), load_strip(logs, (k, r)) - top - log_sum)


@kernel
def log_softmax(coefficients: Array, values: Array, start: int, as_logs: bool, out: Array) -> None:
    """Fill `out`, sources × components × slots, with probabilities or their logs."""
    sources, components, slots = out.shape
    logs, shares = aligned(components, BLOCK), aligned(components, BLOCK)
    chosen = logs if as_logs else shares
    for at in range(0, slots, BLOCK):
        count = min(BLOCK, slots - at)
        for source in range(sources):
            _softmax(coefficients[source], values, start + at, count, logs, shares)
            for k in range(components):
                for r in range(0, count, STRIP):
                    store(out, (source, k, at + r), load_strip(chosen, (k, r)))


@kernel
def logit_terms(coefficients: Array, values: Array, start: int, targets: Array) -> tuple[Array, Array]:
    """For each source: the gradient of Σ target·ln p, and the information of all components but the first."""
    sources, components, slots = targets.shape
    terms, free, gradient = coefficients.shape[2], components - 1, np.zeros(coefficients.shape)
    blocks = np.zeros((sources, free, free, terms, terms))
    logs, shares, lines = aligned(components, BLOCK), aligned(components, BLOCK), new_lines(values)
    masses, weights = np.empty(BLOCK), np.empty(BLOCK)
    for at in range(0, slots, BLOCK):
        count = min(BLOCK, slots - at)
        copy_terms(values, start + at, count, terms - 1, lines)
        for source in range(sources):
            _softmax(coefficients[source], values, start + at, count, logs, shares)
            for r in range(0, count, STRIP):
                mass = spread_strip(0.0)
                for k in range(components):
                    mass += load_strip(targets, (source, k, at + r))
                store(masses, (r,), mass)
            for a in range(1, free + 1):
                for j in range(terms):
                    slope = spread_strip(0.0)
                    for r in range(0, count, STRIP):
                        expected = load_strip(masses, (r,)) * load_strip(shares, (a, r))
                        slope += (load_strip(targets, (source, a, at + r)) - expected) * load_strip(
                            lines, (j, r)
                        )
                    gradient[source, a, j] += total(slope)
                for b in range(1, a + 1):
                    for r in range(0, count, STRIP):
                        own = load_strip(masses, (r,)) * load_strip(shares, (a, r))
                        store(weights, (r,), own * ((1.0 if a == b else 0.0) - load_strip(shares, (b, r))))
                    add_gram(lines, count, weights, 0, blocks[source, a - 1, b - 1])
    information = np.empty((sources, free * terms, free * terms))
    for source in range(sources):
        for row in range(free * terms):
            for column in range(free * terms):
                a, i, b, j = row // terms, row % terms, column // terms, column % terms
                information[source, row, column] = blocks[source, max(a, b), min(a, b), max(i, j), min(i, j)]
    return gradient, information
