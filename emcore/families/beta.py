"""Proportions between 0 and 1, with `means` μ and `precisions` φ, each K×D.

The usual shapes are a = μ·φ and b = (1 - μ)·φ, and the variance is μ·(1 - μ) / (1 + φ).
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from emcore.arrays import Array, Parameters
from emcore.data.rows import Rows
from emcore.families.base.continuous import ContinuousEmission, Resolution
from emcore.families.base.distributions import NO_INPUTS, Inputs, Numeric, Random, of_components
from emcore.families.base.independent import (
    FittedColumns,
    IndependentEmission,
    IndependentFamily,
    positive,
    updated,
)
from emcore.kernels.stirling import beta_estimates, log_gamma_terms
from emcore.parameters.blocks import Block
from emcore.parameters.bounded import LEAST_SHARE, MOST_SHARE, positive_block, share_block, shares
from emcore.parameters.given import Given

_LEAST_PRECISION, _MOST_SHAPE = 1e-4, 1e8


class Beta(IndependentFamily):
    type: Literal["beta"]

    title = "Beta"
    purpose = "proportions between 0 and 1"
    labels = (("means", "mean"), ("precisions", "precision"))
    allowed = "a beta value lies above 0 and below 1"
    examples = ({"columns": ["share"]},)

    def outside(self, cells: Array) -> Array:
        return (cells <= 0) | (cells >= 1)

    def advice(self, cells: Array) -> str:
        if (cells < 0).any() or (cells > 100).any():
            return super().advice(cells)
        if (cells > 1).any():
            return f"If these are percentages, divide them by 100. {super().advice(cells)}"
        return "The type 'binomial' takes the counts behind such shares, and 'gaussian' any number."

    def for_fitting(self, rows: Rows) -> IndependentEmission:
        matrix = self.values(rows)
        widest = BetaEmission.stretch(matrix.values).max(axis=1)
        return BetaEmission(rows, matrix, BetaEmission.measured(matrix, (widest + 1e-30) / _MOST_SHAPE))

    def fitted(self, given: Given, shape: tuple[int, int]) -> FittedColumns:
        means = shares(positive(given, "means", shape), given["means"])
        precisions = positive(given, "precisions", shape)
        spreads = np.sqrt(means * (1 - means) / (1 + precisions))
        return FittedColumns(
            BetaDistribution(self.names, means, spreads, means * precisions, (1 - means) * precisions),
            lambda rows: BetaEmission(rows, self.values(rows), Resolution.unbounded(shape[1])),
        )


@dataclass(frozen=True, eq=False)
class BetaDistribution(Numeric):
    a: Array
    b: Array

    support = (0, 1)

    def draw(self, components: Array, rng: Random, inputs: Inputs = NO_INPUTS) -> Array:
        drawn = rng.beta(of_components(self.a, components), of_components(self.b, components))
        return np.clip(drawn, 1e-300, MOST_SHARE)

    def cdf(self, x: Array, inputs: Inputs) -> Array:
        return scipy.special.betainc(self.a, self.b, np.clip(x, 0, 1))

    def bracket(self, levels: Array, inputs: Inputs) -> tuple[Array, Array]:
        own = np.clip(scipy.special.betaincinv(self.a, self.b, levels), 1e-300, MOST_SHARE)
        return own, own


def _terms(means: Array, precisions: Array) -> Array:
    """The `log_gamma_terms` of a, b and φ, as 3 terms × 3 arguments × K × D."""
    shapes = np.concatenate([means * precisions, (1 - means) * precisions, precisions])
    return log_gamma_terms(shapes).reshape(3, 3, *means.shape)


@dataclass(frozen=True, eq=False)
class BetaEmission(ContinuousEmission):
    """The statistics are ln y and ln(1 - y). A width is 1/φ."""

    @staticmethod
    def transformed(values: Array) -> Array:
        return 2 * np.arcsin(np.sqrt(values))

    @staticmethod
    def stretch(values: Array) -> Array:
        return values * (1 - values)

    def blocks(self, components: int) -> list[Block]:
        shape, most = self.shape(components), 1 / self.resolution.least_widths
        return [share_block("means", shape, 0.0), positive_block("precisions", shape, _LEAST_PRECISION, most)]

    def sufficient(self) -> tuple[list[Array], Array]:
        values = self.matrix.values
        first, second = np.log(np.where(values > 0, values, 1.0)), np.log1p(-values)
        return [first, second], -(first + second).sum(axis=0)

    def natural(self, parameters: Parameters) -> tuple[list[Array], Array]:
        means, precisions = parameters["means"], parameters["precisions"]
        a = means * precisions
        b = (1 - means) * precisions
        of_a, of_b, of_both = _terms(means, precisions)[0]
        return [a, b], a * np.log(means) + b * np.log1p(-means) - of_a - of_b + of_both

    def column_means(self, parameters: Parameters) -> Array:
        return parameters["means"]

    def centres_and_widths(self, parameters: Parameters) -> tuple[Array, Array]:
        return parameters["means"], 1 / parameters["precisions"]

    def _mean_logs(self, statistics: Array) -> tuple[Array, Array, Array]:
        first, second, masses = self.totals(statistics)
        return *(np.where(masses > 1e-50, own / masses, -1.0) for own in (first, second)), masses  # type: ignore[return-value]

    def maximize(self, statistics: Array, parameters: Parameters) -> Parameters:
        first, second, masses = self._mean_logs(statistics)
        means, precisions = beta_estimates(first, second, _LEAST_PRECISION, 1 / self.resolution.least_widths)
        return updated(
            {"means": np.clip(means, LEAST_SHARE, MOST_SHARE), "precisions": precisions}, masses, parameters
        )

    def gradients(self, statistics: Array, parameters: Parameters) -> Parameters:
        first, second, masses = self._mean_logs(statistics)
        means, precisions = parameters["means"], parameters["precisions"]
        slopes = _terms(means, precisions)[1]
        of_a, of_b = first - np.log(means) + slopes[0], second - np.log1p(-means) + slopes[1]
        by_mean, by_precision = of_a - of_b, means * of_a + (1 - means) * of_b - slopes[2]
        scale = masses * precisions
        return {"means": scale * by_mean * means * (1 - means), "precisions": scale * by_precision}

    def rounding(self, parameters: Parameters) -> float:
        return float(1e-14 * (100 + parameters["precisions"]).max(axis=0).sum())

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        halves = np.full(self.shape(components), 0.5)
        return {"means": halves, "precisions": 4 * halves}
