"""The structures in which components share part of their `Geometry`. They are stored as `diag` or `full`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from emcore.arrays import Array
from emcore.covariance.dense import CholeskyCoordinates, Full
from emcore.covariance.diagonal import Diagonal, LogVariances, Spherical
from emcore.covariance.geometry import Geometry
from emcore.covariance.structure import Covariance
from emcore.parameters.blocks import Block
from emcore.parameters.coordinates import Coordinates
from emcore.parameters.groups import Groups

_TRACE = 1e-50
"""The weight of the old covariance, which is all that an empty component has."""


@dataclass(frozen=True, eq=False)
class Shared(Covariance):
    geometry: ClassVar[Geometry]
    has_evidence = False

    @cached_property
    def units(self) -> Array:
        """For each standardised outcome, the variance that is 1 to the geometry."""
        return Spherical(self.spread).floors if self.geometry.depends_on_units else self.floors

    def identity(self, components: int) -> Array:
        """Covariances that are all alike have any geometry."""
        return self._alike.repeat(components, axis=0)

    @cached_property
    def _alike(self) -> Array:
        return super().identity(1)

    def _runs(self, components: int) -> Groups:
        return self.groups or Groups([components])


@dataclass(frozen=True, eq=False)
class SharedDiagonal(Shared, Diagonal):
    @classmethod
    def rows_needed(cls, components: int, outcomes: int) -> int:
        return 1 if cls.pooled else components

    @classmethod
    def fitted(cls, outcomes: int) -> Covariance:
        return Diagonal.fitted(outcomes)

    @cached_property
    def floors(self) -> Array:
        return (Spherical if self.geometry.shape == "I" else Diagonal)(self.spread).floors

    def _estimate(self, scatter: Array, masses: Array, old: Array) -> Array:
        squares = (self.stored(scatter) + _TRACE * old)[:, :, 0] / self.units
        variances = self.geometry.variances(squares, masses + _TRACE, self._runs(len(masses)))
        return (variances * self.units)[:, :, None]

    def allowed(self, gradient: Array, covariances: Array) -> Array:
        return self.geometry.allowed_stretch((gradient * covariances)[:, :, 0])[:, :, None] / covariances

    def block(self, key: str, components: int) -> Block:
        plain = LogVariances(Diagonal(self.spread.without_floors()), components)
        return replace(super().block(key, components), coordinates=SharedCoordinates(self, plain, components))


@dataclass(frozen=True, eq=False)
class SharedDense(Shared, Full):
    simpler = ("diag",)

    @classmethod
    def rows_needed(cls, components: int, outcomes: int) -> int:
        own_shapes = cls.geometry[1:] == ("V", "V")
        return components * outcomes if own_shapes else components + outcomes - 1

    @classmethod
    def fitted(cls, outcomes: int) -> Covariance:
        return Full.fitted(outcomes)

    @property
    def step_nanoseconds(self) -> float:
        size = len(self.scales)
        return (40 * size**2 if self.geometry.orientation == "V" else 0) + 0.8 * size**3

    @cached_property
    def _products(self) -> Array:
        return np.sqrt(np.outer(self.units, self.units))

    def _estimate(self, scatter: Array, masses: Array, old: Array) -> Array:
        scatter, runs = (scatter + _TRACE * old) / self._products, self._runs(len(masses))
        return self.geometry.matrices(scatter, masses + _TRACE, old / self._products, runs) * self._products

    def allowed(self, gradient: Array, covariances: Array) -> Array:
        covariances, runs = covariances / self._products, Groups([len(covariances)])
        axes = self.geometry.axes(covariances, runs)
        back = axes.transpose(0, 2, 1)
        variances = np.maximum((axes @ covariances @ back).diagonal(axis1=1, axis2=2), 1.0)
        sizes = np.sqrt(variances[:, :, None] * variances[:, None, :])
        change = self.geometry.allowed_change(axes @ (gradient * self._products) @ back * sizes, variances)
        return back @ (change / sizes) @ axes / self._products

    def rounding_error(self, covariances: Array) -> float:
        """Finding the axes again adds to it."""
        return 100 * super().rounding_error(covariances)

    def block(self, key: str, components: int) -> Block:
        plain = CholeskyCoordinates(Full(self.spread.without_floors()), components)
        return replace(super().block(key, components), coordinates=SharedCoordinates(self, plain, components))


@dataclass(frozen=True, eq=False)
class SharedCoordinates(Coordinates):
    """Those of covariances that share nothing, which `unpack` moves to the nearest of this geometry.

    Angles would be fewer, but they jump where two axes swap. The score pulls the coordinates to spare towards
    the geometry, which changes nothing else and keeps the information matrix regular.
    """

    structure: SharedDiagonal | SharedDense
    plain: Coordinates
    components: int

    @property
    def size(self) -> int:
        return self.plain.size

    @property
    def free(self) -> int:
        return self.structure.geometry.free(self.components, len(self.structure.scales))

    def pack(self, value: Array) -> Array:
        return self.plain.pack(value)

    def unpack(self, vector: Array) -> Array:
        return self.structure.conform(self.plain.unpack(vector))

    def score(self, vector: Array, gradient: Array) -> Array:
        structure, given = self.structure, self.plain.unpack(vector)
        nearest = structure.conform(given)
        pull = structure.gradient(given, np.ones(len(given)), nearest)
        return self.plain.score(vector, structure.allowed(gradient, nearest) - pull)

    def boundary(self, value: Array, gradient: Array) -> tuple[Array, Array]:
        """One component on its floor holds all, as they share with it."""
        held = bool(self.structure.at_floor(value).any())
        return np.full(self.size, held), np.full(value.shape, held)
