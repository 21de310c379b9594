"""A folder or an S3 prefix, through Arrow's file systems."""

import errno
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.fs

from worker import memory
from worker.jobs.errors import Conflict, StorageError
from worker.storage.reserve import reserve

log = logging.getLogger(__name__)


@cache
def _file_system(url: str, _pid: int) -> tuple[pyarrow.fs.FileSystem, str]:
    """One for each process, as S3's connections do not survive a fork."""
    if not url.startswith("s3://"):
        return pyarrow.fs.LocalFileSystem(), url
    try:
        return pyarrow.fs.FileSystem.from_uri(url)
    except pa.ArrowInvalid:  # its message would show the URL's credentials
        raise OSError("It is not s3://[KEY:SECRET@]BUCKET/PREFIX[?OPTIONS], as Arrow reads that") from None


@dataclass(frozen=True)
class Place:
    """`url` is an absolute path or `s3://...`, and `setting` the variable that gave it."""

    url: str = field(repr=False)
    setting: str

    @property
    def is_local(self) -> bool:
        return not self.url.startswith("s3://")

    @property
    def file_system(self) -> pyarrow.fs.FileSystem:
        return _file_system(self.url, os.getpid())[0]

    def path(self, name: str = "") -> str:
        return f"{_file_system(self.url, os.getpid())[1].rstrip('/')}/{name}".rstrip("/")

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Turns the system's errors into ours. Their details name paths, so those go to the log alone."""
        try:
            yield
        except OSError as error:
            log.warning("%s: %s", self.setting, error)
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise StorageError(f"The disk of {self.setting} is full. Free some space on it.") from error
            reason = os.strerror(error.errno) if error.errno else "see the service's log"
            raise StorageError(f"The files under {self.setting} cannot be reached: {reason}.") from error

    def has(self, name: str) -> bool:
        with self.reaching():
            return self.file_system.get_file_info(self.path(name)).is_file

    @contextmanager
    def opened(self, name: str) -> Iterator[pa.NativeFile]:
        """A local file is mapped, for as long as anything that was read from it is in use."""
        with self.reaching():
            try:
                if self.is_local:
                    yield pa.BufferReader(memory.mapped(self.path(name)))
                else:
                    with self.file_system.open_input_file(self.path(name)) as file:
                        yield file
            except (FileNotFoundError, ValueError) as error:
                fault = "missing" if isinstance(error, FileNotFoundError) else "damaged"
                remedy = "Restore it from a backup, or upload the data again."
                raise Conflict(f"The file {name} under {self.setting} is {fault}. {remedy}") from error

    @contextmanager
    def created(self, name: str, size: int = 0) -> Iterator[pa.NativeFile]:
        """A new file of about `size` bytes. At the end of the block it would outlast a power cut."""
        with self.reaching():
            path = Path(self.path(name))
            if self.is_local:
                Path(self.url).mkdir(0o700, parents=True, exist_ok=True)
                path.parent.mkdir(exist_ok=True)
                disk = shutil.disk_usage(path.parent)
                if disk.free - size < reserve(disk.total):  # Redis may share this disk
                    raise OSError(errno.ENOSPC, f"No room for {size:,} bytes")
            with self.file_system.open_output_stream(self.path(name), compression=None) as file:
                yield file
            for written in (path, path.parent, path.parent.parent) if self.is_local else ():
                _flush(written)

    def remove(self, name: str) -> None:
        with self.reaching(), suppress(FileNotFoundError):
            self.file_system.delete_file(self.path(name))


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
