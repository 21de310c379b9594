"""A chain that starts from its own stationary distribution π, which the M-step must then allow for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.kernels.stationary import effective_counts, improve_transition, stationary
from emcore.parameters.blocks import Block
from emcore.parameters.groups import Groups
from emcore.parameters.held import HeldProbabilities
from emcore.regimes.chain import Chain
from emcore.regimes.markov import Markov
from emcore.regimes.stacks import RegimeStack


def _improve_free_steps(steps: Array, first: Array, transition: Array, held: HeldProbabilities) -> Array:
    """As `improve_transition`, among the entries that are not fixed."""

    def objective(own: Array) -> float:
        return float(first @ np.log(stationary(own) + 1e-100) + np.vdot(steps, np.log(own + 1e-100)))

    value, masses = objective(transition), np.maximum(held.whole.sums(steps * ~held.mask), 1e-9)
    for _ in range(3):
        counts, shares = effective_counts(steps, first, transition) * ~held.mask, held.shares(transition)
        towards, gain = (counts - held.whole.sums(counts) * shares) / masses, 0.0
        for length in 0.4 ** np.arange(20):
            trial = held.imposed(np.maximum(shares + length * towards, np.maximum(1e-3 * shares, 1e-30)))
            if (gain := objective(trial) - value) >= 0:
                transition, value = trial, value + gain
                break
        if gain < 1e-9:
            break
    return transition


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
        held = self.held.get("transition")
        if isinstance(held, HeldProbabilities) and held.values[held.mask].any():  # zeros stay by themselves
            return {"transition": _improve_free_steps(steps, first, parameters["transition"], held)}
        return {"transition": improve_transition(steps, first, parameters["transition"])}

    def gradients(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        first, steps = statistics
        return {"transition": effective_counts(steps, first, parameters["transition"])}

    def start(self, responsibilities: Array) -> Parameters:
        return {"transition": self._first_transition(responsibilities)}

    def stacked(self, runs: Sequence[Parameters], groups: Groups) -> RegimeStack:
        return Chain.stacked(self, runs, groups)
