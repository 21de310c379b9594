"""Submit, read, list, cancel and delete jobs."""

import re
import time
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from service import bodies, openapi, submission
from service.auth import Reader, Writer
from service.changes import changed
from service.dependencies import JobId, changes_of, store_of
from service.replies import Page, json_reply, page_reply
from worker.jobs.records import Job, JobWithResult, Status

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

Prefer = Annotated[
    list[str] | None, Header(description="`wait=N` holds the reply for up to N seconds, until the job ends.")
]
_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?([0-9]+(?:\.[0-9]+)?)', re.IGNORECASE)


async def _job_after_waiting(request: Request, owner: str, job_id: str, prefer: Prefer) -> JobWithResult:
    store, changes = store_of(request), changes_of(request)
    wish = _WAIT.search(",".join(prefer or ()))
    deadline = time.monotonic() + (min(float(wish[1]), store.settings.max_wait_seconds) if wish else 0)
    with changes.watch(job_id, end_only=True) as event:
        while True:
            job = await run_in_threadpool(store.get, owner, job_id, JobWithResult)
            left = deadline - time.monotonic()
            if job.finished or left <= 0 or changes.closing:
                return job
            if not await changed(event, left) and await request.is_disconnected():
                return job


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
    body = await bodies.read(request)
    job_id = await run_in_threadpool(submission.submit, store_of(request), owner, body, idempotency_key)
    job = await _job_after_waiting(request, owner, job_id, prefer)
    status = 200 if job.finished and prefer else 202
    return json_reply(job, status, {"Location": f"{router.prefix}/{job_id}"})


@router.get("", response_model=Page[Job])
def list_jobs(
    request: Request,
    owner: Reader,
    status: Status | None = None,
    name: Annotated[str | None, Query(description="The whole name.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: Annotated[int | None, Query(ge=0, le=2**53, description="An earlier page's `next`.")] = None,
) -> Response:
    """The caller's jobs, newest first, without their results."""
    return page_reply(*store_of(request).page(owner, status, name, limit, cursor))


@router.get("/{id}", response_model=JobWithResult)
async def get_job(request: Request, owner: Reader, id: JobId, prefer: Prefer = None) -> Response:
    return json_reply(await _job_after_waiting(request, owner, id, prefer))


@router.post("/{id}/cancel", response_model=JobWithResult)
def cancel_job(request: Request, owner: Writer, id: JobId) -> Response:
    """End a queued or running job. One that has already ended stays as it is."""
    store = store_of(request)
    store.cancel(owner, id)
    return json_reply(store.get(owner, id, JobWithResult))


@router.delete("/{id}", status_code=204)
def delete_job(request: Request, owner: Writer, id: JobId) -> None:
    """Stop the job, and remove it with its data, progress and result. Safe to repeat."""
    store_of(request).delete(owner, id)
