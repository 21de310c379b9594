"""A fitted distribution with a point mass at 0."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from emcore.arrays import Array
from emcore.families.base.distributions import NO_INPUTS, Inputs, Numeric, Random, of_components


@dataclass(frozen=True, eq=False)
class InflatedDistribution(Numeric):
    """0 with the `zero_probabilities`, or by the inputs' `zero_logit`, and otherwise a draw from `base`."""

    base: Numeric
    zero_probabilities: Array  # K×D

    has_zero_mass = True
    support = (0, np.inf)

    @classmethod
    def of(cls, base: Numeric, zeros: Array) -> Self:
        spreads = np.sqrt(1 - zeros) * np.hypot(base.spreads, np.sqrt(zeros) * base.means)
        return cls(base.columns, (1 - zeros) * base.means, spreads, base, zeros)

    @property
    def additive(self) -> bool:  # type: ignore[override]
        return self.base.additive

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.base.discrete

    def _zeros(self, inputs: Inputs) -> Array:
        logits = inputs.zero_logit
        return self.zero_probabilities if logits is None else scipy.special.expit(logits)

    def effect(self, inputs: Inputs) -> Array:
        return (1 - self._zeros(inputs)) * self.base.effect(inputs)

    def drawn_effect(self, components: Array, inputs: Inputs) -> Array:
        return (1 - self._drawn_zeros(components, inputs)) * self.base.effect(inputs)

    def _drawn_zeros(self, components: Array, inputs: Inputs) -> Array:
        zeros = self._zeros(inputs)
        return of_components(zeros, components) if inputs.zero_logit is None else zeros

    def draw(self, components: Array, rng: Random, inputs: Inputs = NO_INPUTS) -> Array:
        drawn = self.base.draw(components, rng, inputs)
        return np.where(rng.random(drawn.shape) < self._drawn_zeros(components, inputs), 0.0, drawn)

    def cdf(self, x: Array, inputs: Inputs) -> Array:
        zeros = self._zeros(inputs)
        return zeros * (x >= 0) + (1 - zeros) * self.base.cdf(x, inputs)

    def bracket(self, levels: Array, inputs: Inputs) -> tuple[Array, Array]:
        return np.zeros(()), self.base.bracket(levels, inputs)[1]

    def marginal(self, d: int) -> Self:
        return replace(super().marginal(d), base=self.base.marginal(d))
