"""A family is its spec: the fields that a user gives, and everything that follows from them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from emcore.data.cells import Kind
from emcore.data.defaults import NUMERIC
from emcore.data.rows import Rows
from emcore.data.table import Table
from emcore.data.terms import Variable
from emcore.errors import InputError
from emcore.families.base.emission import Emission
from emcore.families.base.law import Law
from emcore.parameters.given import Given
from emcore.spec import Spec

Place = tuple[str | int, ...]
Taken = Mapping[str, bool]
"""Columns that have a role, which defaults pass over. True if a spec may not name them either."""


@dataclass(frozen=True)
class Needs:
    """What a family reads from the table. A row counts if it has all inputs and at least one outcome."""

    numbers: Sequence[str] = ()
    labels: Sequence[str] = ()
    inputs: Sequence[Variable] = ()
    has_targets: bool = False
    """Whether the outcomes are a regression's targets, which new data may leave out."""
    presample: int | None = None
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Of each input that is read as text."""
    depth: int = 0
    """On how many earlier rows' components a row's density depends."""


@dataclass(frozen=True)
class Settings:
    """What a family may know of a fit's options."""

    solver: str = "auto"
    inner_steps: int | str = "auto"
    components: int = 1  # of the largest candidate
    weighted: bool = False
    has_init: bool = False


@dataclass(frozen=True)
class Footprint:
    """A family's size on a table, in float64 numbers, before anything of that size is built."""

    variables: int
    """For each row: the outcomes and terms."""
    row_numbers: float
    """For each row: all that the emission holds, or makes on the way."""
    features: int
    """For each row that the search sees."""
    parameters: int
    """For each component, as stored."""
    statistics: int
    """For each component."""
    result_bytes: int
    """For each component, as JSON."""
    nanoseconds: float
    """Of an iteration, for each row and component."""
    row_numbers_each: float = 0
    """For each row and component, during a pass."""
    mirrored: int = 0
    """Of each component's `parameters`, those that are not its own to estimate."""
    common: int = 0
    """The free parameters that all components share."""
    terms: int = 0
    lagged: int = 0
    """For each series: the last values that its state holds."""

    def __add__(self, other: "Footprint") -> "Footprint":
        return Footprint(*(own + vars(other)[name] for name, own in vars(self).items()))


NUMBER_BYTES = 25
"""The longest float in JSON, with its comma."""


class Family(Spec):
    """What a row looks like, given its component. A family never learns how components switch."""

    type: str

    title: ClassVar[str]
    """As in "Gaussian mixture"."""
    purpose: ClassVar[str]
    """A few words for a menu."""
    column_kinds: ClassVar[tuple[Kind, ...]] = NUMERIC
    """What its default columns hold."""
    has_solvers: ClassVar[bool] = False
    """Whether `gd-em`, `do-em` and `aa-do-em` apply."""
    examples: ClassVar[Sequence[dict[str, Any]]]
    """Fields, and perhaps a `solver`, whose fits reach all its kernels. `fitting/warm.py` has their table."""

    # Before its defaults are resolved.

    @abstractmethod
    def named_columns(self) -> list[str]:
        """The columns that its fields name."""

    @abstractmethod
    def chooses_columns(self) -> bool:
        """Whether it leaves some columns to a default."""

    @abstractmethod
    def footprint(self, table: Table, taken: Taken, settings: Settings) -> Footprint: ...

    @abstractmethod
    def resolved(self, table: Table, taken: Taken, place: Place) -> Self:
        """The spec with its names checked against the table, and its defaults filled in."""

    def covariances(self) -> Sequence[str | None]:
        """The covariance structures to choose among, or just None if the family has none."""
        return [None]

    def with_covariance(self, name: str | None) -> Self:
        return self if name is None else self.model_copy(update={"covariance": name})

    # After.

    @abstractmethod
    def needs(self) -> Needs: ...

    def with_presample(self, presample: int) -> Self:
        return self

    def with_levels(self, levels: Mapping[str, Sequence[str]]) -> Self:
        """The spec with only these levels for its text inputs."""
        return self

    def rows_needed(self, components: int) -> int:
        return components

    def name(self, sequential: bool) -> str:
        """What a whole model of this family is called, such as "Gaussian mixture"."""
        return f"{self.title} {'hidden Markov model' if sequential else 'mixture'}"

    @abstractmethod
    def emission(self, rows: Rows, settings: Settings) -> tuple[Self, Emission]:
        """The spec that is left once redundant columns are dropped, and the emission that fits these rows."""

    @abstractmethod
    def law(self, given: Given, components: int) -> Law:
        """The fitted family, from a result's `parameters`."""


def require_free(table: Table, name: str, taken: Taken, *place: str | int) -> None:
    table.require(name, *place)
    if taken.get(name):
        raise InputError(
            f"Column {name!r} has another role in the spec, so it cannot be fitted here.", *place
        )


def require_all_free(table: Table, names: Sequence[str], taken: Taken, *place: str | int) -> None:
    for index, name in enumerate(names):
        require_free(table, name, taken, *place, index)
