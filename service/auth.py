"""Who may call: the holder of a key or, where there are no keys, programs and pages on this machine."""

import hashlib
import hmac
import ipaddress
import re
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from service.errors import problem
from worker.jobs.errors import StartupError
from worker.jobs.settings import DEFAULT_OWNER, ApiKey, Settings

_bearer = HTTPBearer(auto_error=False, description="A secret from EMSERVICE_API_KEYS, if that is set.")
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]


def _key(request: Request, credentials: Credentials) -> ApiKey | None:
    """The caller's key, or None if the service has no keys."""
    keys: list[ApiKey] = request.app.state.store.settings.api_keys
    if not keys:
        return None
    # Hashes have one length, and every key is compared, so the time taken says nothing of a secret.
    offered = _hashed(credentials.credentials if credentials else "")
    matches = [key for key in keys if hmac.compare_digest(offered, _hashed(key.secret.get_secret_value()))]
    if not matches:
        detail = "Send a valid key, as `Authorization: Bearer SECRET`."
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    return matches[0]


def _hashed(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()


async def reader(request: Request, credentials: Credentials) -> str:
    key = _key(request, credentials)
    return key.owner if key else DEFAULT_OWNER


async def writer(request: Request, credentials: Credentials) -> str:
    key = _key(request, credentials)
    if key and key.read_only:
        raise HTTPException(403, "This key is read-only.")
    return key.owner if key else DEFAULT_OWNER


#: The owner whose records the caller may read, and may change.
Reader = Annotated[str, Depends(reader)]
Writer = Annotated[str, Depends(writer)]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_exposure(settings: Settings, host: str) -> None:
    """Refuse to let other machines, or every web page, reach a service that has no keys."""
    advice = "Set EMSERVICE_API_KEYS, for example to the output of `openssl rand -hex 24`."
    if not settings.api_keys and not is_loopback(host):
        raise StartupError(f"Without keys the service listens on loopback only, not on {host!r}. {advice}")
    if not settings.api_keys and "*" in settings.cors_origins:
        raise StartupError(f"Without keys EMSERVICE_CORS_ORIGINS must name each origin, not '*'. {advice}")


class LocalOnly:
    """Without keys, keep out other sites' pages: by `Origin`, and by `Host` for a rebound DNS name."""

    def __init__(self, app: ASGIApp, origins: list[str]) -> None:
        self._app = app
        self._origins = origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        await (problem(403, refusal) if refusal else self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> str | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if not is_loopback(re.sub(r":\d+$", "", host)):
            return "Without EMSERVICE_API_KEYS, the service answers only as localhost or a loopback address."
        if origin is not None and origin not in (f"http://{host}", *self._origins):
            return "Pages of this origin may not call the service. List it in EMSERVICE_CORS_ORIGINS."
        return None
