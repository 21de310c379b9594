"""The API reference. It loads nothing from another host, as the dashboard keeps a key on this origin."""

from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import FileResponse, HTMLResponse

router = APIRouter(include_in_schema=False)

SWAGGER_UI = Path(str(files("fastapi_offline") / "static"))
MEDIA_TYPES = {"swagger-ui-bundle.js": "text/javascript", "swagger-ui.css": "text/css"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; "
    "style-src 'self' 'unsafe-inline'; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
# Every address is relative, so the page works under any prefix.
PAGE = """<!doctype html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <meta name="viewport" content="width=device-width, initial-scale=1">
  <title>emservice API</title>
  <link rel="icon" href="static/icon.svg">
  <link rel="stylesheet" href="docs/swagger-ui.css">
</head>
<body>
  <div id="swagger-ui"></div>
  <script src="docs/swagger-ui-bundle.js"></script>
  <script src="docs/start.js"></script>
</body>
</html>
"""
START = (
    'SwaggerUIBundle({url: "openapi.json", dom_id: "#swagger-ui", deepLinking: true, validatorUrl: null});'
)


@router.get("/docs")
async def reference() -> Response:
    return HTMLResponse(PAGE, headers=HEADERS)


@router.get("/docs/{name}")
async def reference_file(name: str) -> Response:
    if name == "start.js":
        return Response(START, headers=HEADERS, media_type="text/javascript")
    if name not in MEDIA_TYPES:
        raise HTTPException(404, "The API reference has no such file.")
    return FileResponse(SWAGGER_UI / name, headers=HEADERS, media_type=MEDIA_TYPES[name])
