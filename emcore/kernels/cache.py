"""Where compiled kernels are kept.

Numba checks only a kernel's own file, and so misses a change in a helper that it inlines from another.
Each version of the kernels' source therefore gets a folder of its own, named after its hash.
"""

import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

SOURCE = Path(__file__).resolve().parent


def cache_folder(chosen: str) -> Path | None:
    """A folder for this source that can be written, if there is any. `chosen` is NUMBA_CACHE_DIR."""
    name, read_only = _source_hash(), None
    for parent in _places(chosen):
        folder = parent / name
        try:
            if not folder.is_dir():
                _create(folder, read_only)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            read_only = read_only or (folder if os.access(folder, os.R_OK) else None)
            continue
        return folder
    return None


def _source_hash() -> str:
    digest = hashlib.sha256()
    for path in sorted(SOURCE.rglob("*.py")):
        digest.update(hashlib.sha256(path.read_bytes()).digest() + path.name.encode())
    return digest.hexdigest()[:16]


def _places(chosen: str) -> Iterator[Path]:
    """Best first. Each serves this installation alone, so whatever else is in it is stale."""
    installation = hashlib.sha256(bytes(SOURCE)).hexdigest()[:16]
    if chosen:
        yield Path(chosen, f"emcore-{installation}")
    yield SOURCE / "__pycache__" / "compiled"
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    if home.is_absolute() and _make_private(home / "emcore"):
        yield home / "emcore" / installation
    with suppress(OSError):  # there may be no temporary folder either
        if _make_private(shared := Path(tempfile.gettempdir(), f"emcore-{os.getuid()}")):
            yield shared / installation


def _make_private(folder: Path) -> bool:
    """Whether no other user can put files in `folder`, or swap it for another. They would run as our code."""
    try:
        folder.parent.mkdir(0o700, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        own, parent = folder.lstat(), folder.parent.stat()
    except OSError:
        return False
    ours = stat.S_ISDIR(own.st_mode) and own.st_uid == os.getuid() and not own.st_mode & 0o077
    swappable = parent.st_mode & 0o022 and not parent.st_mode & stat.S_ISVTX
    return ours and parent.st_uid in (0, os.getuid()) and not swappable


def _create(folder: Path, read_only: Path | None) -> None:
    """Removes the folders of other versions, and starts from what a read-only installation has compiled."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in set(folder.parent.iterdir()) - {folder}:
        shutil.rmtree(stale, ignore_errors=True)
    with suppress(OSError):
        for stale in SOURCE.glob("__pycache__/*.nb[ci]"):  # in Numba's own place, which is never read
            stale.unlink()
    for file in read_only.rglob("*.nb[ci]") if read_only else ():
        copy = folder.joinpath(*file.parts[-2:])
        partial = copy.with_suffix(f".{os.getpid()}")  # another process may be loading it already
        copy.parent.mkdir(exist_ok=True)
        shutil.copyfile(file, partial)
        partial.replace(copy)
