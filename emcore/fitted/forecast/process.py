"""A fitted model as a recipe for the next row: choose a component, work out its predictor, and draw."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.cells import positions
from emcore.data.terms import Factor, Indicator, Variable, factors
from emcore.families.base.distributions import Distribution, Inputs, Levels
from emcore.families.base.law import Predictor
from emcore.fitted.model import FittedModel
from emcore.formula.expression import Graph
from emcore.kernels.formula import Program
from emcore.parameters.states import States


@dataclass(frozen=True, eq=False)
class Process:
    """Its K components are the fit's `states`."""

    distributions: Sequence[Distribution]
    predictor: Predictor  # 0 for a family that has none
    variables: Sequence[Factor]
    levels: Mapping[str, Sequence[str]]  # of the inputs that are text
    gating: Array
    """(K + 1) × K × (1 + predictors): the logits of each step. The last source is the start of a series."""
    predictors: Array  # of the switching, as positions among the variables
    states: States

    @classmethod
    def of(cls, fitted: FittedModel, start: str) -> "Process":
        design, count, graph = fitted.design, fitted.states.count, Graph()
        variables = list(
            dict.fromkeys([*factors(design.needs.inputs, design.needs.levels), *design.gating_terms])
        )
        return cls(
            fitted.law.distributions,
            fitted.law.predictor()
            or Predictor(graph, [graph.zero] * len(design.outcomes), [], np.empty((count, 0))),
            variables,
            design.levels,
            _gating(fitted, start),
            np.array([variables.index(own) for own in design.gating_terms], np.int64),
            fitted.states,
        )

    @cached_property
    def additive(self) -> bool:
        return all(own.additive for own in self.distributions)

    def columns(self, known: Array) -> dict[str, Array]:
        """The numbers that are read without a lag, from variables × steps. Each is steps × 1."""
        pairs = zip(self.variables, known, strict=True)
        return {
            variable.column: own[:, None] for variable, own in pairs if variable == Variable(variable.column)
        }

    def law_inputs(self, predictors: Array, axis: int, own: slice, columns: Mapping[str, Array]) -> Inputs:
        """For the distribution of some outcomes, from all the predictor's outputs along this axis.

        An output beyond the outcomes is the logit of a structural zero.
        """
        means, more = np.split(predictors, [len(self.outcomes)], axis)
        return Inputs(means[(*[slice(None)] * axis, own)], columns, more if more.size else None)

    @property
    def components(self) -> int:
        return self.gating.shape[1]

    @cached_property
    def outcomes(self) -> list[str]:
        return [column for own in self.distributions for column in own.columns]

    def spans(self) -> Iterator[tuple[Distribution, slice]]:
        """Each distribution, and where its columns lie among the outcomes."""
        first = 0
        for own in self.distributions:
            yield own, slice(first, first := first + len(own.columns))

    @cached_property
    def inputs(self) -> list[int]:
        return [self.predictor.graph.symbol(variable) for variable in self.variables]

    @cached_property
    def program(self) -> Program:
        return self.predictor.graph.program(self.inputs, self.predictor.parameters, self.predictor.outputs)

    @cached_property
    def fed(self) -> Array:
        """(variable, outcome, lag, level) for each variable that is an earlier outcome.

        The level is the draw that an indicator stands for, and -1 for a number.
        """
        position = {name: d for d, name in enumerate(self.outcomes)}
        draws = {
            own.columns[0]: positions(own.levels) for own in self.distributions if isinstance(own, Levels)
        }

        def level(own: Factor) -> int:
            known = draws.get(own.column, {})
            return known.get(own.level, len(known)) if isinstance(own, Indicator) else -1

        fed = ((j, own) for j, own in enumerate(self.variables) if own.column in position)
        return np.array([(j, position[own.column], own.lag, level(own)) for j, own in fed], np.int64).reshape(
            -1, 4
        )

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


def _gating(fitted: FittedModel, start: str) -> Array:
    """A mixture is a chain that forgets: every source, and the start, has the same logits."""
    switching, count, states = fitted.design.spec.switches, fitted.components, fitted.states
    regime, terms, fresh = switching.regime, switching.terms, fitted.first_probabilities(start)
    steps = np.broadcast_to(regime.logits(fitted.given, count, terms), (count, count, len(terms)))
    gating = np.concatenate([steps, regime.first_logits(fitted.given, count, terms, fresh)])
    if states.count == count:
        return gating
    gating = gating[np.append(states.owners, count)].take(states.owners, axis=1)
    gating[:, :, 0] += np.log(fitted.law.weights)
    gating[:-1, :, 0][~states.can_follow()] = -np.inf
    if states.depth:  # a first row has a history too, for which the predictors are taken as typical
        logits = steps @ [1.0, *(fitted.result["stand_ins"] or {}).values()]
        logs = np.maximum(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True), -1e250)
        gating[-1, :, 0] = np.log(fresh)[states.histories[:, -1]] + states.steps @ logs.ravel()
    return gating
