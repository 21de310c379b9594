"""What a job that succeeded gives: its result, predictions and forecasts."""

from contextlib import nullcontext
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

import emcore
from service import bodies, openapi
from service.auth import Reader
from service.dependencies import Fitted, JobId, fitted, store_of, succeeded_job
from service.files.writers import csv_chunks, parquet_chunks
from service.replies import json_reply
from service.tables import table_of
from worker.jobs.settings import Settings

router = APIRouter(prefix="/v1/jobs/{id}", tags=["results"])

Format = Annotated[
    Literal["json", "csv", "parquet"], Query(description="A file is one flat table of all rows.")
]
_WRITERS = {"csv": (csv_chunks, "text/csv"), "parquet": (parquet_chunks, "application/vnd.apache.parquet")}
_TABLE: dict[int | str, dict[str, Any]] = {200: {"content": {media: {} for _, media in _WRITERS.values()}}}

#: Memory for each row and component of predictions: as arrays, and as Python objects on the way to JSON.
_ARRAY_BYTES, _JSON_BYTES = 32, 100


@router.get("/result", response_model=dict[str, Any])
def get_result(request: Request, owner: Reader, id: JobId) -> Response:
    """The fitted model. 409 while there is none."""
    store = store_of(request)
    return Response(store.result(succeeded_job(store, owner, id)), media_type="application/json")


@router.get("/predictions", response_model=dict[str, Any], responses=_TABLE)
def get_predictions(
    request: Request,
    owner: Reader,
    id: JobId,
    offset: Annotated[int, Query(ge=0, le=2**53)] = 0,
    limit: Annotated[int, Query(ge=1, le=2**53)] = 10_000,
    format: Format = "json",
) -> Response:
    """Predictions for the job's own data, one entry for each row."""
    store, model = store_of(request), fitted(request, owner, id)
    predictions = _predict(model, store.data(model.job), "initial", store.settings)
    if format != "json":
        return _file(predictions, format, id)
    _check_memory(model, min(limit, predictions.rows - offset), _JSON_BYTES, store.settings)
    return json_reply(predictions.to_dict(offset, limit) | {"offset": offset, "total": predictions.rows})


@router.post(
    "/predict",
    response_model=dict[str, Any],
    responses=_TABLE,
    openapi_extra=openapi.json_body(bodies.PredictSpec, openapi.PREDICT_EXAMPLES),
)
async def predict(request: Request, owner: Reader, id: JobId, format: Format = "json") -> Response:
    """Predictions for new data. With a chain or lags, pass each reply's `state` to the next call."""
    store, body = store_of(request), await bodies.read(request)

    def answer() -> Response:
        model = fitted(request, owner, id)
        spec, _ = bodies.parsed(bodies.PredictSpec, body, store.settings)
        with table_of(spec.data, store, owner) as table:
            predictions = _predict(model, table, spec.state, store.settings)
        if format != "json":
            return _file(predictions, format, id)
        _check_memory(model, predictions.rows, _JSON_BYTES, store.settings)
        return json_reply(predictions.to_dict())

    return await run_in_threadpool(answer)


@router.post(
    "/forecast",
    response_model=dict[str, Any],
    openapi_extra=openapi.json_body(bodies.ForecastSpec, openapi.FORECAST_EXAMPLES),
)
async def forecast(request: Request, owner: Reader, id: JobId) -> Response:
    """The mean, an interval and the component probabilities at each step ahead."""
    store, body = store_of(request), await bodies.read(request)

    def answer() -> Response:
        model = fitted(request, owner, id)
        spec, _ = bodies.parsed(bodies.ForecastSpec, body, store.settings)
        store.settings.enforce("max_forecast_steps", spec.steps, "steps", "/steps")
        with table_of(spec.data, store, owner) if spec.data else nullcontext() as table:
            ahead = model.fit.forecast(spec.steps, spec.level, spec.state, spec.series, table)
        return json_reply(ahead.to_dict())

    return await run_in_threadpool(answer)


def _predict(model: Fitted, data: Any, state: bodies.State, settings: Settings) -> "emcore.Predictions":
    table = emcore.as_table(data)
    _check_memory(model, table.rows, _ARRAY_BYTES, settings)
    return model.fit.predict(table, state=state)


def _check_memory(model: Fitted, rows: int, cell_bytes: int, settings: Settings) -> None:
    components = model.job.summary.components if model.job.summary else 1
    unit = "bytes of memory for these predictions at once"
    settings.enforce("max_job_memory_bytes", rows * (components + 2) * cell_bytes, unit)


def _file(predictions: "emcore.Predictions", format: str, job_id: str) -> Response:
    write, media_type = _WRITERS[format]
    headers = {"Content-Disposition": f'attachment; filename="predictions-{job_id}.{format}"'}
    return StreamingResponse(write(predictions.to_arrow()), headers=headers, media_type=media_type)
