"""The files in which an API process keeps jobs' predictions between pages.

They have no name on the disk, so nobody else can open them, and the system reclaims them however the
process ends.
"""

import asyncio
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

MAX_FILES = 64
#: A file is dropped when it has not been read for this long.
KEEP_SECONDS = 600


def _new_file() -> IO[bytes]:
    return tempfile.TemporaryFile(buffering=0)


class PageFiles:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._files: dict[tuple[str, str], IO[bytes]] = {}  # the least recently used first
        self._timers: dict[tuple[str, str], asyncio.TimerHandle] = {}
        self._users: list[tuple[str, str]] = []

    @contextmanager
    def opened(self, owner: str, job_id: str) -> Iterator[IO[bytes] | None]:
        """The job's file, which is empty at first. None if no file can be made."""
        key = owner, job_id
        with suppress(OSError):
            self._files[key] = self._files.pop(key) if key in self._files else _new_file()
        if key not in self._files:
            yield None
            return
        self._users.append(key)
        try:
            # A second descriptor keeps the file for this request, should the job be deleted meanwhile.
            with open(os.dup(self._files[key].fileno()), "rb", buffering=0) as file:
                yield file
        finally:
            self._users.remove(key)
            self._keep(key)
            self._trim()

    def drop(self, owner: str, job_id: str) -> None:
        if timer := self._timers.pop((owner, job_id), None):
            timer.cancel()
        if file := self._files.pop((owner, job_id), None):
            asyncio.get_running_loop().run_in_executor(None, file.close)  # freeing gigabytes takes a while

    def _keep(self, key: tuple[str, str]) -> None:
        if key in self._timers:
            self._timers[key].cancel()
        self._timers[key] = asyncio.get_running_loop().call_later(KEEP_SECONDS, self.drop, *key)

    def _trim(self) -> None:
        """Drop the files that stayed empty, and then the least recently used until the rest fit."""
        sizes = {key: os.fstat(file.fileno()).st_size for key, file in self._files.items()}
        for key in sorted(sizes, key=lambda key: sizes[key] > 0):
            too_many = len(sizes) > MAX_FILES or sum(sizes.values()) > self._max_bytes
            if key not in self._users and (too_many or not sizes[key]):
                del sizes[key]
                self.drop(*key)
