"""Angles in radians, with mean directions `means` μ and `concentrations` κ, each K×D:

ln p(y) = κ·cos(y - μ) - ln(2π·I₀(κ))

Every angle that comes out lies between -π and π.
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
from emcore.families.base.quantiles import mixture_quantiles
from emcore.parameters.blocks import Block
from emcore.parameters.bounded import positive_block
from emcore.parameters.coordinates import Free
from emcore.parameters.given import Given
from emcore.parameters.held import imposed

_LEAST_CONCENTRATION, _MOST_CONCENTRATION = 1e-8, 1e9
_FULL_TURN = 6.3  # 2π, as it may have been rounded


def _wrapped(angles: Array) -> Array:
    return angles - 2 * np.pi * np.rint(angles / (2 * np.pi))


def _lengths(concentrations: Array) -> Array:
    """The mean of cos(y - μ)."""
    return scipy.special.i1e(concentrations) / scipy.special.i0e(concentrations)


def _resultants(means: Array, concentrations: Array) -> Array:
    """The mean of exp(i·y). A mixture's is the weighted sum of these, and its angle is the mean direction."""
    return _lengths(concentrations) * np.exp(1j * means)


class VonMises(IndependentFamily):
    type: Literal["von_mises"]

    title = "Von Mises"
    purpose = "angles in radians"
    labels = (("means", "mean direction"), ("concentrations", "concentration"))
    allowed = "an angle is in radians, from -2π to 2π"
    examples = ()  # the gamma's reach all its kernels

    def outside(self, cells: Array) -> Array:
        return np.abs(cells) > _FULL_TURN

    def advice(self, cells: Array) -> str:
        if (np.abs(cells) > 360).any():
            return "The type 'gaussian' takes any number."
        return "If these are degrees, multiply them by π/180. If they are no angles, 'gaussian' takes them."

    def for_fitting(self, rows: Rows) -> IndependentEmission:
        matrix = self.values(rows)
        return VonMisesEmission(rows, matrix, VonMisesEmission.measured(matrix, 1 / _MOST_CONCENTRATION))

    def fitted(self, given: Given, shape: tuple[int, int]) -> FittedColumns:
        means, concentrations = given["means"].array(*shape), positive(given, "concentrations", shape)
        spreads = np.minimum(np.sqrt(-2 * np.log(_lengths(concentrations))), np.pi)
        return FittedColumns(
            VonMisesDistribution(self.names, _wrapped(means), spreads, concentrations),
            lambda rows: VonMisesEmission(rows, self.values(rows), Resolution.unbounded(shape[1])),
        )


@dataclass(frozen=True, eq=False)
class VonMisesDistribution(Numeric):
    concentrations: Array

    support = (-np.pi, np.pi)

    def in_range(self, values: Array) -> Array:
        return _wrapped(values)

    def mean(self, weights: Array) -> Array:
        return np.angle(weights @ _resultants(self.centres, self.concentrations))

    def draw(self, components: Array, rng: Random, inputs: Inputs = NO_INPUTS) -> Array:
        return rng.vonmises(*(of_components(own, components) for own in (self.centres, self.concentrations)))

    def _turns(self, x: Array) -> Array:
        """A distribution function that gains 1 with each full turn."""
        return scipy.stats.vonmises.cdf(x, self.concentrations, self.centres)

    def cdf(self, x: Array, inputs: Inputs) -> Array:
        return self._turns(np.clip(x, -np.pi, np.pi)) - self._turns(np.array(-np.pi))

    def bracket(self, levels: Array, inputs: Inputs) -> tuple[Array, Array]:
        return np.array(-np.pi), np.array(np.pi)

    def quantiles(self, weights: Array, inputs: Inputs, levels: Array) -> Array:
        """Counted anticlockwise from the point opposite the mean, so that an interval is an arc around it."""
        cuts = self.mean(weights)[:, None] - np.pi
        low, before = np.broadcast_to(cuts, (len(levels), *cuts.shape)), self._turns(cuts)
        found = mixture_quantiles(lambda x: self._turns(x) - before, weights, low, low + 2 * np.pi, levels)
        return _wrapped(found)

    def shares_below(self, weights: Array, x: Array, inputs: Inputs) -> tuple[Array, Array]:
        cuts = self.mean(weights)[:, None] - np.pi
        turns = self._turns(cuts + (x[:, None] - cuts) % (2 * np.pi)) - self._turns(cuts)
        shares = (weights[:, None] @ turns)[:, 0]
        return shares, shares


def _best_concentrations(lengths: Array) -> Array:
    """Solves I₁(κ) / I₀(κ) = length, by Newton's method in 1/κ from a close guess (Banerjee et al. 2005)."""
    r = np.clip(lengths, _LEAST_CONCENTRATION / 4, 1 - 0.25 / _MOST_CONCENTRATION)
    found = r * (2 - r**2) / (1 - r**2)
    for _ in range(4):
        own = _lengths(found)
        slopes = np.where(found < 1e4, found * (1 - own**2) - own, 0.5 / found)  # in ln κ
        found = found / (1 + (own - r) / slopes)
    return found


@dataclass(frozen=True, eq=False)
class VonMisesEmission(ContinuousEmission):
    """The statistics are cos y and sin y. A width is 1/κ."""

    holds = frozenset({"means", "concentrations"})

    @staticmethod
    def transformed(values: Array) -> Array:
        return values

    @staticmethod
    def stretch(values: Array) -> Array:
        return np.ones(values.shape)

    def blocks(self, components: int) -> list[Block]:
        shape, most = self.shape(components), 1 / self.resolution.least_widths
        return [
            Block("means", shape, Free.everywhere(*shape), from_data=lambda array, given: _wrapped(array)),
            positive_block("concentrations", shape, _LEAST_CONCENTRATION, most),
        ]

    def sufficient(self) -> tuple[list[Array], Array]:
        cosines = np.cos(self.matrix.values) * self.rows.lay(1.0)
        for j, slots in self.matrix.missing.items():
            cosines[j, slots] = 0.0
        return [cosines, np.sin(self.matrix.values)], np.zeros(self.rows.width)

    def natural(self, parameters: Parameters) -> tuple[list[Array], Array]:
        means, kappas = parameters["means"], parameters["concentrations"]
        partition = kappas + np.log(2 * np.pi * scipy.special.i0e(kappas))
        return [kappas * np.cos(means), kappas * np.sin(means)], partition

    def column_means(self, parameters: Parameters) -> Array:
        return parameters["means"]

    def centres_and_widths(self, parameters: Parameters) -> tuple[Array, Array]:
        return parameters["means"], 1 / parameters["concentrations"]

    def differences(self, centres: Array) -> Array:
        return _wrapped(super().differences(centres))

    def maximize(self, statistics: Array, parameters: Parameters) -> Parameters:
        cosines, sines, masses = self.totals(statistics)
        means = imposed(self.held, {"means": np.arctan2(sines, cosines)})["means"]
        kappas = _best_concentrations((cosines * np.cos(means) + sines * np.sin(means)) / masses)
        kappas = np.clip(kappas, _LEAST_CONCENTRATION, 1 / self.resolution.least_widths)
        return updated({"means": means, "concentrations": kappas}, masses, parameters)

    def gradients(self, statistics: Array, parameters: Parameters) -> Parameters:
        cosines, sines, masses = self.totals(statistics)
        kappas = parameters["concentrations"]
        turned = (cosines + 1j * sines) * np.exp(-1j * parameters["means"])
        return {
            "means": kappas * turned.imag,
            "concentrations": kappas * (turned.real - masses * _lengths(kappas)),
        }

    def rounding(self, parameters: Parameters) -> float:
        return float(1e-14 * (100 + parameters["concentrations"]).max(axis=0).sum())

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        return {"means": np.zeros(self.shape(components)), "concentrations": np.ones(self.shape(components))}

    def stabilised(self) -> Array:
        return np.concatenate(self.sufficient()[0])

    def imputed(self, parameters: Parameters, probabilities: Array) -> dict[str, Array]:
        own = _resultants(parameters["means"], parameters["concentrations"])
        return {
            self.matrix.names[j]: np.angle(own[:, j] @ probabilities) for j in sorted(self.matrix.missing)
        }
