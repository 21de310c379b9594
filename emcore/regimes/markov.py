"""A hidden Markov chain with constant transitions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.data.rows import Chunk
from emcore.kernels.mixture import proportions
from emcore.kernels.products import cross
from emcore.parameters.blocks import Block, probability_block
from emcore.parameters.given import Given
from emcore.parameters.groups import Groups
from emcore.parameters.held import imposed
from emcore.parameters.quantities import COMPONENT, Quantity
from emcore.regimes.base import Inference, LogDensity, RegimeFootprint, Visit, constant_logits
from emcore.regimes.chain import Chain, lifted
from emcore.regimes.forward_backward import Lattice, forward_backward_exactly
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

    def _steps(self, parameters: Parameters, lattice: Lattice, transition: Array) -> Array:
        return transition * cross(lattice.filtered, lattice.evidence, 0, lattice.chunk.size)

    def _collected(self, parameters: Parameters, steps: Array) -> Array:
        return steps.reshape(steps.shape[:2])

    def _infer(
        self, initial: Array, parameters: Parameters, log_density: LogDensity, visit: Visit, collect: bool
    ) -> Inference:
        """Where `fixed` or an `init` makes steps impossible, the quick filter may lose a state for good."""
        transitions, lattices = self._filtered(initial, parameters, log_density), self.lattices
        if parameters["transition"].all() or all(own.keeps_all_states(transitions[0]) for own in lattices):
            return self._smoothed(transitions, parameters, visit, collect)
        counts = forward_backward_exactly(self.rows, lattices, log_density, parameters["transition"], initial)

        def step(chunk: Chunk) -> Statistics:
            own = lattices[chunk.number]
            return float(own.row_terms @ self.rows.regime_weights[chunk.span]), visit(
                chunk, own.posterior, own.row_terms
            )

        log_likelihood, visited = self.rows.reduce(step)
        return Inference(log_likelihood, counts, visited)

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
