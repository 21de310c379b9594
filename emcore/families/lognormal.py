"""Positive columns whose logs are normal, with `log_means` and `log_sds`, each K×D."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from emcore.arrays import Array, Parameters
from emcore.data.rows import Rows
from emcore.families.base.continuous import PositiveEmission, Resolution
from emcore.families.base.distributions import NO_INPUTS, Inputs, Numeric, Random, of_components
from emcore.families.base.independent import FittedColumns, IndependentEmission, positive, updated
from emcore.families.base.inflated import InflatableFamily
from emcore.parameters.blocks import Block
from emcore.parameters.bounded import positive_block
from emcore.parameters.coordinates import Free
from emcore.parameters.given import Given
from emcore.parameters.held import imposed

_LEAST_VARIANCE, _MOST_SD = 1e-12, 1e4


def _exp(logs: Array) -> Array:
    return np.exp(np.clip(logs, -700, 700))


class Lognormal(InflatableFamily):
    type: Literal["lognormal"]

    title = "Lognormal"
    purpose = "positive numbers with a long tail"
    labels = (("log_means", "mean of log"), ("log_sds", "sd of log"))
    allowed = "a lognormal value is above 0"
    examples = ()  # the gamma's reach all its kernels

    def outside(self, cells: Array) -> Array:
        return cells <= 0

    def for_fitting(self, rows: Rows) -> IndependentEmission:
        return LognormalEmission.of(self.values(rows), _LEAST_VARIANCE)

    def fitted(self, given: Given, shape: tuple[int, int]) -> FittedColumns:
        logs, sds = given["log_means"].array(*shape), positive(given, "log_sds", shape)
        means, typical = _exp(logs + sds**2 / 2), _exp(logs.mean(axis=0))
        spreads = _exp(logs + sds**2) * np.sqrt(-np.expm1(-(sds**2)))
        return FittedColumns(
            LognormalDistribution(self.names, means, spreads, logs, sds),
            lambda rows: LognormalEmission(rows, self.values(rows), Resolution.unbounded(shape[1]), typical),
        )


@dataclass(frozen=True, eq=False)
class LognormalDistribution(Numeric):
    log_means: Array
    log_sds: Array

    support = (0, np.inf)

    def draw(self, components: Array, rng: Random, inputs: Inputs = NO_INPUTS) -> Array:
        return _exp(rng.normal(*(of_components(own, components) for own in (self.log_means, self.log_sds))))

    def cdf(self, x: Array, inputs: Inputs) -> Array:
        return (x > 0) * scipy.special.ndtr((np.log(np.maximum(x, 1e-308)) - self.log_means) / self.log_sds)

    def bracket(self, levels: Array, inputs: Inputs) -> tuple[Array, Array]:
        own = _exp(self.log_means + self.log_sds * scipy.special.ndtri(levels))
        return own, own


@dataclass(frozen=True, eq=False)
class LognormalEmission(PositiveEmission):
    """The statistics are z and z², where z = ln(y / `typical`)."""

    holds = frozenset({"log_means", "log_sds"})

    def blocks(self, components: int) -> list[Block]:
        shape = self.shape(components)
        return [
            Block("log_means", shape, Free.everywhere(*shape)),
            positive_block("log_sds", shape, np.sqrt(self.resolution.least_widths), _MOST_SD),
        ]

    def sufficient(self) -> tuple[list[Array], Array]:
        logs = np.log(self.ratios())
        return [logs, logs**2], -self.log_sums()

    def natural(self, parameters: Parameters) -> tuple[list[Array], Array]:
        means, precisions = parameters["log_means"] - np.log(self.typical), parameters["log_sds"] ** -2
        partition = 0.5 * (means**2 * precisions - np.log(precisions / (2 * np.pi)))
        return [means * precisions, -0.5 * precisions], partition

    def column_means(self, parameters: Parameters) -> Array:
        return _exp(parameters["log_means"] + parameters["log_sds"] ** 2 / 2)

    def centres_and_widths(self, parameters: Parameters) -> tuple[Array, Array]:
        return _exp(parameters["log_means"]), parameters["log_sds"] ** 2

    def maximize(self, statistics: Array, parameters: Parameters) -> Parameters:
        sums, squares, masses = self.totals(statistics)
        free = sums / masses + np.log(self.typical)
        best = imposed(self.held, {"log_means": free})
        variances = squares / masses - (sums / masses) ** 2 + (best["log_means"] - free) ** 2
        best["log_sds"] = np.sqrt(np.maximum(variances, self.resolution.least_widths))
        return updated(best, masses, parameters)

    def gradients(self, statistics: Array, parameters: Parameters) -> Parameters:
        sums, squares, masses = self.totals(statistics)
        means, precisions = parameters["log_means"] - np.log(self.typical), parameters["log_sds"] ** -2
        return {
            "log_means": (sums - masses * means) * precisions,
            "log_sds": (squares - means * (2 * sums - masses * means)) * precisions - masses,
        }

    def rounding(self, parameters: Parameters) -> float:
        distances = (parameters["log_means"] - np.log(self.typical)) / parameters["log_sds"]
        return float(1e-14 * (100 + distances**2 + 1 / parameters["log_sds"]).max(axis=0).sum())

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        ones = np.ones(self.shape(components))
        return {"log_means": ones * np.log(self.typical), "log_sds": ones}
