"""Request bodies: their shapes, and reading them within the limits."""

from collections.abc import AsyncGenerator
from typing import Annotated, Any, Literal, Self, TypeVar

from fastapi import Request
from pydantic import Field, SkipValidation, ValidationError, model_validator
from pydantic_core import from_json, to_json

from emcore.errors import InputError
from emcore.options import Options
from emcore.spec import Count, Spec, input_errors
from service.dependencies import store_of
from service.errors import InputErrors
from worker.jobs.settings import Settings

Cell = float | str | bool | None
State = Literal["new", "initial", "end"] | dict[str, Any]


class Data(Spec):
    """One of `columns`, `rows` (with `names`, if they are lists), `dataset` and `path`. `null` is missing."""

    # Cells are checked by the engine, which is quicker and names the first wrong one only.
    columns: SkipValidation[dict[str, list[Cell]] | None] = None
    rows: SkipValidation[list[list[Cell]] | list[dict[str, Cell]] | None] = None
    names: SkipValidation[list[str] | None] = None
    dataset: str | None = None
    path: str | None = Field(
        None, max_length=1000, description="Of Parquet files in the caller's own folder."
    )

    @model_validator(mode="before")
    @classmethod
    def _an_object(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            forms = '{"rows": [...]}, {"columns": {...}}, {"dataset": ID} or {"path": PATH}'
            raise InputError(f"Give the data as one of {forms}.")
        return given

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if sum(form is not None for form in (self.columns, self.rows, self.dataset, self.path)) != 1:
            raise InputError("Give exactly one of 'columns', 'rows', 'dataset' and 'path'.")
        if self.names is not None and self.rows is None:
            raise InputError("'names' goes with 'rows' only.", "names")
        return self


class JobSpec(Options):
    """Only `data` and `model` are required. `init` may also be `{"job": id}` or `{"model": name}`."""

    data: Data
    name: Annotated[str, Field(max_length=1000)] | None = None
    timeout_seconds: Annotated[float, Field(gt=0, strict=True)] | None = None
    webhook: Annotated[str, Field(max_length=2000)] | None = Field(
        None, description="A URL that is told when the job ends. It must lie under EMSERVICE_WEBHOOK_URLS."
    )


class EvaluateSpec(Spec):
    data: Data
    state: State = "new"


class PredictSpec(EvaluateSpec):
    fields: list[str] | None = Field(
        None, description="Work out and return only these, such as `component`. Default: all."
    )


class ForecastSpec(Spec):
    steps: Count
    level: Annotated[float, Field(gt=0, lt=1)] = 0.9
    state: State = "end"
    series: str | int | float | None = None
    data: Data | None = None


Body = TypeVar("Body", bound=Spec)

#: Fields whose size follows the data or the model. The others are checked item by item, so are kept small.
_BULKY = ("data", "init", "fixed", "state")


def parsed(kind: type[Body], content: bytes, settings: Settings) -> tuple[Body, dict[str, Any]]:
    """The body as a `kind`, and as it was given."""
    try:
        given = from_json(content.removeprefix(b"\xef\xbb\xbf"), cache_strings="keys")
    except ValueError as error:
        raise InputError(f"The body is not JSON: {error}. A file goes to POST /v1/datasets.") from None
    if not isinstance(given, dict):
        raise InputError("The body must be a JSON object.")
    small = {name: value for name, value in given.items() if name not in _BULKY}
    settings.enforce("max_spec_bytes", len(to_json(small)), "bytes in the spec apart from its data")
    try:
        return kind.model_validate(given), given
    except ValidationError as error:
        raise InputErrors(input_errors(error, given)) from None


async def limited(request: Request, setting: str, what: str) -> AsyncGenerator[bytes, None]:
    """The body as it arrives. It is refused as soon as it is known to be past the limit."""
    settings = store_of(request).settings
    limit, received = getattr(settings, setting), 0
    if int(request.headers.get("content-length", 0)) > limit:
        raise settings.limit_error(setting, what, status=413)
    async for chunk in request.stream():
        received += len(chunk)
        if received > limit:
            raise settings.limit_error(setting, what, status=413)
        yield chunk


async def read(request: Request) -> bytes:
    what = "The body has too many bytes (large data goes to POST /v1/datasets)"
    return b"".join([chunk async for chunk in limited(request, "max_body_bytes", what)])
