"""The page, its scripts and its style. They hold no data, so they need no key."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import FileResponse

from service.dashboard.choices import choices
from service.replies import json_reply

router = APIRouter(include_in_schema=False)

FILES = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}
MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@router.get("/")
async def page() -> FileResponse:
    return await static("index.html")


@router.get("/static/choices.json")
def get_choices() -> Response:
    return json_reply(choices(), headers=HEADERS)


@router.get("/static/{name}")
async def static(name: str) -> FileResponse:
    if name not in FILES:
        raise HTTPException(404, "The dashboard has no such file.")
    return FileResponse(FILES[name], headers=HEADERS, media_type=MEDIA_TYPES[FILES[name].suffix])
