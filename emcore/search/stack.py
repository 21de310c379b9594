"""Many runs for the price of a few.

On a small table, Python's cost for each call is many times the arithmetic. An emission treats its components
alike, so the runs of a stack go through it as one model with all their components. A stack takes only plain
EM steps: whether a run has converged is for the driver to say.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.families.base.emission import Emission
from emcore.kernels.simd import aligned
from emcore.model.model import Model
from emcore.parameters.groups import Groups, joined
from emcore.search import policy
from emcore.search.geometry import Random
from emcore.search.optima import Standing, row_sums, standings
from emcore.search.slots import placed_by_fixed, placed_by_labels
from emcore.search.starts import Start


def can_stack(model: Model) -> bool:
    return (
        len(model.rows.chunks) == 1
        and model.steps_in_one_pass
        and model.emission.stacked(Groups([1])) is not None
    )


def stacked(model: Model, groups: Groups, prior_rows: float = 0.0) -> Emission:
    emission = model.emission.stacked(groups, prior_rows)
    assert emission is not None
    return emission


class Stack:
    """Runs of one regime and emission on the same rows. They may differ in their number of components."""

    def __init__(self, model: Model, runs: Sequence[Parameters], sizes: Sequence[int]) -> None:
        self.groups, self._model = Groups(sizes), model
        self.emission = stacked(model, self.groups)
        self.parameters = joined(runs, model.emission_names)
        """The emission's, for all the runs."""
        self._regimes = model.regime.stacked(runs, self.groups)
        self.calls_for_each = self._regimes.calls_for_each
        self._states = [model.regime.states(size) for size in sizes]
        self._owners = np.concatenate([own.owners for own in self._states])
        self._lines = aligned(len(self._owners), model.rows.width)

    @property
    def responsibilities(self) -> Array:
        """From the last E-step."""
        if len(self._lines) == self.groups.bounds[-1]:
            return self._lines
        spans = Groups([own.count for own in self._states]).spans
        return np.concatenate(
            [own.by_component(self._lines[s]) for own, s in zip(self._states, spans, strict=True)]
        )

    def _expect(self, prepared: object, update: bool) -> Array:
        self._model.log_density(prepared, self._owners)(chunk := self._model.rows.chunks[0], self._lines)
        log_likelihoods = self._regimes.step(self._lines, update)
        self._model.for_emission(self._lines, chunk)
        return log_likelihoods

    def step(self, emission: Emission | None = None) -> Array:
        """One iteration. Returns each run's log-likelihood before it."""
        emission = emission or self.emission
        log_likelihoods = self._expect(prepared := emission.prepare(self.parameters), update=True)
        statistics = emission.collect(prepared, self._model.rows.chunks[0], self._lines)
        self.parameters = self._model.imposed(emission.maximize(statistics, self.parameters))
        return log_likelihoods

    def evaluate(self) -> Array:
        """Each run's log-likelihood."""
        return self._expect(self.emission.prepare(self.parameters), update=False)

    def standings(self) -> list[Standing]:
        """After `evaluate`."""
        rows = self._model.rows
        sums = row_sums(rows, rows.chunks[0], self.responsibilities)
        return standings(self.emission, self.parameters, self.groups, sums)

    def runs(self) -> list[Parameters]:
        """Copies, so that one run's parameters do not keep the whole stack's alive."""
        pairs = zip(self._regimes.parameters(), self.groups.spans, strict=True)
        return [
            own | self.emission.part(self.parameters, [*range(span.start, span.stop)]) for own, span in pairs
        ]


def started(model: Model, starts: Sequence[Start], pooled: bool, rng: Random) -> list[Parameters]:
    """The parameters of each start. `pooled` ones then take a few steps with their covariances drawn
    towards a common one, which keeps a component from closing in on whichever rows it got."""
    starts = [placed_by_labels(model, own) for own in starts]
    if not model.has_fixed:
        return _fitted_to(model, starts, pooled, rng)
    free = _fitted_to(model.unfixed, starts, pooled, rng)
    return [placed_by_fixed(model, *own) for own in zip(starts, free, strict=True)]


def _fitted_to(model: Model, starts: Sequence[Start], pooled: bool, rng: Random) -> list[Parameters]:
    sizes = [len(own.responsibilities) for own in starts]
    groups = Groups(sizes)
    nears = [own.near or model.emission.blank(len(own.responsibilities), rng) for own in starts]
    priors = policy.PRIOR_ROWS if pooled and model.emission.can_pool else ()
    if not can_stack(model):
        (start,), (near,) = starts, nears
        alone = replace(model, components=sizes[0])
        parameters = alone.start(start.responsibilities, near)
        for prior_rows in priors[2::2] if model.emission.stacked(groups) else ():
            drawn = replace(alone, emission=stacked(model, groups, prior_rows))
            parameters = drawn.maximize(drawn.expect(parameters)[0], parameters)
        return [parameters]
    together = np.concatenate([own.responsibilities for own in starts])
    emitted = stacked(model, groups, *priors[:1]).start(together, joined(nears, model.emission_names))
    runs = [
        model.regime.start(own.responsibilities) | model.emission.part(emitted, span)
        for own, span in zip(starts, groups.spans, strict=True)
    ]
    if not priors:
        return runs
    stack, emissions = Stack(model, runs, sizes), {own: stacked(model, groups, own) for own in priors}
    for prior_rows in priors:
        stack.step(emissions[prior_rows])
    return stack.runs()
