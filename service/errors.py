"""Every error as an RFC 9457 problem document."""

import errno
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
from service import disk
from worker.jobs.errors import OUTAGE, Conflict, LimitError, NotFound, StorageError, cannot_save, is_full
from worker.jobs.settings import Settings

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
MAX_LISTED = 20
RETRY_SOON = {"Retry-After": "2"}
RETRY_LATER = {"Retry-After": "30"}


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


class Refusal(Exception):
    """An error that a process of the pool has already made into its response."""

    def __init__(self, response: Response) -> None:
        super().__init__(response)
        self.response = response


def problem(
    status: int, detail: str, faults: Sequence[Fault] = (), headers: Mapping[str, str] | None = None
) -> Response:
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, errors=list(faults))
    return Response(body.model_dump_json(), status, headers, MEDIA_TYPE)


def _invalid(faults: Sequence[Fault]) -> Response:
    first = faults[0]
    return problem(422, f"{first.pointer}: {first.detail}" if first.pointer else first.detail, faults)


def response_to(error: Exception, settings: Settings) -> Response:
    match error:
        case Refusal():
            return error.response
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
            return problem(400, "The connection closed before the request was answered.")
        case redis.RedisError():
            return _redis_problem(error, settings)
        case disk.DiskFull() | StorageError():
            return problem(503, str(error), headers=RETRY_LATER)
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            detail = "The disk for the API's temporary files is full. Free some space on it, or set TMPDIR."
            return problem(503, detail, headers=RETRY_LATER)
        case MemoryError():
            return problem(422, "The request takes more memory than the machine has.")
    return problem(500, "The service hit a bug. Its log has the details.")


def _redis_problem(error: redis.RedisError, settings: Settings) -> Response:
    if is_full(error):
        detail = "Redis is full, so no new work is accepted. Delete jobs or datasets, or raise its maxmemory."
        return problem(503, detail, headers=RETRY_LATER)
    if cannot_save(error):
        detail = f"Redis cannot write to its disk, which may be full, so no new work is accepted: {error}"
        return problem(503, detail, headers=RETRY_LATER)
    if isinstance(error, redis.exceptions.NoPermissionError):
        return problem(503, f"Redis denies the service a right. {error}", headers=RETRY_LATER)
    if full := disk.shortage(disk.private_folder(settings), redis_is_down=True):
        return response_to(full, settings)
    if not isinstance(error, OUTAGE):
        log.error("Redis refused a command: %s", error)
    detail = "Redis is unavailable. Accepted jobs are kept; try again shortly."
    hint = "If it stays down, see its log: it exits when its disk is full."
    return problem(503, f"{detail} {hint}", headers=RETRY_SOON)


def install(app: FastAPI, settings: Settings) -> None:
    async def respond(request: Request, error: Exception) -> Response:
        return response_to(error, settings)

    # The server logs the errors that only `Exception` catches.
    for kind in (
        *(InputError, InputErrors, FitError, RequestValidationError, LimitError, NotFound, Conflict, Refusal),
        *(HTTPException, ClientDisconnect, redis.RedisError, disk.DiskFull, StorageError, Exception),
    ):
        app.add_exception_handler(kind, respond)
