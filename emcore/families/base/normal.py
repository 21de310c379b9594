"""What the families with normal noise have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from emcore import threads
from emcore.arrays import Array, Parameters
from emcore.covariance.collapse import Health, diagnose
from emcore.covariance.diagonal import MOST_WHOLE_COLUMNS
from emcore.covariance.evidence import occam
from emcore.covariance.registry import STRUCTURES
from emcore.covariance.structure import Covariance
from emcore.data.matrix import Matrix
from emcore.data.rows import Chunk, Rows
from emcore.data.table import Table
from emcore.families.base.emission import Emission, Review
from emcore.families.base.family import NUMBER_BYTES, Footprint
from emcore.families.base.missing import missing_outcomes, sort_by_pattern
from emcore.families.base.normal_columns import uneven_notes
from emcore.kernels import gaps, normal
from emcore.kernels.products import affine
from emcore.kernels.simd import aligned
from emcore.parameters.groups import Groups, sharing_caches


def normal_footprint(
    table: Table, outcomes: Sequence[str], terms: int, covariances: Sequence[str]
) -> Footprint:
    """Of outcomes whose means are linear in so many terms."""
    size, diagonal = len(outcomes), all(STRUCTURES[name].diagonal for name in covariances)
    gappy = any(table.may_lack(name) for name in outcomes if name in table)
    variables, noise = size + terms, size if diagonal else size**2
    statistics = 2 * size if diagonal and not (terms or gappy) else (1 + variables) ** 2
    pooled = all(STRUCTURES[name].pooled for name in covariances)
    zeros = size**2 if diagonal and size <= MOST_WHOLE_COLUMNS else 0
    return Footprint(
        variables=variables,
        row_numbers=variables * (3.5 if gappy else 1),
        features=variables,
        parameters=size * (1 + terms) + noise,
        mirrored=noise if pooled else 0 if diagonal else size * (size - 1) // 2,
        common=(size if diagonal else size * (size + 1) // 2) * pooled,
        statistics=statistics,
        result_bytes=NUMBER_BYTES * (size * (2 + terms) + noise) + 4 * zeros,
        nanoseconds=(0.15 * variables + 0.012 * (statistics + noise)) * (3 if gappy else 1),
        terms=terms,
    )


@dataclass(frozen=True, eq=False)
class NormalNoise(Emission):
    """outcomes = a mean + noise with `covariances` (K×T×T). The outcomes are the matrix's last T lines."""

    matrix: Matrix
    covariance: Covariance

    @cached_property
    def outcomes(self) -> int:
        return len(self.covariance.scales)

    def on(self, rows: Rows) -> Self:
        return replace(self, rows=rows, matrix=self.matrix.on(rows))

    def with_covariance(self, name: str) -> Self:
        return replace(self, covariance=STRUCTURES[name](self.covariance.spread))

    def coarsened(self) -> Self | None:
        spread = self.covariance.spread
        if not (notes := uneven_notes(spread, self.matrix.names[-self.outcomes :])):
            return None
        return replace(self, covariance=replace(self.covariance, spread=spread.coarsened()), notes=notes)

    def stacked(self, groups: Groups, prior_rows: float = 0.0) -> Self | None:
        return sharing_caches(
            self, covariance=sharing_caches(self.covariance, groups=groups, prior_rows=prior_rows)
        )

    @property
    def can_pool(self) -> bool:
        return not self.covariance.pooled

    @property
    def has_heap(self) -> bool:
        return self.can_pool and self.covariance.spread.heaped

    @property
    def has_evidence(self) -> bool:
        return self.covariance.has_evidence and "covariances" not in self.held

    @property
    def has_inputs(self) -> bool:
        return len(self.matrix.terms) > self.outcomes

    @property
    @abstractmethod
    def own_terms(self) -> int:
        """How many parameters of an outcome's mean belong to one component alone."""

    @abstractmethod
    def standard_means(self, parameters: Parameters) -> Array:
        """components × outcomes × slots, in standardised units."""

    def means(self, parameters: Parameters) -> Array:
        centres = self.matrix.centres[-self.outcomes :, None]
        return self.standard_means(parameters) * self.covariance.scales[:, None] + centres

    def residuals(self, parameters: Parameters, component: int) -> Array:
        """outcomes × slots, NaN where missing."""
        own = {name: value[component : component + 1] for name, value in parameters.items()}
        first = len(self.matrix.terms) - self.outcomes
        residuals = self.matrix.values[first:] - self.standard_means(own)[0]
        for j, slots in self.matrix.missing.items():
            if j >= first:
                residuals[j - first, slots] = np.nan
        return residuals

    def review(self, parameters: Parameters, sizes: Array, groups: Groups) -> Review:
        structure, covariances, nothing = self.covariance, parameters["covariances"], np.zeros(len(sizes))
        fixing = self.own_terms + (1 if structure.diagonal else self.outcomes)
        residuals = partial(self.residuals, parameters)
        health = diagnose(structure, covariances, sizes, groups, fixing, residuals, self.rows.weights)
        if held := self.held.get("covariances"):  # a matrix that is fixed cannot collapse
            health[np.resize(held.mask.all(axis=(1, 2)), len(health))] = Health.SOUND
        if not self.has_evidence:
            return Review(health, nothing, nothing)
        return Review(health, nothing, occam(structure, covariances, sizes, groups, self.own_terms))

    def rounding(self, parameters: Parameters) -> float:
        return self.covariance.rounding_error(parameters["covariances"])

    def features(self) -> Array:
        return self.matrix.values

    def imputed(self, parameters: Parameters, probabilities: Array) -> dict[str, Array]:
        first = len(self.matrix.terms) - self.outcomes
        gappy = sorted(j for j in self.matrix.missing if j >= first)
        if not gappy:
            return {}
        filled = np.einsum("kn,ktn->tn", probabilities, self.means(parameters))
        filled += self._expected_residuals(parameters, probabilities) * self.covariance.scales[:, None]
        return {self.matrix.names[j]: filled[j - first] for j in gappy}

    def _expected_residuals(self, parameters: Parameters, probabilities: Array) -> Array:
        """What a row's observed outcomes say about the noise in its missing ones."""
        return np.zeros((self.outcomes, 1))


class Factors(NamedTuple):
    coefficients: Array
    whiteners: Array
    offsets: Array
    precisions: Array | None


@dataclass(frozen=True, eq=False)
class LinearNormal(NormalNoise):
    """The mean is linear in the matrix's other lines, with `coefficients` K×T×(1+P), the intercept first."""

    @cached_property
    def _missing(self) -> Array | None:
        return missing_outcomes(self.matrix, self.outcomes)

    @cached_property
    def _gaps(self) -> list[gaps.Gaps] | None:
        missing = self._missing
        if missing is None:
            return None
        return threads.each(
            lambda chunk: sort_by_pattern(self.matrix.values, missing, chunk), self.rows.chunks
        )

    @cached_property
    def _diagonal_moments(self) -> bool:
        """Whether the statistics are only each outcome's first and second moments."""
        return self.covariance.diagonal and len(self.matrix.terms) == self.outcomes and self._missing is None

    @property
    def cost(self) -> float:
        lines = 1 + len(self.matrix.terms)
        if self._diagonal_moments:
            return 0.15 * lines
        step = 0.1 * lines**3 + self.covariance.step_nanoseconds
        products = 0.15 * lines + 0.012 * (lines**2 + self.outcomes**2) + step / self.rows.count
        return products * (1 if self._missing is None else 3)

    def prepare(self, parameters: Parameters) -> Any:
        covariances = parameters["covariances"]
        precisions = None if self._gaps is None else self.covariance.precisions(covariances)
        return Factors(parameters["coefficients"], *self.covariance.whiten(covariances), precisions)

    def _quadratic(self, factors: Factors, chunk: Chunk, constants: float, slope: float, out: Array) -> None:
        """out = constants·(the normal log-density at the mean) + slope·(the squared distance)"""
        coefficients, whiteners, offsets, precisions = factors
        offsets = offsets if constants == 1 else offsets * constants
        if self._gaps is None:
            normal.distances(
                self.matrix.values, chunk.start, chunk.stop, coefficients, whiteners, offsets, slope, out
            )
        else:
            columns, own = self.covariance.column_offsets * constants, self._gaps[chunk.number]
            gaps.distances(
                own, coefficients, whiteners, precisions, offsets, slope, columns, -0.5 * constants, out
            )

    def _moments(self, factors: Factors, chunk: Chunk, weights: Array, responsibilities: Array) -> Array:
        if self._gaps is None:
            kernel = normal.diagonal_moments if self._diagonal_moments else normal.moments
            return kernel(self.matrix.values, chunk.start, chunk.stop, factors.coefficients, weights)
        own = self._gaps[chunk.number]
        return gaps.moments(own, factors.coefficients, factors.precisions, weights, responsibilities)

    def log_density(self, prepared: Any, chunk: Chunk, out: Array) -> None:
        self._quadratic(prepared, chunk, 1.0, -0.5, out)

    def collect(self, prepared: Any, chunk: Chunk, responsibilities: Array) -> Any:
        return self._moments(prepared, chunk, responsibilities, responsibilities)

    def standard_means(self, parameters: Parameters) -> Array:
        components, outcomes, terms = parameters["coefficients"].shape
        out = aligned(components * outcomes, self.rows.width)
        affine(parameters["coefficients"].reshape(-1, terms), self.matrix.values, 0, self.rows.width, out)
        return out.reshape(components, outcomes, -1)

    def _expected_residuals(self, parameters: Parameters, probabilities: Array) -> Array:
        expected = np.zeros((self.outcomes, self.rows.width))
        precisions = self.covariance.precisions(parameters["covariances"])
        for chunk, own in zip(self.rows.chunks, self._gaps or [], strict=False):
            filled = np.empty((self.outcomes, chunk.size))
            for coefficients, precision, share in zip(
                parameters["coefficients"], precisions, probabilities, strict=True
            ):
                gaps.filled_residuals(own, coefficients, precision, filled)
                expected[:, chunk.span] += share[chunk.span] * filled
        return expected if self.rows.counted is None else expected * self.rows.counted
