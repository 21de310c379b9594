"""The spec of a fit: the model, and the options that steer the search. Imports nothing heavy."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from emcore.errors import InputError, suggestion

Item = TypeVar("Item")


class Spec(BaseModel):
    """A frozen object whose unknown fields are errors that suggest the nearest name."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            for name in given:
                if name not in cls.model_fields:
                    raise InputError(cls._misplaced(name) or cls._unknown(name), name)
        return given

    @classmethod
    def _unknown(cls, name: Any) -> str:
        return f"Unknown field {name!r}. {suggestion(str(name), cls.model_fields)}"

    @classmethod
    def _misplaced(cls, name: Any) -> str | None:
        """Where the field belongs, if that is elsewhere in a spec."""
        return None


def _expecting(what: str) -> WrapValidator:
    """One plain message for a union, in place of one for each of its branches."""

    def validate(given: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(given)
        except ValidationError:
            raise InputError(f"Expected {what}, not {given!r:.60}.") from None

    return WrapValidator(validate)


def _distinct(items: list[Item]) -> list[Item]:
    seen: set[Item] = set()
    for item in items:
        if item in seen:
            raise InputError(f"{item!r} is listed twice.")
        seen.add(item)
    return items


def _no_bool(given: Any) -> Any:
    if isinstance(given, bool):
        raise InputError("Expected a number, not true or false.")
    return given


def as_list(one_or_many: Item | list[Item]) -> list[Item]:
    return one_or_many if isinstance(one_or_many, list) else [one_or_many]


Count = Annotated[int, Field(ge=1, le=10**9), BeforeValidator(_no_bool)]
Lag = Annotated[int, Field(ge=0, le=100_000), BeforeValidator(_no_bool)]
Names = Annotated[list[str], AfterValidator(_distinct)]
SomeNames = Annotated[Names, Field(min_length=1)]
CountOrAuto = Annotated[Count | Literal["auto"], _expecting("'auto' or a whole number from 1 up")]
CovarianceKind = Literal["full", "tied", "diag", "spherical"]
Covariances = Annotated[
    CovarianceKind | Annotated[list[CovarianceKind], Field(min_length=1), AfterValidator(_distinct)],
    _expecting("'full', 'tied', 'diag' or 'spherical', or a list of them without repeats"),
]
Solver = Literal["auto", "em", "gd-em", "do-em", "aa-do-em"]
Acceleration = Literal["auto", "none", "squarem", "anderson", "aitken"]


class Switching(Spec):
    """How rows choose their component: independently, or along a Markov chain."""

    type: Literal["iid", "markov"]
    initial: Literal["estimated", "stationary"] | None = None
    predictors: Names = []

    @model_validator(mode="after")
    def _initial_applies(self) -> Self:
        if self.initial and self.type == "iid":
            raise InputError("Only 'markov' switching has an initial distribution.", "initial")
        if self.initial == "stationary" and self.predictors:
            raise InputError("A chain with predictors has no stationary distribution.", "initial")
        return self


def _switching_object(given: Any) -> Any:
    return {"type": given} if isinstance(given, str) else given


class ModelSpec(Spec):
    """What every model has besides its family."""

    components: Annotated[
        Count | Annotated[list[Count], Field(min_length=1), AfterValidator(_distinct)],
        _expecting("a whole number from 1 up, or a list of them without repeats"),
    ]
    switching: Annotated[
        Switching | None,
        BeforeValidator(
            _switching_object, json_schema_input_type=Literal["iid", "markov"] | Switching | None
        ),
    ] = None

    @classmethod
    def _misplaced(cls, name: Any) -> str | None:
        if name in Options.model_fields:
            return f"{name!r} is an option of the fit. Put it beside `model`, not inside it."
        return None


class EllipticalPart(Spec):
    type: Literal["gaussian", "student_t"]
    columns: SomeNames | None = None
    covariance: CovarianceKind = "full"


class DiscretePart(Spec):
    type: Literal["poisson", "categorical"]
    columns: SomeNames | None = None


def _among(*kinds: type[Spec]) -> BeforeValidator:
    """An unknown or absent `type` is an error that lists the known ones."""
    known = [name for kind in kinds for name in get_args(kind.model_fields["type"].annotation)]

    def validate(given: Any) -> Any:
        if isinstance(given, Mapping) and given.get("type") not in known:
            wrong = f"Unknown type {given['type']!r:.60}" if "type" in given else "The `type` is missing"
            raise InputError(f"{wrong}. Choose from: {', '.join(map(repr, known))}.", "type")
        return given

    return BeforeValidator(validate)


Part = Annotated[
    EllipticalPart | DiscretePart, Field(discriminator="type"), _among(EllipticalPart, DiscretePart)
]


class EllipticalModel(ModelSpec):
    type: Literal["gaussian", "student_t"]
    columns: SomeNames | None = None
    covariance: Covariances = "full"


class DiscreteModel(ModelSpec):
    type: Literal["poisson", "categorical"]
    columns: SomeNames | None = None


class MixedModel(ModelSpec):
    type: Literal["mixed"]
    parts: Annotated[list[Part], Field(min_length=1)] | None = None


class RegressionModel(ModelSpec):
    type: Literal["regression"]
    target: Annotated[str | SomeNames, _expecting("a column name, or a list of them without repeats")]
    predictors: Names | None = None
    lags: dict[
        str,
        Annotated[
            Lag | Annotated[list[Lag], AfterValidator(_distinct)],
            _expecting("a number of lags up to 100000, or a list of lags without repeats"),
        ],
    ] = {}
    presample: Lag | None = None
    intercept: bool = True
    degree: Annotated[Count, Field(le=20)] = 1
    shared: Names = []
    covariance: Covariances = "full"


class NonlinearModel(ModelSpec):
    type: Literal["nonlinear"]
    target: Annotated[str | Annotated[SomeNames, Field(max_length=1)], _expecting("one column name")]
    formula: str
    parameters: Annotated[
        SomeNames | Annotated[dict[str, float], Field(min_length=1)],
        _expecting("a list of names without repeats, or a map from name to a first guess"),
    ]
    presample: Lag | None = None
    covariance: Covariances = "full"


AnyModel = Annotated[
    EllipticalModel | DiscreteModel | MixedModel | RegressionModel | NonlinearModel,
    Field(discriminator="type"),
    _among(EllipticalModel, DiscreteModel, MixedModel, RegressionModel, NonlinearModel),
]


class Steering(Spec):
    """The options of the driver alone, which `run_em` takes too."""

    tolerance: Annotated[float, Field(ge=0)] = 0.001
    max_iterations: Annotated[int, Field(ge=0, le=1_000_000), BeforeValidator(_no_bool)] = 5000
    acceleration: Acceleration = "auto"


class Options(Steering):
    """A job spec without its data."""

    model: AnyModel
    solver: Solver = "auto"
    inner_steps: CountOrAuto = "auto"
    starts: CountOrAuto = "auto"
    init: dict[str, Any] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_no_bool)] = 0
    weights: str | None = None
    weight_kind: Literal["counts", "relative"] | None = None
    sequence: str | None = None
    time: str | None = None
    keep: Names = []
    criterion: Literal["bic", "aic", "icl"] = "bic"
    standard_errors: bool = False

    @classmethod
    def _misplaced(cls, name: Any) -> str | None:
        if any(name in kind.model_fields for kind in ModelSpec.__subclasses__()):
            return f"{name!r} is a field of the model. Put it inside `model`."
        return None

    @model_validator(mode="after")
    def _weight_kind_applies(self) -> Self:
        if self.weight_kind and self.weights is None:
            raise InputError("`weight_kind` needs `weights`, the name of their column.", "weight_kind")
        return self

    @model_validator(mode="after")
    def _solver_applies(self) -> Self:
        if self.solver not in ("auto", "em") and self.model.type not in ("regression", "nonlinear"):
            raise InputError(
                f"Solver {self.solver!r} fits 'regression' and 'nonlinear' models only. Use 'auto' or 'em'.",
                "solver",
            )
        return self


def input_errors(error: ValidationError, given: Any) -> list[InputError]:
    """Pydantic's findings about `given`, each with a pointer that exists in the user's own document."""
    found = []
    for detail in error.errors(include_url=False):
        place, value = [], given
        for position, step in enumerate(detail["loc"], 1):
            if step in (
                value if isinstance(value, Mapping) else range(len(value) if type(value) is list else 0)
            ):
                value = value[step]
            elif not (detail["type"] == "missing" and position == len(detail["loc"])):
                continue  # the label of a union's branch
            place.append(step)
        cause = detail.get("ctx", {}).get("error")
        if detail["type"].startswith("union_tag"):
            place.append("type")
        item = InputError(str(cause) if isinstance(cause, ValueError) else detail["msg"], *place)
        item.pointer += getattr(cause, "pointer", "")
        found.append(item)
    return found


SpecType = TypeVar("SpecType", bound=Spec)


def validated(kind: type[SpecType], given: Mapping[str, Any]) -> SpecType:
    """`given` as a `kind`, or an `InputError` that names the first wrong field."""
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        first = input_errors(error, given)[0]
        first.args = (f"{first.pointer.strip('/').replace('/', '.')}: {first}",)
        raise first from None
