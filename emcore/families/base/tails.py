"""Student t noise: a normal whose precision is scaled, row by row, by a gamma variable."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from math import expm1
from typing import NamedTuple

import numpy as np
import scipy

from emcore.arrays import Array, Parameters, Statistics
from emcore.data.rows import Chunk
from emcore.families.base.distributions import Inputs, Random
from emcore.families.base.normal import Factors, LinearNormal
from emcore.families.base.normal_law import Normal
from emcore.families.base.retried import RetriedSteps
from emcore.kernels.simd import aligned
from emcore.kernels.student import add_tails, tail_statistics
from emcore.parameters.blocks import Block
from emcore.parameters.bounded import limit_block
from emcore.parameters.quantities import COMPONENT, Quantity

LEAST_FREEDOM, MOST_FREEDOM = 0.5, 10_000.0
_FIRST_FREEDOM = 8.0
FREEDOM = Quantity("degrees of freedom", ("degrees_of_freedom", COMPONENT))


class _Prepared(NamedTuple):
    factors: Factors
    freedom: Array
    constants: Array  # K × counts of observed outcomes: what a t's constant has beyond a normal's
    distances: dict[int, Array]  # from a chunk's `log_density`, until its `collect`


@dataclass(frozen=True, eq=False)
class HeavyTails(RetriedSteps, LinearNormal):
    """Listed before an emission with normal noise among a class's bases, it makes that noise Student t.

    The statistics are the moments under the robust weights, each component's mass by the number of
    outcomes observed, and two derivatives in ν. EM's step for ν crawls when ν is large, so ν takes Newton's.
    """

    holds = frozenset({"coefficients", "covariances", "freedom"})

    @abstractmethod
    def _normal_step(self, moments: Array, masses: Array, parameters: Parameters) -> Parameters:
        """The M-step of the means and scales. The `masses` do not carry the robust weights."""

    @abstractmethod
    def _normal_gradients(self, moments: Array, masses: Array, parameters: Parameters) -> Parameters: ...

    def blocks(self, components: int) -> list[Block]:
        freedom = limit_block("degrees_of_freedom", (components,), LEAST_FREEDOM, MOST_FREEDOM)
        return [*super().blocks(components), replace(freedom, stored_as="freedom")]  # type: ignore[safe-super]

    @cached_property
    def _observed(self) -> Array:
        """By slot, how many outcomes the row has."""
        lacking = 0 if self._missing is None else self._missing.sum(axis=0)
        return np.full(self.rows.width, float(self.outcomes)) - lacking

    @cached_property
    def _half_counts(self) -> Array:
        """Half of each number of observed outcomes that a row may have."""
        return np.arange(self.outcomes if self._missing is None else 0, self.outcomes + 1) / 2

    @property
    def cost(self) -> float:
        return super().cost + 2

    def prepare(self, parameters: Parameters) -> _Prepared:
        freedom, counts, gammaln = parameters["freedom"], self._half_counts, scipy.special.gammaln
        half = freedom[:, None] / 2
        constants = gammaln(half + counts) - gammaln(half) - counts * np.log(half)
        return _Prepared(super().prepare(parameters), freedom, constants, {})

    def _distances(self, prepared: _Prepared, chunk: Chunk) -> Array:
        distances = aligned(len(prepared.freedom), chunk.size)
        self._quadratic(prepared.factors, chunk, 0.0, 1.0, distances)
        return distances

    def log_density(self, prepared: _Prepared, chunk: Chunk, out: Array) -> None:
        observed = self._observed[chunk.span]
        if self._missing is None:
            out[:] = prepared.factors.offsets[:, None] + prepared.constants
        else:
            self._quadratic(prepared.factors, chunk, 1.0, 0.0, out)
            out += prepared.constants[:, observed.astype(np.intp)]
        distances = prepared.distances[chunk.number] = self._distances(prepared, chunk)
        add_tails(distances, observed, prepared.freedom, out)

    def collect(self, prepared: _Prepared, chunk: Chunk, responsibilities: Array) -> Statistics:
        observed, kept = self._observed[chunk.span], prepared.distances.pop(chunk.number, None)
        weights = self._distances(prepared, chunk) if kept is None else kept
        tails = tail_statistics(weights, observed, prepared.freedom, responsibilities)
        if self._missing is None:
            masses = tails[:, :1]
        else:
            counts = observed.astype(np.intp)
            masses = np.array([np.bincount(counts, own, len(self._half_counts)) for own in responsibilities])
        return self._moments(prepared.factors, chunk, weights, responsibilities), masses, tails[:, 1:]

    def _derivatives(self, statistics: Statistics, freedom: Array) -> tuple[Array, Array]:
        """The first and second derivatives of the expected log-likelihood in ν."""
        (_, masses, tails), half, counts = statistics, freedom[:, None] / 2, self._half_counts
        digamma, zeta = scipy.special.digamma, scipy.special.zeta
        slopes = (digamma(half + counts) - digamma(half) - counts / half) / 2
        curvatures = (zeta(2, half + counts) - zeta(2, half) + counts / half**2) / 4
        return tails[:, 0] + (slopes * masses).sum(axis=1), tails[:, 1] + (curvatures * masses).sum(axis=1)

    def stepped(self, statistics: Statistics, parameters: Parameters, share: float) -> Parameters:
        """EM's step for the means and scales, and a share of Newton's in 1/ν, where it does best."""
        freedom = parameters["freedom"]
        if share:
            slope, curvature = self._derivatives(statistics, freedom)
            in_inverse = freedom * curvature + 2 * slope  # the curvature in 1/ν, over ν³
            factor = np.where(in_inverse < 0, 1 + slope / in_inverse, np.exp2(-np.sign(slope)))
            freedom = (freedom / factor.clip(0.1, 10.0) ** share).clip(LEAST_FREEDOM, MOST_FREEDOM)
        return self._normal_step(statistics[0], statistics[1].sum(axis=1), parameters) | {"freedom": freedom}

    def gradients(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        freedom = parameters["freedom"]
        normal = self._normal_gradients(statistics[0], statistics[1].sum(axis=1), parameters)
        return normal | {"freedom": self._derivatives(statistics, freedom)[0] * freedom}

    def rounding(self, parameters: Parameters) -> float:
        return super().rounding(parameters) + 1e-14 * float(parameters["freedom"].max())

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        """Distances from `near` say little about the tails of a new component, so ν starts moderate."""
        fresh = near | {"freedom": np.full(len(responsibilities), _FIRST_FREEDOM)}
        for _ in range(2):
            fresh = self.stepped(self.gather(responsibilities, fresh), fresh, 0.0)
        return fresh

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        return super().blank(components, rng) | {"freedom": np.full(components, _FIRST_FREEDOM)}  # type: ignore[safe-super]


@dataclass(frozen=True, eq=False)
class StudentDistribution(Normal):
    freedom: Array

    @property
    def means(self) -> Array:
        return np.where(self.freedom[:, None] > 1, self.centres, np.nan)

    def _white(self, components: Array, rng: Random) -> Array:
        freedom = self.freedom[components]
        return super()._white(components, rng) * np.sqrt(freedom / rng.chisquare(freedom))[:, None]

    def cdf(self, x: Array, inputs: Inputs) -> Array:
        return scipy.special.stdtr(
            self.freedom[:, None], (x - (self.centres + inputs.predictor)) / self.spreads
        )

    def bracket(self, levels: Array, inputs: Inputs) -> tuple[Array, Array]:
        own = (
            self.centres
            + inputs.predictor
            + self.spreads * scipy.special.stdtrit(self.freedom[:, None], levels)
        )
        return own, own

    def _squared_radius(self, component: int, coverage: float) -> float:
        """The squared distance that holds this `coverage` in two columns, by the F distribution."""
        freedom = float(self.freedom[component])
        return freedom * expm1(super()._squared_radius(component, coverage) / freedom)
