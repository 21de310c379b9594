"""What routes share: the store, and the caller's job with its fit."""

from typing import Annotated, NamedTuple

from fastapi import Path, Request
from pydantic_core import from_json

import emcore
from service.changes import Changes
from worker.jobs.cache import Cache
from worker.jobs.errors import Conflict
from worker.jobs.records import Job
from worker.jobs.store import Store

JobId = Annotated[str, Path(description="The job's `id`.")]

#: A fit in memory, with its kernels' working arrays, is taken to be this many times its JSON.
FIT_SIZE_FACTOR = 10


def store_of(request: Request) -> Store:
    return request.app.state.store


def changes_of(request: Request) -> Changes:
    return request.app.state.changes


def succeeded_job(store: Store, owner: str, job_id: str) -> Job:
    """The owner's job, which must have a result."""
    job = store.get(owner, job_id, Job)
    if job.status != "succeeded":
        reason = f": {job.error.message}" if job.error else "."
        raise Conflict(f"The job has no result, as its status is {job.status}{reason}")
    return job


class Fitted(NamedTuple):
    """A job that succeeded. Its training data, where that is needed, is `store.data(job)`."""

    job: Job
    fit: "emcore.Fit"


def fitted(request: Request, owner: str, job_id: str) -> Fitted:
    """Blocks on Redis, so call it from a thread, as in a route that is a plain `def`."""
    store = store_of(request)
    job = succeeded_job(store, owner, job_id)

    def load() -> tuple["emcore.Fit", int]:
        result = store.result(job)
        return emcore.Fit.from_dict(from_json(result)), FIT_SIZE_FACTOR * len(result)

    fits: Cache[emcore.Fit] = request.app.state.fits
    return Fitted(job, fits.get(job.id, load))
