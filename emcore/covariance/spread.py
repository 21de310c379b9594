"""What the data says of each outcome's spread, from which the floors of its variance follow."""

from dataclasses import dataclass

import numpy as np

from emcore.arrays import Array
from emcore.data.matrix import Matrix


@dataclass(frozen=True, eq=False)
class Spread:
    scales: Array  # what each outcome was divided by; the rest are in those standardised units
    rounding: Array  # the variance of its rounding, step² / 12
    bulk: Array  # its variance, but for gross outliers

    @classmethod
    def measured(cls, matrix: Matrix, outcomes: int) -> "Spread":
        """Of the matrix's last variables."""
        last = range(len(matrix.terms) - outcomes, len(matrix.terms))
        rounding = np.array([matrix.rounding_step(j) ** 2 / 12 for j in last])
        return cls(matrix.scales[-outcomes:], rounding, np.array([_bulk_variance(matrix, j) for j in last]))

    @classmethod
    def unbounded(cls, outcomes: int) -> "Spread":
        """For a fitted model, which works in the data's own units and needs no floors."""
        return cls(np.ones(outcomes), np.zeros(outcomes), np.zeros(outcomes))

    def floors(self, share: float) -> Array:
        """At least this share of the bulk, and never so low that a residual's last digits would matter."""
        return np.maximum(self.rounding, np.maximum(share * self.bulk, 1e-26 * (self.bulk > 0)))


def _bulk_variance(matrix: Matrix, j: int) -> float:
    stride = max(1, matrix.rows.width // 512) | 1
    values = np.sort(matrix.values[j, ::stride][matrix.rows.weights[::stride] > 0])
    spread = values[-1 - len(values) // 10] - values[len(values) // 10] if len(values) else 0.0
    return min(1.0, max(spread**2, 1e-12)) if spread > 0 else 1.0
