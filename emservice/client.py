"""`Client`: fits on a service, with the arguments of `emcore.fit`."""

import uuid
from collections.abc import Callable, Iterator
from typing import Any, Self

import emcore
from emservice.connection import Connection
from emservice.data import Dataset, stored, upload
from emservice.handles import Job, Model, job_by_id, path_of


class Client:
    """A service at `url`. Threads may share it.

    Through a restart, an outage or a full queue it tries a request again for `patience` seconds, and calls
    `on_retry` before each pause. No retry makes a second job.
    """

    def __init__(
        self,
        url: str,
        key: str | None = None,
        *,
        patience: float = 120,
        on_retry: Callable[[], object] | None = None,
    ) -> None:
        self._connection = Connection(url, key, patience, on_retry)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def fit(self, data: Any, model: Any, **options: Any) -> "emcore.Fit":
        """`submit`, and wait for the result. Ctrl-C cancels the job."""
        job = self.submit(data, model, **options)
        try:
            return job.result()
        except KeyboardInterrupt:
            job.abandon()
            raise

    def submit(self, data: Any, model: Any, *, idempotency_key: str | None = None, **options: Any) -> Job:
        """Queue a fit. `options` are the other fields of a job, such as `sequence`, `name` and `webhook`.

        `data` is a table as `emcore.fit` takes it, the path of a file, a `Dataset` or a `Source`.
        With an `idempotency_key` of your own, a program that is run again gets the job of its first run.
        """
        spec = options | {"model": model}
        body = spec | {"data": stored(self._connection, data, spec | {"name": None, "webhook": None})}
        headers = {"Idempotency-Key": idempotency_key or uuid.uuid4().hex}
        return Job(self._connection, self._connection.call("POST", "/v1/jobs", body, headers=headers))

    def upload(self, data: Any, **reading: Any) -> Dataset:
        """Store a file or a table, to use it many times. `reading` settles how, as in `decimal=","`."""
        return upload(self._connection, data, {}, reading)

    def delete_dataset(self, dataset: Dataset) -> None:
        """Jobs that use it keep it."""
        self._connection.call("DELETE", path_of("datasets", dataset.id))

    def job(self, id: str) -> Job:
        return job_by_id(self._connection, id)

    def jobs(self, **filters: str) -> Iterator[Job]:
        """Newest first. The filters are `status`, `name` and `search`."""
        return (Job(self._connection, record) for record in self._listed("/v1/jobs", filters))

    def model(self, name: str) -> Model:
        """The name need not exist yet: `promote` makes it."""
        return Model(self._connection, name)

    def models(self) -> list[Model]:
        return [self.model(record["name"]) for record in self._listed("/v1/models", {})]

    def _listed(self, path: str, params: dict[str, str]) -> Iterator[dict[str, Any]]:
        while True:
            page = self._connection.call("GET", path, params=params)
            yield from page["items"]
            if page["next"] is None:
                return
            params = params | {"cursor": page["next"]}
