"""Structural zeros: rows that are 0 whatever the mean, by one probability or by a logit of predictors."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from emcore.arrays import Array
from emcore.data.matrix import Matrix
from emcore.data.terms import INTERCEPT, Term, term_name
from emcore.families.regression.scalars import Probability
from emcore.parameters.blocks import Block
from emcore.parameters.coordinates import Free
from emcore.parameters.given import Given
from emcore.parameters.quantities import COMPONENT, Quantity


def fingerprints(variables: Iterable[Array], slots: int) -> Array:
    """A number for each slot, which is equal in two slots only if all these variables are."""
    return sum((np.sqrt(j + 2.5) * own for j, own in enumerate(variables)), np.zeros(slots))


@dataclass(frozen=True, eq=False)
class Zeros(ABC):
    terms: Sequence[Term]
    variables: Sequence[int]  # where the regression's matrix has them

    key: ClassVar[str]
    scalar: ClassVar[Probability | None] = None

    @classmethod
    def among(cls, terms: Sequence[Term], all_terms: Sequence[Term]) -> "Zeros":
        variables = {term: j for j, term in enumerate(all_terms)}
        return (ZeroLogit if terms else ZeroShare)(terms, [variables[term] for term in terms])

    @cached_property
    def places(self) -> Array:
        """The places of its coefficients, among an intercept and the matrix's variables."""
        return np.array([0, *(1 + j for j in self.variables)])

    def patterns(self, matrix: Matrix) -> int | None:
        """How many combinations of values its terms take. None if those outnumber its coefficients."""
        if not self.terms:
            return 1
        marks = fingerprints((matrix.values[j] for j in self.variables), matrix.rows.width)
        marks, count = marks[matrix.rows.weights > 0], 0
        while len(marks) and count < len(self.places):
            marks, count = marks[marks != marks[0]], count + 1
        return None if len(marks) else count

    @abstractmethod
    def block(self, components: int, matrix: Matrix) -> Block: ...

    @abstractmethod
    def constant(self, probabilities: Array) -> Array:
        """Its parameters, for these probabilities in every row."""

    @abstractmethod
    def logits(self, values: Array) -> Array:
        """The logit's coefficients of an intercept and the matrix's first variables, from its parameters."""

    @abstractmethod
    def fitted(self, given: Given, components: int) -> Array:
        """From a result: the logit's coefficients of an intercept and its own terms."""

    @abstractmethod
    def quantities(self) -> Iterator[Quantity]: ...


class ZeroShare(Zeros):
    key = "zero_probabilities"
    scalar: ClassVar[Probability] = Probability(key, "zero probability", 1e-12, 1 - 1e-12, may_vanish=True)

    def block(self, components: int, matrix: Matrix) -> Block:
        return self.scalar.block(components)

    def constant(self, probabilities: Array) -> Array:
        return probabilities

    def logits(self, values: Array) -> Array:
        return np.log(values / (1 - values))[:, None]

    def fitted(self, given: Given, components: int) -> Array:
        return self.logits(self.scalar.block(components).parse(given))

    def quantities(self) -> Iterator[Quantity]:
        yield Quantity(self.scalar.label, (self.key, COMPONENT))


class ZeroLogit(Zeros):
    key = "zero_coefficients"

    @cached_property
    def _names(self) -> list[str]:
        return [INTERCEPT, *map(term_name, self.terms)]

    def block(self, components: int, matrix: Matrix) -> Block:
        def to_data(value: Array) -> Array:
            return matrix.coefficients_in_data_units(self.logits(value)).take(self.places, axis=1)

        def from_data(array: Array, given: Given) -> Array:
            return matrix.coefficients_in_standard_units(self.logits(array)).take(self.places, axis=1)

        coordinates = Free.everywhere(components, len(self.places))
        return Block(self.key, (components, self._names), coordinates, to_data=to_data, from_data=from_data)

    def constant(self, probabilities: Array) -> Array:
        values = np.zeros((len(probabilities), len(self.places)))
        values[:, 0] = np.log(probabilities / (1 - probabilities))
        return values

    def logits(self, values: Array) -> Array:
        wide = np.zeros((len(values), 2 + max(self.variables)))
        wide[:, self.places] = values
        return wide

    def fitted(self, given: Given, components: int) -> Array:
        return given[self.key].labelled(components, self._names)

    def quantities(self) -> Iterator[Quantity]:
        yield from (Quantity(f"zero logit: {name}", (self.key, COMPONENT, name)) for name in self._names)
        for name in self._names[1:]:
            yield Quantity(f"odds ratio of a zero: {name}", (self.key, COMPONENT, name), "ratio")
