"""What a family must do. It never learns whether it is part of a mixture or of a chain."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, ClassVar, Self

import numpy as np

from emcore import threads
from emcore.arrays import Array, Parameters
from emcore.data.cells import Kind
from emcore.data.defaults import NUMERIC
from emcore.data.rows import Chunk, Rows
from emcore.data.table import Table
from emcore.data.terms import Variable
from emcore.families.base.columns import Place, Taken, with_columns
from emcore.notes import Note
from emcore.options import Options
from emcore.parameters.coordinates import Coordinates
from emcore.parameters.given import Given

Pieces = Sequence[Any]
"""What `collect` returned for each chunk, in order."""


class Health(IntEnum):
    SOUND = 0
    REPEATED_VALUE = 1
    COLLAPSED = 2


@dataclass(frozen=True)
class Needs:
    """What a family reads from the table. A row counts if it has all inputs and at least one outcome."""

    numbers: Sequence[str] = ()
    labels: Sequence[str] = ()
    inputs: Sequence[Variable] = ()


@dataclass(frozen=True, eq=False)
class Emission(ABC):
    """A family bound to rows. `spec` is its part of the model's spec, with every default resolved."""

    spec: Any
    rows: Rows
    notes: Sequence[Note] = field(default=(), kw_only=True)

    column_kinds: ClassVar[tuple[Kind, ...]] = NUMERIC
    """Those that `columns` defaults to."""

    # From a spec to an emission.

    @classmethod
    def resolve(cls, spec: Any, table: Table, taken: Taken, place: Place) -> Any:
        """The spec with its columns checked and its defaults filled in."""
        return with_columns(spec, table, taken, place, cls.column_kinds)

    @classmethod
    def needs(cls, spec: Any) -> Needs:
        return Needs(numbers=spec.columns)

    @classmethod
    def rows_needed(cls, spec: Any, components: int) -> int:
        return components

    @classmethod
    @abstractmethod
    def for_fitting(cls, spec: Any, rows: Rows, options: Options) -> Self:
        """In standardised units, without redundant columns."""

    @classmethod
    @abstractmethod
    def for_predicting(cls, spec: Any, rows: Rows, given: Given) -> Self:
        """In the data's own units, taking nothing from these rows, to suit the `given` parameters."""

    @abstractmethod
    def on(self, rows: Rows) -> Self:
        """In the same units, on other rows."""

    def with_covariance(self, kind: str) -> Self:
        return self

    @property
    def solver(self) -> str:
        return "em"

    @property
    @abstractmethod
    def cost(self) -> float:
        """Nanoseconds of an iteration for each row and component, roughly. It sets the search's effort."""

    # The two steps.

    @abstractmethod
    def prepare(self, parameters: Parameters) -> Any:
        """Whatever `log_density` and `collect` need, worked out once for each E-step."""

    @abstractmethod
    def log_density(self, prepared: Any, chunk: Chunk, out: Array) -> None:
        """Fill `out`, components × slots, in the data's units. It must be finite in padding too."""

    @abstractmethod
    def collect(self, prepared: Any, chunk: Chunk, responsibilities: Array) -> Any:
        """The chunk's statistics. `responsibilities` carry the row weights, and are overwritten later."""

    @abstractmethod
    def maximize(self, pieces: Pieces, parameters: Parameters) -> Parameters: ...

    def slack(self, pieces: Pieces, parameters: Parameters) -> float:
        """What a full M-step would gain, where `maximize` takes a partial one."""
        return 0.0

    def rounding(self, parameters: Parameters) -> float:
        """How far rounding may move one row's log-density. A step that loses more than that is faulty."""
        return 1e-12

    # Parameters.

    @property
    def level_counts(self) -> list[int] | None:
        """Each outcome's number of levels, if all the outcomes are categorical."""
        return None

    @abstractmethod
    def coordinates(self, components: int) -> dict[str, Coordinates]: ...

    @abstractmethod
    def gradients(self, pieces: Pieces, parameters: Parameters) -> Parameters:
        """Of the log-likelihood, each in the form that its coordinates take."""

    @abstractmethod
    def describe(self, parameters: Parameters) -> dict[str, Any]:
        """In the result's form and the data's units. It must be affine in the parameters."""

    @abstractmethod
    def parse(self, given: Given, components: int) -> Parameters: ...

    @abstractmethod
    def sort_key(self, parameters: Parameters, shares: Array) -> Array: ...

    # The search.

    @abstractmethod
    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        """Any valid parameters, from which one M-step makes a start."""

    def gather(self, responsibilities: Array, parameters: Parameters) -> Pieces:
        """The statistics of any responsibilities, components × slots."""
        prepared = self.prepare(parameters)
        return threads.each(
            lambda chunk: self.collect(
                prepared, chunk, np.ascontiguousarray(responsibilities[:, chunk.span])
            ),
            self.rows.chunks,
        )

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        """Parameters fitted to responsibilities, beginning from those `near` them or from blank ones."""
        return self.maximize(self.gather(responsibilities, near), near)

    @abstractmethod
    def features(self) -> Array:
        """Standardised lines by slot, in which rows of one component lie near each other."""

    def deviations(self, parameters: Parameters, component: int, weights: Array) -> Array:
        """Lines by slot, of which some combination's sign splits the component in two."""
        return self.features()

    def health(self, parameters: Parameters, sizes: Array) -> Array:
        """Each component's `Health`, given its number of rows."""
        return np.full(len(sizes), Health.SOUND)

    # Predictions.

    def imputed(self, parameters: Parameters, probabilities: Array) -> dict[str, Array]:
        """By slot, for each outcome that has missing cells, its conditional mean."""
        return {}

    def unseen(self) -> Array | None:
        """By slot, how many cells hold a level that the fit never saw. None if no cell does."""
        return None
