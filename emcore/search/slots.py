"""Which of a start's clusters becomes which component, where `labels` or `fixed` tell components apart."""

from functools import cache

import numpy as np
import scipy

from emcore.arrays import Array, Parameters
from emcore.data.rows import Chunk, Rows
from emcore.kernels.simd import aligned
from emcore.model.model import Model
from emcore.parameters.held import HeldProbabilities
from emcore.search.starts import Start

_LEAST_PROBABILITY = 1e-6
"""What a step that is fixed at 0 counts as, since a start's clusters are not exact."""


def placed_by_labels(model: Model, start: Start) -> Start:
    """With each cluster where most of its labels are, and then all labelled rows in their own component."""
    if not model.rows.levels:
        return start
    lines, near, is_placed = start
    if not is_placed:
        order = _best_order(_agreement(model.rows, lines))
        lines, near = lines[order], near and model.emission_part(near, order)
    return Start(model.rows.with_labels(lines), near, is_placed)


def _agreement(rows: Rows, lines: Array) -> Array:
    """components × clusters: the weight of the cluster's rows that are labelled as the component."""
    return np.transpose([np.bincount(rows.known_slots + 1, own, len(lines) + 1)[1:] for own in lines])


def _best_order(scores: Array) -> Array:
    """For each component its cluster, from scores by component and cluster."""
    return scipy.optimize.linear_sum_assignment(scores, maximize=True)[1]


def placed_by_fixed(model: Model, start: Start, free: Parameters) -> Parameters:
    """From the parameters that the start gives with nothing fixed: with each cluster where the fixed entries
    cost it least, and with those entries. Labelled components stay where they are."""
    lines, first, order = start.responsibilities, model.rows.levels, np.arange(model.components)
    if not start.is_placed and len(set(model.kinds[first:])) > 1:
        fits = _fits(model, lines, free)
        order[first:] = first + _best_order(fits[first:, first:])
        order = _suited_to_switching(model, order, fits, lines.sum(axis=1), free)
    return model.settled(model.blocks.reordered(free, order), lines[order])


def _fits(model: Model, lines: Array, free: Parameters) -> Array:
    """components × clusters: the log-density of the cluster's rows, with that component's fixed entries."""
    components, emission = np.arange(model.components), model.emission
    fits = np.zeros((model.components, model.components))
    for shift in components if emission.held else ():
        order = np.roll(components, shift)
        prepared = emission.prepare(model.imposed(model.emission_part(free, order)))

        by_state = emission.by_state(lines[order])

        def total(chunk: Chunk, prepared: object = prepared, by_state: Array = by_state) -> Array:
            emission.log_density(prepared, chunk, densities := aligned(len(by_state), chunk.size))
            return np.einsum("kn,kn->k", densities, by_state[:, chunk.span])

        fits[components, order] = model.states.by_component(model.rows.reduce(total))
    return np.fmax(fits, -1e100)


def _suited_to_switching(model: Model, order: Array, fits: Array, sizes: Array, free: Parameters) -> Array:
    """Fixed transitions concern pairs of components, so the order is improved a change at a time."""
    held = {name: own for name, own in model.regime.held.items() if isinstance(own, HeldProbabilities)}

    def scores(orders: Array) -> Array:
        total = fits[np.arange(len(order)), orders].sum(axis=1)
        for name, own in held.items():
            if own.mask.ndim == 1:
                shares = free[name][orders]
                counts = shares * sizes.sum()
            else:
                shares = free[name][orders[:, :, None], orders[:, None, :]]
                counts = shares * sizes[orders][:, :, None]
            logs = np.log(np.maximum(own.imposed(shares), _LEAST_PROBABILITY))
            total += (counts * logs).reshape(len(orders), -1).sum(axis=1)
        return total

    for _ in range(len(order) if held else 0):
        orders = order[_changes(model.rows.levels, len(order))]
        if not (best := scores(orders).argmax()):
            break
        order = orders[best]
    return order


@cache
def _changes(first: int, components: int) -> Array:
    """Orders of the components from `first` on: as they are, with two swapped, and with a stretch rotated."""
    same = list(range(components))
    orders = [same]
    for i in range(first, components):
        for j in range(i + 1, min(i + 8, components)):
            before, a, between, b, after = same[:i], [i], same[i + 1 : j], [j], same[j + 1 :]
            orders += [before + own + after for own in (b + between + a, between + b + a, b + a + between)]
    return np.array(orders)
