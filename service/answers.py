"""The work of the routes that read a fit. Each public function runs in a process of the pool."""

from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

import pyarrow as pa

import emcore
from service import bodies, pages
from service.files.writers import csv_chunks, parquet_chunks
from service.pool.child import Reply
from service.replies import job_chunks
from service.scoring import Plan, Scorer
from service.tables import opened, whole
from service.workspace import FIT_SIZE_FACTOR, Workspace
from worker.jobs.connection import encoded
from worker.jobs.records import Job
from worker.jobs.settings import KIB
from worker.storage.table import StoredTable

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


def plot(workspace: Workspace, owner: str, job_id: str, format: str, narrow: bool = False) -> Reply:
    """Data that is too large for a request is drawn from a sample."""
    job, fit = workspace.fitted(owner, job_id)
    data = workspace.store.data(job)
    scorer = _own_scorer(workspace, job, data) if _is_large(workspace, job, data) else None
    table = scorer.sample(data) if scorer else _whole(workspace, job, data)
    return Reply([fit.render(table, format, narrow=narrow)], IMAGE_TYPES[format])


def predictions_file(workspace: Workspace, owner: str, job_id: str, format: str) -> Reply:
    job, fit = workspace.fitted(owner, job_id)
    data = workspace.store.data(job)
    if scorer := _own_scorer(workspace, job, data):
        return _file(scorer.tables(data), format, job_id)
    return _file([fit.predict(_whole(workspace, job, data), state="initial").to_arrow()], format, job_id)


def predictions_page(
    workspace: Workspace, owner: str, job_id: str, offset: int, limit: int, file: int | None = None
) -> Reply:
    """`file` keeps predictions that are worked out all at once from one request to the next."""
    job, store = workspace.succeeded_job(owner, job_id), workspace.store
    sequence = job.spec.get("sequence")
    data = store.data(job) if job.dataset or job.source else None
    if data and (scorer := _own_scorer(workspace, job, data)):
        _check_memory(workspace, job, min(limit, data.rows - offset), _JSON_BYTES)
        return _json(scorer.page(data, offset, limit, sequence))

    def all_rows() -> pages.Parts:
        table = _whole(workspace, job, data or store.data(job))
        return pages.split(
            workspace.fitted(owner, job_id).fit.predict(table, state="initial"), table, sequence
        )

    parts = all_rows() if file is None else pages.kept_in(file, all_rows, store.settings.disk_cache_bytes)
    _check_memory(workspace, job, min(limit, pages.total(parts) - offset), _JSON_BYTES)
    return _json(pages.page(parts, offset, limit))


def predict(workspace: Workspace, owner: str, job_id: str, body: bytes, format: str) -> Reply:
    store, (job, fit) = workspace.store, workspace.fitted(owner, job_id)
    spec, _ = bodies.parsed(bodies.PredictSpec, body, store.settings)
    with opened(spec.data, store, owner) as data:
        # Columns without names go by their order, which the pieces' `imputed` could not follow.
        if format != "json" and not data.layout.get("unnamed") and (plan := _plan(workspace, job, data)):
            scorer = Scorer(fit, data, spec.state, plan, checked=True, fields=spec.fields)
            return _file(scorer.tables(data), format, job_id)
        predictions = fit.predict(_whole(workspace, job, data), state=spec.state).only(spec.fields)
    if format != "json":
        return _file([predictions.to_arrow()], format, job_id)
    _check_memory(workspace, job, predictions.rows, _JSON_BYTES)
    return _json(predictions.to_dict())


def evaluate(workspace: Workspace, owner: str, job_id: str, body: bytes) -> Reply:
    store, (job, fit) = workspace.store, workspace.fitted(owner, job_id)
    spec, _ = bodies.parsed(bodies.EvaluateSpec, body, store.settings)
    with opened(spec.data, store, owner) as data:
        return _json(fit.evaluate(_whole(workspace, job, data), state=spec.state))


def forecast(workspace: Workspace, owner: str, job_id: str, body: bytes) -> Reply:
    store, (job, fit) = workspace.store, workspace.fitted(owner, job_id)
    spec, _ = bodies.parsed(bodies.ForecastSpec, body, store.settings)
    store.settings.enforce("max_forecast_steps", spec.steps, "steps", "/steps")
    _check_memory(workspace, job, spec.steps, _JSON_BYTES)
    with opened(spec.data, store, owner) if spec.data else nullcontext() as data:
        table = whole(data, store.settings) if data else None
        return _json(fit.forecast(spec.steps, spec.level, spec.state, spec.series, table).to_dict())


def _plan(workspace: Workspace, job: Job, data: StoredTable) -> Plan | None:
    """Pieces save memory. They save time too, where a row depends on no other and can be read alone."""
    fit, memory = workspace.fitted(job.owner, job.id).fit, _memory(workspace)
    if not (_is_large(workspace, job, data) or (fit.state is None and data.is_in_files)):
        return None
    return Plan.of(fit, data, _cells(job) * _ARRAY_BYTES, memory, job.spec.get("sequence"))


def _own_scorer(workspace: Workspace, job: Job, data: StoredTable) -> Scorer | None:
    """None if the predictions for the job's own data are worked out all at once."""

    def make() -> tuple[Scorer | None, int]:
        if not (plan := _plan(workspace, job, data)):
            return None, KIB
        scorer = Scorer(workspace.fitted(job.owner, job.id).fit, data, "initial", plan, checked=False)
        return scorer, FIT_SIZE_FACTOR * workspace.store.result_bytes(job)

    return workspace.scorers.get(job.id, make)


def _whole(workspace: Workspace, job: Job, data: StoredTable) -> "emcore.Table":
    _check_memory(workspace, job, data.rows, _ARRAY_BYTES)
    return whole(data, workspace.store.settings)


def _cells(job: Job) -> int:
    """In one row of predictions, roughly."""
    return (job.summary.components if job.summary else 1) + 2


def _memory(workspace: Workspace) -> int:
    settings = workspace.store.settings
    return min(settings.max_request_memory_bytes, settings.max_job_memory_bytes)


def _is_large(workspace: Workspace, job: Job, data: StoredTable) -> bool:
    """Whether all the predictions at once, with the data and the engine's copy of it, may not fit."""
    needed = 2 * data.size + data.rows * _cells(job) * _ARRAY_BYTES
    return needed > _memory(workspace) / 2


def _check_memory(workspace: Workspace, job: Job, rows: int, cell_bytes: int) -> None:
    needed = rows * _cells(job) * cell_bytes
    for setting in ("max_job_memory_bytes", "max_request_memory_bytes"):
        workspace.store.settings.enforce(setting, needed, "bytes of memory for these rows at once")


def _json(content: Any) -> Reply:
    return Reply([encoded(content)])


def _file(tables: Iterable[pa.Table], format: str, job_id: str) -> Reply:
    headers = {"Content-Disposition": f'attachment; filename="predictions-{job_id}.{format}"'}
    rest = iter(tables)
    return Reply(_WRITERS[format](next(rest), rest), FILE_TYPES[format], headers)
