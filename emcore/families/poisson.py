"""Counts, independent within a component."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from emcore.arrays import Array, Parameters, summed
from emcore.data.matrix import Matrix
from emcore.data.rows import Chunk, Rows
from emcore.data.terms import plain_terms
from emcore.families.base.emission import Emission, Pieces
from emcore.kernels.counts import log_factorials, poisson_log_density
from emcore.kernels.products import affine, cross
from emcore.kernels.simd import aligned
from emcore.options import Options
from emcore.parameters.coordinates import Coordinates, Positive
from emcore.parameters.given import Given

_LEAST_RATE = 1e-30
_MOST_COUNT = 2.0**53
_LARGE_COUNT = 2.0**20
"""Above this, y·ln λ and ln y! cancel in too many digits for their difference to be taken directly."""


def _counts(rows: Rows, columns: list[str]) -> Matrix:
    for name in columns:
        values = rows.table.numbers(name)
        if (wrong := (values < 0) | (values > np.floor(values)) | (values > _MOST_COUNT)).any():
            row = wrong.argmax()
            message = f"a count is a whole number from 0 to 2⁵³, not {values[row]:g}."
            raise rows.table.cell_error(message, name, row)
    return Matrix.raw(rows, plain_terms(columns))


@dataclass(frozen=True, eq=False)
class Poisson(Emission):
    """ln p(y) = Σ over observed columns of y·ln λ - λ - ln y!, with `rates` λ of shape K×D."""

    matrix: Matrix

    @classmethod
    def for_fitting(cls, spec: Any, rows: Rows, options: Options) -> Self:
        return cls(spec, rows, _counts(rows, spec.columns))

    @classmethod
    def for_predicting(cls, spec: Any, rows: Rows, given: Given) -> Self:
        return cls(spec, rows, _counts(rows, spec.columns))

    def on(self, rows: Rows) -> Self:
        return replace(self, rows=rows, matrix=self.matrix.on(rows))

    @cached_property
    def _gappy(self) -> list[int]:
        return sorted(self.matrix.missing)

    @cached_property
    def _lines(self) -> Array:
        """The log-density is affine in these: counts, Σ ln y!, where columns are observed, and 1."""
        counts = self.matrix.values
        observed = [~self.matrix.missing[j] for j in self._gappy]
        lines = [*counts, log_factorials(counts), *observed, np.ones(self.rows.width)]
        return np.stack(lines, out=aligned(len(lines), self.rows.width))

    @property
    def cost(self) -> float:
        return 0.15 * len(self._lines)

    @cached_property
    def _large(self) -> bool:
        return bool(self.matrix.values.max() > _LARGE_COUNT)

    @cached_property
    def _with_gaps(self) -> Array:
        """The counts, NaN where missing."""
        counts = self.matrix.values.copy()
        for j, slots in self.matrix.missing.items():
            counts[j, slots] = np.nan
        return counts

    def prepare(self, parameters: Parameters) -> Array:
        rates = parameters["rates"]
        if self._large:
            return rates
        size = rates.shape[1]
        coefficients = np.empty((len(rates), len(self._lines)))
        coefficients[:, 0] = -rates.sum(axis=1)
        coefficients[:, 1 : 1 + size] = np.log(rates)
        coefficients[:, 1 + size] = -1.0
        if self._gappy:
            coefficients[:, 2 + size :] = -rates[:, self._gappy]
            coefficients[:, 0] += rates[:, self._gappy].sum(axis=1)
        return coefficients

    def log_density(self, prepared: Array, chunk: Chunk, out: Array) -> None:
        if self._large:
            poisson_log_density(self._with_gaps, chunk.start, prepared, out)
        else:
            affine(prepared, self._lines, chunk.start, chunk.stop, out)

    def collect(self, prepared: Array, chunk: Chunk, responsibilities: Array) -> Array:
        return cross(responsibilities, self._lines, chunk.start, chunk.stop)

    def _totals(self, pieces: Pieces) -> tuple[Array, Array]:
        """K×D each: the weighted sum of counts, and the weight of the rows that have one."""
        sums, size = summed(pieces), len(self.spec.columns)
        exposures = sums[:, -1:].repeat(size, axis=1)
        if self._gappy:
            exposures[:, self._gappy] = sums[:, size + 1 : -1]
        return sums[:, :size], exposures

    def maximize(self, pieces: Pieces, parameters: Parameters) -> Parameters:
        counts, exposures = self._totals(pieces)
        return {
            "rates": np.where(
                exposures > 1e-50, np.maximum(counts / exposures, _LEAST_RATE), parameters["rates"]
            )
        }

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        """With half a row of the overall mean in each component, so that no rate starts at 0."""
        counts, exposures = self._totals(self.gather(responsibilities, near))
        overall = counts.sum(axis=0) / np.maximum(exposures.sum(axis=0), 1e-50)
        return {"rates": np.maximum((counts + 0.5 * overall) / (exposures + 0.5), _LEAST_RATE)}

    def rounding(self, parameters: Parameters) -> float:
        rates = parameters["rates"].max(axis=0)
        return float(1e-13 * (10 + np.minimum(rates, _LARGE_COUNT) + np.sqrt(rates)).sum())

    def coordinates(self, components: int) -> dict[str, Coordinates]:
        shape = (components, len(self.spec.columns))
        return {
            "rates": Positive(shape, 2, _LEAST_RATE, 2 * _MOST_COUNT, margin=0.01 / self.rows.observations)
        }

    def gradients(self, pieces: Pieces, parameters: Parameters) -> Parameters:
        counts, exposures = self._totals(pieces)
        return {"rates": counts - exposures * parameters["rates"]}

    def describe(self, parameters: Parameters) -> dict[str, Any]:
        return {"rates": parameters["rates"].tolist()}

    def parse(self, given: Given, components: int) -> Parameters:
        rates = given["rates"].array(components, len(self.spec.columns))
        if (rates < 0).any():
            raise given["rates"].error("a rate cannot be negative.")
        return {"rates": np.maximum(rates, _LEAST_RATE)}

    def sort_key(self, parameters: Parameters, shares: Array) -> Array:
        return parameters["rates"][:, 0]

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        return {"rates": np.ones((components, len(self.spec.columns)))}

    @cached_property
    def _roots(self) -> Array:
        """Roots of counts have about the same variance at every rate."""
        roots = np.sqrt(self.matrix.values + 0.375)
        for j, line in enumerate(roots):
            observed = self.matrix.observed(j)
            line[:] = (line - line[observed].mean()) * observed if observed.any() else 0.0
        return roots / max(float(roots.std()), 1e-9)

    def features(self) -> Array:
        return self._roots

    def imputed(self, parameters: Parameters, probabilities: Array) -> dict[str, Array]:
        return {self.spec.columns[j]: parameters["rates"][:, j] @ probabilities for j in self._gappy}
