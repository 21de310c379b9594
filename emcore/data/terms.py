"""Terms of a regression: columns, their lags, the levels of text columns, and products of those."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import reduce
from math import comb
from operator import mul
from typing import NamedTuple

import numpy as np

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


class Indicator(NamedTuple):
    """1 where a text column has this level, and 0 where it has another."""

    column: str
    lag: int
    level: str

    @property
    def name(self) -> str:
        return f"{Variable(self.column, self.lag).name}={self.level}"


Factor = Variable | Indicator
Term = tuple[Factor, ...]
Levels = Mapping[str, Sequence[str]]
"""By column. The first level of a predictor is its baseline, and has no term."""
Lookup = Callable[[str, int], Array]
"""Gives a column's values at a lag. Those of a text column are positions among its levels."""


def factors(variables: Iterable[Variable], levels: Levels) -> list[Factor]:
    """Each text column becomes its indicators. A lone level keeps one, which then proves redundant."""
    found: list[Factor] = []
    for variable in variables:
        own = levels.get(variable.column, ())
        found += [Indicator(*variable, level) for level in own[1:] or own] or [variable]
    return found


def variables_of(terms: Iterable[Term]) -> set[Variable]:
    return {Variable(factor.column, factor.lag) for term in terms for factor in term}


def term_name(term: Term) -> str:
    if len(term) == 1:
        return term[0].name
    return "*".join(
        factor.name + (f"^{power}" if power > 1 else "") for factor, power in Counter(term).items()
    )


def factor_values(factor: Factor, values: Array, levels: Levels) -> Array:
    """A factor's value in each row, from the `values` of its column."""
    if isinstance(factor, Variable):
        return values
    return np.where(np.isnan(values), np.nan, values == levels[factor.column].index(factor.level))


def evaluate(term: Term, lookup: Lookup, levels: Levels) -> Array:
    return reduce(mul, (factor_values(own, lookup(own.column, own.lag), levels) for own in term))


def plain_terms(columns: Sequence[str]) -> list[Term]:
    return [(Variable(column),) for column in columns]


def lagged_variables(lags: Mapping[str, int | list[int]]) -> list[Variable]:
    return [
        Variable(column, lag)
        for column, asked in lags.items()
        for lag in (asked if isinstance(asked, list) else range(1, asked + 1))
    ]


def polynomial(variables: Sequence[Variable], degree: int, levels: Levels) -> list[Term]:
    """All products of the variables up to a degree. None has a text column twice, since two of its indicators
    give 0, or one of them again."""
    expanded, terms = {own: factors([own], levels) for own in variables}, list[Term]()
    for power in range(1, degree + 1):
        for chosen in itertools.combinations_with_replacement(variables, power):
            if not any(a == b and a.column in levels for a, b in itertools.pairwise(chosen)):
                terms += itertools.product(*map(expanded.__getitem__, chosen))
    return terms


def polynomial_size(numeric: int, indicators: Iterable[int], degree: int) -> int:
    """How many terms there are, intercept included. `indicators` has the count of each text column."""
    sizes = [comb(numeric + power, power) for power in range(degree + 1)]
    for count in indicators:
        sizes[1:] = [own + count * lower for lower, own in itertools.pairwise(sizes)]
    return sizes[-1]
