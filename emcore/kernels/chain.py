"""Scaled forward-backward, on LANES stretches of a chunk side by side.

Slot `step·LANES + lane` holds row `step` of stretch `lane`. A stretch starts from a guess, and is then run
again from its neighbour's true end until it agrees with its former self. A chain forgets its start, so that
takes a few dozen steps; one that never forgets takes up to LANES passes, and is exact all the same.

`links[slot]` is 1 where a row follows the one before it, and 0 where a series starts. `transition` is
K×K, or K×K×slots where it varies. All other arrays are components × slots.
"""

from typing import Any

import numpy as np
from numba.extending import overload

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel
from emcore.kernels.elementary import exp, log, maximum
from emcore.kernels.simd import LANES, Vector, aligned, any_less, if_less, load, spread, store, total

_AGREEMENT = 1e-13
_UNREACHABLE = 1e-290


def _step(transition: Array, source: int, to: int, slot: int) -> Any:
    """transition[source, to] for the LANES rows at `slot`."""


@overload(_step, jit_options={"forceinline": True}, strict=False)
def _compiled_step(transition: Any, source: int, to: int, slot: int) -> Any:
    if transition.ndim == 2:
        return lambda transition, source, to, slot: transition[source, to]
    return lambda transition, source, to, slot: load(transition, (source, to, slot))


@inline
def _disagreement(new: Vector, old: Vector) -> Vector:
    """Positive where two values differ by more than their rounding."""
    return maximum(new - old, old - new) - _AGREEMENT * old - _UNREACHABLE


@inline
def _weigh_reachable(densities: Array, slot: int, priors: Array, evidence: Array) -> tuple[Vector, Vector]:
    """Scale densities by the largest prior·density, for when the densest state is all but unreachable."""
    top = spread(-1e308)
    for k in range(len(priors)):
        prior = load(priors, (k, 0))
        top = maximum(if_less(0.0, prior, log(prior) + load(densities, (k, slot)), -1e308), top)
    scale = spread(0.0)
    for k in range(len(priors)):
        prior = load(priors, (k, 0))
        density = if_less(0.0, prior, exp(load(densities, (k, slot)) - top, -708.0), 0.0)
        store(evidence, (k, slot), density)
        scale += prior * density
    return top, scale


@kernel
def forward(
    densities: Array,
    transition: Array,
    initial: Array,
    links: Array,
    entry: Array,
    again: bool,
    filtered: Array,
    evidence: Array,
    log_terms: Array,
) -> None:
    """Filter a chunk from `entry`, the filtered probabilities before it; `again` mends an earlier pass.

    `filtered` has LANES more slots at its front, for the row before each stretch. `evidence` is each
    state's density over the row's predictive density, and `log_terms` the log of the latter.
    """
    components, slots = densities.shape
    priors = aligned(components, LANES)
    for _ in range(LANES + 1):
        for k in range(components):
            filtered[k, 0] = entry[k]
            for lane in range(1, LANES):
                filtered[k, lane] = filtered[k, slots + lane - 1] if again else 1.0 / components
        for slot in range(0, slots, LANES):
            top, scale, link = spread(-1e308), spread(0.0), load(links, (slot,))
            for k in range(components):
                top = maximum(load(densities, (k, slot)), top)
            for k in range(components):
                prior = spread(0.0)
                for source in range(components):
                    prior += load(filtered, (source, slot)) * _step(transition, source, k, slot)
                prior = if_less(0.0, link, prior, initial[k])
                prior = if_less(prior, _UNREACHABLE, 0.0, prior)
                density = exp(load(densities, (k, slot)) - top, -708.0)
                store(priors, (k, 0), prior)
                store(evidence, (k, slot), if_less(0.0, prior, density, 0.0))
                scale += prior * density
            if any_less(scale, 1e-100):
                top, scale = _weigh_reachable(densities, slot, priors, evidence)
            store(log_terms, (slot,), log(scale) + top)
            inverse, change = 1.0 / scale, spread(0.0)
            for k in range(components):
                ratio = load(evidence, (k, slot)) * inverse
                posterior = ratio * load(priors, (k, 0))
                if again:
                    change = maximum(_disagreement(posterior, load(filtered, (k, slot + LANES))), change)
                store(evidence, (k, slot), ratio)
                store(filtered, (k, slot + LANES), posterior)
            if again and not any_less(0.0, change):
                return
        again = True


@kernel
def backward(
    transition: Array,
    links: Array,
    filtered: Array,
    evidence: Array,
    entry: Array,
    again: bool,
    messages: Array,
    exits: Array,
) -> None:
    """messages = smoothed / filtered, from the `entry` message of the next chunk.

    `exits` (components × LANES) gets the message of each stretch to the row before it.
    """
    components, slots = messages.shape
    ratios = aligned(components, LANES)
    for _ in range(LANES + 1):
        for k in range(components):
            messages[k, slots - 1] = entry[k]
            for lane in range(1, LANES):
                messages[k, slots - LANES + lane - 1] = exits[k, lane] if again else 1.0
        for slot in range(slots - LANES, -1, -LANES):
            scale, change, link = spread(0.0), spread(0.0), load(links, (slot,))
            for k in range(components):
                message = load(messages, (k, slot))
                scale += message * load(filtered, (k, slot + LANES))
                store(ratios, (k, 0), message * load(evidence, (k, slot)))
            inverse = 1.0 / scale  # 1 but for rounding, which would otherwise never be forgotten
            for k in range(components):
                message = spread(0.0)
                for to in range(components):
                    message += load(ratios, (to, 0)) * _step(transition, k, to, slot)
                message = if_less(0.0, link, message * inverse, 1.0)
                if slot == 0:
                    store(exits, (k, 0), message)
                    continue
                if again:
                    change = maximum(_disagreement(message, load(messages, (k, slot - LANES))), change)
                store(messages, (k, slot - LANES), message)
            if again and slot > 0 and not any_less(0.0, change):
                return
        again = True


@kernel
def smooth(
    links: Array,
    openings: Array,
    weights: Array,
    filtered: Array,
    log_terms: Array,
    evidence: Array,
    messages: Array,
) -> tuple[float, Array]:
    """In place: `messages` become weight·smoothed, and `evidence` the factor that makes a step's posterior,
    ξ[source, to] = filtered before[source] · transition[source, to] · evidence[to].

    Returns the log-likelihood, and the summed posterior of the rows where `openings` is 1.
    """
    components, slots = messages.shape
    first = np.empty(components)
    for k in range(components):
        opening = spread(0.0)
        for slot in range(0, slots, LANES):
            message = load(messages, (k, slot))
            posterior = message * load(filtered, (k, slot + LANES))
            opening += posterior * load(openings, (slot,))
            store(evidence, (k, slot), load(evidence, (k, slot)) * message * load(links, (slot,)))
            store(messages, (k, slot), if_less(posterior, 1e-100, 0.0, posterior * load(weights, (slot,))))
        first[k] = total(opening)
    log_likelihood = spread(0.0)
    for slot in range(0, slots, LANES):
        log_likelihood += load(log_terms, (slot,)) * load(weights, (slot,))
    return total(log_likelihood), first
