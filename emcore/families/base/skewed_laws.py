"""The fitted Poisson, negative binomial and gamma distributions: of columns, or of a regression's target."""

from dataclasses import dataclass, field

import numpy as np
import scipy

from emcore.arrays import Array
from emcore.families.base.distributions import NO_INPUTS, Inputs, Numeric, Random, of_components

MOST_COUNT = 2.0**53
_MOST_LOG = 690.0


@dataclass(frozen=True, eq=False)
class LogLinked(Numeric):
    """Its means are the `centres` or, if it is `linked`, the exponential of the predictor."""

    linked: bool = field(default=False, kw_only=True)

    @property
    def additive(self) -> bool:  # type: ignore[override]
        return not self.linked

    def effect(self, inputs: Inputs) -> Array:
        return np.exp(inputs.predictor) if self.linked else inputs.predictor

    def _given(self, inputs: Inputs) -> Array:
        return np.exp(np.clip(inputs.predictor, -_MOST_LOG, _MOST_LOG)) if self.linked else self.centres

    def _drawn(self, components: Array, inputs: Inputs) -> Array:
        return self._given(inputs) if self.linked else of_components(self.centres, components)


def _counts(rates: Array, rng: Random) -> Array:
    """NaN where the rate has run away, as a forecast's lagged path may."""
    tame = rates <= 4 * MOST_COUNT
    return np.where(tame, rng.poisson(np.where(tame, rates, 0.0)), np.nan)


@dataclass(frozen=True, eq=False)
class PoissonDistribution(LogLinked):
    discrete = True

    def draw(self, components: Array, rng: Random, inputs: Inputs = NO_INPUTS) -> Array:
        return _counts(self._drawn(components, inputs), rng)

    def cdf(self, x: Array, inputs: Inputs) -> Array:
        return np.where(x < 0, 0.0, scipy.special.pdtr(np.floor(np.abs(x)), self._given(inputs)))

    def bracket(self, levels: Array, inputs: Inputs) -> tuple[Array, Array]:
        rates = self._given(inputs)
        reach = 10 * np.sqrt(rates) + 20
        return np.maximum(rates - reach, 0), rates + reach


@dataclass(frozen=True, eq=False)
class NegativeBinomialDistribution(LogLinked):
    """A Poisson count whose rate is gamma, with the shape θ. Its variance is μ + μ²/θ."""

    dispersions: Array

    discrete = True

    def draw(self, components: Array, rng: Random, inputs: Inputs = NO_INPUTS) -> Array:
        thetas = of_components(self.dispersions, components)
        return _counts(rng.gamma(thetas) / thetas * self._drawn(components, inputs), rng)

    def cdf(self, x: Array, inputs: Inputs) -> Array:
        means, thetas, counts = self._given(inputs), self.dispersions, np.floor(np.abs(x)) + 1
        # Each form takes the lesser of p and 1 - p, which alone is exact.
        few = means < thetas
        part = scipy.special.betainc(
            np.where(few, counts, thetas),
            np.where(few, thetas, counts),
            np.minimum(means, thetas) / (means + thetas),
        )
        return np.where(x < 0, 0.0, np.where(few, 1 - part, part))

    def bracket(self, levels: Array, inputs: Inputs) -> tuple[Array, Array]:
        beyond = scipy.special.gammainccinv(self.dispersions, (1 - levels) / 2)
        rates = beyond / self.dispersions * self._given(inputs)
        return np.zeros(()), rates + 10 * np.sqrt(rates) + 20


@dataclass(frozen=True, eq=False)
class GammaDistribution(LogLinked):
    shapes: Array

    support = (0, np.inf)

    def draw(self, components: Array, rng: Random, inputs: Inputs = NO_INPUTS) -> Array:
        shapes = of_components(self.shapes, components)
        return np.maximum(rng.gamma(shapes) * self._drawn(components, inputs) / shapes, 1e-300)

    def cdf(self, x: Array, inputs: Inputs) -> Array:
        return scipy.special.gammainc(self.shapes, np.maximum(x, 0) * self.shapes / self._given(inputs))

    def bracket(self, levels: Array, inputs: Inputs) -> tuple[Array, Array]:
        own = scipy.special.gammaincinv(self.shapes, levels) * self._given(inputs) / self.shapes
        own = np.maximum(own, 1e-300)
        return own, own
