"""Serving under `EMSERVICE_ROOT_PATH`, behind a proxy that may or may not strip that prefix."""

from starlette.types import ASGIApp, Receive, Scope, Send


class UnderRootPath:
    """Gives every request the prefix, as its `root_path` and in its path, so that redirects keep it too."""

    def __init__(self, app: ASGIApp, root_path: str) -> None:
        self._app = app
        self._root = root_path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["root_path"] = self._root
            if not f"{scope['path']}/".startswith(f"{self._root}/"):
                scope["path"] = self._root + scope["path"]
        await self._app(scope, receive, send)
