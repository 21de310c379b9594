"""A chain that starts from its own stationary distribution π, which the M-step must then allow for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from emcore.arrays import Array, Parameters, Statistics
from emcore.kernels.stationary import effective_counts, improve_transition, stationary
from emcore.parameters.blocks import Block
from emcore.parameters.groups import Groups
from emcore.regimes.chain import Chain
from emcore.regimes.markov import Markov
from emcore.regimes.stacks import RegimeStack


@dataclass(frozen=True, eq=False)
class StationaryMarkov(Markov):
    """Its only parameter is `transition`."""

    def initial(self, parameters: Parameters) -> Array:
        return stationary(parameters["transition"])

    def blocks(self, components: int) -> list[Block]:
        initial, transition = super().blocks(components)
        return [replace(initial, derive=self.initial), transition]

    def maximize(self, statistics: Statistics, parameters: Parameters, share: float = 1.0) -> Parameters:
        first, steps = statistics
        return {"transition": improve_transition(steps, first, parameters["transition"])}

    def gradients(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        first, steps = statistics
        return {"transition": effective_counts(steps, first, parameters["transition"])}

    def start(self, responsibilities: Array) -> Parameters:
        return {"transition": self._first_transition(responsibilities)}

    def stacked(self, runs: Sequence[Parameters], groups: Groups) -> RegimeStack:
        return Chain.stacked(self, runs, groups)
