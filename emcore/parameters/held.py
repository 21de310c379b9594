"""The coordinates that are left of a block once some of its entries are fixed.

Counting, acceleration and standard errors work on these as on any others.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.parameters.coordinates import Coordinates, Free, Simplex


@dataclass(frozen=True, eq=False)
class Held(Coordinates):
    mask: Array
    """Which entries of the stored value cannot change."""
    values: Array
    """A stored value that has the fixed entries."""

    @abstractmethod
    def imposed(self, value: Array) -> Array:
        """A value near this one that has the fixed entries. It may be a stack of runs, one after another."""

    def _runs(self, value: Array) -> Array:
        return value.reshape(-1, *self.mask.shape)


def imposed(held: Mapping[str, Held], parameters: Parameters) -> Parameters:
    """Any of a model's parameters, with the fixed entries written in."""
    if not held:
        return parameters
    return {name: held[name].imposed(own) if name in held else own for name, own in parameters.items()}


@dataclass(frozen=True, eq=False)
class HeldProbabilities(Held):
    """The free entries of each group share what the fixed ones leave."""

    whole: Simplex

    @cached_property
    def _rest(self) -> Array:
        return np.maximum(1 - self.whole.sums(self.values * self.mask), 0.0)

    @property
    def size(self) -> int:
        return self.whole.size

    @cached_property
    def free(self) -> int:
        counts = self.whole.sums(1.0 * ~self.mask)
        return round(float((~self.mask * (1 - 1 / np.maximum(counts, 1))).sum()))

    def shares(self, value: Array) -> Array:
        """Each free entry's part of its group's free entries."""
        free = np.where(self.mask, 0.0, value + 1e-300)
        return free / np.maximum(self.whole.sums(free), 1e-300)

    def imposed(self, value: Array) -> Array:
        """This turns the free M-step into the constrained one, since both are in proportion to the counts."""
        return np.where(self.mask, self.values, self._rest * self.shares(self._runs(value))).reshape(
            value.shape
        )

    def pack(self, value: Array) -> Array:
        return self.whole.pack(self.shares(value))

    def unpack(self, vector: Array) -> Array:
        return self.imposed(self.whole.unpack(vector))

    def score(self, vector: Array, gradient: Array) -> Array:
        return self.whole.score(vector, gradient * ~self.mask)

    def boundary(self, value: Array, gradient: Array) -> tuple[Array, Array]:
        held, bounded = self.whole.boundary(value, gradient * ~self.mask)
        return held, bounded & ~self.mask


@dataclass(frozen=True, eq=False)
class Pinned(Held):
    """The `kept` coordinates of the `whole` are free, and the others stay as in `base`."""

    whole: Coordinates
    kept: Array
    base: Array

    @property
    def size(self) -> int:
        return len(self.kept)

    @property
    def free(self) -> int:
        return max(self.whole.free - (self.whole.size - self.size), 0)

    def expanded(self, vector: Array) -> Array:
        whole = self.base.copy()
        whole[self.kept] = vector
        return whole

    def imposed(self, value: Array) -> Array:
        return np.where(self.mask, self.values, self._runs(value)).reshape(value.shape)

    def pack(self, value: Array) -> Array:
        return self.whole.pack(value)[self.kept]

    def unpack(self, vector: Array) -> Array:
        return self.whole.unpack(self.expanded(vector))

    def score(self, vector: Array, gradient: Array) -> Array:
        return self.whole.score(self.expanded(vector), gradient)[self.kept]

    def boundary(self, value: Array, gradient: Array) -> tuple[Array, Array]:
        held, bounded = self.whole.boundary(value, gradient)
        return held[self.kept], bounded & ~self.mask

    @cached_property
    def directions(self) -> Array:
        """The stored shape × free entries: the ways in which the value can move, if none are tied."""
        return np.eye(self.mask.size)[:, ~self.mask.ravel()].reshape(*self.mask.shape, -1 if self.size else 0)


@dataclass(frozen=True, eq=False)
class HeldCoefficients(Pinned):
    """A fixed intercept is no single coordinate, since predictors are centred. It ties one to the others:
    the `followers` are `base` + `links` @ the kept coordinates."""

    whole: Free
    followers: Array
    links: Array

    def expanded(self, vector: Array) -> Array:
        whole = super().expanded(vector)
        whole[self.followers] += self.links @ vector
        return whole

    def imposed(self, value: Array) -> Array:
        if not len(self.followers):
            return super().imposed(value)
        return np.concatenate([self.unpack(self.pack(own)) for own in self._runs(value)])

    def score(self, vector: Array, gradient: Array) -> Array:
        whole = self.whole.score(self.expanded(vector), gradient)
        return whole[self.kept] + whole[self.followers] @ self.links

    @cached_property
    def directions(self) -> Array:
        moves = np.zeros((self.whole.size + 1, self.size))
        moves[self.kept, np.arange(self.size)] = 1.0
        moves[self.followers] = self.links
        return moves[self.whole.index]
