"""What every kind of model provides: a `Fitter` on the way to a result, and a `Fitted` made from one."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

from emcore.arrays import Array
from emcore.data.table import Table
from emcore.fitted.evaluation.scores import Evaluation
from emcore.options import Options
from emcore.report.estimates import EstimateTable
from emcore.search.journal import Journal

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Fitter(Protocol):
    """A table and options that have passed every check. Making one raises any `InputError`."""

    @property
    def candidates(self) -> list[dict[str, Any]]:
        """For each row of the result's `candidates`, the `model` fields that single it out, size first."""

    @property
    def ordered(self) -> bool:
        """Whether a row depends on others of its series."""

    def identity(self) -> str:
        """A hash of all that the fit depends on."""

    def result(self, journal: Journal) -> dict[str, Any]:
        """Fit every candidate, and describe the one that the criterion chooses."""


class Fitted(Protocol):
    """A result, ready for use. `Fit` documents these methods."""

    @property
    def result(self) -> Mapping[str, Any]: ...

    @property
    def options(self) -> Options:
        """The model as it was fitted, with the roles of the columns."""

    @property
    def description(self) -> str:
        """A few words, for `repr`."""

    def named(self, table: Table) -> Table: ...

    def predict(self, table: Table, state: Any) -> Any: ...

    def evaluate(self, table: Table, state: Any) -> Evaluation: ...

    def component_means(self, table: Table) -> Array: ...

    def free_energy(self, table: Table, q: Any) -> float: ...

    def forecast(self, steps: int, level: float, state: Any, series: Any, data: Any, seed: int) -> Any: ...

    def sample(self, rows: int, seed: int, data: Any, state: Any) -> dict[str, Array]: ...

    def estimates(self) -> EstimateTable: ...

    def summary(self) -> str: ...

    def figure(self, table: Table) -> "Figure": ...
