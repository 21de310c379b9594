"""Named models: callers use a stable name, and the job behind it can be replaced or rolled back."""

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.convertors import PathConvertor, register_url_convertor

from emcore.spec import Spec
from service import bodies, named, openapi, shapes
from service.auth import Reader, Writer
from service.dependencies import Cursor, Limit, pool_of, store_of
from service.replies import Page, json_reply, page_reply
from service.routes.results import TABLE, Format
from worker.jobs.models import NamedModel


class _AnyText(PathConvertor):
    """A name may have slashes: the methods tell the routes apart. `path` would drop a last line break."""

    regex = "(?s:.+)"


register_url_convertor("text", _AnyText())
router = APIRouter(prefix="/v1/models", tags=["models"])

Name = Annotated[str, Path(description="Any printable text, up to 200 characters.")]


class NamedJob(Spec):
    job: str


_BODY = {"required": True, "content": {"application/json": {"schema": NamedJob.model_json_schema()}}}


@router.get("", response_model=Page[NamedModel])
def list_models(
    request: Request,
    owner: Reader,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Response:
    """The caller's named models, newest first."""
    return page_reply(*store_of(request).models.page(owner, limit, cursor))


@router.put("/{name:text}", response_model=NamedModel, openapi_extra={"requestBody": _BODY})
async def put_model(request: Request, owner: Writer, name: Name) -> Response:
    """Point the name at a job that succeeded. To roll back, give a job from its `history`."""
    store = store_of(request)
    chunks = bodies.limited(request, "max_spec_bytes", "The body has too many bytes")
    spec, _ = bodies.parsed(NamedJob, b"".join([chunk async for chunk in chunks]), store.settings)
    return json_reply(await run_in_threadpool(store.models.point, owner, name, spec.job))


@router.get("/{name:text}", response_model=NamedModel)
def get_model(request: Request, owner: Reader, name: Name) -> Response:
    return json_reply(store_of(request).models.get(owner, name))


@router.delete("/{name:text}", status_code=204)
def delete_model(request: Request, owner: Writer, name: Name) -> None:
    """Remove the name. Its jobs stay. Safe to repeat."""
    store_of(request).models.delete(owner, name)


@router.post(
    "/{name:text}/predict",
    response_model=shapes.NamedPredictions,
    responses=TABLE,
    openapi_extra=openapi.json_body(bodies.PredictSpec, openapi.PREDICT_EXAMPLES),
)
async def predict_by_name(request: Request, owner: Reader, name: Name, format: Format = "json") -> Response:
    """`predict` of the name's current job. The header `Emservice-Job` names it too."""
    body = await bodies.read(request)
    return await pool_of(request).run(request, owner, named.predict, owner, name, body, format)


@router.post(
    "/{name:text}/evaluate",
    response_model=shapes.NamedEvaluation,
    openapi_extra=openapi.json_body(bodies.EvaluateSpec, openapi.PREDICT_EXAMPLES),
)
async def evaluate_by_name(request: Request, owner: Reader, name: Name) -> Response:
    """`evaluate` of the name's current job."""
    body = await bodies.read(request)
    return await pool_of(request).run(request, owner, named.evaluate, owner, name, body)


@router.post(
    "/{name:text}/forecast",
    response_model=shapes.NamedForecast,
    openapi_extra=openapi.json_body(bodies.ForecastSpec, openapi.FORECAST_EXAMPLES),
)
async def forecast_by_name(request: Request, owner: Reader, name: Name) -> Response:
    """`forecast` of the name's current job."""
    body = await bodies.read(request)
    return await pool_of(request).run(request, owner, named.forecast, owner, name, body)
