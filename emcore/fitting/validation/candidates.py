"""The candidates of a selection, as its result lists them, and how to fit one of them alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from emcore.data.table import Table
from emcore.fitting.outcomes import OVERSTATED
from emcore.options import Options
from emcore.spec import validated

Result = dict[str, Any]


def size_field(fields: Sequence[Mapping[str, Any]]) -> str:
    """`components`, or a state space's `states`."""
    return next(iter(fields[0]))


@dataclass(frozen=True)
class Candidates:
    """A selection by BIC. Its candidates are numbered by their place in the result."""

    table: Table
    options: Options  # with the criterion `bic`
    fields: Sequence[Mapping[str, Any]]  # of `model`, that single each one out
    selected: Result  # by those options

    @property
    def rows(self) -> list[dict[str, Any]]:
        return self.selected["candidates"]

    def size(self, number: int) -> int:
        return self.fields[number][size_field(self.fields)]

    def is_fitted(self, number: int) -> bool:
        return self.rows[number]["log_likelihood"] is not None

    def is_flawed(self, number: int) -> bool:
        """Whether it has collapsed or cannot be identified. It then loses, whatever its score."""
        return self.rows[number]["reason"] not in (None, OVERSTATED)

    def options_for(self, number: int, *sizes: int) -> Options:
        """The options that fit this candidate alone or, with `sizes`, its structure at those sizes. They name
        the columns that the selection settled on, so that all likelihoods are of the same data."""
        varying = {name for own in self.fields for name in own}
        model = {name: own for name, own in self.selected["model"].items() if name not in varying}
        model |= {name: own for name, own in self.fields[number].items() if own is not None}
        if len(self.options.model.sizes) > 1:  # in a list, `fixed` may speak of the first components only
            model[size_field(self.fields)] = list(sizes) or [self.size(number)]
        return self.options.model_copy(update={"model": validated(Options, {"model": model}).model})


class Verdict(NamedTuple):
    """What a criterion found."""

    order: list[int]  # the candidates that may win, the best first
    scores: list[dict[str, Any]]  # for each candidate, what its row gains
    first: Result | None = None  # the best, if it has been fitted alone
