"""A hidden Markov chain with constant transitions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.data.rows import Chunk
from emcore.kernels.mixture import proportions
from emcore.parameters.blocks import Block, probability_block
from emcore.parameters.given import Given
from emcore.parameters.groups import Groups
from emcore.parameters.held import imposed
from emcore.parameters.quantities import COMPONENT, Quantity
from emcore.regimes.base import RegimeFootprint, constant_logits
from emcore.regimes.chain import Chain, lifted
from emcore.regimes.stacks import MarkovStack, RegimeStack

INITIAL = Quantity("initial probability", ("initial", COMPONENT), "probability")


@dataclass(frozen=True, eq=False)
class Markov(Chain):
    @classmethod
    def logits(cls, given: Given, components: int, terms: Sequence[str]) -> Array:
        return constant_logits(given["transition"].probabilities(components, components), 1)

    @classmethod
    def quantities(cls, components: int, terms: Sequence[str]) -> Iterator[Quantity]:
        yield INITIAL
        for source in range(components):
            yield Quantity(f"transition from {source}", ("transition", source, COMPONENT), "probability")

    @classmethod
    def footprint(cls, components: int, terms: int) -> RegimeFootprint:
        return RegimeFootprint(4 * components + 6, components**2 + components, components**2)

    def blocks(self, components: int) -> list[Block]:
        transition = probability_block("transition", components, components, component_axes=2)
        return [probability_block("initial", components), transition]

    def transition(self, parameters: Parameters, chunk: Chunk) -> Array:
        return parameters["transition"]

    def maximize(self, statistics: Statistics, parameters: Parameters, share: float = 1.0) -> Parameters:
        transition = proportions(statistics[1], parameters["transition"])
        initial = self._better_initial(statistics, parameters)
        return imposed(self.held, {"initial": initial, "transition": transition})

    def gradients(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        return {"initial": statistics[0], "transition": statistics[1]}

    def start(self, responsibilities: Array) -> Parameters:
        components = len(responsibilities)
        return {
            "initial": np.full(components, 1 / components),
            "transition": self._first_transition(responsibilities),
        }

    def stacked(self, runs: Sequence[Parameters], groups: Groups) -> RegimeStack:
        """A stack has only the quick filter. At worst it underrates a run that has lost a state."""
        return MarkovStack(self.rows, groups, runs, self.held)

    def revived(self, statistics: Statistics, parameters: Parameters) -> Parameters | None:
        following = self.maximize(statistics, parameters)
        raised = {name: lifted(parameters[name], value) for name, value in following.items()}
        return imposed(self.held, {name: own for name, own in raised.items() if own is not None}) or None

    def durations(self, parameters: Parameters) -> list[float | None]:
        return [1 / (1 - stay) if stay < 1 else None for stay in np.diag(parameters["transition"]).tolist()]
