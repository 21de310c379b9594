"""Crossing two optima. With many components, each optimum has some of them right that the other has not."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from emcore.arrays import Array
from emcore.model.model import Model
from emcore.parameters.groups import joined
from emcore.search.geometry import Random
from emcore.search.optima import Optimum
from emcore.search.starts import Entry, Start

_ALIKE = 0.9
"""The cosine between two components' responsibilities, from which they are one and the same."""


def _exchange(own: Array, other: Array, rng: Random) -> tuple[Array, Array]:
    """Some components of `own` to keep, and as many of `other` as make up for the rest."""
    norms = np.sqrt(np.outer((own * own).sum(axis=1), (other * other).sum(axis=1)))
    overlap = own @ other.T / (norms + 1e-100)
    novelty, rarity = (np.maximum(_ALIKE - overlap.max(axis=axis), 0.003) for axis in (0, 1))
    count = min(rng.geometric(0.5), len(own) - 1)
    taken = rng.choice(len(other), count, replace=False, p=novelty / novelty.sum())
    if rng.random() < 0.5:  # those that the new ones would replace
        rarity = rarity * (overlap[:, taken].max(axis=1) ** 2 + 1e-3)
    dropped = rng.choice(len(own), count, replace=False, p=rarity / rarity.sum())
    return np.setdiff1d(range(len(own)), dropped), taken


def crossings(model: Model, parent: Optimum, mates: Sequence[Optimum], count: int, heat: int) -> list[Entry]:
    """Starts that are `parent` with a few components from one of the `mates`, most often from the first."""
    fits = [own.run.parameters for own in (parent, *mates) if own.run.parameters is not None]

    @cache
    def lines(index: int) -> Array:
        return model.posterior(fits[index]).responsibilities

    def draw(rng: Random) -> Start:
        mate = 1 + int(rng.random() ** 1.5 * (len(fits) - 1))
        kept, taken = _exchange(lines(0), lines(mate), rng)
        near = [model.emission_part(fits[0], kept), model.emission_part(fits[mate], taken)]
        return Start(np.concatenate([lines(0)[kept], lines(mate)[taken]]), joined(near, model.emission_names))

    return [Entry(model.components, draw, heat, parent.origins[0])] * (count if len(fits) > 1 else 0)
