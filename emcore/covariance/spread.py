"""What the data says of each outcome's spread, from which the floors of its variance follow."""

from dataclasses import dataclass, replace

import numpy as np

from emcore.arrays import Array
from emcore.data.grid import FEW_VALUES, grid_of
from emcore.data.matrix import Matrix

_MOST_CORRELATED = 200


@dataclass(frozen=True, eq=False)
class Spread:
    scales: Array  # what each outcome was divided by; the rest are in those standardised units
    steps: Array  # of the grid that it is rounded to, or 0
    origins: Array  # a value on that grid
    uneven_steps: Array  # where its values are tied on no even grid: the widest gap beside a common one
    discrete: Array  # whether a component may rest on its floor
    least: Array  # the variance below which a component would tell its single values apart
    bulk: Array  # its variance, but for gross outliers
    heaped: bool = False  # whether any outcome has a value that is a class of its own

    @classmethod
    def measured(cls, matrix: Matrix, outcomes: int) -> "Spread":
        """Of the matrix's last variables. Rounding alone adds a variance of step² / 12."""
        last = range(len(matrix.terms) - outcomes, len(matrix.terms))
        steps, origins, uneven_steps, values, heaped = np.array([grid_of(matrix, j) for j in last]).T
        discrete = (values > 1) & (values <= FEW_VALUES) & (steps > 0) & (outcomes == len(matrix.terms))
        least, bulk = steps**2 / 12, np.array([_bulk_variance(matrix, j) for j in last])
        if discrete.any() and outcomes <= _MOST_CORRELATED:
            least[discrete] = steps[discrete] ** 2 * _discrete_floor(matrix, discrete, steps[discrete])
        return cls(
            matrix.scales[-outcomes:], steps, origins, uneven_steps, discrete, least, bulk, bool(heaped.any())
        )

    @classmethod
    def unbounded(cls, outcomes: int) -> "Spread":
        """For a fitted model, which works in the data's own units and needs no floors."""
        zeros = np.zeros(outcomes)
        return cls(np.ones(outcomes), zeros, zeros, zeros, zeros > 0, zeros, zeros)

    def without_floors(self) -> "Spread":
        return replace(self, least=0 * self.least, bulk=0 * self.bulk)

    def coarsened(self) -> "Spread":
        """With no component narrower than half an uneven step, which is too wide to sit on one value."""
        least = np.maximum(self.least, self.uneven_steps**2 / 4)
        return replace(self, least=least, discrete=self.discrete | (self.uneven_steps > 0))

    def floors(self, share: float) -> Array:
        """At least this share of the bulk, and never so low that a residual's last digits would matter."""
        return np.maximum(self.least, np.maximum(share * self.bulk, 1e-26 * (self.bulk > 0)))


def _discrete_floor(matrix: Matrix, discrete: Array, steps: Array) -> float:
    """In steps², for columns of two or three values. At 1 / 2π no value is worth more than probability 1, so
    splitting a group by such a column gains nothing. The floor stays below the data's own covariance."""
    weights = matrix.rows.weights
    precision = np.linalg.pinv(matrix.values * (weights / weights.sum()) @ matrix.values.T, hermitian=True)
    narrowest = 1 / np.linalg.eigvalsh(precision[np.ix_(discrete, discrete)] * np.outer(steps, steps))[-1]
    return float(np.clip(0.94 * narrowest, 1 / 12, 1 / (2 * np.pi)))


def _bulk_variance(matrix: Matrix, j: int) -> float:
    stride = max(1, matrix.rows.width // 512) | 1
    values = np.sort(matrix.values[j, ::stride][matrix.rows.weights[::stride] > 0])
    spread = values[-1 - len(values) // 10] - values[len(values) // 10] if len(values) else 0.0
    return min(1.0, max(spread**2, 1e-12)) if spread > 0 else 1.0
