"""Which parameters are free, and the coordinates in which those are extrapolated."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from emcore.arrays import Array
from emcore.errors import InputError
from emcore.statespace.system import System, symmetric

NOISE_FLOOR = 1e-10
"""The least variance of an output's noise, in standard units. The state's noise may be exactly 0."""


@dataclass(frozen=True, eq=False)
class Pattern:
    """The free part of a covariance: variances that stand alone, and whole blocks. All else is fixed."""

    singles: Array  # the variables whose variance is free, and whose covariances are 0
    owners: Array  # for each of those, the number of its parameter
    blocks: list[Array]
    floor: float

    @classmethod
    def of(cls, fixed: Array, key: str, floor: float, tied: bool = False) -> Self:
        """`fixed` is the matrix or its diagonal, with NaN for what is free."""
        if fixed.ndim == 1:
            singles = np.flatnonzero(np.isnan(fixed))
            return cls(singles, np.arange(len(singles)) * (not tied), [], floor)
        linked = (fixed != 0) | np.eye(len(fixed), dtype=bool)
        for _ in range(len(fixed).bit_length()):
            linked = linked @ linked
        groups = [np.flatnonzero(row) for i, row in enumerate(linked) if row.argmax() == i]
        groups = [own for own in groups if np.isnan(fixed[own]).any()]
        if not all(np.isnan(fixed[np.ix_(own, own)]).all() for own in groups):
            raise InputError(
                f"fixed.{key}: fix a covariance matrix by whole blocks, with 0 between the blocks. To fix "
                "one variance, fix its covariances at 0 too.",
                *("fixed", key),
            )
        singles = np.array([own[0] for own in groups if len(own) == 1], int)
        return cls(singles, np.arange(len(singles)), [own for own in groups if len(own) > 1], floor)

    @cached_property
    def shares(self) -> Array:
        """For each lone parameter, how many variances it gives."""
        return np.bincount(self.owners)

    @property
    def count(self) -> int:
        return len(self.shares) + sum(len(own) * (len(own) + 1) // 2 for own in self.blocks)

    @cached_property
    def squares(self) -> list[tuple[Array, ...]]:
        """The blocks as indices."""
        return [np.ix_(own, own) for own in self.blocks]

    def lone(self, covariance: Array) -> Array:
        """For each lone parameter, the sum of its entries."""
        return np.bincount(self.owners, covariance[(self.singles,) * covariance.ndim])

    def set_lone(self, covariance: Array, values: Array) -> None:
        covariance[(self.singles,) * covariance.ndim] = values[self.owners]

    def nearest(self, wanted: Array, fixed: Array) -> Array:
        """`fixed`, with its free part at the likeliest values for a sample covariance `wanted`."""
        out = fixed.copy()
        if len(self.singles):
            self.set_lone(out, np.maximum(self.lone(wanted) / self.shares, self.floor))
        for square in self.squares:
            values, vectors = np.linalg.eigh(wanted[square])
            out[square] = symmetric((vectors * np.maximum(values, self.floor)) @ vectors.T)
        return out


class Constraints:
    def __init__(self, fixed: System, spherical: bool) -> None:
        self.fixed, self.free, self.spherical = fixed, fixed.map(np.isnan), spherical
        self.state_noise = Pattern.of(fixed.state_noise, "state_covariance", 0.0)
        self.noise = Pattern.of(fixed.noise, "noise_covariance", NOISE_FLOOR, spherical)
        self.coefficients = int(self.free.transition.sum() + self.free.measurement.sum())
        self.count = (
            self.coefficients + self.state_noise.count + self.noise.count + int(self.free.initial.sum())
        )

    def imposed(self, system: System) -> System:
        own = system.under(self.fixed)
        state_noise = self.state_noise.nearest(own.state_noise, self.fixed.state_noise)
        noise = self.noise.nearest(own.noise, self.fixed.noise)
        return System(own.transition, state_noise, own.measurement, noise, own.initial)


class Roots:
    """Coordinates of a covariance in which 0 is an ordinary point, with no bound to stick to.

    A lone variance is floor + s². A block is floor + U·L·Lᵀ·Uᵀ, with L triangular and U the eigenvectors of
    the `origin`, largest first, so that it is L's last columns that vanish as the block loses rank.
    """

    def __init__(self, pattern: Pattern, origin: Array) -> None:
        self.pattern, self._origin = pattern, origin
        self._axes = [np.linalg.eigh(origin[square])[1][:, ::-1] for square in pattern.squares]
        self._lower = [np.tri(len(own), dtype=bool) for own in pattern.blocks]
        self._stops = np.cumsum([len(pattern.shares), *(own.sum() for own in self._lower)]).tolist()

    def pack(self, covariance: Array) -> Array:
        pattern = self.pattern
        parts = [np.sqrt(np.maximum(pattern.lone(covariance) / pattern.shares - pattern.floor, 0))]
        for square, axes, lower in zip(pattern.squares, self._axes, self._lower, strict=True):
            values, vectors = np.linalg.eigh(axes.T @ covariance[square] @ axes)
            root = np.linalg.qr((vectors * np.sqrt(np.maximum(values - pattern.floor, 0))).T).R.T
            parts.append((root * np.copysign(1, np.diag(root)))[lower])
        return np.concatenate(parts)

    def _factors(self, vector: Array) -> list[Array]:
        """U·L of each block."""
        factors = []
        for axes, lower, start in zip(self._axes, self._lower, self._stops, strict=False):
            root = np.zeros(lower.shape)
            root[lower] = vector[start : start + len(lower) * (len(lower) + 1) // 2]
            factors.append(axes @ root)
        return factors

    def unpack(self, vector: Array) -> Array:
        pattern, out = self.pattern, self._origin.copy()
        if self._stops[0]:
            pattern.set_lone(out, pattern.floor + vector[: self._stops[0]] ** 2)
        for square, block, factor in zip(pattern.squares, pattern.blocks, self._factors(vector), strict=True):
            out[square] = factor @ factor.T
            if pattern.floor:
                out[block, block] += pattern.floor
        return out

    def score(self, vector: Array, gradient: Array) -> list[Array]:
        parts = [2 * vector[: self._stops[0]] * self.pattern.lone(gradient)] if self._stops[0] else []
        blocks = zip(self.pattern.squares, self._axes, self._lower, self._factors(vector), strict=True)
        return parts + [2 * (axes.T @ gradient[square] @ own)[lower] for square, axes, lower, own in blocks]

    def scales(self, deviations: Array) -> Array:
        """The size of each coordinate, if the variables have these standard deviations."""
        pattern = self.pattern
        parts = [np.sqrt(pattern.lone(deviations**2) / pattern.shares)]
        for block, axes, lower in zip(pattern.blocks, self._axes, self._lower, strict=True):
            parts.append(np.sqrt(deviations[block] ** 2 @ axes**2)[np.nonzero(lower)[0]])
        return np.concatenate(parts)


class Chart:
    """The free parameters as one vector: both equations' coefficients, the roots of Q and of R, and x₀."""

    def __init__(self, constraints: Constraints, origin: System) -> None:
        self._free, self._origin = constraints.free, origin
        self.state_noise = Roots(constraints.state_noise, origin.state_noise)
        self.noise = Roots(constraints.noise, origin.noise)
        sizes = [0, self._free.transition.sum(), self._free.measurement.sum()]
        stops = np.cumsum([*sizes, constraints.state_noise.count, constraints.noise.count]).tolist()
        self._spans = list(map(slice, stops, [*stops[1:], None]))

    def coefficients(self, system: System) -> list[Array]:
        return [system.transition[self._free.transition], system.measurement[self._free.measurement]]

    def pack(self, system: System) -> Array:
        roots = self.state_noise.pack(system.state_noise), self.noise.pack(system.noise)
        return np.concatenate([*self.coefficients(system), *roots, system.initial[self._free.initial]])

    def unpack(self, vector: Array) -> System:
        origin, free, (first, second, q, r, last) = self._origin, self._free, self._spans
        transition, measurement = origin.transition.copy(), origin.measurement.copy()
        transition[free.transition], measurement[free.measurement] = vector[first], vector[second]
        initial = origin.initial.copy()
        initial[free.initial] = vector[last]
        return System(
            transition, self.state_noise.unpack(vector[q]), measurement, self.noise.unpack(vector[r]), initial
        )

    def score(self, vector: Array, score: System) -> Array:
        roots = self.state_noise.score(vector[self._spans[2]], score.state_noise)
        roots += self.noise.score(vector[self._spans[3]], score.noise)
        return np.concatenate([*self.coefficients(score), *roots, score.initial[self._free.initial]])
