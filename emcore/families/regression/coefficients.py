"""The coefficients of a linear predictor, whatever the distribution of the targets around it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emcore.arrays import Array
from emcore.data.matrix import Matrix
from emcore.data.terms import INTERCEPT, Term, Variable, term_name
from emcore.families.base.law import Predictor
from emcore.formula.expression import Graph
from emcore.kernels.formula import ADD, MULTIPLY
from emcore.parameters.blocks import Block
from emcore.parameters.coordinates import Free
from emcore.parameters.given import Given
from emcore.solvers.problem import FIXED, OWN, SHARED


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The names and roles of coefficients, which are stored as K×T×(1+P): the intercept first, even if 0."""

    targets: Sequence[str]
    terms: Sequence[Term]
    intercept: bool
    shared: Collection[str]

    @cached_property
    def names(self) -> list[str]:
        """The names of the terms that a result shows."""
        return [INTERCEPT] * self.intercept + [term_name(term) for term in self.terms]

    @cached_property
    def roles(self) -> Array:
        shared = set(self.shared)
        return np.array(
            [FIXED] * (not self.intercept) + [SHARED if name in shared else OWN for name in self.names]
        )

    def zeros(self, components: int) -> Array:
        return np.zeros((components, len(self.targets), len(self.roles)))

    def block(self, components: int, matrix: Matrix, centres: Array, scales: Array) -> Block:
        """The `matrix` begins with the terms. The predictors are in units of these centres and scales."""
        first, shared = int(not self.intercept), self.roles == SHARED
        free = np.tile(self.roles != FIXED, (components, len(self.targets), 1))
        free[1:, :, shared] = False
        index = Free.where(free).index

        def to_data(value: Array) -> Array:
            plain = matrix.coefficients_in_data_units(value * scales[:, None])
            plain[:, :, 0] += centres
            return plain[:, :, first:]

        def from_data(array: Array, given: Given) -> Array:
            plain = self.zeros(components)
            plain[:, :, first:] = array
            if not np.allclose(plain[:, :, shared], plain[0][:, shared], rtol=1e-9, atol=0):
                raise given.error("a shared term must have one value in all components.")
            plain[:, :, 0] -= centres
            return matrix.coefficients_in_standard_units(plain) / scales[:, None]

        axes, coordinates = (components, self.targets, self.names), Free(np.where(shared, index[0], index))
        return Block("coefficients", axes, coordinates, to_data=to_data, from_data=from_data)

    def fitted(self, given: Given, components: int) -> Array:
        """A result's coefficients in their stored shape, but in the data's units."""
        values = self.zeros(components)
        values[:, :, int(not self.intercept) :] = given["coefficients"].labelled(
            components, self.targets, self.names
        )
        return values

    def predictor(
        self,
        values: Array,
        offset: str | None,
        zero_logit: tuple[Sequence[Term], Array] | None = None,
    ) -> Predictor:
        """A `zero_logit`, given by its terms and K×(1+P) coefficients, is one more output."""
        graph, parameters = Graph(), list[int]()

        def linear(whole: int, terms: Sequence[Term]) -> int:
            for term in terms:
                parameters.append(product := graph.symbol(len(parameters)))
                for factor in term:
                    product = graph.apply(MULTIPLY, product, graph.symbol(factor))
                whole = graph.apply(ADD, whole, product)
            return whole

        base = graph.zero if offset is None else graph.symbol(Variable(offset))
        outputs = [linear(base, [*[()] * self.intercept, *self.terms]) for _ in self.targets]
        values = values[:, :, int(not self.intercept) :].reshape(len(values), -1)
        if zero_logit:
            outputs.append(linear(graph.zero, [(), *zero_logit[0]]))
            values = np.concatenate([values, zero_logit[1]], axis=1)
        return Predictor(graph, outputs, parameters, values)
