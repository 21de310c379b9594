"""Chains with time-varying transitions: a row's predictors govern the step into that row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.data.matrix import Matrix
from emcore.data.rows import Chunk, Rows
from emcore.parameters.blocks import Block, probability_block
from emcore.parameters.given import Given
from emcore.parameters.held import imposed
from emcore.parameters.quantities import COMPONENT, Quantity
from emcore.regimes.base import RegimeFootprint
from emcore.regimes.chain import Chain, lifted
from emcore.regimes.fixed_gating import along_free_gating
from emcore.regimes.logit import Logit
from emcore.regimes.markov import INITIAL


@dataclass(frozen=True, eq=False)
class GatedMarkov(Chain):
    logit: Logit

    may_overshoot = True

    @classmethod
    def of(cls, rows: Rows, predictors: Callable[[], Matrix]) -> Self:
        return cls(rows, Logit(predictors()))

    @classmethod
    def logits(cls, given: Given, components: int, terms: Sequence[str]) -> Array:
        return given["gating"].labelled(components, components, terms)

    @classmethod
    def quantities(cls, components: int, terms: Sequence[str]) -> Iterator[Quantity]:
        yield INITIAL
        for source in range(components):
            for term in terms:
                yield Quantity(f"logit from {source}: {term}", ("gating", source, COMPONENT, term))

    @classmethod
    def footprint(cls, components: int, terms: int) -> RegimeFootprint:
        return RegimeFootprint(
            2 * components**2 + 4 * components + terms + 6,
            components**2 * terms,
            components * (components * terms) ** 2,
        )

    def blocks(self, components: int) -> list[Block]:
        return [probability_block("initial", components), self.logit.block(components, chained=True)]

    def on(self, rows: Rows) -> Self:
        return replace(self, rows=rows, logit=self.logit.on(rows))

    def cost(self, components: int) -> float:
        return super().cost(components) + components * self.logit.cost(components)

    def transition(self, parameters: Parameters, chunk: Chunk) -> Array:
        return self.logit.probabilities(parameters["gating"], chunk, logs=False)

    def _collect(self, parameters: Parameters, chunk: Chunk, steps: Array) -> Statistics:
        return self.logit.collect(parameters["gating"], chunk, steps)

    def maximize(self, statistics: Statistics, parameters: Parameters, share: float = 1.0) -> Parameters:
        gating = self.logit.improved(parameters["gating"], along_free_gating(self.held, statistics[1]), share)
        return imposed(self.held, {"initial": self._better_initial(statistics, parameters), "gating": gating})

    def gradients(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        first, (gradient, _) = statistics
        return {"initial": first, "gating": gradient}

    def start(self, responsibilities: Array) -> Parameters:
        components = len(responsibilities)
        gating = self.logit.constant(self._first_transition(responsibilities))
        return {"initial": np.full(components, 1 / components), "gating": gating}

    def revived(self, statistics: Statistics, parameters: Parameters) -> Parameters | None:
        following = imposed(self.held, {"initial": self._better_initial(statistics, parameters)})
        initial = lifted(parameters["initial"], following["initial"])
        return None if initial is None else imposed(self.held, {"initial": initial})

    def stand_ins(self) -> dict[str, float]:
        return self.logit.centres
