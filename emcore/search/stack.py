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
from emcore.search.slots import placed_by_fixed, placed_by_labels
from emcore.search.starts import Start


def can_stack(model: Model) -> bool:
    return (
        len(model.rows.chunks) == 1
        and model.steps_in_one_pass
        and model.emission.stacked(Groups([1])) is not None
    )


def _stacked(model: Model, groups: Groups, prior_rows: float = 0.0) -> Emission:
    emission = model.emission.stacked(groups, prior_rows)
    assert emission is not None
    return emission


class Stack:
    """Runs of one regime and emission on the same rows. They may differ in their number of components."""

    def __init__(self, model: Model, runs: Sequence[Parameters], sizes: Sequence[int]) -> None:
        self.groups, self._model = Groups(sizes), model
        self.emission = _stacked(model, self.groups)
        self.parameters = joined(runs, model.emission_names)
        """The emission's, for all the runs."""
        self._regimes = model.regime.stacked(runs, self.groups)
        self.responsibilities = aligned(sum(sizes), model.rows.width)
        """From the last E-step."""

    def step(self, emission: Emission | None = None) -> Array:
        """One iteration. Returns each run's log-likelihood before it."""
        emission, chunk = emission or self.emission, self._model.rows.chunks[0]
        prepared = emission.prepare(self.parameters)
        self._model.log_density(prepared)(chunk, self.responsibilities)
        log_likelihoods = self._regimes.step(self.responsibilities, update=True)
        statistics = emission.collect(prepared, chunk, self._model.for_emission(self.responsibilities, chunk))
        self.parameters = self._model.imposed(emission.maximize(statistics, self.parameters))
        return log_likelihoods

    def evaluate(self) -> Array:
        """Each run's log-likelihood."""
        log_density = self._model.log_density(self.emission.prepare(self.parameters))
        log_density(chunk := self._model.rows.chunks[0], self.responsibilities)
        log_likelihoods = self._regimes.step(self.responsibilities, update=False)
        self._model.for_emission(self.responsibilities, chunk)
        return log_likelihoods

    def runs(self) -> list[Parameters]:
        """Copies, so that one run's parameters do not keep the whole stack's alive."""
        pairs = zip(self._regimes.parameters(), self.groups.spans, strict=True)
        return [
            own | {name: value[span].copy() for name, value in self.parameters.items()} for own, span in pairs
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
        alone = replace(model.for_another_thread(), components=sizes[0])
        parameters = alone.start(start.responsibilities, near)
        for prior_rows in priors[2::2] if model.emission.stacked(groups) else ():
            drawn = replace(alone, emission=_stacked(model, groups, prior_rows))
            parameters = drawn.maximize(drawn.expect(parameters)[0], parameters)
        return [parameters]
    together = np.concatenate([own.responsibilities for own in starts])
    emitted = _stacked(model, groups, *priors[:1]).start(together, joined(nears, model.emission_names))
    runs = [
        model.regime.start(own.responsibilities) | {name: value[span] for name, value in emitted.items()}
        for own, span in zip(starts, groups.spans, strict=True)
    ]
    if not priors:
        return runs
    stack, emissions = Stack(model, runs, sizes), {own: _stacked(model, groups, own) for own in priors}
    for prior_rows in priors:
        stack.step(emissions[prior_rows])
    return stack.runs()
