"""A fitted model as a recipe for the next row: choose a component, shift its laws, and draw from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.terms import INTERCEPT, Variable, term_name
from emcore.families.base.distributions import Law, laws_of
from emcore.families.nonlinear.family import formula_of
from emcore.families.regression import family as regression_spec
from emcore.fitted.model import Predictor
from emcore.formula.expression import Graph
from emcore.kernels.formula import ADD, MULTIPLY, Program
from emcore.parameters.given import Given


@dataclass(frozen=True, eq=False)
class Shift:
    """What the inputs add to each outcome: an expression for each, and each component's parameters."""

    graph: Graph
    outputs: Sequence[int]
    parameters: Sequence[int]
    coefficients: Array


def _polynomial(spec: Any, lines: Sequence[Given]) -> Shift:
    fitted = lines[0][spec.target[0]].value
    terms = {term_name(term): term for term in regression_spec.terms(spec) if term_name(term) in fitted}
    terms |= {INTERCEPT: ()} if spec.intercept else {}
    graph, outputs, parameters = Graph(), [], list[int]()
    for _ in spec.target:
        whole = graph.zero
        for term in terms.values():
            parameters.append(product := graph.symbol(len(parameters)))
            for factor in term:
                product = graph.apply(MULTIPLY, product, graph.symbol(factor))
            whole = graph.apply(ADD, whole, product)
        outputs.append(whole)
    coefficients = [np.concatenate([own[name].named(list(terms)) for name in spec.target]) for own in lines]
    return Shift(graph, outputs, parameters, np.array(coefficients))


def _shift(spec: Any, given: Given, outcomes: int) -> Shift:
    if not hasattr(spec, "target"):
        graph = Graph()
        return Shift(graph, [graph.zero] * outcomes, [], np.empty((spec.components, 0)))
    lines = given["coefficients"].items(spec.components)
    if spec.type == "regression":
        return _polynomial(spec, lines)
    formula = formula_of(spec)
    coefficients = np.array([own[spec.target[0]].named(formula.names) for own in lines])
    return Shift(formula.graph, [formula.mean], formula.parameters, coefficients)


def _switching(spec: Any, given: Given, start: Array) -> Array:
    """A mixture is a chain that forgets: every source has the same line."""
    count, names = spec.components, [INTERCEPT, *spec.switching.predictors]

    def logits(source: Given) -> Array:
        return np.array([line.named(names) for line in source.items(count)])

    def constant(probabilities: Array) -> Array:
        lines = np.zeros((*probabilities.shape, len(names)))
        lines[..., 0] = np.log(probabilities)
        return lines

    gated = len(names) > 1
    if spec.switching.type == "iid":
        line = logits(given["gating"]) if gated else constant(given["weights"].probabilities(count))
        return np.tile(line, (count + 1, 1, 1))
    if gated:
        return np.array([*map(logits, given["gating"].items(count)), constant(start)])
    return constant(np.vstack([given["transition"].probabilities(count, count), start]))


@dataclass(frozen=True, eq=False)
class Process:
    laws: Sequence[Law]
    shift: Shift
    variables: Sequence[Variable]
    gating: Array
    """(K + 1) × K × (1 + predictors): the logits of each step. The last source is the start of a series."""
    predictors: Array  # positions among the variables

    @classmethod
    def of(cls, predictor: Predictor, start: str) -> "Process":
        reading, given = predictor.reading, Given(predictor.result["parameters"], ("parameters",))
        spec, variables = reading.spec, reading.inputs
        from_initial = start == "initial" and reading.chain
        first = given["initial"] if from_initial else Given(predictor.result["shares"], ("shares",))
        return cls(
            laws_of(spec, given, spec.components),
            _shift(spec, given, len(reading.outcomes)),
            variables,
            _switching(spec, given, first.probabilities(spec.components)),
            np.array([variables.index(variable) for variable in reading.gating], np.int64),
        )

    @property
    def components(self) -> int:
        return self.gating.shape[1]

    @cached_property
    def outcomes(self) -> list[str]:
        return [column for law in self.laws for column in law.columns]

    def spans(self) -> Iterator[tuple[Law, slice]]:
        """Each law, and where its columns lie among the outcomes."""
        first = 0
        for law in self.laws:
            yield law, slice(first, first := first + len(law.columns))

    @cached_property
    def inputs(self) -> list[int]:
        return [self.shift.graph.symbol(variable) for variable in self.variables]

    @cached_property
    def program(self) -> Program:
        return self.shift.graph.program(self.inputs, self.shift.parameters, self.shift.outputs)

    @cached_property
    def fed(self) -> Array:
        """(variable, outcome, lag) for each variable that is an earlier outcome."""
        position = {name: d for d, name in enumerate(self.outcomes)}
        lines = [(j, position[name], lag) for j, (name, lag) in enumerate(self.variables) if name in position]
        return np.array(lines, np.int64).reshape(-1, 3)

    @property
    def depth(self) -> int:
        """How many rows back the outcomes are read."""
        return int(self.fed[:, 2].max(initial=0))

    def settled(self, variables: Any, steps: int) -> int:
        """For how many of the steps the variables at these positions are known in advance."""
        return int(self.fed[np.isin(self.fed[:, 0], variables), 2].min(initial=steps))

    def transitions(self, known: Array) -> Array:
        """steps × (K + 1) × K, for variables × steps. Under constant switching, one step stands for all."""
        logits = self.gating[None, :, :, 0]
        if len(self.predictors):
            logits = logits + np.einsum("ikj,jn->nik", self.gating[:, :, 1:], known[self.predictors])
        odds = np.exp(logits - logits.max(axis=2, keepdims=True))
        return odds / odds.sum(axis=2, keepdims=True)
