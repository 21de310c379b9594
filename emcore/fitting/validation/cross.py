"""Cross-validation: each candidate is fitted without a fold, and scored on it.

A fold's fit starts afresh. Starting it from the fit to all the rows would be quicker, but that optimum was
chosen with the held-out rows in view, which favours large models.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import fsum, isfinite
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.table import Table
from emcore.errors import FitError, InputError
from emcore.fitting import tasks
from emcore.fitting.kinds import fitted_of, fitter_of
from emcore.fitting.validation.candidates import Candidates, Verdict
from emcore.fitting.validation.folds import Folds, some_rows
from emcore.options import Options
from emcore.search.checkpoint import stored
from emcore.search.journal import Journal

STARTS = 4
"""Of a fold's fit, unless the options give `starts`."""


@stored
@dataclass(frozen=True)
class HeldOut:
    log_likelihood: float = 0.0
    excess: float = 0.0  # by how much it overstates the probability of rounded values
    failure: str | None = None


@dataclass(frozen=True)
class FoldFits:
    """Task c·folds + f is the fit of candidate c without fold f."""

    table: Table
    folds: Folds
    candidates: Sequence[Options]

    def __call__(self, number: int) -> HeldOut:
        candidate, fold = divmod(number, self.folds.count)
        try:
            return self._scored(self.candidates[candidate], fold)
        except (InputError, FitError) as error:
            return HeldOut(failure=f"Fold {fold + 1} of {self.folds.count} failed. {error}")

    def _part(self, options: Options, rows: Array, weights: Array) -> Table:
        replaced = {} if options.weights is None else {options.weights: weights[rows]}
        return some_rows(self.table, options, np.flatnonzero(rows), replaced)

    def _scored(self, options: Options, fold: int) -> HeldOut:
        training, held_out, read = self.folds.split(fold)
        if not held_out.any():
            return HeldOut()
        fitter = fitter_of(self._part(options, training > 0, training), options)
        result = fitter.result(Journal(tasks.pulse, fitter.identity, None))
        # The fit's own series go on from where it left them. Others are new.
        state = "initial" if self.folds.forward else "new"
        terms = fitted_of(result).predict(self._part(options, read, held_out), state).log_likelihood
        counts = (held_out[read] > 0) & ~np.isnan(terms)
        weights = held_out[read][counts]
        if not isfinite(total := float(weights @ terms[counts])):
            raise FitError("Its fit gives a held-out row no probability.")
        share = weights.sum() / result["observations"]
        return HeldOut(total, float(share * (result["candidates"][0].get("excess") or 0.0)))


def _for_a_fold(options: Options, folds: Folds) -> Options:
    starts = STARTS if options.starts == "auto" else options.starts
    return options.model_copy(update={"starts": starts, "keep": [], "weight_kind": folds.kind})


def _score(answers: Sequence[HeldOut]) -> dict[str, Any]:
    """`cv` is on the scale of the other criteria, so that lower is better."""
    if failure := next((own.failure for own in answers if own.failure), None):
        return {"reason": failure}
    total, excess = fsum(own.log_likelihood for own in answers), fsum(own.excess for own in answers)
    return {"held_out_log_likelihood": total, "cv": -2 * (total - excess)}


def cross_validate(candidates: Candidates, folds: Folds, journal: Journal, mapper: tasks.Mapper) -> Verdict:
    rows = candidates.rows
    able = list(filter(candidates.is_fitted, range(len(rows))))
    task = FoldFits(candidates.table, folds, [_for_a_fold(candidates.options_for(i), folds) for i in able])
    count = len(able) * folds.count

    def report(number: int, answer: HeldOut | None) -> None:
        size, value = candidates.size(able[number // folds.count]), answer.log_likelihood if answer else None
        journal.count("cv", size, number, count, value)

    answers = tasks.gathered(task, count, journal, mapper, report)
    scores: list[dict[str, Any]] = [{"held_out_log_likelihood": None, "cv": None} for _ in rows]
    for place, i in enumerate(able):
        scores[i] |= _score(answers[place * folds.count :][: folds.count])
    if not (scored := [i for i in able if scores[i]["cv"] is not None]):
        raise FitError(f"No candidate could be cross-validated. {scores[able[0]]['reason']}")
    return Verdict(sorted(scored, key=lambda i: (candidates.is_flawed(i), scores[i]["cv"])), scores)
