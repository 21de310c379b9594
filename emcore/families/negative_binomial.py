"""Counts that vary more than a Poisson's. With `means` μ and `dispersions` θ, the variance is μ + μ²/θ.

The density is worked out once for each distinct count of a chunk, and looked up for its rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.data.rows import Chunk, Rows
from emcore.families.base.dispersion import LEAST_DISPERSION, POISSON_LIMIT, stepped_dispersions
from emcore.families.base.independent import FittedColumns, IndependentEmission, no_count, positive, updated
from emcore.families.base.inflated import InflatableFamily
from emcore.families.base.retried import RetriedSteps
from emcore.families.base.skewed_laws import NegativeBinomialDistribution
from emcore.families.poisson import LEAST_RATE, Poisson, rate_block
from emcore.kernels.counts import look_up, tally
from emcore.kernels.simd import LANES, aligned
from emcore.kernels.stirling import negative_binomial_sums, negative_binomial_table
from emcore.notes import Note, note
from emcore.parameters.blocks import Block
from emcore.parameters.bounded import limit_block
from emcore.parameters.given import Given

_AS_GOOD_AS_POISSON = 1e-4
"""The share of a variance that a dispersion may add, and still be said to be at the limit."""


class NegativeBinomial(InflatableFamily):
    type: Literal["negative_binomial"]

    title = "Negative binomial"
    purpose = "counts that vary widely"
    labels = (("means", "mean"), ("dispersions", "dispersion"))
    allowed = Poisson.allowed
    examples = ({"columns": ["count"], "zero_inflated": True},)

    def outside(self, cells: Array) -> Array:
        return no_count(cells)

    def for_fitting(self, rows: Rows) -> IndependentEmission:
        matrix = self.values(rows)
        return NegativeBinomialEmission(rows, matrix, POISSON_LIMIT * max(float(matrix.values.max()), 10))

    def fitted(self, given: Given, shape: tuple[int, int]) -> FittedColumns:
        means, thetas = given["means"].array(*shape), positive(given, "dispersions", shape)
        return FittedColumns(
            NegativeBinomialDistribution(self.names, means, np.sqrt(means + means**2 / thetas), thetas),
            lambda rows: NegativeBinomialEmission(rows, self.values(rows), 1e100),
        )


class _Distinct(NamedTuple):
    """A chunk's distinct counts, column after column."""

    counts: Array
    edges: Array  # where each column's begin, and the last one's end
    codes: Array  # columns × slots: each cell's place among them, or one past the last if it is missing

    @classmethod
    def of(cls, cells: Array) -> "_Distinct":
        counts = [np.unique(column[column >= 0]) for column in cells]
        edges, codes = np.cumsum([0, *map(len, counts)]), np.empty(cells.shape, np.uint32)
        for j, column in enumerate(cells):
            codes[j] = np.where(column >= 0, edges[j] + counts[j].searchsorted(column), edges[-1])
        return cls(np.concatenate(counts), edges, codes)


@dataclass(frozen=True, eq=False)
class NegativeBinomialEmission(RetriedSteps, IndependentEmission):
    """Its statistics are those of `negative_binomial_sums`."""

    most_dispersion: float

    holds = frozenset({"means", "dispersions"})

    def blocks(self, components: int) -> list[Block]:
        shape = self.shape(components)
        thetas = limit_block("dispersions", shape, LEAST_DISPERSION, self.most_dispersion)
        return [rate_block("means", shape, self.margin), thetas]

    @cached_property
    def _distinct(self) -> list[_Distinct]:
        cells = self.matrix.with_gaps()
        return [_Distinct.of(cells[:, chunk.span]) for chunk in self.rows.chunks]

    def prepare(self, parameters: Parameters) -> tuple[Array, Array]:
        self._distinct  # noqa: B018  made here, before the threads ask for it
        return parameters["means"], parameters["dispersions"]

    def log_density(self, prepared: tuple[Array, Array], chunk: Chunk, out: Array) -> None:
        counts, edges, codes = self._distinct[chunk.number]
        table = aligned(len(counts) + 1, -(-len(out) // LANES) * LANES)
        table[:] = 0.0
        negative_binomial_table(counts, edges, *prepared, table)
        look_up(codes, 0, table, out)

    def collect(self, prepared: tuple[Array, Array], chunk: Chunk, responsibilities: Array) -> Array:
        counts, edges, codes = self._distinct[chunk.number]
        return negative_binomial_sums(
            counts, edges, *prepared, tally(codes, 0, len(counts) + 1, responsibilities)
        )

    def zero_chances(self, parameters: Parameters) -> Array:
        return np.exp(-parameters["dispersions"] * np.log1p(parameters["means"] / parameters["dispersions"]))

    def with_zeros(self, statistics: Array, weights: Array, parameters: Parameters) -> Array:
        columns = weights.shape[1]
        return statistics + negative_binomial_sums(
            np.zeros(columns), np.arange(columns + 1), *self.prepare(parameters), weights
        )

    def stepped(self, statistics: Array, parameters: Parameters, share: float) -> Parameters:
        """θ steps at the old μ. The best μ is the mean, whatever θ is."""
        masses, counts, slopes, curvatures = statistics
        means, thetas = self.prepare(parameters)
        thetas = stepped_dispersions(thetas, means, masses, slopes, curvatures, self.most_dispersion, share)
        return updated(
            {"means": np.maximum(counts / masses, LEAST_RATE), "dispersions": thetas}, masses, parameters
        )

    def gradients(self, statistics: Array, parameters: Parameters) -> Parameters:
        (masses, counts, slopes, _), (means, thetas) = statistics, self.prepare(parameters)
        return {"means": (counts - masses * means) / (1 + means / thetas), "dispersions": slopes}

    def rounding(self, parameters: Parameters) -> float:
        return float(1e-13 * (100 + np.sqrt(parameters["means"].max(axis=0))).sum())

    @property
    def cost(self) -> float:
        return (
            1 + 0.25 * len(self.matrix.terms) + 100 * len(self._distinct[0].counts) / self.rows.chunks[0].size
        )

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        return {"means": np.ones(self.shape(components)), "dispersions": np.ones(self.shape(components))}

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        """Moment estimates, with half an average row added to each component, and wider than a Poisson."""
        cells = self.matrix.with_gaps()
        powers = np.nan_to_num(np.concatenate([cells >= 0, cells, cells**2]))
        sums = responsibilities @ powers.T
        sums += 0.5 * sums.sum(axis=0) / max(float(responsibilities.sum()), 1e-50)
        masses, counts, squares = np.split(sums, 3, axis=1)
        means = np.maximum(counts / masses, LEAST_RATE)
        thetas = means**2 / np.maximum(squares / masses - means**2 - means, 0.1 * means)
        return updated(
            {"means": means, "dispersions": np.clip(thetas, 0.01, self.most_dispersion)}, masses, near
        )

    def stabilised(self) -> Array:
        return np.log1p(self.matrix.values)

    def column_means(self, parameters: Parameters) -> Array:
        return parameters["means"]

    def warnings(self, parameters: Parameters, statistics: Callable[[], Statistics]) -> list[Note]:
        if not (at_limit := parameters["means"] < _AS_GOOD_AS_POISSON * parameters["dispersions"]).any():
            return []
        message = (
            f"{self.in_entries(at_limit)} varies no more than a Poisson count, so its dispersion is at its "
            "limit and means nothing by itself. Try the type 'poisson'."
        )
        return [note("poisson_limit", message)]
