"""Jobs and named models on a service."""

import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import emcore
from emcore.errors import FitError, InputError
from emservice.connection import Connection
from emservice.data import new_rows

WAIT_SECONDS = 20  # of one held request; proxies close idle ones after 30 or 60
FOLLOW_SECONDS = 0.25


def path_of(kind: str, name: str) -> str:
    """Dots are encoded too, so that a name such as `..` stays a name."""
    if not name:
        raise InputError("The name or id is empty.")
    return f"/v1/{kind}/{quote(name, safe='').replace('.', '%2E')}"


class _Scorer:
    """Each method takes data in any form that `Client.submit` does, and returns the service's JSON."""

    def __init__(self, connection: Connection, path: str) -> None:
        self._connection, self._path = connection, path

    def predict(self, data: Any, state: Any = "new", fields: list[str] | None = None) -> dict[str, Any]:
        """With `fields`, such as `["component"]`, the service works out only those."""
        return self._post("predict", data, state=state, fields=fields)

    def evaluate(self, data: Any, state: Any = "new") -> dict[str, Any]:
        return self._post("evaluate", data, state=state)

    def forecast(
        self, steps: int, level: float = 0.9, state: Any = "end", series: Any = None, data: Any = None
    ) -> dict[str, Any]:
        return self._post("forecast", data, steps=steps, level=level, state=state, series=series)

    def delete(self) -> None:
        self._connection.call("DELETE", self._path)

    def _post(self, route: str, data: Any, **fields: Any) -> dict[str, Any]:
        body = fields if data is None else fields | {"data": new_rows(self._connection, data)}
        return self._connection.call("POST", f"{self._path}/{route}", body)


class Job(_Scorer):
    """`record` is the job as the service last showed it."""

    def __init__(self, connection: Connection, record: dict[str, Any]) -> None:
        super().__init__(connection, path_of("jobs", record["id"]))
        self.id: str = record["id"]
        self.record = record

    def __repr__(self) -> str:
        return f"<Job {self.id}: {self.status}>"

    @property
    def status(self) -> str:
        """As last seen. `poll` asks again."""
        return self.record["status"]

    @property
    def ended(self) -> bool:
        return self.record["finished_at"] is not None

    def poll(self, wait: float = 0) -> str:
        """The status now or, with `wait`, once the job has ended or so many seconds have passed."""
        if not self.ended:
            self.record = self._connection.call("GET", self._path, headers={"Prefer": f"wait={wait:.3f}"})
        return self.status

    def follow(self) -> Iterator[dict[str, Any]]:
        """Each iteration's log-likelihood, from the first, until the job ends."""
        after = "0"
        while True:
            page = self._connection.call("GET", f"{self._path}/progress", params={"after": after})
            yield from page["items"]
            after = page["next"]
            if self.ended and not page["items"]:
                return
            self.poll(FOLLOW_SECONDS)

    def result(self, timeout: float | None = None) -> "emcore.Fit":
        """Waits for the job. After `timeout` seconds this raises `TimeoutError`, and the job goes on."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not self.ended:
            self.poll(min(max(deadline - time.monotonic(), 0), WAIT_SECONDS))
            if not self.ended and time.monotonic() >= deadline:
                raise TimeoutError(f"Job {self.id} is still {self.status}.")
        if self.status == "canceled":
            raise FitError(f"Job {self.id} was canceled on the service.")
        if self.status == "failed":
            raise FitError(f"Job {self.id} failed: {self.record['error']['message']}")
        result = self.record.get("result") or self._connection.call("GET", f"{self._path}/result")
        return emcore.Fit.from_dict(result)

    def cancel(self) -> None:
        """A job that has ended stays as it is."""
        self.record = self._connection.call("POST", f"{self._path}/cancel")

    def abandon(self) -> None:
        """`cancel` for a program on its way out: it makes one brief try, and raises nothing."""
        if not self.ended:
            self._connection.try_once("POST", f"{self._path}/cancel")

    def predictions(self, format: str = "csv") -> Iterator[bytes]:
        """The predictions for the job's own data, as the pieces of a `csv` or `parquet` file."""
        return self._connection.download(f"{self._path}/predictions", format=format)

    def plot(self, format: str = "png") -> Iterator[bytes]:
        """The fit drawn over the job's own data, as the pieces of a `png`, `svg` or `pdf` file."""
        return self._connection.download(f"{self._path}/plot", format=format)


def job_by_id(connection: Connection, job_id: str) -> Job:
    return Job(connection, connection.call("GET", path_of("jobs", job_id)))


class Model(_Scorer):
    """A name. It holds nothing, so each call goes to the job that the name points at then."""

    def __init__(self, connection: Connection, name: str) -> None:
        super().__init__(connection, path_of("models", name))
        self.name = name

    def __repr__(self) -> str:
        return f"<Model {self.name!r}>"

    def job(self) -> Job:
        return job_by_id(self._connection, self._connection.call("GET", self._path)["job"])

    def history(self) -> list[str]:
        """The ids of the jobs that it pointed at before, the latest first."""
        return [earlier["job"] for earlier in self._connection.call("GET", self._path)["history"]]

    def promote(self, job: Job | str) -> None:
        """Point the name at a job that succeeded."""
        self._connection.call("PUT", self._path, {"job": job.id if isinstance(job, Job) else job})

    def rollback(self) -> None:
        """Point the name at the job before the current one. Doing it twice undoes it."""
        if not (history := self.history()):
            raise InputError(f"The model {self.name!r} has no earlier job.")
        self.promote(history[0])
