"""A worker's hold on one job. Every write carries its token, so a replaced worker changes nothing."""

import secrets
from pathlib import Path
from typing import Any, Self

from pydantic_core import from_json

import emcore
from worker.jobs import broker
from worker.jobs.connection import encoded
from worker.jobs.records import FORMAT_VERSION, Failure, Lane, Summary
from worker.jobs.store import Store, digest

#: A checkpoint continues to the same result only under the very code that wrote it.
ENGINE = digest(b"".join(path.read_bytes() for path in sorted(Path(emcore.__file__).parent.rglob("*.py"))))


class Lease:
    def __init__(self, store: Store, job_id: str, token: str, fields: dict[bytes, bytes]) -> None:
        def value(name: bytes, default: Any = None) -> Any:
            return from_json(fields[name]) if name in fields else default

        self._store = store
        self._token = token
        self._inline_data = fields.get(b"data", b"")
        self._dataset: str | None = value(b"dataset")
        self.job_id = job_id
        self.lane: Lane = value(b"lane")
        self.attempt: int = value(b"attempts")
        self.options: dict[str, Any] = value(b"options")
        self.timeout_seconds: float | None = value(b"timeout_seconds")
        self.spent_seconds: float = value(b"spent_seconds", 0.0)
        self.checkpoint = fields.get(b"checkpoint")
        self.checkpoint_at: int = value(b"checkpoint_at", 0)
        self.recorded: int = value(b"recorded", 0)

    @classmethod
    def claim(cls, store: Store, job_id: str) -> Self | None:
        """The lease of a queued job, or None if the job is running, finished or gone."""
        token = secrets.token_hex(12)
        lease_ms = round(store.settings.lease_seconds * 1000)
        flat = store.step(
            "claim", id=job_id, token=token, lease_ms=lease_ms, version=FORMAT_VERSION, engine=ENGINE
        )
        return cls(store, job_id, token, dict(zip(flat[::2], flat[1::2], strict=True))) if flat else None

    def data(self) -> Any:
        return self._store.datasets.table(self._dataset) if self._dataset else from_json(self._inline_data)

    def _write(self, step: str, **arguments: Any) -> Any:
        return self._store.step(step, id=self.job_id, token=self._token, engine=ENGINE, **arguments)

    def renew(self, report: dict[str, Any]) -> int | None:
        """How many short jobs are waiting, or None if the job is no longer ours."""
        return self._write("renew", lease_ms=round(self._store.settings.lease_seconds * 1000), **report)

    def release(self, lane: Lane, report: dict[str, Any]) -> bool:
        if reply := self._write("release", lane=lane, **report):
            broker.send(self._store.celery, broker.ticket_from(reply))
        return bool(reply)

    def succeed(self, result: dict[str, Any], report: dict[str, Any]) -> bool:
        summary = Summary(
            converged=result["converged"],
            log_likelihood=result["log_likelihood"],
            components=result["model"]["components"],
            warnings=[warning["code"] for warning in result["warnings"]],
        )
        return bool(self._write("finish", result=encoded(result), summary=encoded(summary), **report))

    def fail(self, failure: Failure, report: dict[str, Any]) -> bool:
        return bool(self._write("finish", error=encoded(failure), **report))
