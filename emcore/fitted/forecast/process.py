"""A fitted model as a recipe for the next row: choose a component, work out its predictor, and draw."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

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

_FEW_STATES = 128
"""A fit keeps a process of up to so many, whose transitions take little room, for the next call."""


@dataclass(frozen=True, eq=False)
class Process:
    """Its K components are the fit's `states`."""

    distributions: Sequence[Distribution]
    predictor: Predictor  # 0 for a family that has none
    program: Program  # of the predictor
    motion: Program | None
    """If the predictor is linear in earlier outcomes: each output, followed by its slopes on those."""
    variables: Sequence[Factor]
    levels: Mapping[str, Sequence[str]]  # of the inputs that are text
    gating: Array
    """(K + 1) × K × (1 + predictors): the logits of each step. The last source is the start of a series."""
    predictors: Array  # of the switching, as positions among the variables
    states: States

    @classmethod
    def of(cls, fitted: FittedModel, start: str) -> "Process":
        make = partial(cls._made, fitted, start)
        return fitted.once(("process", start), make) if fitted.states.count <= _FEW_STATES else make()

    @classmethod
    def _made(cls, fitted: FittedModel, start: str) -> "Process":
        """All the work on the predictor's graph is done here, so that threads may share a process."""
        design, graph, needs = fitted.design, Graph(), fitted.design.needs
        variables = list(dict.fromkeys([*factors(needs.inputs, needs.levels), *design.gating_terms]))
        nothing = Predictor(
            graph, [graph.zero] * len(design.outcomes), [], np.empty((fitted.states.count, 0))
        )
        predictor = fitted.law.predictor() or nothing
        inputs = [predictor.graph.symbol(variable) for variable in variables]
        fed = [
            own for own, variable in zip(inputs, variables, strict=True) if variable.column in design.outcomes
        ]
        return cls(
            fitted.law.distributions,
            predictor,
            predictor.graph.program(inputs, predictor.parameters, predictor.outputs),
            _motion(predictor, inputs, fed),
            variables,
            design.levels,
            np.ascontiguousarray(_gating(fitted, start)),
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
    def unbegun(self) -> Array:
        """The probabilities of the sources, before the first row of a series."""
        return np.append(np.zeros(self.components), 1.0)

    @cached_property
    def outcomes(self) -> list[str]:
        return [column for own in self.distributions for column in own.columns]

    def spans(self) -> Iterator[tuple[Distribution, slice]]:
        """Each distribution, and where its columns lie among the outcomes."""
        first = 0
        for own in self.distributions:
            yield own, slice(first, first := first + len(own.columns))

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

    @cached_property
    def depth(self) -> int:
        """How many rows back the outcomes are read."""
        return int(self.fed[:, 2].max(initial=0))

    def settled(self, variables: Iterable[int], steps: int) -> int:
        """For how many of the steps the variables at these positions are known in advance."""
        lags = {variable: lag for variable, _, lag, _ in self.fed.tolist()}
        return min([steps, *(lags[own] for own in variables if own in lags)])

    @cached_property
    def cumulative(self) -> Array:
        """Under constant switching, each source's transitions summed up. One line serves if all are equal."""
        sums = self.transitions(np.empty(0))[0].cumsum(axis=1)
        return np.ascontiguousarray(sums[:1] if (sums == sums[0]).all() else sums)

    def transitions(self, known: Array) -> Array:
        """steps × (K + 1) × K, for variables × steps. Under constant switching, one step stands for all."""
        logits = self.gating[None, :, :, 0]
        if len(self.predictors):
            logits = logits + np.einsum("ikj,jn->nik", self.gating[:, :, 1:], known[self.predictors])
        odds = np.exp(logits - logits.max(axis=2, keepdims=True))
        return odds / odds.sum(axis=2, keepdims=True)


def _motion(predictor: Predictor, inputs: list[int], fed: list[int]) -> Program | None:
    graph, outputs = predictor.graph, predictor.outputs
    if not fed or max(map(graph.degrees(outputs, fed).__getitem__, outputs)) > 1:
        return None
    with_slopes = [own for output in outputs for own in (output, *graph.gradient(output, fed))]
    return graph.program(inputs, predictor.parameters, with_slopes)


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
