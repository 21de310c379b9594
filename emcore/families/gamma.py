"""Positive, skewed columns. With `means` μ and `shapes` a, each K×D, the variance is μ²/a and

ln p(y) = a·ln a - a - ln Γ(a) + a·(ln(y/μ) - y/μ + 1) - ln y
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.data.rows import Rows
from emcore.families.base.continuous import PositiveEmission, Resolution
from emcore.families.base.dispersion import LEAST_SHAPE, MOST_SHAPE, best_shapes
from emcore.families.base.independent import FittedColumns, IndependentEmission, positive, updated
from emcore.families.base.inflated import InflatableFamily
from emcore.families.base.skewed_laws import GammaDistribution
from emcore.kernels.stirling import log_gamma_terms
from emcore.parameters.blocks import Block
from emcore.parameters.bounded import positive_block
from emcore.parameters.given import Given
from emcore.parameters.groups import sharing_caches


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

    def fitted(self, given: Given, shape: tuple[int, int]) -> FittedColumns:
        means, shapes = positive(given, "means", shape), positive(given, "shapes", shape)
        typical = np.exp(np.log(means).mean(axis=0))
        return FittedColumns(
            GammaDistribution(self.names, means, means / np.sqrt(shapes), shapes),
            lambda rows: GammaEmission(rows, self.values(rows), Resolution.unbounded(shape[1]), typical),
        )


def _gap(ratios: Array, near: Array | float = 1.0) -> Array:
    """ln x - (x - 1), or ln x where not `near`. Near 1 both terms are exact enough for their difference."""
    return np.log(ratios) - near * (ratios - 1)


@dataclass(frozen=True, eq=False)
class GammaEmission(PositiveEmission):
    """With x = y / `typical`, the statistics are x and ln x.

    In a column that barely varies, a large shape would magnify their rounding. There they are x - 1 and
    ln x - (x - 1), which are both small.
    """

    holds = frozenset({"means", "shapes"})

    def blocks(self, components: int) -> list[Block]:
        shape = self.shape(components)
        return [
            positive_block("means", shape, 1e-300, 1e300),
            positive_block("shapes", shape, LEAST_SHAPE, 1 / self.resolution.least_widths),
        ]

    def on(self, rows: Rows) -> Self:
        """It keeps `_near`, so that the statistics of all partitions mean the same and add up."""
        return sharing_caches(super().on(rows), _near=self._near)

    @cached_property
    def _near(self) -> Array:
        """For each column, 1 if all its values lie near the typical one, and otherwise 0."""
        ratios = self.ratios()
        return 1.0 * ((ratios.min(axis=1) > 0.5) & (ratios.max(axis=1) < 2))

    def sufficient(self) -> tuple[list[Array], Array]:
        ratios, near = self.ratios(), self._near[:, None]
        return [(ratios - near) * (self.matrix.values > 0), _gap(ratios, near)], -self.log_sums()

    def natural(self, parameters: Parameters) -> tuple[list[Array], Array]:
        shapes, inverses, near = parameters["shapes"], self.typical / parameters["means"], self._near
        partition = -log_gamma_terms(shapes)[0] - shapes * (_gap(inverses, near) + (1 - near))
        return [shapes * (near - inverses), shapes], partition

    def column_means(self, parameters: Parameters) -> Array:
        return parameters["means"]

    def maximize(self, statistics: Array, parameters: Parameters) -> Parameters:
        sums, logs, masses = self.totals(statistics)
        ratios = np.maximum(self._near + sums / masses, 1e-300)
        means, gaps = self.typical * ratios, _gap(ratios, self._near) - logs / masses
        if "means" in self.held:
            own, means = means, self.held["means"].imposed(means)
            gaps = gaps - _gap(own / means)
        shapes = np.minimum(best_shapes(gaps), 1 / self.resolution.least_widths)
        return updated({"means": means, "shapes": shapes}, masses, parameters)

    def gradients(self, statistics: Array, parameters: Parameters) -> Parameters:
        (sums, logs, masses), near = self.totals(statistics), self._near
        shapes, inverses = parameters["shapes"], self.typical / parameters["means"]
        slopes = log_gamma_terms(shapes)[1] + _gap(inverses, near) + (1 - near)
        return {
            "means": shapes * (inverses * sums + masses * (near * inverses - 1)),
            "shapes": shapes * (masses * slopes + logs + (near - inverses) * sums),
        }

    def rounding(self, parameters: Parameters) -> float:
        distance = np.abs(np.log(parameters["means"] / self.typical)) + parameters["shapes"] ** -0.5
        return float(1e-13 * (10 + parameters["shapes"] * (distance + (1 - self._near))).max(axis=0).sum())

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        return {
            "means": np.tile(self.typical, (components, 1)),
            "shapes": np.ones((components, len(self.typical))),
        }

    def centres_and_widths(self, parameters: Parameters) -> tuple[Array, Array]:
        return parameters["means"], 1 / parameters["shapes"]
