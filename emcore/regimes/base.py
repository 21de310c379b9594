"""What a way of switching must do. It sees only log-densities, never the family that gave them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.data.rows import Chunk, Rows
from emcore.parameters.coordinates import Coordinates
from emcore.parameters.given import Given

LogDensity = Callable[[Chunk, Array], None]
Visit = Callable[[Chunk, Array, Array], Any]
"""Gets a chunk's weight·posterior (components × slots) and row log-likelihoods, valid during the call."""


class Inference(NamedTuple):
    log_likelihood: float
    statistics: Any
    visits: list[Any]


@dataclass(frozen=True, eq=False)
class Regime(ABC):
    rows: Rows

    @abstractmethod
    def on(self, rows: Rows) -> Self: ...

    @abstractmethod
    def cost(self, components: int) -> float:
        """Nanoseconds of an iteration for each row, roughly."""

    @abstractmethod
    def infer(
        self, parameters: Parameters, components: int, log_density: LogDensity, visit: Visit
    ) -> Inference: ...

    @abstractmethod
    def priors(self, parameters: Parameters) -> Array:
        """After `infer`: each row's probabilities given the rows before it, components × (slots or 1)."""

    @abstractmethod
    def maximize(self, statistics: Any, parameters: Parameters) -> Parameters: ...

    @abstractmethod
    def start(self, responsibilities: Array) -> Parameters: ...

    def started_at(self, init: Parameters) -> Self:
        """The regime for a fit from the user's `init`, which may fix some of its parameters."""
        return self

    @property
    def is_plain_mixture(self) -> bool:
        """Whether rows are independent and identically distributed."""
        return False

    def revived(self, statistics: Any, parameters: Parameters) -> Parameters | None:
        """With probabilities lifted that are near 0 but growing, which EM would take long to raise."""
        return None

    @abstractmethod
    def coordinates(self, components: int) -> dict[str, Coordinates]: ...

    @abstractmethod
    def gradients(self, statistics: Any, parameters: Parameters) -> Parameters: ...

    @abstractmethod
    def reordered(self, parameters: Parameters, order: Array) -> Parameters: ...

    def stand_ins(self) -> dict[str, float] | None:
        """What takes the place of each predictor in a row that lacks it, if such rows need an answer."""
        return None

    def completed(self, parameters: Parameters) -> Parameters:
        """With whatever else `describe` reports that follows from the parameters."""
        return parameters

    @abstractmethod
    def describe(self, parameters: Parameters) -> dict[str, Any]: ...

    @abstractmethod
    def parse(self, given: Given, components: int) -> Parameters: ...


def lifted(old: Array, new: Array) -> Array | None:
    """`new` with its small and growing probabilities raised, or None if it has none."""
    growing = (new < 1e-4) & (new > 1.01 * old)
    if not growing.any():
        return None
    raised = np.where(growing, 1e-3, new)
    return raised / raised.sum(axis=-1, keepdims=True)
