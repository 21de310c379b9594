"""A multinomial logit of predictors, fitted to soft labels. The first component's coefficients are 0."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from emcore import threads
from emcore.arrays import Array, summed
from emcore.data.matrix import Matrix
from emcore.data.rows import Chunk, Rows
from emcore.data.terms import INTERCEPT
from emcore.kernels.logit import log_softmax, logit_terms
from emcore.kernels.simd import aligned
from emcore.parameters.given import Given
from emcore.solvers.least_squares import solve_damped

Targets = Sequence[Array]
"""For each chunk, sources × components × slots: the expected number of times each choice was made."""


@dataclass(frozen=True, eq=False)
class Logit:
    """Coefficients are sources × components × (1+P). A mixture has one source, and a chain K."""

    matrix: Matrix

    def on(self, rows: Rows) -> "Logit":
        return replace(self, matrix=self.matrix.on(rows))

    def cost(self, components: int) -> float:
        return 3 * components + 0.01 * (components * (len(self.matrix.terms) + 4)) ** 2

    def probabilities(self, coefficients: Array, chunk: Chunk, logs: bool) -> Array:
        sources, components, _ = coefficients.shape
        out = aligned(sources * components, chunk.size).reshape(sources, components, -1)
        log_softmax(coefficients, self.matrix.values, chunk.start, logs, out)
        return out

    def _terms(self, coefficients: Array, targets: Targets, derivatives: bool) -> list[Array]:
        """Each source's expected log-likelihood and, with `derivatives`, its gradient and information."""
        parts = threads.each(
            lambda chunk: logit_terms(
                coefficients, self.matrix.values, chunk.start, targets[chunk.number], derivatives
            ),
            self.matrix.rows.chunks,
        )
        return [summed(part) for part in zip(*parts, strict=True)]

    def gradient(self, coefficients: Array, targets: Targets) -> Array:
        return self._terms(coefficients, targets, True)[1]

    def improved(self, coefficients: Array, targets: Targets) -> Array:
        """One Newton step for each source, shortened until it gains.

        Under perfect separation the information vanishes. The ridge on it then bounds the step, so the
        gains die out while the coefficients are still finite.
        """
        value, gradient, information = self._terms(coefficients, targets, True)
        sources, components, terms = coefficients.shape
        if components == 1:
            return coefficients
        ridge = 1e-12 * np.eye(information.shape[1])
        step = np.zeros_like(coefficients)
        step[:, 1:] = solve_damped(information + ridge, gradient[:, 1:].reshape(sources, -1, 1)).reshape(
            sources, -1, terms
        )
        reach = np.maximum(np.abs(coefficients).max(axis=(1, 2), keepdims=True), 10.0)
        step *= reach / np.maximum(np.abs(step).max(axis=(1, 2), keepdims=True), reach)
        best, pending = coefficients.copy(), np.ones(sources, bool)
        for _ in range(12):
            pending &= (step * gradient).sum(axis=(1, 2)) > 1e-11
            if not pending.any():
                break
            better = pending & (self._terms(coefficients + step, targets, False)[0] >= value)
            best[better] += step[better]
            pending, step = pending & ~better, step * 0.3
        return best

    def constant(self, probabilities: Array) -> Array:
        """Coefficients that give these probabilities, sources × components, in every row."""
        coefficients = np.zeros((*probabilities.shape, 1 + len(self.matrix.terms)))
        coefficients[:, :, 0] = np.log(probabilities / probabilities[:, :1])
        return coefficients

    def free_entries(self, sources: int, components: int) -> Array:
        mask = np.ones((sources, components, 1 + len(self.matrix.terms)), bool)
        mask[:, 0] = False
        return mask

    def describe(self, coefficients: Array) -> list[list[dict[str, Any]]]:
        names, plain = [INTERCEPT, *self.matrix.names], self.matrix.coefficients_in_data_units(coefficients)
        return [[dict(zip(names, line, strict=True)) for line in source] for source in plain.tolist()]

    def parse(self, sources: Sequence[Given], components: int) -> Array:
        names = [INTERCEPT, *self.matrix.names]
        plain = np.array([[line.named(names) for line in source.items(components)] for source in sources])
        return rebased(self.matrix.coefficients_in_standard_units(plain))


def rebased(coefficients: Array) -> Array:
    """The same probabilities, with the first component's coefficients 0."""
    return np.ascontiguousarray(coefficients - coefficients[:, :1])
