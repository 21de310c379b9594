"""Routes that only the pages call. They are no part of the API, and change with the pages."""

from fastapi import APIRouter, HTTPException, Request, Response

from emcore.spec import validated
from service import auth
from service.auth import Credentials, Reader, Writer
from service.bodies import Data
from service.dashboard import preview, recent
from service.dependencies import JobId, check_disk, pool_of, store_of
from service.replies import json_reply

router = APIRouter(prefix="/v1/dashboard", include_in_schema=False)


@router.get("/access")
async def get_access(request: Request, owner: Reader, credentials: Credentials) -> dict[str, bool]:
    access = {"may_write": True, "has_sources": bool(store_of(request).settings.sources_url)}
    try:
        await auth.writer(request, credentials)
    except HTTPException:
        access["may_write"] = False
    return access


@router.get("/preview")
async def get_preview(
    request: Request, owner: Reader, dataset: str | None = None, path: str | None = None
) -> Response:
    data = validated(Data, {"dataset": dataset, "path": path})
    return json_reply(await pool_of(request).run(request, owner, preview.preview, owner, data))


@router.post("/jobs/{id}/data")
async def reuse_data(request: Request, owner: Writer, id: JobId) -> Response:
    check_disk(request)
    return json_reply(await pool_of(request).run(request, owner, preview.data_again, owner, id))


@router.get("/jobs/{id}/recent")
async def get_recent(request: Request, owner: Reader, id: JobId, series: str | None = None) -> Response:
    return json_reply(await pool_of(request).run(request, owner, recent.recent, owner, id, series))
