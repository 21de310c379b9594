"""The likelihood-ratio statistic of a smaller model against a larger one.

The statistic depends on how hard one looks for the larger model's maximum, so the data and every replicate
get the very same search. It is a short one, since it runs hundreds of times: the null's fit goes on from
where it is, and the larger model starts from that fit with each component split in a few ways.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf
from typing import ClassVar, NamedTuple, Self

import numpy as np

from emcore.arrays import Parameters
from emcore.data.rows import Rows
from emcore.driver.em import Run
from emcore.errors import FitError
from emcore.model.model import Model, Posterior
from emcore.parameters.groups import sharing_caches
from emcore.search import policy
from emcore.search.geometry import by_unit, principal_axes
from emcore.search.optima import Optimum, Standing, row_sums, standings
from emcore.search.race import Runner
from emcore.search.search import Search
from emcore.search.settings import Settings
from emcore.search.stack import Stack, can_stack, started
from emcore.search.starts import Start, Starts

_FEW_ROWS = 300
"""With up to so many, plain steps soon come near a maximum, and a race would be mostly bookkeeping."""
_STEPS = 16
_LOOKS = (14, 12, 8)
"""With so many of those steps left, a replicate's search may be given up."""
_AXES = 3
"""A lone component is cut across so many axes, each of two across one fewer, and so on."""
_MARGIN = 10.0
"""A replicate's search is given up only if it has no hope of coming within so many nats of the observed."""
_PLAIN = Standing(np.ones(1), np.zeros(1), entropy=0.0, clarity=1.0, sound=True, excess=0.0, occam=0.0)
"""The standing of a rival that is only a height to beat."""


class Heights(NamedTuple):
    """Log-likelihoods of sound fits, with no rounded value worth more than its cell."""

    null: float
    larger: float

    @property
    def statistic(self) -> float:
        return max(2 * (self.larger - self.null), 0.0)


@dataclass(frozen=True)
class Ratio:
    """The statistic for data of any size, by a race of accelerated runs."""

    null: Model
    larger: Model  # on the same rows
    parameters: Parameters  # the null's fit to the data
    excess: float  # of that fit: by how much it overstates the probability of rounded values
    settings: Settings
    thorough: bool = False
    """Whether both models also get the whole search of a fit."""

    fresh_starts: ClassVar[int] = 2
    """Of the larger model, besides the splits."""

    def on(self, rows: Rows, settings: Settings) -> Self:
        return replace(self, null=self.null.on(rows), larger=self.larger.on(rows), settings=settings)

    def heights(self, observed: float = -inf) -> Heights:
        """Fit both models. The search ends once their statistic plainly falls short of the `observed` one."""
        posterior = self.null.posterior(self.parameters)
        start = float(posterior.row_terms @ self.null.rows.weights) - self.excess
        needed = start + observed / 2  # at least, as the null can only gain
        larger = self._highest(self.larger, self.starts(posterior), needed - _MARGIN)
        return Heights(
            max(start, self._highest(self.null, [self.parameters])) if larger >= needed else start, larger
        )

    def _highest(self, model: Model, runs: Sequence[Parameters], bar: float = -inf) -> float:
        race, rival = self.settings.race(model, model), Optimum(0, Run(None, [bar]), _PLAIN, [])
        runners = [Runner(number, model.components, 0, [number], Run(own)) for number, own in enumerate(runs)]
        optima = race.run(runners, {0: rival})[0]
        with suppress(FitError):
            optima += [Search(model, self.settings).run().winner] if self.thorough else []
        return max((own.merit for own in optima if own.standing.sound), default=-inf)

    def starts(self, posterior: Posterior) -> list[Parameters]:
        """The larger model's starts. They are all fresh if it has more than one extra component."""
        model, rng = self.larger, np.random.default_rng([self.settings.seed, 0])
        is_next = model.components == self.null.components + 1
        starts = [own for k in range(self.null.components * is_next) for own in self._splits(posterior, k)]
        fresh = self.fresh_starts if is_next else policy.STARTS_FOR_EACH * model.components
        if fresh := self.settings.starts or fresh:
            starts += [own.draw(rng) for own in Starts(model).entries(model.components, range(fresh), 0)]
        batches = [starts] if can_stack(model) else [[own] for own in starts]
        return [run for batch in batches for run in started(model, batch, False, rng)]

    def _splits(self, posterior: Posterior, k: int) -> list[Start]:
        """Component k cut across its widest axes, and into its core and its tails."""
        model, (lines, row_terms) = self.null, posterior
        own = lines[k] + 1e-12 * model.rows.weights
        axes = principal_axes(by_unit(model.emission.deviations(self.parameters, k, own), model.rows), own)
        near = model.emission_part(self.parameters, [*range(model.components), k])
        starts = []
        for side in (*axes[-max(_AXES + 1 - model.components, 1) :], row_terms - row_terms @ own / own.sum()):
            split = np.concatenate([lines, lines[k : k + 1] * (side > 0)])
            split[k] -= split[-1]
            starts.append(Start(split, near))
        return starts

    @property
    def is_small(self) -> bool:
        """Whether a `StackedRatio` serves. A chain's plain steps are too slow for it."""
        larger, settings = self.larger, self.settings
        is_plain = not (self.thorough or settings.starts or larger.has_fixed or self.null.has_fixed)
        is_next = larger.components == self.null.components + 1
        rows = max(larger.rows.observations, larger.rows.count)
        return (
            is_plain and is_next and rows <= _FEW_ROWS and can_stack(larger) and not larger.regime.sequential
        )


@dataclass(frozen=True, kw_only=True)
class StackedRatio(Ratio):
    """The statistic for a small table: a few plain steps of one stack with the runs of both models."""

    runs: Sequence[Parameters]
    """The larger model's starts. They come from a spare replicate, so that they favour no data set."""

    fresh_starts = 0

    @classmethod
    def of(cls, ratio: Ratio, spare: Rows) -> "StackedRatio":
        other = cls(**vars(ratio.on(spare, ratio.settings)), runs=())
        return cls(**vars(ratio), runs=other.starts(other.null.posterior(other.parameters)))

    def on(self, rows: Rows, settings: Settings) -> Self:
        parts = {"regime": self.larger.regime.on(rows), "emission": self.larger.emission.on(rows)}
        return replace(self, larger=sharing_caches(self.larger, **parts))  # its blocks depend on no row

    def heights(self, observed: float = -inf) -> Heights:
        sizes, rows = [self.null.components, *[self.larger.components] * len(self.runs)], self.larger.rows
        stack = Stack(self.larger, [self.parameters, *self.runs], sizes)
        last = stack.step()
        start = float(last[0]) - self.excess
        for left in reversed(range(_STEPS - 1)):
            before, last = last, stack.step()
            if left in _LOOKS:
                hopes = last[1:] + (last - before)[1:] * (left + 1)  # if their gains were to last
                if not (hopes >= last[0] - self.excess + observed / 2 - _MARGIN).any():
                    return Heights(start, -inf)
        heights = stack.evaluate().tolist()
        sums = row_sums(rows, rows.chunks[0], stack.responsibilities)
        judged = zip(heights, standings(stack.emission, stack.parameters, stack.groups, sums), strict=True)
        null, *larger = (at - own.excess if own.sound and at < inf else -inf for at, own in judged)
        return Heights(max(start, null), max(larger))
