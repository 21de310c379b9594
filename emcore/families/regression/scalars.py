"""A component's parameters of one number each: a dispersion, or the probability of a structural zero.

Each has a positive form x whose optimum is often 0: 1/θ at the Poisson limit, or the odds of a zero. With
the score g and the information H in ln x, a step multiplies x by 1 + g / (H + |g|). Upwards that is
Newton's step in x, which leaves 0 at once. Downwards it is exact for a variance, and never reaches 0.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from emcore.arrays import Array
from emcore.parameters.blocks import Block
from emcore.parameters.bounded import Power, limit_block, positive_block, shares
from emcore.parameters.given import Given

_HEADING_FOR_ZERO = -0.36
"""Where the likelihood is a parabola in x, a step below -1/3 shows that its top lies at no positive x."""
_LAST_GAIN = 0.1
"""With a score below this, x is near enough to 0 for that parabola to hold."""


@dataclass(frozen=True)
class Scalar(ABC):
    key: str
    label: str
    least: float
    most: float
    may_vanish: bool
    """Whether x = 0 is a sound model."""

    @abstractmethod
    def block(self, components: int) -> Block: ...

    @abstractmethod
    def _scaled(self, values: Array, factors: Array) -> Array:
        """The values once their x is multiplied by these factors."""

    @abstractmethod
    def gradient(self, values: Array, scores: Array) -> Array:
        """The gradient in ln value, from the `scores` in ln x."""

    def moved(self, values: Array, steps: Array, scores: Array, share: float) -> Array:
        factors = np.minimum(np.maximum(1 + steps, 0.01), 100.0)
        if self.may_vanish and share == 1:
            factors[(steps < _HEADING_FOR_ZERO) & (scores < 0) & (scores > -_LAST_GAIN)] = 1e-30
        return np.minimum(np.maximum(self._scaled(values, factors**share), self.least), self.most)

    def pressed(self, values: Array, scores: Array) -> Array:
        """Whether each rests on a bound, and its score points beyond it."""
        upwards = self.gradient(values, scores) > 0
        return np.where(upwards, values >= self.most, values <= self.least)


class Dispersion(Scalar):
    """A negative binomial's θ or a gamma's shape: x is its inverse."""

    def block(self, components: int) -> Block:
        block = limit_block if self.may_vanish else positive_block
        return block(self.key, (components,), self.least, self.most)

    def _scaled(self, values: Array, factors: Array) -> Array:
        return values / factors

    def gradient(self, values: Array, scores: Array) -> Array:
        return -scores


class Probability(Scalar):
    """The probability of a structural zero: x is its odds."""

    def block(self, components: int) -> Block:
        def from_data(array: Array, given: Given) -> Array:
            return shares(array, given).clip(self.least, self.most)

        coordinates = Power((components,), 2, self.least, self.most, 1e3 * self.least)
        return Block(self.key, (components,), coordinates, from_data=from_data)

    def _scaled(self, values: Array, factors: Array) -> Array:
        return values * factors / (values * factors + (1 - values))

    def gradient(self, values: Array, scores: Array) -> Array:
        return scores / (1 - values)
