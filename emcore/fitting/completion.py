"""Completing a partial `init`: the entries that were left out are fitted while those given stay fixed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emcore.arrays import Parameters
from emcore.driver.em import Driver, Rule, Run
from emcore.driver.steering import Steering
from emcore.errors import FitError, InputError
from emcore.fitting.known import Known
from emcore.model.constrained import constrained
from emcore.model.model import Model
from emcore.options import Options
from emcore.parameters.coordinates import Free
from emcore.parameters.fixing import fixed_block, written_in
from emcore.parameters.partial import Entries
from emcore.search.climb import ModelProblem
from emcore.search.journal import Journal
from emcore.search.optima import standing_of
from emcore.search.rounds import Exploration, Rounds
from emcore.search.samples import sample_sizes, subsample
from emcore.search.settings import Settings

_MOST_HELD_COEFFICIENTS = 2000
"""Of a regression, whose step with any of them fixed is one system in them all."""
_TRIAL = Rule(tolerance=0.1, max_iterations=30)


@dataclass(frozen=True)
class Completion:
    known: Known
    options: Options
    journal: Journal

    @cached_property
    def _key(self) -> list[int]:
        return [self.options.seed, self.known.model.components, 0]

    @cached_property
    def _sample(self) -> Model:
        model = self.known.model
        return subsample(model, sample_sizes(model)[0], np.random.default_rng(self._key), None)

    def run(self) -> Parameters:
        """A whole start. Given means that lie far from the data say little while they are fixed, so a second
        way is tried too, and the start that strays less from them wins."""
        starts = [self._with_given(self._searched())]
        if self._locations and (alike := self._from_one_component()):
            return min([*starts, alike], key=self._strayed)
        return starts[0]

    def _with_given(self, parameters: Parameters) -> Parameters:
        given = {
            own.block.name: written_in(own, parameters[own.block.name]) for own in self.known.partial_init
        }
        return self._sample.imposed(parameters | given)

    def _holding_given(self) -> Model:
        """The model with the given entries fixed. Part of a matrix cannot be, and is written in later."""
        entries, model = {own.block.name: own for own in self.known.fixed}, self._sample.unfixed
        for own in self.known.partial_init:
            if not (model.emission.has_inputs and own.mask.size > _MOST_HELD_COEFFICIENTS):
                with suppress(InputError):
                    fixed_block(both := own.under(entries.get(own.block.name)))
                    entries[own.block.name] = both
        return constrained(model, list(entries.values()))

    def _searched(self) -> Parameters:
        """That model's best fit, by the default stopping rule. The user's is for the run that follows."""
        options, model = self.options, self._holding_given()
        starts = 1 if model.is_determined else None if options.starts == "auto" else options.starts
        rule, by_evidence = Rule.of(Steering(), options.solver), options.ranking == "evidence"
        settings = Settings(rule, self.journal, options.seed, starts, by_evidence)
        rounds = Rounds(settings.race(model, self.known.model), self._key, starts)
        state = self.journal.loop(Exploration(), lambda state: None if state.ended else rounds.next(state))
        if not state.optima:
            raise FitError(
                "The likelihood is not finite at the start. Check `init`, and the data's extremes."
            )
        return dict(state.optima[0].run.parameters)

    @cached_property
    def _locations(self) -> Sequence[Entries]:
        """The means or coefficients that were given."""
        emitted = (own for own in self.known.partial_init if own.block.name in self._sample.emission_names)
        return [own for own in emitted if isinstance(own.block.coordinates, Free)]

    def _from_one_component(self) -> Parameters | None:
        """Every component as if it had all the rows, but for what was given. None if that leaves twins."""
        model = self._sample.unfixed
        lines = np.tile(model.rows.weights / model.components, (model.components, 1))
        start = self._with_given(
            model.start(lines, model.emission.blank(len(lines), np.random.default_rng(0)))
        )
        given = np.hstack(
            [np.nan_to_num(own.values, nan=np.inf).reshape(len(lines), -1) for own in self._locations]
        )
        return start if len(np.unique(given, axis=0)) == len(lines) else None

    def _strayed(self, start: Parameters) -> tuple[bool, float]:
        """After some iterations: whether a component has collapsed or emptied, and how far the means are from
        those given."""
        model, run = self._sample, Run(start)
        Driver(ModelProblem(model), _TRIAL, run).climb(lambda: None)
        standing, distance = standing_of(model, run.parameters), 0.0
        for own in self._locations:
            reached = run.parameters[own.block.name]
            distance += float(((written_in(own, reached) - reached) ** 2).sum())
        return not (standing.sound and standing.sizes.min() > 1 and np.isfinite(run.log_likelihood)), distance
