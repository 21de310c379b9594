"""Terms of a regression: columns, their lags, and products of those."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from typing import NamedTuple

from emcore.arrays import Array

INTERCEPT = "intercept"
_LAGGED = re.compile(r"(.*)\[-([1-9]\d{0,4})\]", re.DOTALL)


class Variable(NamedTuple):
    column: str
    lag: int = 0

    @property
    def name(self) -> str:
        return f"{self.column}[-{self.lag}]" if self.lag else self.column

    @classmethod
    def parse(cls, name: str, columns: Container[str]) -> "Variable":
        """`y[-2]` is a lag of y, unless a column has that very name."""
        lagged = None if name in columns else _LAGGED.fullmatch(name)
        return cls(lagged[1], int(lagged[2])) if lagged else cls(name)


Term = tuple[Variable, ...]
Lookup = Callable[[str, int], Array]
"""Gives a column's values at a lag."""


def term_name(term: Term) -> str:
    if len(term) == 1:
        return term[0].name
    return "*".join(
        factor.name + (f"^{power}" if power > 1 else "") for factor, power in Counter(term).items()
    )


def evaluate(term: Term, lookup: Lookup) -> Array:
    values = lookup(*term[0])
    for factor in term[1:]:
        values = values * lookup(*factor)
    return values


def plain_terms(columns: Sequence[str]) -> list[Term]:
    return [(Variable(column),) for column in columns]


def lagged_variables(lags: Mapping[str, int | list[int]]) -> list[Variable]:
    return [
        Variable(column, lag)
        for column, asked in lags.items()
        for lag in (asked if isinstance(asked, list) else range(1, asked + 1))
    ]


def polynomial(variables: Sequence[Variable], degree: int) -> list[Term]:
    powers = range(1, degree + 1)
    return [term for power in powers for term in itertools.combinations_with_replacement(variables, power)]
