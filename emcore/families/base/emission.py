"""A family bound to rows: its half of the E-step and of the M-step."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.data.rows import Chunk, Rows
from emcore.notes import Note
from emcore.parameters.blocks import Block
from emcore.parameters.groups import Groups, sharing_caches
from emcore.parameters.held import Held

Step = Callable[[Chunk, Array], Statistics]
"""What a pass takes from a chunk, given its responsibilities."""
Revisit = Callable[[Callable[[Any], Step]], Statistics]
"""Another pass with the E-step's responsibilities: the sum of a step, which a function makes of the emission.

The function must reach the rows only through that emission, since on a cluster each partition has its own.
"""


class Review(NamedTuple):
    """What the likelihood does not say of a fit, for each component."""

    health: Array  # its `Health`
    excess: Array  # by how much its density overstates the probability of rounded values
    occam: Array  # its evidence less its likelihood


@dataclass(frozen=True, eq=False)
class Steps(ABC):
    """What EM itself asks of a family. Axis 0 of each of its parameters is the component."""

    rows: Rows
    notes: Sequence[Note] = field(default=(), kw_only=True)
    held: Mapping[str, Held] = field(default_factory=dict, kw_only=True)
    """By their stored names, the blocks that have `fixed` entries."""

    holds: ClassVar[frozenset[str]] = frozenset()
    """The blocks for which its steps are exact once the fixed entries are written back: they either allow for
    what is `held`, or do not depend on it. For any other, a general and slower M-step takes over."""
    may_overshoot: ClassVar[bool] = False
    """Whether `maximize` takes a Newton step, which can lose. The driver then asks for a `retry`."""

    @abstractmethod
    def on(self, rows: Rows) -> Self:
        """In the same units, on other rows."""

    def holding(self, held: Mapping[str, Held]) -> Self:
        return sharing_caches(self, held=held)

    @abstractmethod
    def blocks(self, components: int) -> list[Block]: ...

    @property
    def subcomponents(self) -> int:
        return 1

    def part(self, parameters: Parameters, components: Array | list[int] | slice) -> Parameters:
        """Its parameters of these components, which may repeat."""
        return {name: value[components] for name, value in parameters.items()}

    @abstractmethod
    def prepare(self, parameters: Parameters) -> Any:
        """Whatever `log_density` and `collect` need, worked out once for each E-step."""

    @abstractmethod
    def log_density(self, prepared: Any, chunk: Chunk, out: Array) -> None:
        """Fill `out`, components × slots, in the data's units. It must be finite in padding too."""

    @abstractmethod
    def collect(self, prepared: Any, chunk: Chunk, responsibilities: Array) -> Statistics:
        """The chunk's statistics, whose size does not depend on its rows.

        `responsibilities` is components × slots. It carries the row weights, and is overwritten later.
        """

    @abstractmethod
    def maximize(self, statistics: Statistics, parameters: Parameters) -> Parameters: ...

    @abstractmethod
    def gradients(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        """Of the log-likelihood, each in the form that its block's coordinates take."""

    def step(self, statistics: Statistics, parameters: Parameters, revisit: Revisit) -> Parameters:
        """`maximize`, for a caller that can offer another pass over the rows."""
        return self.maximize(statistics, parameters)

    def retry(
        self, statistics: Statistics, parameters: Parameters, share: float, revisit: Revisit
    ) -> Parameters:
        """`maximize` with only this share of its Newton step. With a share of 0 it must not lose."""
        return self.maximize(statistics, parameters)

    def slack(self, statistics: Statistics, parameters: Parameters, revisit: Revisit) -> float:
        """What a full M-step would gain, where `maximize` takes a partial one."""
        return 0.0

    def rounding(self, parameters: Parameters) -> float:
        """How far rounding may move one row's log-density. A step that loses more than that is faulty."""
        return 1e-12


@dataclass(frozen=True, eq=False)
class SearchHints(Steps):
    """What the search asks of a family. It does so on a subsample, so these may hold all their rows."""

    @property
    @abstractmethod
    def cost(self) -> float:
        """Nanoseconds of an iteration for each row and component, roughly. It sets the search's effort."""

    @abstractmethod
    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        """Any valid parameters, from which one M-step makes a start."""

    @abstractmethod
    def features(self) -> Array:
        """variables × slots, standardised, in which the rows of one component lie near each other."""

    @property
    def has_inputs(self) -> bool:
        """Whether components are curves, not clumps, so that distances between rows say less."""
        return False

    @property
    def is_concave(self) -> bool:
        """Whether the responsibilities alone determine the best parameters."""
        return True

    def stacked(self, groups: Groups, prior_rows: float = 0.0) -> Self | None:
        """For the components of several runs side by side. None if that would couple the runs.

        With `prior_rows`, an emission that `can_pool` draws each run's components towards a common spread.
        """
        return self

    @property
    def can_pool(self) -> bool:
        return False

    @property
    def has_heap(self) -> bool:
        """Whether one value repeats so often that a component might hold it alone."""
        return False

    @property
    def has_evidence(self) -> bool:
        """Whether its `review` gives an `occam`."""
        return False

    def by_state(self, responsibilities: Array) -> Array:
        """With a line for each line of `log_density`, where those are more than the components."""
        return responsibilities

    def summed(self, responsibilities: Array, step: Step) -> Statistics:
        """For any responsibilities of all the rows."""
        lines = self.by_state(responsibilities)
        return self.rows.reduce(lambda chunk: step(chunk, np.ascontiguousarray(lines[:, chunk.span])))

    def revisiting(self, responsibilities: Array) -> Revisit:
        return lambda step_of: self.summed(responsibilities, step_of(self))

    def gather(self, responsibilities: Array, parameters: Parameters) -> Statistics:
        prepared = self.prepare(parameters)
        return self.summed(responsibilities, lambda chunk, own: self.collect(prepared, chunk, own))

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        """Parameters fitted to responsibilities, beginning from those `near` them or from blank ones."""
        return self.maximize(self.gather(responsibilities, near), near)

    def deviations(self, parameters: Parameters, component: int, weights: Array) -> Array:
        """variables × slots. The search splits a component in two by a hyperplane in these variables."""
        return self.features()

    def review(self, parameters: Parameters, sizes: Array, groups: Groups) -> Review:
        """`sizes` are the components' weights of rows."""
        return Review(np.zeros(len(sizes), np.int8), np.zeros(len(sizes)), np.zeros(len(sizes)))


@dataclass(frozen=True, eq=False)
class Emission(SearchHints):
    """With what a result and its predictions ask."""

    @property
    def solver(self) -> str:
        return "em"

    def with_covariance(self, name: str) -> Self:
        return self

    def coarsened(self) -> Self | None:
        """With higher floors, for when every run has collapsed onto tied values. None if it has none."""
        return None

    @abstractmethod
    def sort_key(self, parameters: Parameters, shares: Array) -> Array:
        """A number for each component, by which the result orders them."""

    def sorted_within(self, parameters: Parameters, shares: Array) -> Parameters:
        """With each component's subcomponents in the result's order."""
        return parameters

    @property
    def level_counts(self) -> list[int] | None:
        """Where a row has only a few possible outcomes: the sides of the table that lists them."""
        return None

    def warnings(self, parameters: Parameters, statistics: Callable[[], Statistics]) -> list[Note]:
        """About a finished fit."""
        return []

    def with_values(self, values: Array) -> Self | None:
        """From complete rows to others in the same slots, given as outcomes × slots in the data's units.

        What `prepare` gave still serves. None if `log_density` needs more of the rows than these values.
        """
        return None

    def means(self, parameters: Parameters) -> Array | None:
        """components × outcomes × slots, in the data's units. None if rows have no means of their own."""
        return None

    def imputed(self, parameters: Parameters, probabilities: Array) -> dict[str, Array]:
        """By slot, for each outcome that has missing cells, its conditional mean."""
        return {}

    def unseen(self) -> Array | None:
        """By slot, how many cells hold a level that the fit never saw. None if no cell does."""
        return None
