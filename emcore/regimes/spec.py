"""The spec of a model's switching, and the regime that it names."""

from collections.abc import Collection, Container
from typing import Literal, Self

from pydantic import Field, model_validator

from emcore.data.levels import predictor_levels
from emcore.data.table import Table
from emcore.data.terms import INTERCEPT, Factor, Levels, Variable, factors
from emcore.errors import InputError
from emcore.regimes.base import Regime
from emcore.regimes.gated_markov import GatedMarkov
from emcore.regimes.gated_mixture import GatedMixture
from emcore.regimes.markov import Markov
from emcore.regimes.mixture import Mixture
from emcore.regimes.panel import GatedPanel, Panel
from emcore.regimes.stationary import StationaryMarkov
from emcore.spec import Names, SomeNames, Spec

RegimeClass = type[Regime]
SwitchingType = Literal["iid", "markov", "panel"]
PURPOSES: dict[SwitchingType, str] = {
    "iid": "Independent rows (a mixture)",
    "markov": "Rows in time order (Markov)",
    "panel": "One component for each series (a panel)",
}


class Switching(Spec):
    """How rows choose their component: independently, along a Markov chain, or one for a whole series."""

    type: SwitchingType
    initial: Literal["estimated", "stationary"] | None = None
    predictors: Names = Field([])
    levels: dict[str, SomeNames] | None = None
    """Of the predictors that are text, each with its baseline first."""
    redundant: Names | None = None
    """Terms of those predictors that are left out."""

    @model_validator(mode="after")
    def _initial_applies(self) -> Self:
        if self.initial and self.type != "markov":
            raise InputError("Only 'markov' switching has an initial distribution.", "initial")
        if self.initial == "stationary" and self.predictors:
            raise InputError("A chain with predictors has no stationary distribution.", "initial")
        return self

    def resolved(self) -> Self:
        return (
            self.model_copy(update={"initial": self.initial or "estimated"})
            if self.type == "markov"
            else self
        )

    def reading(self, table: Table, numeric: Container[str] = ()) -> Self:
        """With the levels of its text predictors. The family reads the `numeric` columns as numbers."""
        columns = [Variable.parse(name, table).column for name in self.predictors]
        for name in self.levels or ():
            if name not in columns or name in numeric:
                reason = "is a number elsewhere in the model" if name in columns else "is no predictor"
                raise InputError(
                    f"{name!r} {reason}, so it has no levels.", "model", "switching", "levels", name
                )
        levels = predictor_levels(table, (name for name in columns if name not in numeric), self.levels)
        return self.with_levels(levels)

    def with_levels(self, levels: Levels) -> Self:
        columns = {Variable.parse(name, levels).column for name in self.predictors}
        own = {name: list(each) for name, each in levels.items() if name in columns}
        return self.model_copy(update={"levels": own or None})

    def factors(self, name: str, columns: Container[str] = ()) -> list[Factor]:
        """The terms of one predictor. A name such as `y[-1]` is a lag, unless it is among the `columns`."""
        levels = self.levels or {}
        variable = Variable(name) if name in levels else Variable.parse(name, columns)
        return [own for own in factors([variable], levels) if own.name not in (self.redundant or ())]

    def without(self, dropped: Collection[str]) -> Self:
        """Without these terms, and without any predictor that has no other."""
        names = {name: [own.name for own in self.factors(name)] for name in self.predictors}
        kept = [name for name, own in names.items() if not set(own).issubset(dropped)]
        redundant = [
            *(self.redundant or ()),
            *(own for name in kept for own in names[name] if own in dropped),
        ]
        narrowed = self.model_copy(update={"predictors": kept, "redundant": redundant or None})
        return narrowed.with_levels(self.levels or {})

    @property
    def regime(self) -> RegimeClass:
        if self.type == "iid":
            return GatedMixture if self.predictors else Mixture
        if self.type == "panel":
            return GatedPanel if self.predictors else Panel
        return (
            GatedMarkov if self.predictors else StationaryMarkov if self.initial == "stationary" else Markov
        )

    @property
    def terms(self) -> list[str]:
        """Of the logit, where there is one."""
        return [INTERCEPT, *(own.name for name in self.predictors for own in self.factors(name))]
