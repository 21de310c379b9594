"""Every error as an RFC 9457 problem document."""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus

import redis
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from emcore.errors import FitError, InputError
from worker.jobs.errors import OUTAGE, Conflict, LimitError, NotFound

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
MAX_LISTED = 20
RETRY_SOON = {"Retry-After": "2"}


class Fault(BaseModel):
    pointer: str = Field(description="A JSON pointer into the body; empty for the request as a whole.")
    detail: str


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[Fault]


class InputErrors(Exception):
    """Several things wrong with one body."""

    def __init__(self, errors: Sequence[InputError]) -> None:
        self.errors = errors


def problem(
    status: int, detail: str, faults: Sequence[Fault] = (), headers: Mapping[str, str] | None = None
) -> Response:
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, errors=list(faults))
    return Response(body.model_dump_json(), status, headers, MEDIA_TYPE)


def _invalid(faults: Sequence[Fault]) -> Response:
    first = faults[0]
    return problem(422, f"{first.pointer}: {first.detail}" if first.pointer else first.detail, faults)


async def _respond(request: Request, error: Exception) -> Response:
    match error:
        case InputError():
            return _invalid([Fault(pointer=error.pointer, detail=str(error))])
        case InputErrors():
            return _invalid(
                [Fault(pointer=one.pointer, detail=str(one)) for one in error.errors[:MAX_LISTED]]
            )
        case FitError():
            return _invalid([Fault(pointer="", detail=str(error))])
        case RequestValidationError():
            details = [
                f"The {one['loc'][0]} parameter {one['loc'][1]!r}: {one['msg']}." for one in error.errors()
            ]
            return _invalid([Fault(pointer="", detail=detail) for detail in details])
        case LimitError():
            faults = [Fault(pointer=error.pointer, detail=str(error))]
            return problem(error.status, str(error), faults, RETRY_SOON if error.status == 429 else None)
        case NotFound():
            return problem(404, str(error))
        case Conflict():
            return problem(409, str(error))
        case HTTPException():
            return problem(error.status_code, error.detail, headers=error.headers)
        case ClientDisconnect():
            return problem(400, "The connection closed before the whole body had arrived.")
        case redis.RedisError():
            return _redis_problem(error)
    return problem(500, "The service hit a bug. Its log has the details.")


def _redis_problem(error: redis.RedisError) -> Response:
    if isinstance(error, redis.OutOfMemoryError) or "OOM " in str(error):  # Redis 6 wraps a script's errors
        detail = "Redis is full, so no new work is accepted. Delete jobs or datasets, or raise its maxmemory."
        return problem(503, detail, headers={"Retry-After": "30"})
    if not isinstance(error, OUTAGE):
        log.error("Redis refused a command: %s", error)
    return problem(
        503, "Redis is unavailable. Accepted jobs are kept; try again shortly.", headers=RETRY_SOON
    )


def install(app: FastAPI) -> None:
    for kind in (
        *(InputError, InputErrors, FitError, RequestValidationError, LimitError, NotFound, Conflict),
        *(HTTPException, ClientDisconnect, redis.RedisError, Exception),
    ):
        app.add_exception_handler(kind, _respond)
