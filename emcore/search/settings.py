"""What all the runs of one fit share."""

from dataclasses import dataclass, replace
from math import isfinite

from emcore.driver.em import Rule, Run
from emcore.errors import FitError
from emcore.model.model import Model
from emcore.search import policy
from emcore.search.climb import ModelProblem
from emcore.search.journal import Journal, Label
from emcore.search.optima import Optimum, standing_after
from emcore.search.race import Race


@dataclass(frozen=True)
class Settings:
    rule: Rule
    journal: Journal
    seed: int
    starts: int | None  # None: as many as the problem needs
    by_evidence: bool

    def race(self, model: Model, whole: Model) -> Race:
        """On a subsample, optima a few nats apart differ by chance alone, so they count as the same."""
        chance = max(0.5, min(model.free_for_each / 8, 10.0)) if model.rows.sampled else 0.0
        rule = replace(
            self.rule, tolerance=max(self.rule.tolerance, policy.TOLERANCE, chance), plain_at_first=10
        )
        return Race(
            model, rule, self.journal, whole.rows.observations / model.rows.observations, self.by_evidence
        )

    def climb(self, model: Model, start: Optimum, phase: str, rule: Rule) -> Optimum:
        """On from where a run stopped. A `final` climb reports all of the run again."""
        run = replace(start.run, converged=False, fell_to=None)
        label = Label(phase, start.number, model.components, 1.0, model.blocks.describe)
        run = self.journal.climb(
            ModelProblem(model), rule, run, label, 0 if phase == "final" else max(run.iterations, 0)
        )
        if not isfinite(run.log_likelihood):
            raise FitError(
                "The likelihood is not finite at the start. Check `init`, and the data's extremes."
            )
        return replace(start, run=run, standing=standing_after(model, run))

    def on_all_rows(self, optimum: Optimum) -> Optimum:
        """A new run, from the parameters that a subsample gave."""
        return replace(optimum, number=self.journal.new_run(), run=Run(optimum.run.parameters))
