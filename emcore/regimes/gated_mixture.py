"""Mixtures of experts: a row's mixing probabilities are a multinomial logit of its predictors."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from emcore import threads
from emcore.arrays import Array, Parameters
from emcore.data.rows import Chunk, Rows
from emcore.kernels.mixture import normalise
from emcore.kernels.simd import aligned
from emcore.parameters.coordinates import Coordinates, Free
from emcore.parameters.given import Given
from emcore.regimes.base import Inference, LogDensity, Regime, Visit
from emcore.regimes.logit import Logit, Targets, rebased


@dataclass(frozen=True, eq=False)
class GatedMixture(Regime):
    logit: Logit

    def on(self, rows: Rows) -> Self:
        return replace(self, rows=rows, logit=self.logit.on(rows))

    def cost(self, components: int) -> float:
        return self.logit.cost(components)

    def infer(
        self, parameters: Parameters, components: int, log_density: LogDensity, visit: Visit
    ) -> Inference:
        ones, weights = np.ones(components), self.rows.weights

        def one(chunk: Chunk) -> tuple[float, Array, Any]:
            scores, row_terms = aligned(components, chunk.size), np.empty(chunk.size)
            log_density(chunk, scores)
            scores += self.logit.probabilities(parameters["gating"], chunk, logs=True)[0]
            term = normalise(scores, ones, weights, chunk.start, row_terms)[0]
            return term, scores[None], visit(chunk, scores, row_terms)

        terms, targets, visits = zip(*threads.each(one, self.rows.chunks), strict=True)
        return Inference(sum(terms), targets, list(visits))

    def priors(self, parameters: Parameters) -> Array:
        chunks = self.rows.chunks
        return np.concatenate(
            [self.logit.probabilities(parameters["gating"], c, logs=False)[0] for c in chunks], 1
        )

    def maximize(self, statistics: Targets, parameters: Parameters) -> Parameters:
        return {"gating": self.logit.improved(parameters["gating"], statistics)}

    def start(self, responsibilities: Array) -> Parameters:
        masses = responsibilities.sum(axis=1) + 1e-3
        gating = self.logit.constant(masses[None] / masses.sum())
        targets = [np.ascontiguousarray(responsibilities[None, :, chunk.span]) for chunk in self.rows.chunks]
        for _ in range(3):
            gating = self.logit.improved(gating, targets)
        return {"gating": gating}

    def coordinates(self, components: int) -> dict[str, Coordinates]:
        return {"gating": Free.where(self.logit.free_entries(1, components))}

    def gradients(self, statistics: Targets, parameters: Parameters) -> Parameters:
        return {"gating": self.logit.gradient(parameters["gating"], statistics)}

    def reordered(self, parameters: Parameters, order: Array) -> Parameters:
        return {"gating": rebased(parameters["gating"][:, order])}

    def describe(self, parameters: Parameters) -> dict[str, Any]:
        return {"gating": self.logit.describe(parameters["gating"])[0]}

    def parse(self, given: Given, components: int) -> Parameters:
        return {"gating": self.logit.parse([given["gating"]], components)}
