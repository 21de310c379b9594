"""The loadings, in their canonical rotation, and the noise variances, which all components share."""

from dataclasses import dataclass
from math import prod

import numpy as np

from emcore.arrays import Array
from emcore.covariance.structure import AT_FLOOR
from emcore.parameters.blocks import Block
from emcore.parameters.coordinates import Coordinates, Free
from emcore.parameters.given import Given

_NEXT_TO_NOTHING = 1e-5


def rotations(loadings: Array) -> Array:
    """The q×q rotation of each Λ that makes its columns orthogonal, the longest first, with sums above 0."""
    if loadings.shape[2] == 1:
        return np.copysign(1.0, loadings.sum(axis=1, keepdims=True))
    products = loadings.transpose(0, 2, 1) @ loadings
    axes = np.linalg.eigh(np.where(np.isfinite(products), products, 0.0))[1][:, :, ::-1]
    return axes * np.copysign(1.0, loadings.sum(axis=1, keepdims=True) @ axes)


def canonical(loadings: Array) -> Array:
    return loadings @ rotations(loadings)


@dataclass(frozen=True, eq=False)
class Loadings(Coordinates):
    """Every entry of each Λ. A rotation changes nothing, so q·(q - 1)/2 coordinates are to spare.

    The score pulls those towards the canonical rotation, which keeps the information matrix regular.
    """

    shape: tuple[int, int, int]

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def free(self) -> int:
        components, _, factors = self.shape
        return self.size - components * factors * (factors - 1) // 2

    def pack(self, value: Array) -> Array:
        return value.ravel()

    def unpack(self, vector: Array) -> Array:
        return canonical(vector.reshape(self.shape))

    def score(self, vector: Array, gradient: Array) -> Array:
        loadings = vector.reshape(self.shape)
        skew = loadings.transpose(0, 2, 1) @ loadings * (1 - np.eye(self.shape[2]))
        return (gradient @ rotations(loadings).transpose(0, 2, 1) - loadings @ skew).ravel()


@dataclass(frozen=True, eq=False)
class NoiseVariances(Coordinates):
    """Each is its floor plus the square of its coordinate, so that a Heywood case is a finite point."""

    components: int
    floors: Array

    @property
    def size(self) -> int:
        return len(self.floors)

    def pack(self, value: Array) -> Array:
        return np.sqrt(np.maximum(value[0] - self.floors, 0))

    def unpack(self, vector: Array) -> Array:
        return np.tile(self.floors + vector**2, (self.components, 1))

    def score(self, vector: Array, gradient: Array) -> Array:
        return 2 * vector * gradient.sum(axis=0)

    def boundary(self, value: Array, gradient: Array) -> tuple[Array, Array]:
        falling = (value[0] < _NEXT_TO_NOTHING + self.floors) & (gradient.sum(axis=0) < -0.1)
        held = (value[0] < AT_FLOOR * self.floors) | falling
        return held, np.tile(held, (self.components, 1))


def factor_blocks(components: int, factors: int, centres: Array, scales: Array, floors: Array) -> list[Block]:
    """The means, loadings and noise variances. They are stored in standardised units."""
    shape = components, len(scales)

    def noise(array: Array, given: Given) -> Array:
        if not np.allclose(given.positive(array), array[0], 1e-6, 0):
            raise given.error("all components have the same ones.")
        return np.tile(np.maximum(array[0] / scales**2, floors), (components, 1))

    return [
        Block(
            "means",
            shape,
            Free.everywhere(*shape),
            to_data=lambda value: value * scales + centres,
            from_data=lambda array, given: (array - centres) / scales,
        ),
        Block(
            "loadings",
            (*shape, factors),
            Loadings((*shape, factors)),
            to_data=lambda value: value * scales[:, None],
            from_data=lambda array, given: array / scales[:, None],
        ),
        Block(
            "noise_variances",
            shape,
            NoiseVariances(components, floors),
            to_data=lambda value: value * scales**2,
            from_data=noise,
        ),
    ]
