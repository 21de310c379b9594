"""The spec of a state-space model. It is no family: it has neither components nor switching."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from emcore.data.cells import Kind
from emcore.data.defaults import NUMERIC, default_columns
from emcore.data.levels import predictor_levels
from emcore.data.table import Table
from emcore.data.terms import Factor, Variable, factors, lagged_variables
from emcore.errors import InputError
from emcore.families.base.family import Taken, require_all_free, require_free
from emcore.spec import Lags, Names, SomeNames, Spec, as_list, distinct, expecting, no_bool

MOST_STATES = 30
MOST_OUTPUTS = 1000
MOST_CORRELATED_OUTPUTS = 100
MOST_INPUTS = 500

_States = Annotated[int, Field(ge=1, le=MOST_STATES), BeforeValidator(no_bool)]


class StateSpace(Spec):
    type: Literal["state_space"]
    states: Annotated[
        _States | Annotated[list[_States], Field(min_length=1), AfterValidator(distinct)],
        expecting(f"a whole number from 1 to {MOST_STATES}, or a list of them without repeats"),
        Field(description="The size of a state-space model's state, or several to choose among."),
    ]
    columns: SomeNames | None = None
    predictors: Names = Field([])
    lags: dict[str, Lags] = Field({})
    covariance: Literal["diag", "full", "spherical"] = "diag"
    levels: dict[str, SomeNames] | None = None
    """Of the inputs that are text, each with its baseline first."""

    title: ClassVar[str] = "State space"
    purpose: ClassVar[str] = "series driven by a hidden linear system"
    column_kinds: ClassVar[tuple[Kind, ...]] = NUMERIC
    has_solvers: ClassVar[bool] = False

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, given: Any) -> Any:
        for name in ("components", "switching", "subcomponents"):
            if isinstance(given, Mapping) and name in given:
                raise InputError(f"A 'state_space' model has no `{name}`. Its size is `states`.", name)
        return cls.refuse_unknown(given)

    @property
    def sizes(self) -> list[int]:
        """The numbers of states to choose among."""
        return sorted(as_list(self.states))

    @property
    def outputs(self) -> list[str]:
        return self.columns or []

    @property
    def input_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.predictors, *self.lags]))

    @property
    def inputs(self) -> list[Factor]:
        """The entries of u: the predictors, and then the lags."""
        variables = dict.fromkeys([*map(Variable, self.predictors), *lagged_variables(self.lags)])
        return factors(variables, self.levels or {})

    @property
    def presample(self) -> int:
        """The first rows of a series, which only give the lags their values."""
        return max((max(as_list(own), default=0) for own in self.lags.values()), default=0)

    def named_columns(self) -> list[str]:
        return [*self.outputs, *self.input_columns]

    def chooses_columns(self) -> bool:
        return self.columns is None

    def resolved(self, table: Table, taken: Taken) -> Self:
        """With its names checked against the table, and its defaults filled in."""
        require_all_free(table, self.outputs, taken, "model", "columns")
        require_all_free(table, self.predictors, taken, "model", "predictors")
        for name in self.lags:
            require_free(table, name, taken, "model", "lags", name)
        for name in (name for name in self.input_columns if name in self.outputs):
            raise InputError(
                f"The output {name!r} cannot be an input too. The state carries its past: for a longer "
                "memory, ask for more `states`.",
                *("model", "lags" if name in self.lags else "predictors"),
            )
        columns = self.columns or list(default_columns(table, {*taken, *self.input_columns}, NUMERIC, True))
        if not columns:
            raise InputError("The data has no numeric column left to fit.", "model", "columns")
        levels = predictor_levels(table, self.input_columns, self.levels)
        for name in (name for name in self.levels or () if name not in levels):
            raise InputError(f"{name!r} is no input that could have levels.", "model", "levels", name)
        for name, listed in (self.levels or {}).items():  # these keep their terms, seen or not
            levels[name] = list(dict.fromkeys([*listed, *levels[name]]))
        spec = self.model_copy(update={"columns": columns, "levels": levels or None})
        spec._check_size()
        return spec

    def _check_size(self) -> None:
        most = MOST_CORRELATED_OUTPUTS if self.covariance == "full" else MOST_OUTPUTS
        if len(self.outputs) > most:
            message = (
                f"With covariance {self.covariance!r}, a state-space model takes at most {most:,} columns"
            )
            raise InputError(f"{message}, and this one has {len(self.outputs):,}.", "model", "columns")
        lags = sum(own if isinstance(own, int) else len(own) for own in self.lags.values())
        if lags > MOST_INPUTS or len(self.inputs) > MOST_INPUTS:
            message = f"A state-space model takes at most {MOST_INPUTS} inputs, counting lags and levels."
            raise InputError(message, "model", "lags" if lags else "predictors")
