"""Positive, skewed columns. With `means` μ and `shapes` a, each K×D, the variance is μ²/a and

ln p(y) = a·ln a - a - ln Γ(a) + a·(ln(y/μ) - y/μ + 1) - ln y
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.data.rows import Rows
from emcore.families.base.continuous import PositiveEmission, Resolution
from emcore.families.base.dispersion import LEAST_SHAPE, MOST_SHAPE, best_shapes
from emcore.families.base.independent import Fitted, IndependentEmission, positive, updated
from emcore.families.base.inflated import InflatableFamily
from emcore.families.base.skewed_laws import GammaDistribution
from emcore.kernels.stirling import log_gamma_terms
from emcore.parameters.blocks import Block
from emcore.parameters.bounded import positive_block
from emcore.parameters.given import Given


class Gamma(InflatableFamily):
    type: Literal["gamma"]

    title = "Gamma"
    purpose = "positive, skewed numbers"
    labels = (("means", "mean"), ("shapes", "shape"))
    allowed = "a gamma value is above 0"
    examples = ({"columns": ["positive"]},)

    def outside(self, cells: Array) -> Array:
        return cells <= 0

    def for_fitting(self, rows: Rows) -> IndependentEmission:
        return GammaEmission.of(self.values(rows), 1 / MOST_SHAPE)

    def fitted(self, given: Given, shape: tuple[int, int]) -> Fitted:
        means, shapes = positive(given, "means", shape), positive(given, "shapes", shape)
        typical = np.exp(np.log(means).mean(axis=0))
        return Fitted(
            GammaDistribution(self.names, means, means / np.sqrt(shapes), shapes),
            lambda rows: GammaEmission(rows, self.values(rows), Resolution.unbounded(shape[1]), typical),
        )


def _gap(ratios: Array) -> Array:
    """ln x - (x - 1), which is at most 0. Near 1 both terms are exact enough for their difference."""
    return np.log(ratios) - (ratios - 1)


@dataclass(frozen=True, eq=False)
class GammaEmission(PositiveEmission):
    """With x = y / `typical`, the statistics are x - 1 and ln x - (x - 1). Both are small for values that
    barely vary, whose large shape would magnify the rounding of y and ln y themselves."""

    holds = frozenset({"means", "shapes"})

    def blocks(self, components: int) -> list[Block]:
        shape = self.shape(components)
        return [
            positive_block("means", shape, 1e-300, 1e300),
            positive_block("shapes", shape, LEAST_SHAPE, 1 / self.resolution.least_widths),
        ]

    def sufficient(self) -> tuple[list[Array], Array]:
        ratios = self.ratios()
        return [ratios - 1, _gap(ratios)], -self.log_sums()

    def natural(self, parameters: Parameters) -> tuple[list[Array], Array]:
        shapes, inverses = parameters["shapes"], self.typical / parameters["means"]
        return [shapes * (1 - inverses), shapes], -log_gamma_terms(shapes)[0] - shapes * _gap(inverses)

    def column_means(self, parameters: Parameters) -> Array:
        return parameters["means"]

    def maximize(self, statistics: Array, parameters: Parameters) -> Parameters:
        excess, gaps, masses = self.totals(statistics)
        ratios = np.maximum(1 + excess / masses, 1e-15)
        means, gaps = self.typical * ratios, _gap(ratios) - gaps / masses
        if "means" in self.held:
            own, means = means, self.held["means"].imposed(means)
            gaps = gaps - _gap(own / means)
        shapes = np.minimum(best_shapes(gaps), 1 / self.resolution.least_widths)
        return updated({"means": means, "shapes": shapes}, masses, parameters)

    def gradients(self, statistics: Array, parameters: Parameters) -> Parameters:
        excess, gaps, masses = self.totals(statistics)
        shapes, inverses = parameters["shapes"], self.typical / parameters["means"]
        return {
            "means": shapes * (inverses * excess + masses * (inverses - 1)),
            "shapes": shapes
            * (masses * (log_gamma_terms(shapes)[1] + _gap(inverses)) + gaps + (1 - inverses) * excess),
        }

    def rounding(self, parameters: Parameters) -> float:
        distance = np.abs(np.sinh(np.log(parameters["means"] / self.typical))) + parameters["shapes"] ** -0.5
        return float(1e-13 * (10 + parameters["shapes"] * distance).max(axis=0).sum())

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        return {
            "means": np.tile(self.typical, (components, 1)),
            "shapes": np.ones((components, len(self.typical))),
        }

    def centres_and_widths(self, parameters: Parameters) -> tuple[Array, Array]:
        return parameters["means"], 1 / parameters["shapes"]
