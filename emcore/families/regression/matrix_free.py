"""DO-EM on very many terms, which sweeps over the rows themselves and never forms XᵀWX.

So it is the one emission whose statistics grow with the rows: they are each chunk's weights and residuals,
which is far less than the terms themselves take.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from emcore import threads
from emcore.arrays import Array, Parameters
from emcore.data.rows import Chunk
from emcore.families.base.emission import Revisit
from emcore.families.regression.linear import LinearRegression
from emcore.kernels.products import affine, cross
from emcore.kernels.simd import aligned
from emcore.kernels.sweeps import SHARED, sweep_rows
from emcore.solvers.conjugate import attainable_gain

MATRIX_FREE_TERMS = 200
"""From this many terms on, DO-EM works on the rows. Below it, sweeps on XᵀWX are quicker."""
Pieces = list[tuple[Array, Array]]


def _scatter(weights: Array, residuals: Array) -> Array:
    return (residuals * weights[:, None]) @ residuals.transpose(0, 2, 1)


@dataclass(frozen=True, eq=False)
class MatrixFreeRegression(LinearRegression):
    holds = frozenset({"covariances"})

    @property
    def cost(self) -> float:
        return 1.5 * len(self.roles)

    def prepare(self, parameters: Parameters) -> Any:
        return super().prepare(parameters), {}

    def _fitted(self, coefficients: Array, chunk: Chunk) -> Array:
        components, outcomes, terms = coefficients.shape
        out = aligned(components * outcomes, chunk.size)
        affine(coefficients.reshape(-1, terms), self.matrix.values, chunk.start, chunk.stop, out)
        return out.reshape(components, outcomes, -1)

    def _residuals(self, prepared: Any, chunk: Chunk) -> Array:
        factors, known = prepared
        if chunk.number not in known:
            targets = self.matrix.values[-self.outcomes :, chunk.span]
            known[chunk.number] = targets - self._fitted(factors.coefficients, chunk)
        return known[chunk.number]

    def log_density(self, prepared: Any, chunk: Chunk, out: Array) -> None:
        whitened = self.covariance.whole(prepared[0].whiteners) @ self._residuals(prepared, chunk)
        out[:] = prepared[0].offsets[:, None] - 0.5 * (whitened**2).sum(axis=1)

    def collect(self, prepared: Any, chunk: Chunk, responsibilities: Array) -> Pieces:
        return [(responsibilities.copy(), self._residuals(prepared, chunk))]

    def _rows(self, pieces: Pieces) -> tuple[Array, Array]:
        """New arrays of the weights (K×slots) and residuals (K×T×slots)."""
        weights, residuals = zip(*pieces, strict=True)
        components, width = len(weights[0]), self.rows.width
        whole = aligned(components * self.outcomes, width).reshape(components, -1, width)
        return np.concatenate(weights, 1, aligned(components, width)), np.concatenate(residuals, 2, whole)

    def maximize(self, pieces: Pieces, parameters: Parameters) -> Parameters:
        weights, residuals = self._rows(pieces)
        precisions = self.covariance.precisions(parameters["covariances"])
        rounds = self.method.rounds(30, 0.1)
        coupled = (self.roles == SHARED).any()
        groups = [slice(None)] if coupled else [slice(k, k + 1) for k in range(len(weights))]
        steps = threads.each(
            lambda k: sweep_rows(
                self.matrix.values, weights[k], residuals[k], precisions[k], self.roles, *rounds
            ),
            groups,
        )
        return self._moved(
            parameters, np.concatenate(steps), _scatter(weights, residuals), weights.sum(axis=1)
        )

    def _projected(self, values: Array, chunk: Chunk) -> Array:
        """Xᵀ·values for a chunk: from K×T×slots to K×T×(1+P)."""
        products = cross(
            values.reshape(-1, chunk.size), self.matrix.values[: -self.outcomes], chunk.start, chunk.stop
        )
        return np.concatenate(
            [values.sum(axis=2, keepdims=True), products.reshape(*values.shape[:2], -1)], axis=2
        )

    def _sums(self, pieces: Pieces) -> tuple[Array, Array, Array]:
        def project(chunk: Chunk) -> Array:
            weights, residuals = pieces[chunk.number]
            return self._projected(weights[:, None] * residuals, chunk)

        weights, residuals = self._rows(pieces)
        return (
            self.rows.reduce(project),
            _scatter(weights, residuals),
            weights.sum(axis=1),
        )

    def slack(self, pieces: Pieces, parameters: Parameters, revisit: Revisit) -> float:
        def times_gram(step: Array) -> Array:
            def part(chunk: Chunk) -> Array:
                return self._projected(pieces[chunk.number][0][:, None] * self._fitted(step, chunk), chunk)

            return self.rows.reduce(part)

        gradient, _, masses = self._sums(pieces)
        curvatures = masses[:, None].repeat(len(self.roles), axis=1)  # the terms are standardised
        precisions = self.covariance.precisions(parameters["covariances"])
        return attainable_gain(times_gram, gradient, curvatures, precisions, self.roles, patience=200)
