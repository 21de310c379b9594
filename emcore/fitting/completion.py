"""Completing a partial `init`: the entries that were left out are fitted while those given stay fixed."""

from contextlib import suppress

import numpy as np

from emcore.arrays import Parameters
from emcore.driver.em import Rule
from emcore.driver.steering import Steering
from emcore.errors import FitError, InputError
from emcore.fitting.known import Known
from emcore.model.constrained import constrained
from emcore.model.model import Model
from emcore.options import Options
from emcore.parameters.fixing import fixed_block, written_in
from emcore.search.journal import Journal
from emcore.search.rounds import Exploration, Rounds
from emcore.search.samples import sample_sizes, subsample
from emcore.search.settings import Settings


def completed(known: Known, options: Options, journal: Journal) -> Parameters:
    """A search finds the rest, on a subsample if the data is large."""
    model, given = known.model, known.partial_init
    holdable = {own.block.name: own for own in known.fixed}
    for own in given:
        with suppress(InputError):  # what cannot be fixed, such as part of a matrix, is written in afterwards
            fixed_block(both := own.under(holdable.get(own.block.name)))
            holdable[own.block.name] = both
    found = _searched(constrained(model.unfixed, list(holdable.values())), options, journal)
    for own in given:
        found[own.block.name] = written_in(own, found[own.block.name])
    return model.imposed(found)


def _searched(model: Model, options: Options, journal: Journal) -> Parameters:
    """The options that stop a run are meant for the one that follows."""
    key, starts = [options.seed, model.components, 0], None if options.starts == "auto" else options.starts
    rule, by_evidence = Rule.of(Steering(), options.solver), options.ranking == "evidence"
    sample = subsample(model, sample_sizes(model)[0], np.random.default_rng(key), None)
    race = Settings(rule, journal, options.seed, starts, by_evidence).race(sample, model)
    rounds = Rounds(race, key, 1 if model.is_determined else starts)
    optima = journal.loop(Exploration(), lambda state: None if state.ended else rounds.next(state)).optima
    if not optima:
        raise FitError("The likelihood is not finite at the start. Check `init`, and the data's extremes.")
    return dict(optima[0].run.parameters)
