"""The page, its scripts and its style. They hold no data, so they need no key."""

from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

from emcore.model.catalogue import Catalogue, catalogue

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


@router.get("/static/catalogue.json")
async def get_catalogue() -> Catalogue:
    """The families, their fields, and the other choices of a model."""
    return catalogue()


@router.get("/static/{name}")
async def static(name: str) -> FileResponse:
    if name not in FILES:
        raise HTTPException(404, "The dashboard has no such file.")
    return FileResponse(FILES[name], headers=HEADERS, media_type=MEDIA_TYPES[FILES[name].suffix])
