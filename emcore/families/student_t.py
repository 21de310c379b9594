"""The multivariate Student t family: a normal whose precision is scaled, row by row, by a gamma variable."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import digamma, gammaln, zeta

from emcore import threads
from emcore.arrays import Array, Parameters, summed
from emcore.data.rows import Chunk
from emcore.families.base.emission import Pieces
from emcore.families.base.normal import Factors
from emcore.families.gaussian import Gaussian
from emcore.kernels.simd import aligned
from emcore.kernels.student import add_tails, robust_weights, tail_sums
from emcore.parameters.coordinates import Coordinates, Positive
from emcore.parameters.given import Given

LEAST_FREEDOM, MOST_FREEDOM = 0.5, 10_000.0


class _Prepared(NamedTuple):
    factors: Factors
    freedom: Array
    constants: Array  # K × (1 + outcomes): what a t has beyond a normal's constant, by observed count
    distances: dict[int, Array]


class _Piece(NamedTuple):
    factors: Factors
    chunk: Chunk
    distances: Array
    responsibilities: Array
    masses: Array  # shaped like the constants


def _constants(freedom: Array, counts: Array) -> Array:
    half = freedom[:, None] / 2
    return gammaln(half + counts / 2) - gammaln(half) - counts / 2 * np.log(half)


@dataclass(frozen=True, eq=False)
class Student(Gaussian):
    """The M-step first raises the t likelihood itself in ν: EM's own step for ν crawls when ν is large."""

    matrices_key: ClassVar[str] = "scales"

    @cached_property
    def _observed(self) -> Array:
        """By slot, how many outcomes the row has."""
        lacking = 0 if self._missing is None else self._missing.sum(axis=0)
        return np.full(self.rows.width, float(self.outcomes)) - lacking

    @cached_property
    def _counts(self) -> Array:
        """The observed counts that the constants are tabled for."""
        return (
            np.arange(self.outcomes + 1.0) if self._missing is not None else np.array([float(self.outcomes)])
        )

    @property
    def cost(self) -> float:
        return super().cost + 3

    def prepare(self, parameters: Parameters) -> _Prepared:
        freedom = parameters["freedom"]
        return _Prepared(super().prepare(parameters), freedom, _constants(freedom, self._counts), {})

    def _distances(self, prepared: _Prepared, chunk: Chunk) -> Array:
        if chunk.number not in prepared.distances:
            prepared.distances[chunk.number] = aligned(len(prepared.freedom), chunk.size)
            self._quadratic(prepared.factors, chunk, 0.0, 1.0, prepared.distances[chunk.number])
        return prepared.distances[chunk.number]

    def log_density(self, prepared: _Prepared, chunk: Chunk, out: Array) -> None:
        observed = self._observed[chunk.span]
        if self._missing is None:
            out[:] = prepared.factors.offsets[:, None] + prepared.constants
        else:
            self._quadratic(prepared.factors, chunk, 1.0, 0.0, out)
            out += prepared.constants[:, observed.astype(np.intp)]
        add_tails(self._distances(prepared, chunk), observed, prepared.freedom, out)

    def collect(self, prepared: _Prepared, chunk: Chunk, responsibilities: Array) -> _Piece:
        if self._missing is None:
            masses = responsibilities.sum(axis=1, keepdims=True)
        else:
            observed = self._observed[chunk.span].astype(np.intp)
            masses = np.array([np.bincount(observed, line, len(self._counts)) for line in responsibilities])
        return _Piece(
            prepared.factors, chunk, self._distances(prepared, chunk), responsibilities.copy(), masses
        )

    def _profile(self, pieces: Pieces, masses: Array, freedom: Array) -> Array:
        """3×K: the part of the expected log-likelihood that depends on ν, and two derivatives."""

        def tails(piece: _Piece) -> Array:
            return tail_sums(
                piece.distances, self._observed[piece.chunk.span], freedom, piece.responsibilities
            )

        half, counts = freedom[:, None] / 2, self._counts / 2
        slopes = (digamma(half + counts) - digamma(half) - counts / half) / 2
        curvatures = (zeta(2, half + counts) - zeta(2, half) + counts / half**2) / 4
        constants = np.array([_constants(freedom, self._counts), slopes, curvatures])
        return summed(threads.each(tails, pieces)) + (constants * masses).sum(axis=2)

    def _better_freedom(self, pieces: Pieces, masses: Array, freedom: Array) -> Array:
        """A guarded Newton step in 1/ν, in which the likelihood is nearly quadratic."""
        value, slope, curvature = self._profile(pieces, masses, freedom)
        bend = freedom * curvature + 2 * slope
        factor = np.clip(np.where(bend < 0, 1 + slope / bend, np.where(slope > 0, 0.5, 2.0)), 0.1, 10.0)
        best, pending = freedom, np.ones(len(freedom), bool)
        for _ in range(4):
            trial = np.clip(freedom / factor, LEAST_FREEDOM, MOST_FREEDOM)
            pending &= np.abs(slope * (trial - freedom)) > 1e-10
            if not pending.any():
                break
            better = pending & (self._profile(pieces, masses, trial)[0] >= value)
            best, pending, factor = np.where(better, trial, best), pending & ~better, factor**0.3
        return best

    def _robust_moments(self, pieces: Pieces, freedom: Array) -> Array:
        def moments(piece: _Piece) -> Array:
            observed = self._observed[piece.chunk.span]
            weights = robust_weights(piece.distances, observed, freedom, piece.responsibilities)
            return self._moments(piece.factors, piece.chunk, weights, piece.responsibilities)

        return summed(threads.each(moments, pieces))

    def maximize(self, pieces: Pieces, parameters: Parameters) -> Parameters:
        masses = summed([piece.masses for piece in pieces])
        return self._moved(pieces, parameters, self._better_freedom(pieces, masses, parameters["freedom"]))

    def _moved(self, pieces: Pieces, parameters: Parameters, freedom: Array) -> Parameters:
        masses = summed([piece.masses for piece in pieces]).sum(axis=1)
        means, scatter, _ = self._moved_means(
            self._robust_moments(pieces, freedom), parameters["coefficients"]
        )
        scales = self.covariance.estimate(scatter, masses, parameters["covariances"])
        return {"coefficients": means, "covariances": scales, "freedom": freedom}

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        """Distances from `near` say little about the tails of a new component, so ν starts moderate."""
        fresh = near | {"freedom": np.full(len(responsibilities), 8.0)}
        for _ in range(2):
            fresh = self._moved(self.gather(responsibilities, fresh), fresh, fresh["freedom"])
        return fresh

    def coordinates(self, components: int) -> dict[str, Coordinates]:
        freedom = Positive((components,), -2, LEAST_FREEDOM, MOST_FREEDOM, margin=1.001 * LEAST_FREEDOM)
        return super().coordinates(components) | {"freedom": freedom}

    def gradients(self, pieces: Pieces, parameters: Parameters) -> Parameters:
        masses, freedom = summed([piece.masses for piece in pieces]), parameters["freedom"]
        moments = self._robust_moments(pieces, freedom)
        slope = self._profile(pieces, masses, freedom)[1]
        return self._gradients(moments, masses.sum(axis=1), parameters["covariances"]) | {
            "freedom": slope * freedom
        }

    def describe(self, parameters: Parameters) -> dict[str, Any]:
        return super().describe(parameters) | {"degrees_of_freedom": parameters["freedom"].tolist()}

    def parse(self, given: Given, components: int) -> Parameters:
        freedom = given["degrees_of_freedom"].array(components)
        if (freedom <= 0).any():
            raise given["degrees_of_freedom"].error("each must be above 0.")
        return super().parse(given, components) | {"freedom": np.clip(freedom, LEAST_FREEDOM, MOST_FREEDOM)}

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        return super().blank(components, rng) | {"freedom": np.full(components, 8.0)}
