"""Positive, skewed columns. With `means` μ and `shapes` a, each K×D, the variance is μ²/a and

ln p(y) = a·ln a - a - ln Γ(a) + a·(ln(y/μ) - y/μ + 1) - ln y
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Literal, Self

import numpy as np
import scipy

from emcore.arrays import Array, Parameters
from emcore.covariance.collapse import Health, diagnose
from emcore.covariance.diagonal import Diagonal
from emcore.covariance.spread import Spread
from emcore.data.matrix import Matrix
from emcore.data.rows import Rows
from emcore.families.base.distributions import NO_INPUTS, Inputs, Numeric, Random
from emcore.families.base.emission import Emission, Review
from emcore.families.base.exponential import ExponentialEmission, ExponentialFamily
from emcore.families.base.family import Settings
from emcore.families.base.law import Law
from emcore.parameters.blocks import Block
from emcore.parameters.coordinates import Logarithm
from emcore.parameters.given import Given
from emcore.parameters.groups import Groups
from emcore.parameters.quantities import by_column

_LEAST_SHAPE, _MOST_SHAPE = 1e-4, 1e12
_LARGE_SHAPE = 100.0
"""From here on, series take the place of differences that cancel."""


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


@dataclass(frozen=True, eq=False)
class GammaDistribution(Numeric):
    shapes: Array

    def draw(self, components: Array, rng: Random, inputs: Inputs = NO_INPUTS) -> Array:
        shapes = self.shapes.T[:, components]
        return np.maximum(rng.gamma(shapes) * self.centres.T[:, components] / shapes, 1e-300)

    def cdf(self, x: Array, inputs: Inputs) -> Array:
        return scipy.special.gammainc(self.shapes, np.maximum(x, 0) * self.shapes / self.centres)

    def bracket(self, levels: Array, inputs: Inputs) -> tuple[Array, Array]:
        own = scipy.special.gammaincinv(self.shapes, levels) * self.centres / self.shapes
        return own, own


def _gap(ratios: Array) -> Array:
    """ln x - (x - 1), which is at most 0. Near 1 both terms are exact enough for their difference."""
    return np.log(ratios) - (ratios - 1)


def _normaliser(shapes: Array) -> Array:
    """a·ln a - a - ln Γ(a)"""
    series = 0.5 * np.log(shapes / (2 * np.pi)) - 1 / (12 * shapes) + 1 / (360 * shapes**3)
    return np.where(
        shapes < _LARGE_SHAPE, shapes * (np.log(shapes) - 1) - scipy.special.gammaln(shapes), series
    )


def _slope(shapes: Array) -> Array:
    """The normaliser's derivative, ln a - ψ(a)."""
    series = 1 / (2 * shapes) + 1 / (12 * shapes**2) - 1 / (120 * shapes**4)
    return np.where(shapes < _LARGE_SHAPE, np.log(shapes) - scipy.special.digamma(shapes), series)


def _best_shapes(dispersions: Array) -> Array:
    """Solves ln a - ψ(a) = s, by Newton's method in 1/a from a close approximation (Minka 2002)."""
    s = np.maximum(dispersions, 0.25 / _MOST_SHAPE)
    shapes = (3 - s + np.sqrt((s - 3) ** 2 + 24 * s)) / (12 * s)
    for _ in range(3):
        rate = np.where(
            shapes < _LARGE_SHAPE,
            shapes * (shapes * scipy.special.zeta(2, shapes) - 1),
            0.5 + 1 / (6 * shapes),
        )
        shapes = 1 / (1 / shapes - (_slope(shapes) - s) / rate)
    return np.clip(shapes, _LEAST_SHAPE, _MOST_SHAPE)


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
            for key, bounds in (("means", (1e-300, 1e300)), ("shapes", (_LEAST_SHAPE, _MOST_SHAPE)))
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
        return [shapes * (1 - inverses), shapes], -_normaliser(shapes) - shapes * _gap(inverses)

    def column_means(self, parameters: Parameters) -> Array:
        return parameters["means"]

    def maximize(self, statistics: Array, parameters: Parameters) -> Parameters:
        excess, gaps, masses = self.totals(statistics)
        ratios = np.maximum(1 + excess / masses, 1e-15)
        best = {"means": self.typical * ratios, "shapes": _best_shapes(_gap(ratios) - gaps / masses)}
        return {name: np.where(masses > 1e-50, own, parameters[name]) for name, own in best.items()}

    def gradients(self, statistics: Array, parameters: Parameters) -> Parameters:
        excess, gaps, masses = self.totals(statistics)
        shapes, inverses = parameters["shapes"], self.typical / parameters["means"]
        return {
            "means": shapes * (inverses * excess + masses * (inverses - 1)),
            "shapes": shapes * (masses * (_slope(shapes) + _gap(inverses)) + gaps + (1 - inverses) * excess),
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
        variances = (means / scales) ** 2 / shapes * (shapes < _MOST_SHAPE)

        def residuals(k: int) -> Array:
            return (self.matrix.with_gaps() - means[k, :, None]) / scales[:, None]

        floored = self.structure.conform(variances[:, :, None])
        health = diagnose(self.structure, floored, sizes, groups, 2, residuals, self.rows.weights)
        unfloored = Health.HEAPED * ((health == Health.SOUND) & self.structure.at_floor(floored))
        return super().review(parameters, sizes, groups)._replace(health=np.maximum(health, unfloored))
