"""Mixtures of experts: a row's mixing probabilities are a multinomial logit of its predictors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.data.matrix import Matrix
from emcore.data.rows import Chunk, Rows
from emcore.kernels.mixture import normalise
from emcore.kernels.scratch import scratch
from emcore.parameters.blocks import Block
from emcore.parameters.given import Given
from emcore.parameters.held import imposed
from emcore.parameters.quantities import COMPONENT, Quantity
from emcore.regimes.base import Inference, Regime, RegimeFootprint
from emcore.regimes.fixed_gating import along_free_gating
from emcore.regimes.logit import Logit
from emcore.regimes.passes import LogDensity, Visit

_STARTING_SHARES = (0.5, 0.7, 0.7, 0.7)
"""Of Newton's steps towards a start's responsibilities. Nothing checks those steps, so they are short."""


@dataclass(frozen=True, eq=False)
class GatedMixture(Regime):
    logit: Logit

    may_overshoot = True

    @classmethod
    def of(cls, rows: Rows, predictors: Callable[[], Matrix]) -> Self:
        return cls(rows, Logit(predictors()))

    def on(self, rows: Rows) -> Self:
        return replace(self, rows=rows, logit=self.logit.on(rows))

    @classmethod
    def logits(cls, given: Given, components: int, terms: Sequence[str]) -> Array:
        return given["gating"].labelled(components, terms)[None]

    @classmethod
    def quantities(cls, components: int, terms: Sequence[str]) -> Iterator[Quantity]:
        return (Quantity(f"logit: {term}", ("gating", COMPONENT, term)) for term in terms)

    @classmethod
    def footprint(cls, components: int, terms: int) -> RegimeFootprint:
        return RegimeFootprint(2 * terms, components * terms, (components * terms) ** 2)

    def blocks(self, components: int) -> list[Block]:
        return [self.logit.block(components, chained=False)]

    def infer(
        self,
        parameters: Parameters,
        components: int,
        log_density: LogDensity,
        visit: Visit,
        collect: bool = False,
    ) -> Inference:
        gating, ones, weights = parameters["gating"], np.ones(components), self.rows.regime_weights

        def step(chunk: Chunk) -> Statistics:
            scores, row_terms = scratch(components, chunk.size)
            log_density(chunk, scores)
            scores += self.logit.probabilities(gating, chunk, logs=True)[0]
            log_likelihood = normalise(scores, ones, weights, chunk.start, row_terms)[0]
            own = self.logit.collect(gating, chunk, scores[None]) if collect else None
            return log_likelihood, own, visit(chunk, scores, row_terms)

        return Inference(*self.rows.reduce(step))

    def maximize(self, statistics: Statistics, parameters: Parameters, share: float = 1.0) -> Parameters:
        statistics = along_free_gating(self.held, statistics)
        return imposed(self.held, {"gating": self.logit.improved(parameters["gating"], statistics, share)})

    def gradients(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        return {"gating": statistics[0]}

    def cost(self, components: int) -> float:
        return self.logit.cost(components)

    def start(self, responsibilities: Array) -> Parameters:
        masses = responsibilities.sum(axis=1) + 1e-3
        gating = self.logit.constant(masses[None] / masses.sum())

        def step(chunk: Chunk) -> Statistics:
            return self.logit.collect(
                gating, chunk, np.ascontiguousarray(responsibilities[None, :, chunk.span])
            )

        for share in _STARTING_SHARES:
            gating = self.logit.improved(gating, self.rows.reduce(step), share)
        return {"gating": gating}

    def priors(self, parameters: Parameters) -> Array:
        chunks = self.rows.chunks
        return np.concatenate(
            [self.logit.probabilities(parameters["gating"], c, logs=False)[0] for c in chunks], 1
        )
