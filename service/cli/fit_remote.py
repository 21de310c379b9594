"""A fit on a service, over its HTTP API."""

import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import httpx

from emcore.errors import FitError, InputError
from service.cli.fit_progress import Progress

PATIENCE_SECONDS = 120  # a job outlives a restart of the service, so the command does too
ENDED = ("succeeded", "failed", "canceled")


class RemoteFit:
    def __init__(self, url: str, key: str | None, progress: Progress) -> None:
        self.url, self.progress = url if "://" in url else f"http://{url}", progress
        if key and not (key.isascii() and key.isprintable()):
            raise InputError("--key has characters that no API key has.")
        headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
        with self._reaching():
            self.client = httpx.Client(
                base_url=self.url, headers=headers, timeout=httpx.Timeout(300, connect=10)
            )
        self.job: dict[str, Any] = {}

    def load(self, file: Path, **how: Any) -> tuple[int, int]:
        """Uploads the file, and returns its rows and columns."""
        self.name = file.name.encode(errors="replace").decode()
        query = {"name": self.name} | {name: value for name, value in how.items() if value is not None}
        with file.open("rb") as source, self._reaching():
            body = source if source.seekable() else source.read()
            headers = {"Content-Type": "application/octet-stream"}
            self.dataset = _answer(
                self.client.post("/v1/datasets", content=body, params=query, headers=headers)
            )
        self.reading = self.dataset.get("reading")
        return self.dataset["rows"], len(self.dataset["columns"])

    def fit(self, spec: dict[str, Any]) -> dict[str, Any]:
        body = {"name": self.name, **spec, "data": {"dataset": self.dataset["id"]}}
        self.job = self._patiently(
            "POST", "/v1/jobs", json=body, headers={"Idempotency-Key": uuid.uuid4().hex}
        )
        self.path = f"/v1/jobs/{self.job['id']}"
        self.progress.stage(f"Job {self.job['id']} is waiting for a worker")
        while self.job["status"] not in ENDED:
            self.job = self._patiently("GET", self.path, headers={"Prefer": "wait=1"})
            if self.job.get("progress"):
                self.progress.step = SimpleNamespace(**self.job["progress"])
        if self.job["status"] == "canceled":
            raise FitError(f"Job {self.job['id']} was canceled on the service.")
        if self.job["status"] == "failed":
            raise FitError(f"Job {self.job['id']} failed: {self.job['error']['message']}")
        return self.job.get("result") or self._patiently("GET", f"{self.path}/result")

    def predictions(self, format: str) -> Iterator[bytes]:
        return self._download("predictions", format)

    def plot(self, format: str) -> Iterator[bytes]:
        return self._download("plot", format)

    def close(self) -> None:
        """Cancels a job that nobody waits for any more, and removes an upload that led to no job."""
        with closing(self.client), suppress(httpx.HTTPError):
            if self.job and self.job["status"] not in ENDED:
                self.client.post(f"{self.path}/cancel", timeout=5)
            elif not self.job and hasattr(self, "dataset"):
                self.client.delete(f"/v1/datasets/{self.dataset['id']}", timeout=5)

    def _download(self, what: str, format: str) -> Iterator[bytes]:
        with (
            self._reaching(),
            self.client.stream("GET", f"{self.path}/{what}", params={"format": format}) as reply,
        ):
            if not reply.is_success:
                reply.read()
                _answer(reply)
            yield from reply.iter_bytes()

    def _patiently(self, method: str, path: str, **request: Any) -> Any:
        """For requests that are safe to repeat."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                reply = self.client.request(method, path, **request)
                if reply.status_code not in (502, 503, 504):
                    return _answer(reply)
            self.progress.stage("Waiting for the service to come back")
            time.sleep(1)
        where = f" Job {self.job['id']} may still finish there." if self.job else ""
        raise FitError(f"The service at {self.url} stopped answering.{where}")

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise FitError(f"Cannot reach a service at {self.url}: {error}") from None


def _answer(reply: httpx.Response) -> Any:
    """The reply's JSON, or its problem as an error."""
    try:
        body = reply.json()
    except ValueError:
        raise FitError(f"{reply.url} answered {reply.status_code}, but not as emservice does.") from None
    if reply.is_success:
        return body
    if reply.status_code == 401:
        raise InputError("The service needs a valid API key: give --key or set EMSERVICE_API_KEY.")
    detail = body.get("detail") if isinstance(body, dict) else None
    raise (InputError if reply.status_code < 500 else FitError)(str(detail or f"HTTP {reply.status_code}"))
