"""What routes share."""

from typing import TYPE_CHECKING, Annotated

from fastapi import Path, Query, Request

from service import disk
from service.changes import Changes
from worker.jobs.store import Store

if TYPE_CHECKING:
    from service.page_files import PageFiles
    from service.pool.scheduler import Pool

JobId = Annotated[str, Path(description="The job's `id`.")]
Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[int | None, Query(ge=0, le=2**53, description="An earlier page's `next`.")]


def store_of(request: Request) -> Store:
    return request.app.state.store


def changes_of(request: Request) -> Changes:
    return request.app.state.changes


def pool_of(request: Request) -> "Pool":
    return request.app.state.pool


def page_files_of(request: Request) -> "PageFiles":
    return request.app.state.page_files


def check_disk(request: Request) -> None:
    """Refuse new work that the private Redis would have no room to write down."""
    if full := disk.shortage(request.app.state.private_folder):
        raise full
