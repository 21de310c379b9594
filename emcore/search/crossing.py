"""Crossing two optima. With many components, each optimum has some of them right that the other has not."""

from collections.abc import Sequence

import numpy as np

from emcore.arrays import Array
from emcore.model.model import Model
from emcore.search.geometry import Random
from emcore.search.optima import Optimum
from emcore.search.starts import Entry, Start

_MATES = 3
"""In one round."""
_ALIKE = 0.9
"""The cosine between two components' responsibilities, from which they are one and the same."""


def _exchange(own: Array, other: Array, rng: Random) -> tuple[Array, Array]:
    """Some components of `own` to keep, and as many of `other` as make up for the rest."""
    norms = np.sqrt(np.outer((own * own).sum(axis=1), (other * other).sum(axis=1)))
    overlap = own @ other.T / (norms.astype(float) + 1e-30)
    novelty, rarity = (np.maximum(_ALIKE - overlap.max(axis=axis), 0.003) for axis in (0, 1))
    count = min(rng.geometric(0.5), len(own) - 1)
    taken = rng.choice(len(other), count, replace=False, p=novelty / novelty.sum())
    if rng.random() < 0.5:  # those that the new ones would replace
        rarity = rarity * (overlap[:, taken].max(axis=1) ** 2 + 1e-3)
    dropped = rng.choice(len(own), count, replace=False, p=rarity / rarity.sum())
    return np.setdiff1d(range(len(own)), dropped), taken


def crossings(model: Model, parent: Optimum, mates: Sequence[Optimum], count: int, heat: int) -> list[Entry]:
    """Starts that are `parent` with a few components from one of the `mates`, who take turns."""
    others = [own.run.parameters for own in mates if own.run.parameters is not None]
    if not others:
        return []
    turns = range(parent.failures * _MATES, parent.failures * _MATES + min(_MATES, len(others)))
    fits = [parent.run.parameters, *(others[turn % len(others)] for turn in turns)]
    lines = [model.posterior(own).responsibilities.astype(np.float32) for own in fits]

    def draw(rng: Random) -> Start:
        mate = int(rng.integers(1, len(fits)))
        kept, taken = _exchange(lines[0], lines[mate], rng)
        crossed = np.concatenate([lines[0][kept], lines[mate][taken]], dtype=float)
        # All near one fit, since two would differ in the parameters that components share.
        return Start(crossed, model.emission_part(fits[0], (crossed @ lines[0].T).argmax(axis=1)))

    return [Entry(model.components, draw, heat, parent.origins[0])] * count
