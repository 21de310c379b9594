"""Mixtures: each row chooses its component alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.data.rows import Chunk
from emcore.kernels.mixture import normalise, proportions
from emcore.kernels.scratch import scratch
from emcore.parameters.blocks import Block, probability_block
from emcore.parameters.given import Given
from emcore.parameters.groups import Groups
from emcore.parameters.held import imposed
from emcore.parameters.quantities import COMPONENT, Quantity
from emcore.regimes.base import Inference, Regime, RegimeFootprint, constant_logits
from emcore.regimes.passes import LogDensity, Visit
from emcore.regimes.stacks import MixtureStack, RegimeStack


@dataclass(frozen=True, eq=False)
class Mixture(Regime):
    """A chunk goes through densities, posteriors and statistics while it is in cache: no N×K array exists."""

    identical_rows = True

    @classmethod
    def logits(cls, given: Given, components: int, terms: Sequence[str]) -> Array:
        return constant_logits(given["weights"].probabilities(components)[None], 1)

    @classmethod
    def quantities(cls, components: int, terms: Sequence[str]) -> Iterator[Quantity]:
        yield Quantity("weight", ("weights", COMPONENT), "probability")

    @classmethod
    def footprint(cls, components: int, terms: int) -> RegimeFootprint:
        return RegimeFootprint(0, components, components)

    def blocks(self, components: int) -> list[Block]:
        return [probability_block("weights", components, least=1e-300)]

    def infer(
        self,
        parameters: Parameters,
        components: int,
        log_density: LogDensity,
        visit: Visit,
        collect: bool = False,
    ) -> Inference:
        priors, weights = parameters["weights"], self.rows.regime_weights

        def step(chunk: Chunk) -> Statistics:
            scores, row_terms = scratch(components, chunk.size)
            log_density(chunk, scores)
            log_likelihood, masses = normalise(scores, priors, weights, chunk.start, row_terms)
            return log_likelihood, masses, visit(chunk, scores, row_terms)

        return Inference(*self.rows.reduce(step))

    def maximize(self, statistics: Array, parameters: Parameters, share: float = 1.0) -> Parameters:
        return imposed(self.held, {"weights": proportions(statistics[None], parameters["weights"][None])[0]})

    def gradients(self, statistics: Array, parameters: Parameters) -> Parameters:
        return {"weights": statistics}

    def cost(self, components: int) -> float:
        return 0.6 * components

    def start(self, responsibilities: Array) -> Parameters:
        masses = responsibilities.sum(axis=1) + 1e-3
        return {"weights": masses / masses.sum()}

    def stacked(self, runs: Sequence[Parameters], groups: Groups) -> RegimeStack:
        return MixtureStack(self.rows, groups, np.concatenate([own["weights"] for own in runs]), self.held)

    def priors(self, parameters: Parameters) -> Array:
        return parameters["weights"][:, None]
