"""The spec of a model's switching, and the regime that it names."""

from typing import Literal, Self

from pydantic import Field, model_validator

from emcore.data.terms import INTERCEPT
from emcore.errors import InputError
from emcore.regimes.base import Regime
from emcore.regimes.gated_markov import GatedMarkov
from emcore.regimes.gated_mixture import GatedMixture
from emcore.regimes.markov import Markov
from emcore.regimes.mixture import Mixture
from emcore.regimes.stationary import StationaryMarkov
from emcore.spec import Names, Spec

RegimeClass = type[Regime]
SwitchingType = Literal["iid", "markov"]
PURPOSES: dict[SwitchingType, str] = {
    "iid": "Independent rows (a mixture)",
    "markov": "Rows in time order (Markov)",
}


class Switching(Spec):
    """How rows choose their component: independently, or along a Markov chain."""

    type: SwitchingType
    initial: Literal["estimated", "stationary"] | None = None
    predictors: Names = Field([])

    @model_validator(mode="after")
    def _initial_applies(self) -> Self:
        if self.initial and self.type == "iid":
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

    @property
    def regime(self) -> RegimeClass:
        if self.type == "iid":
            return GatedMixture if self.predictors else Mixture
        return (
            GatedMarkov if self.predictors else StationaryMarkov if self.initial == "stationary" else Markov
        )

    @property
    def terms(self) -> list[str]:
        """Of the logit, where there is one."""
        return [INTERCEPT, *self.predictors]
