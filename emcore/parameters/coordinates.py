"""Unconstrained coordinates for each kind of parameter.

This one mapping serves acceleration, the count of free parameters, and standard errors. Probabilities and
rates are squares of their coordinates, not exponentials: an optimum at 0 is then a finite point that
extrapolation can reach, and not one that draws a coordinate off to infinity.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from emcore.arrays import Array
from emcore.kernels.mixture import LEAST_PROBABILITY
from emcore.parameters.given import Axis, length

_NO_ROWS = 0.01
"""An expected count below which a probability is taken to lie on its boundary."""


class Coordinates(ABC):
    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    def free(self) -> int:
        return self.size

    @abstractmethod
    def pack(self, value: Array) -> Array: ...

    @abstractmethod
    def unpack(self, vector: Array) -> Array:
        """A valid value for any vector."""

    @abstractmethod
    def score(self, vector: Array, gradient: Array) -> Array:
        """The log-likelihood's gradient in these coordinates, from the form that the subclass names."""

    def boundary(self, value: Array, gradient: Array) -> tuple[Array, Array]:
        """Which coordinates must be held fixed, and which entries of the value have no standard error."""
        return np.zeros(self.size, bool), np.zeros(value.shape, bool)


@dataclass(frozen=True, eq=False)
class Free(Coordinates):
    """`index` gives each entry's coordinate, which entries may share; -1 fixes it at 0."""

    index: Array

    @classmethod
    def where(cls, mask: Array) -> "Free":
        return cls(np.where(mask, mask.cumsum().reshape(mask.shape) - 1, -1))

    @classmethod
    def everywhere(cls, *shape: int) -> "Free":
        return cls(np.arange(np.prod(shape)).reshape(shape))

    @cached_property
    def size(self) -> int:
        return int(self.index.max(initial=-1)) + 1

    def pack(self, value: Array) -> Array:
        vector = np.empty(self.size + 1)
        vector[self.index] = value
        return vector[:-1]

    def unpack(self, vector: Array) -> Array:
        return np.append(vector, 0.0)[self.index]

    def score(self, vector: Array, gradient: Array) -> Array:
        return np.bincount(self.index.ravel() + 1, gradient.ravel(), self.size + 1)[1:]


@dataclass(frozen=True, eq=False)
class Simplex(Coordinates):
    """Probabilities that sum to 1 in each group along the last axis. The gradient is the expected counts.

    A group has one coordinate to spare, its length. The score pulls that length to 1, which changes
    nothing else and keeps the information matrix regular.
    """

    shape: tuple[int, ...]
    groups: tuple[int, ...]  # their sizes

    @classmethod
    def along(cls, axes: Sequence[Axis]) -> "Simplex":
        last = axes[-1]
        groups = tuple(map(len, last.values())) if isinstance(last, Mapping) else (length(last),)
        return cls(tuple(map(length, axes)), groups)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def free(self) -> int:
        return self.size // self.shape[-1] * (self.shape[-1] - len(self.groups))

    @cached_property
    def _starts(self) -> Array:
        return np.cumsum((0, *self.groups[:-1]))

    def sums(self, values: Array) -> Array:
        """For each entry, the sum over its group."""
        if len(self.groups) == 1:
            return values.sum(axis=-1, keepdims=True)
        return np.repeat(np.add.reduceat(values, self._starts, axis=-1), self.groups, axis=-1)

    def pack(self, value: Array) -> Array:
        return np.sqrt(value.ravel())

    def unpack(self, vector: Array) -> Array:
        squares = vector.reshape(self.shape) ** 2
        return np.where(squares > 0, np.maximum(squares / self.sums(squares), LEAST_PROBABILITY), 0.0)

    def score(self, vector: Array, gradient: Array) -> Array:
        roots = vector.reshape(self.shape)
        return 2 * (np.where(roots != 0, gradient / roots, 0.0) - self.sums(gradient) * roots).ravel()

    def boundary(self, value: Array, gradient: Array) -> tuple[Array, Array]:
        held = gradient < _NO_ROWS
        certain = (self.sums(1.0 * ~held) == 1) & (self.sums(1.0 * held) > 0)
        return held.ravel(), held | certain
