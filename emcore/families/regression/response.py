"""What a generalised linear model asks of the distribution of its target."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from emcore.arrays import Array
from emcore.data.rows import Rows
from emcore.data.table import Table
from emcore.families.base.distributions import Numeric
from emcore.families.regression.scalars import Dispersion


@dataclass(frozen=True)
class Response(ABC):
    """The target's distribution, given the linear predictor η and each component's `dispersion`, if any."""

    target: str
    trials: int | str
    dispersion: Dispersion | None = None

    title: ClassVar[str]
    ratio: ClassVar[str]
    """What the exponential of a coefficient is called."""
    nanoseconds: ClassVar[float]
    """Of its kernel, for each row and component."""
    fields: ClassVar[tuple[str, ...]] = ()
    """Which of `trials` and `zero_inflated` it takes."""
    discrete: ClassVar[bool] = True
    softening: ClassVar[float] = 1e-4
    """The share of a start's weight that is spread over all rows, since its own may not fix it."""

    @abstractmethod
    def check(self, table: Table, inflated: bool) -> None:
        """Refuse a cell that is outside the range."""

    def bounded_by(self, table: Table) -> Self:
        """The response with any bounds that depend on the data to be fitted."""
        return self

    @abstractmethod
    def laid_out(self, rows: Rows) -> Array:
        """variables × slots, the target first: the `data` of the methods below. It must all be finite."""

    @abstractmethod
    def linked(self, data: Array) -> Array:
        """By slot, a finite η that about fits the row alone."""

    @abstractmethod
    def log_density(self, data: Array, start: int, predictors: Array, dispersions: Array, out: Array) -> None:
        """In place, from η (components × the slots from `start` on) to the log-density.

        Unless `out` is empty, it gets each row's derivatives, as `kernels/glm.py` lays them out.
        """

    @abstractmethod
    def means(self, data: Array, predictors: Array) -> Array: ...

    @abstractmethod
    def distribution(self, dispersions: Array) -> Numeric: ...

    def rough_dispersions(self, data: Array, predictors: Array, weights: Array) -> Array:
        """Each component's dispersion by the method of moments, for a start."""
        return np.ones(len(predictors))

    def outcomes(self, data: Array) -> Array | None:
        """By slot, how many values the target can take, if that is finite."""
        return None

    def _unit(self, components: int) -> tuple[list[str], Array, Array]:
        """A linked distribution's columns, centres and spreads."""
        return [self.target], np.zeros((components, 1)), np.ones((components, 1))
