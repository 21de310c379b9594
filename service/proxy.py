"""Serving under `EMSERVICE_ROOT_PATH`, behind a proxy that may or may not strip that prefix."""

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class UnderRootPath:
    """Adds the prefix where it is absent: to a request's path, and to the path in a reply's `Location`."""

    def __init__(self, app: ASGIApp, root_path: str) -> None:
        self._app = app
        self._root = root_path

    def _rooted(self, path: str) -> str:
        return path if f"{path}/".startswith(f"{self._root}/") else self._root + path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_rooted(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if headers.get("location", "").startswith("/"):
                    headers["location"] = self._rooted(headers["location"])
            await send(message)

        if scope["type"] == "http":
            scope["root_path"], scope["path"] = self._root, self._rooted(scope["path"])
        await self._app(scope, receive, send_rooted)
