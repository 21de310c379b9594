"""Counts: ln p(y) = Σ over observed columns of y·ln λ - λ - ln y!, with `rates` λ of shape K×D."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.data.rows import Chunk, Rows
from emcore.families.base.emission import Emission
from emcore.families.base.exponential import ExponentialEmission, ExponentialFamily
from emcore.families.base.family import Settings
from emcore.families.base.law import Law
from emcore.families.base.skewed_laws import MOST_COUNT, PoissonDistribution
from emcore.kernels.counts import large_count_density, log_factorials
from emcore.parameters.blocks import Block
from emcore.parameters.coordinates import Positive
from emcore.parameters.given import Given
from emcore.parameters.quantities import by_column

_LEAST_RATE = 1e-30
_LARGE_COUNT = 2.0**20
"""Above this, y·ln λ and ln y! cancel in too many digits for their difference to be taken directly."""


class Poisson(ExponentialFamily):
    type: Literal["poisson"]

    title = "Poisson"
    purpose = "counts"
    order = 1
    examples = ({"columns": ["count"]}, {"columns": ["large"]})

    def _on(self, rows: Rows) -> Emission:
        def outside(cells: Array) -> Array:
            return (cells < 0) | (cells > np.floor(cells)) | (cells > MOST_COUNT)

        return PoissonEmission(
            rows, self.values(rows, outside, "a count is a whole number from 0 to 2⁵³, not {}.")
        )

    def emission(self, rows: Rows, settings: Settings) -> tuple[Self, Emission]:
        return self, self._on(rows)

    def law(self, given: Given, components: int) -> Law:
        columns = self.named_columns()
        rates = given["rates"].array(components, len(columns))
        return Law(
            self._on,
            lambda: by_column("rate", "rates", columns),
            lambda: [PoissonDistribution(columns, rates, np.sqrt(rates))],
        )


def _rates(array: Array, given: Given) -> Array:
    if (array < 0).any():
        raise given.error("a rate cannot be negative.")
    return np.maximum(array, _LEAST_RATE)


@dataclass(frozen=True, eq=False)
class PoissonEmission(ExponentialEmission):
    def blocks(self, components: int) -> list[Block]:
        shape, margin = (components, len(self.matrix.terms)), 0.01 / max(self.rows.observations, 1e-300)
        return [
            Block("rates", shape, Positive(shape, 2, _LEAST_RATE, 2 * MOST_COUNT, margin), from_data=_rates)
        ]

    def sufficient(self) -> tuple[list[Array], Array]:
        return [self.matrix.values], -log_factorials(self.matrix.values)

    def natural(self, parameters: Parameters) -> tuple[list[Array], Array]:
        return [np.log(parameters["rates"])], parameters["rates"]

    def column_means(self, parameters: Parameters) -> Array:
        return parameters["rates"]

    @cached_property
    def _large_counts(self) -> Array | None:
        """The counts with NaN where missing, if any is large."""
        return self.matrix.with_gaps() if self.matrix.values.max() > _LARGE_COUNT else None

    def prepare(self, parameters: Parameters) -> Array:
        return super().prepare(parameters) if self._large_counts is None else parameters["rates"]

    def log_density(self, prepared: Array, chunk: Chunk, out: Array) -> None:
        if self._large_counts is None:
            super().log_density(prepared, chunk, out)
        else:
            large_count_density(self._large_counts, chunk.start, prepared, out)

    def maximize(self, statistics: Array, parameters: Parameters) -> Parameters:
        counts, masses = self.totals(statistics)
        return {
            "rates": np.where(masses > 1e-50, np.maximum(counts / masses, _LEAST_RATE), parameters["rates"])
        }

    def gradients(self, statistics: Array, parameters: Parameters) -> Parameters:
        counts, masses = self.totals(statistics)
        return {"rates": counts - masses * parameters["rates"]}

    def rounding(self, parameters: Parameters) -> float:
        rates = parameters["rates"].max(axis=0)
        return float(1e-13 * (10 + np.minimum(rates, _LARGE_COUNT) + np.sqrt(rates)).sum())

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        return {"rates": np.ones((components, len(self.matrix.terms)))}

    def stabilised(self) -> Array:
        return np.sqrt(self.matrix.values + 0.375)
