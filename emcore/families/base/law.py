"""A fitted family, free of data. Predictions, forecasts, samples, plots and tables use only this."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from emcore.arrays import Array
from emcore.data.rows import Rows
from emcore.families.base.distributions import Distribution
from emcore.families.base.emission import Emission
from emcore.formula.expression import Graph
from emcore.parameters.quantities import Quantity


@dataclass(frozen=True, eq=False)
class Predictor:
    """A regression's predictor, linear or not: an expression in the inputs for each target."""

    graph: Graph
    outputs: Sequence[int]
    parameters: Sequence[int]
    coefficients: Array  # components × parameters


@dataclass(frozen=True, eq=False)
class Law:
    """Each piece is made on demand, so that a prediction does not pay for a forecast's.

    Axis 0 of the distributions' parameters, and of the predictor's, runs over the model's `States`.
    """

    emission: Callable[[Rows], Emission]
    """Its density on any rows. The emission works in the data's units, and takes nothing from those rows."""
    quantities: Callable[[], Iterable[Quantity]]
    """Its labelled estimates."""
    make_distributions: Callable[[], Sequence[Distribution]]
    predictor: Callable[[], Predictor | None] = lambda: None
    """A regression's. Each call gives a new graph, which its user may add to."""
    weights: Array | float = 1.0
    """Each subcomponent's share of its component."""

    @cached_property
    def distributions(self) -> Sequence[Distribution]:
        """Of the outcomes, a group of columns at a time. They are independent within a component."""
        return self.make_distributions()
