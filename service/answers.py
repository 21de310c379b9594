"""The work of the routes that read a fit. Each public function runs in a process of the pool."""

from contextlib import nullcontext
from typing import Any

import emcore
from service import bodies, pages
from service.files.writers import csv_chunks, parquet_chunks
from service.pool.child import Reply
from service.replies import job_chunks
from service.tables import table_of
from service.workspace import Fitted, Workspace
from worker.jobs.connection import encoded
from worker.jobs.records import Job

FILE_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}
IMAGE_TYPES = {"png": "image/png", "svg": "image/svg+xml", "pdf": "application/pdf"}
_WRITERS = {"csv": csv_chunks, "parquet": parquet_chunks}

#: Memory for each row and component of predictions: as arrays, and as Python objects on the way to JSON.
#: They serve to refuse at once what is plainly too large. The pool measures what a request really takes.
_ARRAY_BYTES, _JSON_BYTES = 24, 60


def result(workspace: Workspace, owner: str, job_id: str) -> Reply:
    return Reply([workspace.store.result(workspace.succeeded_job(owner, job_id))])


def job_with_result(workspace: Workspace, job: Job) -> Reply:
    return Reply(job_chunks(job, workspace.store.result(job)))


def estimates(workspace: Workspace, owner: str, job_id: str) -> Reply:
    return _json(workspace.fitted(owner, job_id).fit.estimates())


def plot(workspace: Workspace, owner: str, job_id: str, format: str) -> Reply:
    job, fit = workspace.fitted(owner, job_id)
    table = emcore.as_table(workspace.store.data(job))
    _check_memory(workspace, job, table.rows, _ARRAY_BYTES)
    return Reply([fit.render(table, format)], IMAGE_TYPES[format])


def predictions_file(workspace: Workspace, owner: str, job_id: str, format: str) -> Reply:
    model = workspace.fitted(owner, job_id)
    return _file(_predict(workspace, model, workspace.store.data(model.job), "initial"), format, job_id)


def predictions_page(
    workspace: Workspace, owner: str, job_id: str, offset: int, limit: int, file: int | None = None
) -> Reply:
    """`file` keeps the job's predictions from one request to the next."""
    job = workspace.succeeded_job(owner, job_id)

    def whole() -> pages.Parts:
        model, table = workspace.fitted(owner, job_id), emcore.as_table(workspace.store.data(job))
        return pages.split(_predict(workspace, model, table, "initial"), table, job.spec.get("sequence"))

    parts = whole() if file is None else pages.kept_in(file, whole, workspace.store.settings.disk_cache_bytes)
    _check_memory(workspace, job, min(limit, pages.total(parts) - offset), _JSON_BYTES)
    return _json(pages.page(parts, offset, limit))


def predict(workspace: Workspace, owner: str, job_id: str, body: bytes, format: str) -> Reply:
    store, model = workspace.store, workspace.fitted(owner, job_id)
    spec, _ = bodies.parsed(bodies.PredictSpec, body, store.settings)
    with table_of(spec.data, store, owner) as table:
        predictions = _predict(workspace, model, table, spec.state)
    if format != "json":
        return _file(predictions, format, job_id)
    _check_memory(workspace, model.job, predictions.rows, _JSON_BYTES)
    return _json(predictions.to_dict())


def forecast(workspace: Workspace, owner: str, job_id: str, body: bytes) -> Reply:
    store, model = workspace.store, workspace.fitted(owner, job_id)
    spec, _ = bodies.parsed(bodies.ForecastSpec, body, store.settings)
    store.settings.enforce("max_forecast_steps", spec.steps, "steps", "/steps")
    _check_memory(workspace, model.job, spec.steps, _JSON_BYTES)
    with table_of(spec.data, store, owner) if spec.data else nullcontext() as table:
        return _json(model.fit.forecast(spec.steps, spec.level, spec.state, spec.series, table).to_dict())


def _predict(workspace: Workspace, model: Fitted, data: Any, state: bodies.State) -> "emcore.Predictions":
    table = emcore.as_table(data)
    _check_memory(workspace, model.job, table.rows, _ARRAY_BYTES)
    return model.fit.predict(table, state=state)


def _check_memory(workspace: Workspace, job: Job, rows: int, cell_bytes: int) -> None:
    needed = rows * ((job.summary.components if job.summary else 1) + 2) * cell_bytes
    for setting in ("max_job_memory_bytes", "max_request_memory_bytes"):
        workspace.store.settings.enforce(setting, needed, "bytes of memory for these rows at once")


def _json(content: Any) -> Reply:
    return Reply([encoded(content)])


def _file(predictions: "emcore.Predictions", format: str, job_id: str) -> Reply:
    headers = {"Content-Disposition": f'attachment; filename="predictions-{job_id}.{format}"'}
    return Reply(_WRITERS[format](predictions.to_arrow()), FILE_TYPES[format], headers)
