"""Requests that ride out a restart, an outage or a full queue. Each must be safe to repeat."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import IO, Any

import httpx
import pydantic_core

from emcore.errors import FitError, InputError

#: A service that has never answered is more likely a wrong address than a restart.
FIRST_CONTACT_SECONDS = 5
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 2.0
PASSING = (429, 502, 503, 504)


class Refused(InputError):
    """The service answered with a 4xx `status`. `pointer` is the place in the body, if it names one."""

    status = 422


class NotFound(Refused):
    """There is no such job, dataset or model for this key."""


class Unavailable(FitError):
    """The service could not be reached, or could not answer, for as long as the client would wait."""


class Connection:
    def __init__(self, url: str, key: str | None, patience: float, on_retry: Callable[[], object] | None):
        self.url = url if "://" in url else f"http://{url}"
        self._patience, self._on_retry = patience, on_retry
        self._has_answered = False
        if key and not (key.strip().isascii() and key.strip().isprintable()):
            raise InputError("The key has characters that no API key has.")
        headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
        try:
            self._http = httpx.Client(
                base_url=self.url, headers=headers, timeout=httpx.Timeout(630, connect=10)
            )
        except httpx.InvalidURL as error:
            raise InputError(f"{url!r} is not the URL of a service: {error}") from None

    def close(self) -> None:
        self._http.close()

    def call(self, method: str, path: str, body: dict[str, Any] | None = None, **request: Any) -> Any:
        """The reply's JSON, or None if it has no content. `body` is sent as JSON."""
        if body is not None:
            request["content"] = _encoded(body)
            request["headers"] = {"Content-Type": "application/json", **request.get("headers", {})}
        reply = self._answer(method, path, **request)
        return None if reply.status_code == 204 else _json(reply)

    def try_once(self, method: str, path: str) -> None:
        with suppress(httpx.HTTPError):
            self._http.request(method, path, timeout=5)

    def download(self, path: str, **params: Any) -> Iterator[bytes]:
        with closing(self._answer("GET", path, stream=True, params=params)) as reply, self._reaching():
            yield from reply.iter_bytes()

    def _answer(
        self, method: str, path: str, file: IO[bytes] | None = None, stream: bool = False, **request: Any
    ) -> httpx.Response:
        pause, first_failure = FIRST_PAUSE, None
        while True:
            patience, asked = self._patience, 0.0
            if file:
                file.seek(0)
                request["content"] = file
            try:
                with self._reaching():
                    reply = self._http.send(self._http.build_request(method, path, **request), stream=stream)
                    self._has_answered = True
                    if reply.is_success:
                        return reply
                    reply.read()
            except Unavailable as error:
                failure: Exception = error
                if not self._has_answered and isinstance(error.__cause__, httpx.ConnectError):
                    patience = min(patience, FIRST_CONTACT_SECONDS)
                elif isinstance(error.__cause__, httpx.UnsupportedProtocol):
                    raise
            else:
                failure = _problem(reply)
                if reply.status_code not in PASSING:
                    raise failure
                asked = float(wait) if (wait := reply.headers.get("retry-after", "")).isdecimal() else 0.0
            first_failure = first_failure or time.monotonic()
            if (left := first_failure + patience - time.monotonic()) <= 0:
                raise failure
            if self._on_retry:
                self._on_retry()
            time.sleep(min(max(pause, asked), left))
            pause = min(2 * pause, LONGEST_PAUSE)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            raise Unavailable(f"Cannot reach a service at {self.url}: {error}") from error


def _encoded(body: dict[str, Any]) -> bytes:
    """`data` may be large and is plain already, so it takes an encoder that is five times as fast."""
    fields = []
    for name, value in body.items():
        try:
            text = (
                pydantic_core.to_json(value) if name == "data" else json.dumps(value, default=_plain).encode()
            )
        except pydantic_core.PydanticSerializationError as error:
            raise InputError(f"The data cannot be sent to a service: {error}", "data") from None
        fields.append(b"%s:%s" % (json.dumps(name).encode(), text))
    return b"{%s}" % b",".join(fields)


def _plain(value: Any) -> Any:
    """What the engine takes in a spec, and JSON does not."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):  # NumPy and pandas
        return value.tolist()
    if hasattr(value, "model_dump"):
        return value.model_dump(exclude_unset=True)
    raise InputError(f"A {type(value).__name__} cannot be sent to a service.")


def _json(reply: httpx.Response) -> Any:
    try:
        return pydantic_core.from_json(reply.content)
    except ValueError:
        raise _foreign(reply) from None


def _foreign(reply: httpx.Response) -> Unavailable:
    return Unavailable(f"{reply.url} answered {reply.status_code}, but not as emservice does.")


def _problem(reply: httpx.Response) -> Exception:
    if reply.headers.get("content-type") != "application/problem+json":
        return _foreign(reply)
    problem = _json(reply)
    if reply.is_server_error:
        return Unavailable(problem["detail"])
    refusal = (NotFound if reply.status_code == 404 else Refused)(problem["detail"])
    refusal.status = reply.status_code
    refusal.pointer = next((fault["pointer"] for fault in problem.get("errors", ())), "")
    return refusal
