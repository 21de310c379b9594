"""A quick look at many candidates of one structure, side by side. It tells which deserve a search."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from emcore.errors import FitError
from emcore.model.model import Model
from emcore.search import policy
from emcore.search.geometry import Random
from emcore.search.moves import Moves
from emcore.search.optima import Optimum, ranked
from emcore.search.race import Contest, Race
from emcore.search.rounds import move_entries, round_width
from emcore.search.samples import sample_sizes, subsample
from emcore.search.settings import Settings
from emcore.search.stack import can_stack
from emcore.search.starts import Entry, Start, Starts
from emcore.search.trials import Trials


def screens_together(model: Model) -> bool:
    """Whether the candidates up to this one are small enough to be one step of a selection."""
    small = 2 * sample_sizes(replace(model, components=1))[0] >= model.rows.effective
    return small and can_stack(model) and model.arithmetic_seconds < policy.LIVE_SECONDS


def _as_given(start: Start, rng: Random) -> Start:
    return start


@dataclass(frozen=True)
class Screening:
    model: Model  # with the most components of any candidate
    settings: Settings
    known: Mapping[int, Optimum]  # by their number of components, fits of this structure with parameters
    peers: Mapping[int, tuple[Model, Optimum]]  # and the best of any other structure

    @cached_property
    def _race(self) -> Race:
        rng = np.random.default_rng([self.settings.seed, self.model.components, 0])
        return self.settings.race(subsample(self.model, sample_sizes(self.model)[0], rng, None), self.model)

    def _entries(self, starts: Starts, components: int, again: bool) -> list[Entry]:
        race, width = self._race, round_width(self._race.model_of(components))
        count = 1 if components == 1 else min(policy.SCREENING_STARTS, width)
        entries = starts.entries(components, range(count * again, count * (1 + again)), components)
        if smaller := self.known.get(components - 1):
            moves = Moves(race.model_of(components - 1), smaller.run.parameters)
            entries += [
                Entry(components, partial(moves.grown, k), components, smaller.origins[0])
                for k in range(components - 1)
            ]
        if larger := self.known.get(components + 1):
            moves = Moves(race.model_of(components + 1), larger.run.parameters)
            starts_now = [partial(_as_given, moves.merged(pair)) for pair in moves.pairs[:3]]
            entries += [Entry(components, own, components, larger.origins[0]) for own in starts_now]
        if components > 1 and components in self.peers:
            model, peer = self.peers[components]
            model = model.on(race.model.rows) if race.model.rows.sampled else model
            start = Start(model.posterior(peer.run.parameters).responsibilities)
            entries.append(Entry(components, partial(_as_given, start), components, peer.origins[0]))
        if again and (own := self.known.get(components)):
            entries += move_entries(race, Trials(race.model_of(components), own), components, width // 3)
        return entries

    def run(self, contest: Contest, again: bool) -> dict[int, Optimum]:
        """The best fit of each size, on all the rows. Screened again, it may find none to beat the known."""
        race, settings, starts = self._race, self.settings, Starts(self._race.model)
        entries = [
            own for components in contest.handicaps for own in self._entries(starts, components, again)
        ]
        runners = race.enter(entries, [settings.seed, self.model.components, 4, again])
        found = race.run(runners, {}) if race.model.rows.sampled else race.run(runners, self.known, contest)
        finished: dict[int, Optimum] = {}
        for size, own in found.items():
            with suppress(FitError):  # a fit to a subsample may be undefined in other rows
                if own:
                    finished[size] = self._finished(ranked(own, race.by_evidence)[0])
        return finished

    def _finished(self, optimum: Optimum) -> Optimum:
        """As near its top as runs must be to be compared."""
        settings, model = self.settings, replace(self.model, components=len(optimum.standing.sizes))
        if self._race.model.rows.sampled:
            optimum = settings.on_all_rows(optimum)
        elif optimum.run.ended or not optimum.standing.sound:
            return optimum
        return settings.climb(model, optimum, "search", settings.race(model, model).rule)
