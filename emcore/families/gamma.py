"""Positive, skewed columns. With `means` μ and `shapes` a, each K×D, the variance is μ²/a and

ln p(y) = a·ln a - a - ln Γ(a) + a·(ln(y/μ) - y/μ + 1) - ln y
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Literal, Self

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.covariance.collapse import Health, diagnose
from emcore.covariance.diagonal import Diagonal
from emcore.covariance.spread import Spread
from emcore.data.matrix import Matrix
from emcore.data.rows import Rows
from emcore.families.base.dispersion import LEAST_SHAPE, MOST_SHAPE, best_shapes
from emcore.families.base.emission import Emission, Review
from emcore.families.base.exponential import ExponentialEmission, ExponentialFamily
from emcore.families.base.family import Settings
from emcore.families.base.law import Law
from emcore.families.base.skewed_laws import GammaDistribution
from emcore.kernels.stirling import log_gamma_terms
from emcore.parameters.blocks import Block
from emcore.parameters.coordinates import Logarithm
from emcore.parameters.given import Given
from emcore.parameters.groups import Groups
from emcore.parameters.quantities import by_column


class Gamma(ExponentialFamily):
    type: Literal["gamma"]

    title = "Gamma"
    purpose = "positive, skewed numbers"
    order = 2
    examples = ({"columns": ["positive"]},)

    def _values(self, rows: Rows) -> Matrix:
        allowed = "a gamma value is above 0, not {}. 'gaussian' takes any number."
        return self.values(rows, lambda cells: cells <= 0, allowed)

    def emission(self, rows: Rows, settings: Settings) -> tuple[Self, Emission]:
        matrix = self._values(rows)
        logs = [np.log(column[matrix.observed(j)]).mean() for j, column in enumerate(matrix.values)]
        spread = Spread.measured(Matrix.standardised(rows, matrix.terms), len(matrix.terms))
        return self, GammaEmission(rows, matrix, np.exp(np.nan_to_num(logs)), Diagonal(spread))

    def law(self, given: Given, components: int) -> Law:
        columns = self.named_columns()
        means, shapes = (
            given[key].positive(given[key].array(components, len(columns))) for key in ("means", "shapes")
        )
        typical, structure = np.exp(np.log(means).mean(axis=0)), Diagonal(Spread.unbounded(len(columns)))
        return Law(
            lambda rows: GammaEmission(rows, self._values(rows), typical, structure),
            lambda: chain(by_column("mean", "means", columns), by_column("shape", "shapes", columns)),
            lambda: [GammaDistribution(columns, means, means / np.sqrt(shapes), shapes)],
        )


def _gap(ratios: Array) -> Array:
    """ln x - (x - 1), which is at most 0. Near 1 both terms are exact enough for their difference."""
    return np.log(ratios) - (ratios - 1)


@dataclass(frozen=True, eq=False)
class GammaEmission(ExponentialEmission):
    """With x = y / `typical`, the statistics are x - 1 and ln x - (x - 1). Both are small for values that
    barely vary, whose large shape would magnify the rounding of y and ln y themselves."""

    typical: Array
    structure: Diagonal  # holds the floors by which a collapse is told

    def blocks(self, components: int) -> list[Block]:
        shape = components, len(self.typical)
        return [
            Block(key, shape, Logarithm(shape, *bounds), from_data=lambda array, given: given.positive(array))
            for key, bounds in (("means", (1e-300, 1e300)), ("shapes", (LEAST_SHAPE, MOST_SHAPE)))
        ]

    @cached_property
    def _ratios(self) -> Array:
        """x, and 1 for a missing cell."""
        return np.where(self.matrix.values > 0, self.matrix.values / self.typical[:, None], 1.0)

    def sufficient(self) -> tuple[list[Array], Array]:
        logs = np.log(np.where(self.matrix.values > 0, self.matrix.values, 1.0))
        return [self._ratios - 1, _gap(self._ratios)], -logs.sum(axis=0)

    def natural(self, parameters: Parameters) -> tuple[list[Array], Array]:
        shapes, inverses = parameters["shapes"], self.typical / parameters["means"]
        return [shapes * (1 - inverses), shapes], -log_gamma_terms(shapes)[0] - shapes * _gap(inverses)

    def column_means(self, parameters: Parameters) -> Array:
        return parameters["means"]

    def maximize(self, statistics: Array, parameters: Parameters) -> Parameters:
        excess, gaps, masses = self.totals(statistics)
        ratios = np.maximum(1 + excess / masses, 1e-15)
        best = {"means": self.typical * ratios, "shapes": best_shapes(_gap(ratios) - gaps / masses)}
        return {name: np.where(masses > 1e-50, own, parameters[name]) for name, own in best.items()}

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

    def stabilised(self) -> Array:
        logs = np.log(self._ratios)
        return logs / (logs.std(axis=1, keepdims=True) + 1e-300)

    def review(self, parameters: Parameters, sizes: Array, groups: Groups) -> Review:
        means, shapes, scales = parameters["means"], parameters["shapes"], self.structure.scales
        variances = (means / scales) ** 2 / shapes * (shapes < MOST_SHAPE)

        def residuals(k: int) -> Array:
            return (self.matrix.with_gaps() - means[k, :, None]) / scales[:, None]

        floored = self.structure.conform(variances[:, :, None])
        health = diagnose(self.structure, floored, sizes, groups, 2, residuals, self.rows.weights)
        unfloored = Health.HEAPED * ((health == Health.SOUND) & self.structure.at_floor(floored))
        return super().review(parameters, sizes, groups)._replace(health=np.maximum(health, unfloored))
