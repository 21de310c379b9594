"""A multinomial logit of predictors, fitted to soft labels. The first component's coefficients are 0."""

from dataclasses import dataclass, replace

import numpy as np

from emcore.arrays import Array, Statistics
from emcore.data.matrix import Matrix
from emcore.data.rows import Chunk, Rows
from emcore.data.terms import INTERCEPT
from emcore.kernels.logit import log_softmax, logit_terms
from emcore.kernels.simd import aligned
from emcore.parameters.blocks import Block
from emcore.parameters.coordinates import Free
from emcore.solvers.least_squares import solve_damped

_REACH = 10.0
"""A step moves no standardised coefficient further than this, or than the largest one's size."""


@dataclass(frozen=True, eq=False)
class _GatingBlock(Block):
    def reordered(self, value: Array, order: Array) -> Array:
        return _rebased(value[order if len(value) > 1 else [0]][:, order])


@dataclass(frozen=True, eq=False)
class Logit:
    """Coefficients are sources × components × (1+P). A mixture has one source, and a chain K."""

    matrix: Matrix

    def on(self, rows: Rows) -> "Logit":
        return replace(self, matrix=self.matrix.on(rows))

    @property
    def centres(self) -> dict[str, float]:
        return dict(zip(self.matrix.names, self.matrix.centres.tolist(), strict=True))

    def cost(self, components: int) -> float:
        return 3 * components + 0.01 * (components * (len(self.matrix.terms) + 4)) ** 2

    def probabilities(self, coefficients: Array, chunk: Chunk, logs: bool) -> Array:
        sources, components, _ = coefficients.shape
        out = aligned(sources * components, chunk.size).reshape(sources, components, -1)
        log_softmax(coefficients, self.matrix.values, chunk.start, logs, out)
        return out

    def collect(self, coefficients: Array, chunk: Chunk, choices: Array) -> Statistics:
        """Each source's gradient and information. `choices` is sources × components × slots: the expected
        number of times that each was made."""
        return logit_terms(coefficients, self.matrix.values, chunk.start, choices)

    def improved(self, coefficients: Array, statistics: Statistics, share: float) -> Array:
        """After a share of one Newton step for each source.

        Under perfect separation the information vanishes. The ridge on it then bounds the step, so the
        gains die out while the coefficients are still finite.
        """
        (gradient, information), (sources, components, terms) = statistics, coefficients.shape
        if components == 1:
            return coefficients
        ridge, step = 1e-12 * np.eye(information.shape[1]), np.zeros_like(coefficients)
        newton = solve_damped(information + ridge, gradient[:, 1:].reshape(sources, -1, 1))
        step[:, 1:] = newton.reshape(sources, -1, terms)
        reach = np.maximum(np.abs(coefficients).max(axis=(1, 2), keepdims=True), _REACH)
        return coefficients + step * share * reach / np.maximum(
            np.abs(step).max(axis=(1, 2), keepdims=True), reach
        )

    def constant(self, probabilities: Array) -> Array:
        """Coefficients that give these probabilities, sources × components, in every row."""
        coefficients = np.zeros((*probabilities.shape, 1 + len(self.matrix.terms)))
        coefficients[:, :, 0] = np.log(probabilities / probabilities[:, :1])
        return coefficients

    def block(self, components: int, chained: bool) -> Block:
        """In the result, a mixture's has no axis for its one source."""
        terms, matrix = [INTERCEPT, *self.matrix.names], self.matrix
        free = np.ones((components if chained else 1, components, len(terms)), bool)
        free[:, 0] = False
        return _GatingBlock(
            "gating",
            (*[components] * (1 + chained), terms),
            Free.where(free),
            to_data=lambda value: matrix.coefficients_in_data_units(value if chained else value[0]),
            from_data=lambda array, _: _rebased(
                matrix.coefficients_in_standard_units(array.reshape(free.shape))
            ),
        )


def _rebased(coefficients: Array) -> Array:
    """The same probabilities, with the first component's coefficients 0."""
    return np.ascontiguousarray(coefficients - coefficients[:, :1])
