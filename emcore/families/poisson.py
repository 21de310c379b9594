"""Counts: ln p(y) = Σ over observed columns of y·ln λ - λ - ln y!, with `rates` λ of shape K×D."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.data.rows import Chunk, Rows
from emcore.families.base.exponential import ExponentialEmission
from emcore.families.base.independent import FittedColumns, IndependentEmission, no_count, updated
from emcore.families.base.inflated import InflatableFamily
from emcore.families.base.skewed_laws import MOST_COUNT, PoissonDistribution
from emcore.kernels.counts import large_count_density, log_factorials
from emcore.parameters.blocks import Block
from emcore.parameters.bounded import Power
from emcore.parameters.given import Given

LEAST_RATE = 1e-30
_LARGE_COUNT = 2.0**20
"""Above this, y·ln λ and ln y! cancel in too many digits for their difference to be taken directly."""


class Poisson(InflatableFamily):
    type: Literal["poisson"]

    title = "Poisson"
    purpose = "counts"
    labels = (("rates", "rate"),)
    allowed = "a count is a whole number from 0 to 2⁵³"
    row_numbers = 7
    examples = ({"columns": ["count"]}, {"columns": ["large"]})

    def outside(self, cells: Array) -> Array:
        return no_count(cells)

    def for_fitting(self, rows: Rows) -> IndependentEmission:
        return PoissonEmission(rows, self.values(rows))

    def fitted(self, given: Given, shape: tuple[int, int]) -> FittedColumns:
        rates = given["rates"].array(*shape)
        return FittedColumns(PoissonDistribution(self.names, rates, np.sqrt(rates)), self.for_fitting)


def rate_block(key: str, shape: tuple[int, int], margin: float) -> Block:
    def from_data(array: Array, given: Given) -> Array:
        if (array < 0).any():
            raise given.error("a rate cannot be negative.")
        return np.maximum(array, LEAST_RATE)

    return Block(key, shape, Power(shape, 2, LEAST_RATE, 2 * MOST_COUNT, margin), from_data=from_data)


@dataclass(frozen=True, eq=False)
class PoissonEmission(ExponentialEmission):
    holds = frozenset({"rates"})

    def blocks(self, components: int) -> list[Block]:
        return [rate_block("rates", self.shape(components), self.margin)]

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
        return updated({"rates": np.maximum(counts / masses, LEAST_RATE)}, masses, parameters)

    def zero_chances(self, parameters: Parameters) -> Array:
        return np.exp(-parameters["rates"])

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
