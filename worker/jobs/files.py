"""The files under EMSERVICE_STORAGE_URL, kept in step with the records that name them.

Redis hears of a file before its first byte is written, and forgets it only after it is removed. A record
takes a file once that is whole and on disk. So after a kill at any point no record lacks its file, and a
file without a record is listed for the sweeper. Files never change.
"""

import multiprocessing
import secrets
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress

import pyarrow as pa
import redis

from worker.jobs.connection import Connection
from worker.jobs.errors import StartupError, StorageError
from worker.jobs.settings import Settings
from worker.storage.place import Place

BATCH = 200
_UNSET = (
    "This Redis keeps datasets in files. Set EMSERVICE_STORAGE_URL as the service's other processes have it; "
    "`emservice serve` uses `files` in its data folder."
)


class Files:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._redis = connection.redis
        self._loose, self._storage = connection.key("loose"), connection.key("storage")
        url = connection.settings.storage_url
        self._place = Place(url.get_secret_value(), "EMSERVICE_STORAGE_URL") if url else None

    @property
    def in_use(self) -> bool:
        return self._place is not None

    @property
    def place(self) -> Place:
        if self._place is None:
            raise StorageError(_UNSET)
        return self._place

    def check(self, alone: bool = False) -> None:
        """Refuse to start without the files that Redis counts on.

        If no other process uses this Redis, as `alone` says, a store that has no files may take a new place.
        """
        try:
            if not self.in_use:
                if self._redis.exists(self._storage):
                    raise StartupError(_UNSET)
            elif self.place.is_local:
                _join(self._connection.settings, alone)
            else:  # S3's client has threads, and the caller has yet to fork
                with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as apart:
                    apart.submit(_join, self._connection.settings, alone).result()
        except redis.ResponseError as error:
            raise StartupError(f"Redis refused to record that files are in use: {error}") from None

    def join(self, alone: bool = False) -> None:
        """Make sure that the place is the one that Redis knows, by a marker in it. The first one sets it."""
        empty = alone and not any(map(int, self._redis.hvals(self._connection.key("filed"))))
        if empty and self._redis.exists(self._storage) and not self.place.has(self._marker()):
            self._redis.delete(self._storage)
        if not self._redis.exists(self._storage):
            new = secrets.token_hex(12)
            with self.place.created(f"stores/{new}") as marker:
                marker.write(b"A Redis has records of the files beside this folder.\n")
            self._redis.hsetnx(self._storage, "id", new)
            if self._marker() != f"stores/{new}":  # another process was first
                self.place.remove(f"stores/{new}")
        if not self.place.has(self._marker()):
            raise StorageError(
                f"EMSERVICE_STORAGE_URL does not hold the files of this Redis: it lacks {self._marker()}. "
                "Every API and worker needs the same files, and a restore needs them as well as Redis."
            )

    def _marker(self) -> str:
        return f"stores/{self._redis.hget(self._storage, 'id').decode()}"

    @contextmanager
    def written(
        self, pattern: str, size: int, write: Callable[[pa.NativeFile], object], record: str
    ) -> Iterator[str]:
        """The name of a new file, for a step to give to `record`. It is removed if that does not happen."""
        name = pattern.format(secrets.token_hex(16))
        lease = max(self._connection.settings.lease_seconds, 3)
        done = threading.Event()

        def hold(new: int | None = None) -> bool:
            return self._connection.step("hold_file", file=name, lease_ms=round(1000 * lease), new=new)

        def keep_holding() -> None:
            while not done.wait(lease / 4):
                with suppress(redis.RedisError):
                    hold()

        if not hold(new=1):  # a Redis that does not persist has started again
            self.join()
        threading.Thread(target=keep_holding, daemon=True).start()
        try:
            with self.place.created(name, size) as file:
                write(file)
            yield name
        finally:
            done.set()
            with suppress(redis.RedisError, StorageError):  # the sweeper will see to it
                if self._connection.step("drop_file", file=name, record=record):
                    self._remove(name)

    def read(self, name: str) -> bytes:
        with self.place.opened(name) as file:
            return file.read()

    def collect(self) -> None:
        """Remove the files that have lost their record or their writer. A failure leaves them listed."""
        with suppress(redis.RedisError, StorageError):
            for name in self._redis.zrangebyscore(self._loose, 0, 0, 0, BATCH) if self.in_use else ():
                self._remove(name.decode())

    def _remove(self, name: str) -> None:
        self.place.remove(name)
        self._redis.zrem(self._loose, name)


def _join(settings: Settings, alone: bool) -> None:
    try:
        Files(Connection(settings)).join(alone)
    except StorageError as error:
        raise StartupError(f"{error} {error.__cause__ or ''}".strip()) from None
