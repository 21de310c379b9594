"""Each component's distribution of some columns, in the data's units. Outcomes are numbers or levels."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from emcore.arrays import Array
from emcore.data.cells import reads_as_number
from emcore.families.base.quantiles import mixture_quantiles
from emcore.kernels.simulate import pick

Random = np.random.Generator


class Inputs(NamedTuple):
    """What a regression's distribution depends on. Other families ignore it."""

    predictor: Array
    columns: Mapping[str, Array]  # the inputs of the same row, which broadcast against the predictor
    zero_logit: Array | None = None  # of a structural zero, where a regression has one; like the predictor


NO_INPUTS = Inputs(np.zeros(()), {})


def of_components(table: Array, components: Array) -> Array:
    """From K×D to D × the shape of `components`."""
    return table.T.take(components, axis=1)


@dataclass(frozen=True, eq=False)
class Distribution(ABC):
    columns: Sequence[str]

    additive: ClassVar[bool] = True
    """Whether an outcome is the predictor, if there is one, plus a draw that does not depend on it."""

    @abstractmethod
    def draw(self, components: Array, rng: Random, inputs: Inputs = NO_INPUTS) -> Array:
        """columns × rows, a row from each of these components. Only if not `additive` are there `inputs`."""

    def numbers(self, drawn: Array) -> Array:
        """Draws (columns first) as the numbers that a lag of them reads."""
        return drawn

    def cells(self, drawn: Array) -> Array:
        """Draws as a user gets them."""
        return drawn


@dataclass(frozen=True, eq=False)
class Numeric(Distribution):
    """A distribution of numbers. Its methods broadcast against components × columns."""

    centres: Array  # K×D: the means, or where there are none, the medians
    spreads: Array  # K×D: the standard deviations, or the scales

    discrete: ClassVar[bool] = False
    has_zero_mass: ClassVar[bool] = False
    support: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    """The ends of its range, if it has a density."""

    @property
    def means(self) -> Array:
        return self.centres

    @property
    def input_columns(self) -> list[str]:
        """The columns of the `Inputs` that it reads, such as a binomial's trials. A regression lists none."""
        return []

    def in_range(self, values: Array) -> Array:
        """The data's values, in the form that its draws have."""
        return values

    def mean(self, weights: Array) -> Array:
        """The means (steps×D) of the mixtures with `weights` (steps×K), before any effect of the inputs."""
        return weights @ self.means

    def effect(self, inputs: Inputs) -> Array:
        """What the inputs add to `means`."""
        return inputs.predictor

    def drawn_effect(self, components: Array, inputs: Inputs) -> Array:
        """`effect`, for inputs that are shaped like a draw from these components."""
        return self.effect(inputs)

    @abstractmethod
    def cdf(self, x: Array, inputs: Inputs) -> Array: ...

    @abstractmethod
    def bracket(self, levels: Array, inputs: Inputs) -> tuple[Array, Array]:
        """Bounds below and above each quantile. They may both be the quantile itself."""

    def quantiles(self, weights: Array, inputs: Inputs, levels: Array) -> Array:
        """The quantiles (levels×steps×D) of mixtures with `weights` (steps×K). A predictor is steps×K×D."""
        shape = (len(levels), *weights.shape, len(self.columns))
        low, high = (np.broadcast_to(own, shape) for own in self.bracket(levels[:, None, None, None], inputs))
        found = mixture_quantiles(lambda x: self.cdf(x, inputs), weights, low, high, levels)
        return np.rint(found) if self.discrete else found

    def shares_below(self, weights: Array, x: Array, inputs: Inputs) -> tuple[Array, Array]:
        """P(Y < x) and P(Y ≤ x) for x of steps × D, in the mixtures and on the scale of `quantiles`."""

        def mixed(at: Array) -> Array:
            return (weights[:, None] @ self.cdf(at[:, None], inputs))[:, 0]

        up_to = mixed(x)
        return mixed(x - 1) if self.discrete else np.where(self.has_zero_mass & (x == 0), 0.0, up_to), up_to

    def marginal(self, d: int) -> Self:
        """The distribution of column d alone. Only its `cdf` is meant for use."""
        tables = {name: own[:, d : d + 1] for name, own in vars(self).items() if np.ndim(own) == 2}
        return replace(self, columns=[self.columns[d]], **tables)

    def ellipse(self, component: int, pair: list[int], coverage: float) -> Array | None:
        """A 2×2 matrix that maps the unit circle onto the region of this coverage, if that is an ellipse."""
        return None

    def cells(self, drawn: Array) -> Array:
        return drawn.astype(np.int64) if self.discrete else drawn


@dataclass(frozen=True, eq=False)
class Levels(Distribution):
    """The distribution of one categorical column. A draw is a position among the `levels`."""

    levels: Sequence[str]
    probabilities: Array  # K × levels

    def draw(self, components: Array, rng: Random, inputs: Inputs = NO_INPUTS) -> Array:
        out = np.empty((1, len(components)))
        pick(self.probabilities.cumsum(axis=1), components, rng.random(len(components)), out[0])
        return out

    def numbers(self, drawn: Array) -> Array:
        values = [float(level if reads_as_number(level) else level == "true") for level in self.levels]
        return np.array(values)[drawn.astype(np.intp)]

    def cells(self, drawn: Array) -> Array:
        return np.array(self.levels, object)[drawn.astype(np.intp)]
