"""What the work of a costly request has to hand, in a process of the pool."""

from typing import NamedTuple

from pydantic_core import from_json

import emcore
from service.scoring import Scorer
from worker.jobs.cache import Cache
from worker.jobs.errors import Conflict
from worker.jobs.records import Job
from worker.jobs.settings import Settings
from worker.jobs.store import Store

#: A fit in memory, with its kernels' working arrays, is taken to be this many times its JSON.
FIT_SIZE_FACTOR = 6


class Fitted(NamedTuple):
    """A job that succeeded. Its training data, where that is needed, is `store.data(job)`."""

    job: Job
    fit: "emcore.Fit"


class Workspace:
    def __init__(self, settings: Settings) -> None:
        self.store = Store(settings)
        #: For jobs whose predictions come in pieces. Making one may take a pass over the data.
        self.scorers: Cache[Scorer | None] = Cache(settings.cache_bytes)
        self._fits: Cache[emcore.Fit] = Cache(settings.cache_bytes)

    def succeeded_job(self, owner: str, job_id: str) -> Job:
        """The owner's job, which must have a result."""
        job = self.store.get(owner, job_id)
        if job.status != "succeeded":
            reason = f": {job.error.message}" if job.error else "."
            raise Conflict(f"The job has no result, as its status is {job.status}{reason}")
        return job

    def fitted(self, owner: str, job_id: str) -> Fitted:
        job = self.succeeded_job(owner, job_id)

        def load() -> tuple["emcore.Fit", int]:
            result = self.store.result(job)
            return emcore.Fit.from_dict(from_json(result)), FIT_SIZE_FACTOR * len(result)

        return Fitted(job, self._fits.get(job.id, load))
