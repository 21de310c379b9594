"""The base of every spec: validation whose errors name the field, and the types that many fields share."""

from collections.abc import Mapping
from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal, TypeVar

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

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, given: Any) -> Any:
        return cls.refuse_unknown(given)

    @classmethod
    def refuse_unknown(cls, given: Any) -> Any:
        for name in given if isinstance(given, Mapping) else ():
            if name not in cls.model_fields:
                raise InputError(f"Unknown field {name!r}. {suggestion(str(name), cls.model_fields)}", name)
        return given


def expecting(what: str) -> WrapValidator:
    """One plain message for a union, in place of one for each of its branches."""

    def validate(given: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(given)
        except ValidationError:
            raise InputError(f"Expected {what}, not {given!r:.60}.") from None

    return WrapValidator(validate)


def distinct(items: list[Item]) -> list[Item]:
    seen: set[Item] = set()
    for item in items:
        if item in seen:
            raise InputError(f"{item!r} is listed twice.")
        seen.add(item)
    return items


def no_bool(given: Any) -> Any:
    if isinstance(given, bool):
        raise InputError("Expected a number, not true or false.")
    return given


def as_list(one_or_many: Item | list[Item]) -> list[Item]:
    return one_or_many if isinstance(one_or_many, list) else [one_or_many]


Count = Annotated[int, Field(ge=1, le=10**9), BeforeValidator(no_bool)]
Lag = Annotated[int, Field(ge=0, le=100_000), BeforeValidator(no_bool)]
Names = Annotated[list[str], AfterValidator(distinct)]
Lags = Annotated[
    Lag | Annotated[list[Lag], AfterValidator(distinct)],
    expecting("a number of lags up to 100000, or a list of lags without repeats"),
]
SomeNames = Annotated[Names, Field(min_length=1)]
CountOrAuto = Annotated[Count | Literal["auto"], expecting("'auto' or a whole number from 1 up")]
Seed = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(no_bool)]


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


def one_of(kinds: Mapping[str, type[Spec]]) -> Any:
    """The type of a field that holds any of these specs, told apart by their `type`."""

    def known(given: Any) -> Any:
        if isinstance(given, Mapping) and given.get("type") not in list(kinds):
            wrong = f"Unknown type {given['type']!r:.60}" if "type" in given else "The `type` is missing"
            raise InputError(f"{wrong}. Choose from: {', '.join(map(repr, kinds))}.", "type")
        return given

    return Annotated[reduce(or_, kinds.values()), Field(discriminator="type"), BeforeValidator(known)]
