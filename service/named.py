"""The work of the routes under a model's name. Like `answers`, it runs in a process of the pool."""

from collections.abc import Callable
from itertools import chain
from typing import Any, TypeVar

from service import answers
from service.pool.child import Reply
from service.workspace import Workspace
from worker.jobs.connection import encoded
from worker.jobs.errors import NotFound

JOB_HEADER = "Emservice-Job"

Value = TypeVar("Value")


def with_current_job(workspace: Workspace, owner: str, name: str, work: Callable[[str], Value]) -> Value:
    """`work` of the job that the name points at. If it moves on and that job is deleted, of the next."""
    job_id = workspace.store.models.current_job(owner, name)
    while True:
        try:
            return work(job_id)
        except NotFound:
            gone, job_id = job_id, workspace.store.models.current_job(owner, name)
            if job_id == gone:
                raise


def predict(workspace: Workspace, owner: str, name: str, body: bytes, format: str) -> Reply:
    return _answer(workspace, owner, name, answers.predict, body, format)


def evaluate(workspace: Workspace, owner: str, name: str, body: bytes) -> Reply:
    return _answer(workspace, owner, name, answers.evaluate, body)


def forecast(workspace: Workspace, owner: str, name: str, body: bytes) -> Reply:
    return _answer(workspace, owner, name, answers.forecast, body)


def _answer(
    workspace: Workspace, owner: str, name: str, work: Callable[..., Reply], *arguments: Any
) -> Reply:
    """The reply of one of the `answers`, which names its job in a header and, if it is JSON, in `job`."""

    def of(job_id: str) -> Reply:
        chunks, media_type, headers = work(workspace, owner, job_id, *arguments)
        if media_type == "application/json":
            rest = iter(chunks)
            chunks = chain([b'{"job":', encoded(job_id), b",", next(rest).removeprefix(b"{")], rest)
        return Reply(chunks, media_type, {**(headers or {}), JOB_HEADER: job_id})

    return with_current_job(workspace, owner, name, of)
