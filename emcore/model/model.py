"""A model is a regime times an emission. This is the one E-step, and the one M-step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.data.rows import UNKNOWN, Chunk, Rows
from emcore.families.base.emission import Emission, Revisit, Step
from emcore.parameters.blocks import Blocks
from emcore.parameters.held import imposed
from emcore.parameters.states import States
from emcore.regimes.base import Inference, Regime
from emcore.regimes.passes import LogDensity, Visit, keeping

_OVERHEAD_SECONDS = 25e-6
_RETRIED_SHARES = (0.3, 0.1, 0.02, 1e-3, 1e-5, 0.0)
BARRED = -1e250
"""The log-density of a labelled row under any other component than its own."""


class Expectations(NamedTuple):
    regime: Statistics
    emission: Statistics


class Posterior(NamedTuple):
    responsibilities: Array  # components × slots, times the row weights
    row_terms: Array


@dataclass(frozen=True, eq=False)
class Model:
    regime: Regime
    emission: Emission
    components: int

    @property
    def rows(self) -> Rows:
        return self.emission.rows

    def on(self, rows: Rows) -> "Model":
        return replace(self, regime=self.regime.on(rows), emission=self.emission.on(rows))

    @cached_property
    def portable(self) -> "Model":
        """For a model on an excerpt: one that is light enough to send to the partitions' E-steps."""
        assert self.rows.whole is not None
        return self.unfixed.on(self.rows.whole.few_rows)

    def total(self, function: Callable[["Model"], Statistics]) -> Statistics:
        """`function(self)` or, on an excerpt, its sum over the models on the partitions of the whole.

        It is the only way to those rows: `visit`, `posterior` and `start` see just the excerpt.
        """
        whole = self.rows.whole
        return function(self) if whole is None else whole.total(function, self.portable)

    def with_covariance(self, name: str) -> "Model":
        return replace(self, emission=self.emission.with_covariance(name))

    @cached_property
    def row_cost(self) -> float:
        """Nanoseconds of an iteration for each row, roughly. Effort is set by this, and never by a clock."""
        return self.regime.cost(self.components) + self.components * self.emission.cost

    @property
    def arithmetic_seconds(self) -> float:
        return self.rows.width * self.row_cost * 1e-9

    @property
    def iteration_seconds(self) -> float:
        return _OVERHEAD_SECONDS + self.arithmetic_seconds

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks(self.regime.blocks(self.components) + self.emission.blocks(self.components))

    @property
    def free_for_each(self) -> float:
        """A component's number of parameters: about what adding one gains by chance."""
        return self.blocks.free / self.components

    @cached_property
    def emission_names(self) -> list[str]:
        return [block.name for block in self.emission.blocks(1)]

    # What is known beforehand. `ConstrainedModel` adds `fixed` to the labels.

    @property
    def kinds(self) -> Array:
        """For each component, the first of those with which it could change places."""
        return np.minimum(np.arange(self.components), self.rows.levels)

    @property
    def unfixed(self) -> "Model":
        return self

    @property
    def has_fixed(self) -> bool:
        return bool(self.regime.held or self.emission.held)

    @property
    def steps_in_one_pass(self) -> bool:
        """Whether the emission's own M-step serves."""
        return True

    def imposed(self, parameters: Parameters) -> Parameters:
        """Any of the parameters, or those of a stack of runs, with their fixed entries."""
        return imposed(self.emission.held, imposed(self.regime.held, parameters))

    def settled(self, parameters: Parameters, responsibilities: Array) -> Parameters:
        """A start, from the one that these responsibilities give with nothing fixed."""
        return parameters

    @property
    def is_determined(self) -> bool:
        """Whether there is only one optimum to find."""
        return self.rows.all_labelled and self.emission.is_concave

    # The two steps.

    @cached_property
    def states(self) -> States:
        return self.regime.states(self.components)

    def log_density(self, prepared: Any, owners: Array | None = None) -> LogDensity:
        """The emission's log-density, set to 0 in skipped rows which say nothing of their component, and to
        `BARRED` where a label rules a component out. A stack gives the `owners`: each line's component."""
        counted, is_labelled = self.rows.counted, self.rows.known is not None

        def fill(chunk: Chunk, out: Array) -> None:
            self.emission.log_density(prepared, chunk, out)
            if counted is not None:
                out *= counted[chunk.span]
            if is_labelled:
                self.bar(chunk, out, owners)

        return fill

    def bar(self, chunk: Chunk, densities: Array, owners: Array | None = None) -> None:
        known = self.rows.known_slots[chunk.span]
        others = known != (self.states.owners if owners is None else owners).astype(known.dtype)[:, None]
        np.putmask(densities, others & (known != UNKNOWN), BARRED)

    def for_emission(self, responsibilities: Array, chunk: Chunk) -> Array:
        """In place: without the rows that only the regime counts, which have a label and no more."""
        rows = self.rows
        if rows.known is not None and rows.counted is not None:
            responsibilities *= rows.counted[chunk.span]
        return responsibilities

    def visit(self, parameters: Parameters, step: Visit) -> Statistics:
        """One pass over the rows, with their posteriors: the sum of what `step` returns."""
        summed = self.states.by_component
        return self._visit_states(parameters, lambda chunk, own, terms: step(chunk, summed(own), terms))

    def _visit_states(self, parameters: Parameters, step: Visit) -> Statistics:
        density = self.log_density(self.emission.prepare(parameters))
        return self.regime.infer(
            parameters,
            self.components,
            density,
            lambda chunk, own, row_terms: step(chunk, self.for_emission(own, chunk), row_terms),
        ).visited

    def expect(self, parameters: Parameters) -> tuple[Expectations, float]:
        log_likelihood, own, collected = self.total(lambda model: model._inferred(parameters))
        return Expectations(own, collected), log_likelihood

    def _inferred(self, parameters: Parameters) -> Inference:
        prepared = self.emission.prepare(parameters)
        return self.regime.infer(
            parameters,
            self.components,
            self.log_density(prepared),
            lambda chunk, own, _: self.emission.collect(prepared, chunk, self.for_emission(own, chunk)),
            collect=True,
        )

    def maximize(self, statistics: Expectations, parameters: Parameters) -> Parameters:
        own = self.regime.maximize(statistics.regime, parameters)
        return own | self.emission.step(statistics.emission, parameters, self._revisit(parameters))

    def _revisit(self, parameters: Parameters) -> Revisit:
        return lambda step_of: self.total(lambda model: model._revisited(parameters, step_of(model.emission)))

    def _revisited(self, parameters: Parameters, step: Step) -> Statistics:
        return self._visit_states(
            parameters, lambda chunk, responsibilities, _: step(chunk, responsibilities)
        )

    def retries(self, statistics: Expectations, parameters: Parameters) -> Iterator[Parameters]:
        """M-steps with ever less of their Newton steps, for when the whole of them has lost."""
        for share in _RETRIED_SHARES if self.regime.may_overshoot or self.emission.may_overshoot else ():
            own = self.regime.maximize(statistics.regime, parameters, share)
            yield own | self.emission.retry(statistics.emission, parameters, share, self._revisit(parameters))

    def slack(self, statistics: Expectations, parameters: Parameters) -> float:
        return self.emission.slack(statistics.emission, parameters, self._revisit(parameters))

    def gradients(self, statistics: Expectations, parameters: Parameters) -> Parameters:
        own = self.regime.gradients(statistics.regime, parameters)
        return own | self.emission.gradients(statistics.emission, parameters)

    def posterior(self, parameters: Parameters) -> Posterior:
        whole = Posterior(np.empty((self.components, self.rows.width)), np.empty(self.rows.width))
        self.visit(parameters, keeping(*whole))
        return whole

    def row_terms(self, parameters: Parameters) -> Array:
        """Each slot's own log-likelihood."""
        whole = np.empty(self.rows.width)
        self.visit(parameters, lambda chunk, _, row_terms: np.copyto(whole[chunk.span], row_terms))
        return whole

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        return self.regime.start(responsibilities) | self.emission.start(responsibilities, near)

    def emission_part(self, parameters: Parameters, components: Array | list[int]) -> Parameters:
        """The emission's parameters of these components, which may repeat."""
        return self.emission.part({name: parameters[name] for name in self.emission_names}, components)
