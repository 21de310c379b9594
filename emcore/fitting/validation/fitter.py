"""A fit whose criterion is `cv` or `bootstrap`, built from plain fits of any kind of model.

First all candidates are fitted as for BIC. The criterion then judges them, and its winner is fitted alone.
"""

import json
from functools import partial
from hashlib import sha256
from typing import Any

from emcore.data.table import Table
from emcore.errors import InputError
from emcore.fitting.kinds import fitter_of
from emcore.fitting.outcomes import OVERSTATED
from emcore.fitting.validation.bootstrap import REPLICATES, Bootstrap
from emcore.fitting.validation.candidates import Candidates, Result, Verdict, size_field
from emcore.fitting.validation.cross import cross_validate
from emcore.fitting.validation.effort import check_replicates, local_mapper
from emcore.fitting.validation.folds import Folds
from emcore.options import Options
from emcore.search.journal import Journal

CRITERIA = ("cv", "bootstrap")
_OWN = {"criterion", "folds", "replicates", "standard_errors"}
_OF_THE_COLUMNS = ("ignored_columns", "redundant_column")
"""The warnings about columns that were left out, which a fit that names its columns does not repeat."""


class ValidatingFitter:
    def __init__(self, table: Table, options: Options) -> None:
        self._table, self._options = table.spelled(options.named_columns), options
        plain = options.model_copy(update={"criterion": "bic", "folds": None, "replicates": None})
        self._plain = plain.model_copy(update={"standard_errors": False})
        if options.standard_errors:
            fitter_of(self._table, plain)  # for its checks
        self._fitter = fitter_of(self._table, self._plain)
        self.candidates, self.ordered = self._fitter.candidates, self._fitter.ordered
        self._folds = Folds.of(self._table, options, self.ordered) if options.criterion == "cv" else None
        if self._folds is None:
            _check_testable(options, size_field(self.candidates))
            check_replicates(self._table, options)

    def identity(self) -> str:
        return sha256(
            (self._fitter.identity() + self._options.model_dump_json(include=_OWN)).encode()
        ).hexdigest()

    def result(self, journal: Journal) -> Result:
        """Each stage leaves JSON, which a checkpoint can hold whatever the user's names are."""
        stages = (self._fitter.result, self._judged, self._chosen)

        def step(done: list[str]) -> list[str] | None:
            if len(done) == len(stages):
                return None
            stage: Any = stages[len(done)]
            return [*done, json.dumps(stage(journal, *map(json.loads, done)))]

        return json.loads(journal.loop(list[str](), step)[-1])

    def _alone(self, journal: Journal, candidates: Candidates, number: int, errors: bool = False) -> Result:
        if (row := candidates.rows[number])["chosen"] and not errors:
            return candidates.selected | {"candidates": [row]}
        options = candidates.options_for(number).model_copy(update={"standard_errors": errors})
        result = fitter_of(self._table, options).result(journal)
        dropped = [own for own in candidates.selected["warnings"] if own["code"] in _OF_THE_COLUMNS]
        return result | {"warnings": [*dropped, *(own for own in result["warnings"] if own not in dropped)]}

    def _judged(self, journal: Journal, selected: Result) -> Verdict:
        candidates = Candidates(self._table, self._plain, self.candidates, selected)
        mapper = local_mapper(self._table, self._options)
        if self._folds is not None:
            return cross_validate(candidates, self._folds, journal, mapper)
        replicates, alone = self._options.replicates or REPLICATES, partial(self._alone, journal, candidates)
        return Bootstrap(candidates, replicates, journal, mapper, alone).run()

    def _chosen(self, journal: Journal, selected: Result, verdict: list[Any]) -> Result:
        """A winner that collapses once it is searched in full gives way to the next, if there is one."""
        candidates = Candidates(self._table, self._plain, self.candidates, selected)
        errors = self._options.standard_errors
        order, scores, first = verdict
        rows = [row | own for row, own in zip(candidates.rows, scores, strict=True)]
        order = order or [i for i, row in enumerate(candidates.rows) if row["chosen"]]
        for number in order:
            is_at_hand = first and number == order[0] and not errors
            result = first if is_at_hand else self._alone(journal, candidates, number, errors)
            rows[number] |= result["candidates"][0]
            if not rows[number]["reason"] or all(map(candidates.is_flawed, order[order.index(number) + 1 :])):
                break
        for i, row in enumerate(rows):
            row.update(chosen=i == number, reason=None if row["reason"] == OVERSTATED else row["reason"])
        score = {
            name: rows[number][name] for name in ("cv", "held_out_log_likelihood") if name in rows[number]
        }
        return result | score | {"criterion": self._options.criterion, "candidates": rows}


def _check_testable(options: Options, sized_by: str) -> None:
    if sized_by != "components":
        message = f"The criterion 'bootstrap' tests numbers of components. For `{sized_by}`, use 'cv'."
        raise InputError(message, "criterion")
    if len(options.model.sizes) < 2:
        message = "The criterion 'bootstrap' compares numbers of components, so list at least two."
        raise InputError(message, "model", "components")
