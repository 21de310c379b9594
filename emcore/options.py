"""The spec of a fit: the model, and the options beside it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from emcore.data.weights import WeightKind
from emcore.driver.steering import Steering
from emcore.errors import InputError
from emcore.families.base.family import Settings, Taken
from emcore.model.spec import MODELS, ModelSpec
from emcore.model.state_space import StateSpace
from emcore.spec import CountOrAuto, Names, Seed, no_bool, one_of

_SPECS: dict[str, type[ModelSpec | StateSpace]] = {**MODELS, "state_space": StateSpace}

if TYPE_CHECKING:
    AnyModel = ModelSpec | StateSpace
else:
    AnyModel = one_of(_SPECS)


class Options(Steering):
    """A job spec without its data."""

    model: AnyModel
    solver: Literal["auto", "em", "gd-em", "do-em", "aa-do-em"] = "auto"
    inner_steps: CountOrAuto = "auto"
    starts: CountOrAuto = "auto"
    init: dict[str, Any] | None = None
    fixed: dict[str, Any] | None = None
    labels: str | None = None
    seed: Seed = 0
    weights: str | None = None
    weight_kind: WeightKind | None = None
    sequence: str | None = None
    time: str | None = None
    keep: Names = Field([])
    criterion: Literal["bic", "aic", "icl", "cv", "bootstrap"] = "bic"
    folds: Annotated[int, Field(ge=2, le=10_000), BeforeValidator(no_bool)] | None = None
    # With fewer than 19 replicates, no test can reject at 0.05.
    replicates: Annotated[int, Field(ge=19, le=100_000), BeforeValidator(no_bool)] | None = None
    ranking: Literal["evidence", "likelihood"] = "evidence"
    standard_errors: bool = False

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            for name in given["model"] if isinstance(given.get("model"), Mapping) else ():
                if name in cls.model_fields:
                    raise InputError(
                        f"{name!r} is an option of the fit. Put it beside `model`, not inside it.",
                        "model",
                        name,
                    )
            for name in given:
                if name not in cls.model_fields and any(name in own.model_fields for own in _SPECS.values()):
                    raise InputError(f"{name!r} is a field of the model. Put it inside `model`.", name)
        return cls.refuse_unknown(given)

    @model_validator(mode="after")
    def _options_apply(self) -> Self:
        if self.weight_kind and self.weights is None:
            raise InputError("`weight_kind` needs `weights`, the name of their column.", "weight_kind")
        for name, value, criterion in (
            ("folds", self.folds, "cv"),
            ("replicates", self.replicates, "bootstrap"),
        ):
            if value is not None and self.criterion != criterion:
                raise InputError(f"`{name}` needs the criterion {criterion!r}.", name)
        if self.solver not in ("auto", "em") and not self.model.has_solvers:
            kinds = " and ".join(repr(name) for name, own in MODELS.items() if own.has_solvers)
            raise InputError(
                f"Solver {self.solver!r} fits {kinds} models only. Use 'auto' or 'em'.", "solver"
            )
        return self

    @property
    def mixture(self) -> ModelSpec:
        """The model, for code that `fitting/kinds.py` reaches only with one that has components."""
        assert isinstance(self.model, ModelSpec)
        return self.model

    @property
    def state_space(self) -> StateSpace:
        """The model, for code that is reached only with a state space."""
        assert isinstance(self.model, StateSpace)
        return self.model

    @property
    def roles(self) -> Taken:
        """The columns that the options name. A time may be a predictor too, as in a trend."""
        excluded = [self.sequence, self.weights, self.labels, *self.keep]
        return {name: name in excluded for name in (self.time, *excluded) if name is not None}

    @property
    def named_columns(self) -> set[str]:
        gating = self.model.switches.predictors if isinstance(self.model, ModelSpec) else []
        return {*self.roles, *self.model.named_columns(), *gating}

    @property
    def settings(self) -> Settings:
        weighted, has_init = self.weights is not None, self.init is not None
        return Settings(self.solver, self.inner_steps, self.model.sizes[-1], weighted, has_init)
