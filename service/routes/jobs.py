"""Submit, read, list, cancel and delete jobs."""

import re
import time
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from service import answers, bodies, openapi, submission
from service.auth import Reader, Writer
from service.changes import changed
from service.dependencies import (
    Cursor,
    JobId,
    Limit,
    changes_of,
    check_disk,
    page_files_of,
    pool_of,
    store_of,
)
from service.replies import Page, job_chunks, page_reply
from service.shapes import JobWithResult
from worker.jobs.errors import LimitError
from worker.jobs.records import Job, Status
from worker.jobs.store import Store

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

Prefer = Annotated[
    list[str] | None, Header(description="`wait=N` holds the reply for up to N seconds, until the job ends.")
]
_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?([0-9]+(?:\.[0-9]+)?)', re.IGNORECASE)


#: A longer result is a costly request. A shorter one is read along with its job.
SMALL_RESULT_BYTES = 2**20
MOMENT_SECONDS = 0.25


class Seen(NamedTuple):
    """`result` is None if there is none, or if it is large."""

    job: Job
    result: bytes | None


def _read(store: Store, owner: str, job_id: str) -> Seen:
    job = store.get(owner, job_id)
    small = job.status == "succeeded" and store.result_bytes(job) <= SMALL_RESULT_BYTES
    return Seen(job, store.result(job) if small else None)


def _deadline(request: Request, prefer: Prefer) -> float:
    wish = _WAIT.search(",".join(prefer or ()))
    return time.monotonic() + (
        min(float(wish[1]), store_of(request).settings.max_wait_seconds) if wish else 0
    )


async def _read_by(deadline: float, request: Request, owner: str, job_id: str) -> Seen:
    """The job once it has ended, or as it is at the deadline."""
    store, changes = store_of(request), changes_of(request)
    with changes.watch(job_id, end_only=True) as event:
        while True:
            seen = await run_in_threadpool(_read, store, owner, job_id)
            left = deadline - time.monotonic()
            if seen.job.finished or left <= 0 or changes.closing:
                return seen
            if not await changed(event, left) and await request.is_disconnected():
                return seen


async def _accept(deadline: float, request: Request, owner: str, idempotency_key: str | None) -> str:
    """Queue the job, and give it a moment to end: a small one then has to be read only once."""
    body = await bodies.read(request)
    new = await pool_of(request).run(request, owner, submission.prepare, owner, body, idempotency_key)
    if isinstance(new, str):
        return new
    with changes_of(request).watch(new["id"], end_only=True) as event:
        job_id = await run_in_threadpool(store_of(request).submit_packed, new)
        if (left := deadline - time.monotonic()) > 0:
            await changed(event, min(left, MOMENT_SECONDS))
    return job_id


def _as_seen(seen: Seen) -> Response:
    return Response(b"".join(job_chunks(seen.job, seen.result)), media_type="application/json")


async def _with_result(request: Request, seen: Seen) -> Response:
    if seen.job.status == "succeeded" and seen.result is None:
        return await pool_of(request).run(request, seen.job.owner, answers.job_with_result, seen.job)
    return _as_seen(seen)


@router.post(
    "",
    status_code=202,
    response_model=JobWithResult,
    responses={200: {"model": JobWithResult, "description": "The job ended within `Prefer: wait`."}},
    openapi_extra=openapi.json_body(bodies.JobSpec, openapi.JOB_EXAMPLES),
)
async def submit_job(
    request: Request,
    owner: Writer,
    prefer: Prefer = None,
    idempotency_key: Annotated[str | None, Header(description="A retry returns the first job.")] = None,
) -> Response:
    """Queue a fit. Once this answers, the job will end in exactly one final state."""
    check_disk(request)
    deadline = _deadline(request, prefer)
    job_id = await _accept(deadline, request, owner, idempotency_key)
    seen = await _read_by(deadline, request, owner, job_id)
    try:
        reply = await _with_result(request, seen)
        reply.status_code = 200 if seen.job.finished and prefer else 202
    except LimitError:  # the job is accepted all the same, and its result can be fetched later
        reply = _as_seen(seen)
        reply.status_code = 202
    reply.headers["Location"] = f"{router.prefix}/{job_id}"
    return reply


@router.get("", response_model=Page[Job])
def list_jobs(
    request: Request,
    owner: Reader,
    status: Status | None = None,
    name: Annotated[str | None, Query(description="The whole name.")] = None,
    search: Annotated[str, Query(description="A part of the name, in any letter case.")] = "",
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Response:
    """The caller's jobs, newest first, without their results."""
    return page_reply(*store_of(request).page(owner, status, name, limit, cursor, search))


@router.get("/{id}", response_model=JobWithResult)
async def get_job(request: Request, owner: Reader, id: JobId, prefer: Prefer = None) -> Response:
    return await _with_result(request, await _read_by(_deadline(request, prefer), request, owner, id))


@router.post("/{id}/cancel", response_model=JobWithResult)
async def cancel_job(request: Request, owner: Writer, id: JobId) -> Response:
    """End a queued or running job. One that has already ended stays as it is."""
    await run_in_threadpool(store_of(request).cancel, owner, id)
    return await get_job(request, owner, id)


@router.delete("/{id}", status_code=204)
async def delete_job(request: Request, owner: Writer, id: JobId) -> None:
    """Stop the job, and remove it with its data, progress and result. Safe to repeat.

    409 while it is the current job of a named model.
    """
    await run_in_threadpool(store_of(request).delete, owner, id)
    page_files_of(request).drop(owner, id)
