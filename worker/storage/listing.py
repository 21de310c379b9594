"""The files that a user's path stands for. No path, and no link on the way, leaves the owner's folder."""

import errno
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import pyarrow as pa
import pyarrow.fs

from emcore.errors import InputError
from worker.storage.place import Place

MAX_FILES = 20_000
#: These formats keep rows that were deleted or replaced in their Parquet files, and a log of what counts.
TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
#: What opening a file gives when it is not there, or has been replaced by a link.
ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


class Entry(NamedTuple):
    name: str  # within the path that was given; empty if that is the file itself
    location: str  # within the place, with no link in it


def refusal(message: str) -> InputError:
    return InputError(message, "data", "path")


def listed(place: Place, owner: str, path: str) -> list[Entry]:
    """In the order of their names, with `part-2` before `part-10`."""
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if not path or path.startswith("/") or "://" in path or ".." in parts or not path.isprintable():
        raise refusal("A path starts in your own folder, as in 'sales/2026', and has no '..' in it.")
    if owner in (".", ".."):
        raise refusal(f"The owner {owner!r} cannot have a folder.")
    entries: list[Entry] = []
    with place.reaching():
        for entry in (_local if place.is_local else _remote)(place, owner, "/".join(parts)):
            entries.append(entry)
            if len(entries) > MAX_FILES:
                raise refusal(f"{path!r:.200} has more than {MAX_FILES:,} files. Merge them into fewer.")
    if not entries:
        raise refusal(f"There is no file at {path!r:.200} in your own folder.")
    return sorted(entries, key=lambda entry: (re.sub(r"\d+", lambda n: n[0].zfill(20), entry.name), entry))


def _is_data(name: str) -> bool:
    """Writers keep their own files under names such as `_SUCCESS` and `.part-0.crc`."""
    if name in TABLE_LOGS:
        raise refusal(f"This is a {TABLE_LOGS[name]} table, whose files hold old rows too. Export it first.")
    return not name.startswith(".") and (not name.startswith("_") or "=" in name)


def _remote(place: Place, owner: str, path: str) -> Iterator[Entry]:
    location = f"{owner}/{path}".rstrip("/")
    top, file_system = place.path(location), place.file_system
    if path and file_system.get_file_info(top).is_file:
        yield Entry("", location)
        return
    for found in file_system.get_file_info(pyarrow.fs.FileSelector(top, True, recursive=True)):
        name = found.path.removeprefix(f"{top}/")
        if found.is_file and not name.endswith("$folder$") and all(map(_is_data, name.split("/"))):
            yield Entry(name, f"{location}/{name}")


def _local(place: Place, owner: str, path: str) -> Iterator[Entry]:
    root = Path(os.path.realpath(place.url, strict=True))  # without it, this is an outage
    folders: set[Path] = set()

    def walk(given: Path, name: PurePosixPath) -> Iterator[Entry]:
        shown = f"{str(path / name)!r:.200}"
        real = Path(os.path.realpath(given))
        if not real.is_relative_to(root / owner):
            raise refusal(f"{shown} is a link that leads out of your own folder.")
        if os.path.isdir(real):
            if real in folders:
                raise refusal(f"{shown} is a link to a folder that is read already.")
            folders.add(real)
            for child in filter(_is_data, os.listdir(real)):
                yield from walk(real / child, name / child)
        elif name.parts or os.path.lexists(real):
            yield Entry("/".join(name.parts), str(real.relative_to(root)))

    try:
        yield from walk(root / owner / path, PurePosixPath())
    except PermissionError:
        raise refusal(f"The service has no permission to read all of {path!r:.200}.") from None


@contextmanager
def opened(place: Place, location: str) -> Iterator[pa.NativeFile]:
    """It follows no link, so one that has been put in since the listing leads nowhere."""
    if not place.is_local:
        with place.file_system.open_input_file(place.path(location)) as file:
            yield file
        return
    descriptor = os.open(place.url, os.O_RDONLY)
    try:
        for part in location.split("/"):
            inner = os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise FileNotFoundError(errno.ENOENT, "Not a regular file")
        with pa.OSFile(f"/dev/fd/{descriptor}") as file:
            yield file
    finally:
        os.close(descriptor)


def stamp(place: Place, file: pa.NativeFile) -> str:
    """It differs whenever the file's content may. Tools set a file's mtime back, but none can its ctime."""
    if not place.is_local:
        return f"{file.size()} {file.metadata()['ETag']}"
    status = os.fstat(file.fileno())
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
