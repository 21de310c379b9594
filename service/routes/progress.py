"""A job's log-likelihood while it runs: by polling, or as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Literal

import redis
from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import KEEPALIVE_COMMENT, EventSourceResponse, format_sse_event

from service.auth import Reader
from service.changes import Changes, changed
from service.dependencies import JobId, changes_of, store_of
from service.replies import Page, page_reply
from worker.jobs import progress
from worker.jobs.connection import encoded
from worker.jobs.errors import NotFound
from worker.jobs.records import ProgressItem
from worker.jobs.store import Store

router = APIRouter(prefix="/v1/jobs/{id}", tags=["progress"])

EVERYTHING = 2**53
EVENTS_AT_ONCE = 1000
#: A stream rests this long for each stream that is open, so that together they leave time for requests.
REST_SECONDS = 0.004

_EVENT_FIELDS = {
    "event": {"enum": ["progress", "status"]},
    "data": {"type": "string", "description": "The JSON of a `ProgressItem`, or of a `Job`."},
    "id": {"type": "string"},
}
_EVENTS = {"text/event-stream": {"schema": {"type": "object", "properties": _EVENT_FIELDS}}}


@router.get("/progress", response_model=Page[ProgressItem])
def get_progress(
    request: Request,
    owner: Reader,
    id: JobId,
    after: Annotated[int, Query(ge=0, le=EVERYTHING, description="An earlier reply's `next`.")] = 0,
    run: Annotated[
        int | Literal["best"] | None, Query(description="One run; `best` is the winner's.")
    ] = None,
    limit: Annotated[int, Query(ge=1, le=EVERYTHING)] = 20_000,
) -> Response:
    """The iterations so far. `next` is never null: pass it as `after` to get only newer ones."""
    store = store_of(request)
    job = store.get(owner, id)
    if run == "best":
        best = progress.best_run(progress.read(store, id, 0, EVERYTHING), job.summary)
        steps = [step for step in best if step.number > after][:limit]
    elif run is None:
        steps = progress.read(store, id, after, limit)
    else:
        steps = [step for step in progress.read(store, id, after, EVERYTHING) if step.run == run][:limit]
    return page_reply([step.item() for step in steps], steps[-1].number if steps else after)


@router.get("/events", response_class=Response, responses={200: {"content": _EVENTS}})
async def get_events(
    request: Request,
    owner: Reader,
    id: JobId,
    last_event_id: Annotated[int, Header(ge=0, le=EVERYTHING)] = 0,
) -> Response:
    """`progress` events carry an iteration, and `status` events the job. The stream ends with the job."""
    store = store_of(request)
    await run_in_threadpool(store.get, owner, id)
    events = _events(_Follower(store, owner, id, last_event_id), changes_of(request))
    return EventSourceResponse(events, headers={"Cache-Control": "no-cache", "X-Accel-Buffering": "no"})


class _Follower:
    """What one stream has sent, and so what is news to it."""

    def __init__(self, store: Store, owner: str, job_id: str, after: int) -> None:
        self.job_id = job_id
        self.behind = False
        self.ended = False
        self._store = store
        self._owner = owner
        self._after = after
        self._status: str | None = None

    def news(self) -> bytes:
        job = self._store.get(self._owner, self.job_id)  # first: a job that has ended adds no steps
        steps = progress.read(self._store, self.job_id, self._after, EVENTS_AT_ONCE)
        self.behind = len(steps) == EVENTS_AT_ONCE
        self.ended = job.finished and not self.behind
        events = []
        if job.status != self._status and not job.finished:
            self._status = job.status
            events.append(self._event("status", job))
        for step in steps:
            self._after = step.number
            events.append(self._event("progress", step.item()))
        if self.ended:
            events.append(self._event("status", job))
        return b"".join(events)

    def _event(self, kind: str, content: object) -> bytes:
        return format_sse_event(event=kind, data_str=encoded(content).decode(), id=str(self._after))


async def _events(follower: _Follower, changes: Changes) -> AsyncIterator[bytes]:
    with changes.watch(follower.job_id) as event:
        while not changes.closing:
            try:
                yield await run_in_threadpool(follower.news) or KEEPALIVE_COMMENT
            except NotFound:
                return
            except redis.RedisError:
                follower.behind = False
                yield KEEPALIVE_COMMENT
            if follower.ended:
                return
            if not follower.behind:
                await asyncio.sleep(REST_SECONDS * changes.watching)
                await changed(event)
