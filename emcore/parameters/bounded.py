"""Coordinates and blocks of parameters that lie between two bounds, each entry by itself."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np

from emcore.arrays import Array
from emcore.parameters.blocks import Block
from emcore.parameters.coordinates import Coordinates
from emcore.parameters.given import Given

LEAST_SHARE, MOST_SHARE = 1e-30, 1 - 1e-15


@dataclass(frozen=True, eq=False)
class _Entrywise(Coordinates):
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return prod(self.shape)


@dataclass(frozen=True, eq=False)
class Share(_Entrywise):
    """A probability, sin² of its coordinate, so 0 and 1 are finite points. The gradient is in its logit."""

    margin: float  # values this near to 0 or 1 lie on the boundary

    def pack(self, value: Array) -> Array:
        return np.arctan2(np.sqrt(value), np.sqrt(1 - value)).ravel()

    def unpack(self, vector: Array) -> Array:
        return np.clip(np.sin(vector) ** 2, LEAST_SHARE, MOST_SHARE).reshape(self.shape)

    def score(self, vector: Array, gradient: Array) -> Array:
        shares = self.unpack(vector)
        return 2 * np.sign(np.sin(2 * vector)) * (gradient / np.sqrt(shares * (1 - shares))).ravel()

    def boundary(self, value: Array, gradient: Array) -> tuple[Array, Array]:
        held = np.minimum(value, 1 - value) <= self.margin
        return held.ravel(), held


@dataclass(frozen=True, eq=False)
class Power(_Entrywise):
    """value = coordinate ** power, within bounds. The gradient is in ln value."""

    power: int
    least: float
    most: float
    margin: float  # values up to this lie on the lower boundary

    def pack(self, value: Array) -> Array:
        return value.ravel() ** (1 / self.power)

    def unpack(self, vector: Array) -> Array:
        return np.clip(vector**self.power, self.least, self.most).reshape(self.shape)

    def score(self, vector: Array, gradient: Array) -> Array:
        return self.power * gradient.ravel() / vector

    def boundary(self, value: Array, gradient: Array) -> tuple[Array, Array]:
        held = (value <= self.margin) | (value >= 0.999 * self.most)
        return held.ravel(), held


@dataclass(frozen=True, eq=False)
class Logarithm(_Entrywise):
    """value = exp(coordinate), within bounds that may differ by column. The gradient is in ln value."""

    least: Array | float
    most: Array | float

    def pack(self, value: Array) -> Array:
        return np.log(value).ravel()

    def unpack(self, vector: Array) -> Array:
        return np.clip(np.exp(vector).reshape(self.shape), self.least, self.most)

    def score(self, vector: Array, gradient: Array) -> Array:
        return gradient.ravel()

    def boundary(self, value: Array, gradient: Array) -> tuple[Array, Array]:
        held = (value <= 1.001 * self.least) | (value >= 0.999 * self.most)
        return held.ravel(), held


def shares(array: Array, given: Given) -> Array:
    if ((array < 0) | (array > 1)).any():
        raise given.error("each must lie between 0 and 1.")
    return np.clip(array, LEAST_SHARE, MOST_SHARE)


def share_block(key: str, shape: tuple[int, int], margin: float) -> Block:
    return Block(key, shape, Share(shape, margin), from_data=shares)


def _clipped(least: Array | float, most: Array | float) -> Callable[[Array, Given], Array]:
    return lambda array, given: np.clip(given.positive(array), least, most)


def positive_block(key: str, shape: tuple[int, ...], least: Array | float, most: Array | float) -> Block:
    return Block(key, shape, Logarithm(shape, least, most), from_data=_clipped(least, most))


def limit_block(key: str, shape: tuple[int, ...], least: float, most: float) -> Block:
    """For a parameter whose optimum may be ∞, as a t's ν or a negative binomial's θ. Its coordinate is
    1 / √value, which makes that limit a finite point."""
    return Block(key, shape, Power(shape, -2, least, most, 1.001 * least), from_data=_clipped(least, most))
