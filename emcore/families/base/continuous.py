"""Families with a density on part of the line, and what keeps their components off tied values.

Each has a scale on which its components are about normal, with a variance that one parameter sets: logs for
the gamma, say. That variance is a component's `width`. No width goes below what rounding allows anywhere in
its column, and a component is judged by the rounding where it lies, by the rules of `covariance/collapse.py`.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.covariance.collapse import Health, diagnose, excess
from emcore.covariance.diagonal import Diagonal
from emcore.covariance.spread import Spread
from emcore.covariance.structure import AT_FLOOR
from emcore.data.matrix import Matrix
from emcore.families.base.emission import Review
from emcore.families.base.exponential import ExponentialEmission
from emcore.notes import listing, note
from emcore.parameters.groups import Groups

_COMMON_SHARE = 0.05
_FIXING_ROWS, _SMALL = 2, 10


@dataclass(frozen=True, eq=False)
class Resolution:
    """How finely the data tells the values of each column apart."""

    structure: Diagonal  # the floors of variances in standardised units
    centres: Array  # of those units
    least_widths: Array
    coarse: Array  # whether a column's least width is so large that no component can sit on one value

    @classmethod
    def unbounded(cls, columns: int) -> "Resolution":
        """With no floors, for a fitted model."""
        zeros = np.zeros(columns)
        return cls(Diagonal(Spread.unbounded(columns)), zeros, zeros + 1e-300, zeros > 0)


@dataclass(frozen=True, eq=False)
class ContinuousEmission(ExponentialEmission):
    resolution: Resolution

    @staticmethod
    @abstractmethod
    def transformed(values: Array) -> Array:
        """The values on the scale where components are about normal, and have their widths."""

    @staticmethod
    @abstractmethod
    def stretch(values: Array) -> Array:
        """(dy/dz)² at these values y, where z is y `transformed`: a variance is about width · stretch."""

    @abstractmethod
    def centres_and_widths(self, parameters: Parameters) -> tuple[Array, Array]: ...

    @classmethod
    def measured(cls, matrix: Matrix, finest: Array | float) -> Resolution:
        """The resolution of the columns. `finest` is the least width that the arithmetic can bear."""
        standard = Matrix.standardised(matrix.rows, matrix.terms)
        structure = Diagonal(Spread.measured(standard, len(matrix.terms)))
        most = [
            cls.stretch(own[matrix.observed(j)]).max(initial=0) or 1 for j, own in enumerate(matrix.values)
        ]
        least = np.maximum(structure.spread.least * structure.scales**2 / most, finest)
        return Resolution(structure, standard.centres, least, np.zeros(len(least), bool))

    def differences(self, centres: Array) -> Array:
        """columns × slots: each value less its column's centre, NaN where missing."""
        return self.matrix.with_gaps() - centres[:, None]

    def stabilised(self) -> Array:
        values = np.zeros(self.matrix.values.shape)
        for j, column in enumerate(self.matrix.values):
            if (observed := self.matrix.observed(j)).any():
                own = self.transformed(column[observed])
                values[j, observed] = (own - own.mean()) / (own.std() + 1e-300)
        return values

    @cached_property
    def _is_mostly_tied(self) -> bool:
        """Whether some column has at most half as many values as rows."""
        columns = (column[self.matrix.observed(j)] for j, column in enumerate(self.matrix.values))
        return any(2 * len(np.unique(own)) <= max(len(own), self.rows.weights.sum()) for own in columns)

    def review(self, parameters: Parameters, sizes: Array, groups: Groups) -> Review:
        resolution, (centres, widths) = self.resolution, self.centres_and_widths(parameters)
        structure, scales = resolution.structure, resolution.structure.scales
        variances = widths * self.stretch(centres) / scales**2
        narrow = (widths < 1.001 * resolution.least_widths) | (variances < AT_FLOOR * structure.spread.least)
        floored = np.where(narrow & ~resolution.coarse, structure.floors, np.inf)[:, :, None]

        def health_by(own: Diagonal, spreads: Array, fixing: int) -> Array:
            def residuals(k: int) -> Array:
                return self.differences(centres[k]) / scales[:, None]

            return diagnose(own, spreads, sizes, groups, fixing, residuals, self.rows.weights)

        # Whether a small component is narrow is a matter of widths: skewed values are all close near 0.
        health = health_by(Resolution.unbounded(len(scales)).structure, widths[:, :, None], _FIXING_ROWS)
        if (tied := structure.at_floor(floored)).any():
            own = health_by(structure, floored, -(10**9))
            # Among many ties even a small component on one value is no accident: a coarser floor mends it.
            small = Health.HEAPED if self._is_mostly_tied else Health.COLLAPSED
            own = np.where(sizes < _SMALL, small, np.where(own == Health.SOUND, Health.HEAPED, own))
            health = np.where(tied, own, health).astype(np.int8)
        overstated = sizes * excess(structure.spread, (centres - resolution.centres) / scales, variances)
        return Review(health, overstated, np.zeros(len(sizes)))

    def _widest_gap(self, j: int) -> float:
        """The widest `transformed` gap beside a value that many rows of column j have. 0 if there is none."""
        observed = self.matrix.observed(j)
        values, inverse = np.unique(self.matrix.values[j, observed], return_inverse=True)
        if len(values) < 2:
            return 0.0
        counts, gaps = np.bincount(inverse, self.rows.weights[observed]), np.diff(self.transformed(values))
        common = (counts > 2) & (counts >= min(_COMMON_SHARE * counts.sum(), np.sort(counts)[-3:][0]))
        return float(np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))[common].max(initial=0))

    def coarsened(self) -> Self | None:
        least = np.array([self._widest_gap(j) for j in range(len(self.matrix.terms))]) ** 2 / 4
        if not (coarse := least > self.resolution.least_widths).any():
            return None
        message = (
            f"Column {listing(list(compress(self.matrix.names, coarse)))} has tied values, on which "
            "components collapsed. No component was therefore allowed to be narrower than half the step "
            "between such values."
        )
        least = np.maximum(least, self.resolution.least_widths)
        resolution = replace(self.resolution, least_widths=least, coarse=coarse)
        return replace(self, resolution=resolution, notes=[note("discrete_column", message)])


@dataclass(frozen=True, eq=False)
class PositiveEmission(ContinuousEmission):
    """An emission of values above 0, whose widths are variances of their logs."""

    typical: Array  # for each column, a value by which it is divided

    @classmethod
    def of(cls, matrix: Matrix, finest: float) -> Self:
        seen = (column[matrix.observed(j)] for j, column in enumerate(matrix.values))
        typical = np.exp([np.log(own).mean() if len(own) else 0.0 for own in seen])
        return cls(matrix.rows, matrix, cls.measured(matrix, finest), typical)

    @staticmethod
    def transformed(values: Array) -> Array:
        return np.log(values)

    @staticmethod
    def stretch(values: Array) -> Array:
        return values**2

    def ratios(self) -> Array:
        """Each value over the typical one, and 1 for a missing cell."""
        return np.where(self.matrix.values > 0, self.matrix.values / self.typical[:, None], 1.0)

    def log_sums(self) -> Array:
        """By slot, Σ ln y over the cells that are present."""
        return np.log(np.where(self.matrix.values > 0, self.matrix.values, 1.0)).sum(axis=0)
