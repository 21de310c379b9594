"""A fit on a service."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from emservice import Client, Refused, Unavailable
from emservice.data import file_name
from service.cli.fit_progress import Progress


def client_for(url: str, key: str | None, progress: Progress) -> Client:
    return Client(url, key, on_retry=lambda: progress.stage("Waiting for the service"))


class RemoteFit:
    def __init__(self, url: str, key: str | None, progress: Progress) -> None:
        self.client, self.progress = client_for(url, key, progress), progress
        self.cleanup = ExitStack()
        self.cleanup.enter_context(self.client)

    def load(self, file: Path, **how: Any) -> tuple[int, int]:
        """Uploads the file, and returns its rows and columns."""
        self.name, self.dataset = file_name(file), self.client.upload(file, **how)
        self.reading = self.dataset.reading
        return self.dataset.rows, len(self.dataset.columns)

    def fit(self, spec: dict[str, Any]) -> dict[str, Any]:
        options = {"name": self.name} | {field: value for field, value in spec.items() if field != "data"}
        try:
            self.job = job = self.client.submit(self.dataset, **options)
        except Refused:
            self.client.delete_dataset(self.dataset)  # it led to no job
            raise
        self.cleanup.callback(job.abandon)
        self.progress.stage(f"Job {job.id} is waiting for a worker")
        try:
            while not job.ended:
                job.poll(wait=1)
                if job.record["progress"]:
                    self.progress.step = SimpleNamespace(**job.record["progress"])
        except Unavailable as error:
            raise Unavailable(f"{error} Job {job.id} may still finish there.") from None
        return job.result().to_dict()

    def predictions(self, format: str) -> Iterator[bytes]:
        return self.job.predictions(format)

    def plot(self, format: str) -> Iterator[bytes]:
        return self.job.plot(format)

    def close(self) -> None:
        """Cancels a job that nobody waits for any more."""
        self.cleanup.close()
