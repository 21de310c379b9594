"""The memory of forked processes: measuring it, and handing it back to the system."""

import ctypes
import gc
import mmap
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from weakref import WeakSet, ref

import psutil
import pyarrow as pa

from worker.jobs.settings import MIB

#: Smaller leftovers are not worth the milliseconds that it takes to return them.
LEFTOVER_BYTES = 32 * MIB
UNMAP_SECONDS = 0.05

#: The files that this process has mapped. One that is deleted takes up its disk until it is unmapped.
_MAPPINGS: WeakSet[mmap.mmap] = WeakSet()

_process = cache(psutil.Process)


def held_by(process: psutil.Process | None = None) -> int:
    """A process's resident bytes, without the files that it maps. By default, this process's."""
    usage = (process or _process(os.getpid())).memory_info()
    return usage.rss - getattr(usage, "shared", 0)


def mapped(path: str) -> mmap.mmap:
    """A file as memory. The pages of a large one pass through the process, as they would if it were read.

    A fit reads its columns only to copy them. Pages that stayed mapped would count as the process's own,
    for the kernel's choice of what to evict or kill, and for Dask's limits.
    """
    with open(path, "rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    _MAPPINGS.add(mapping)
    if len(mapping) > LEFTOVER_BYTES:
        threading.Thread(target=_keep_unmapping, args=(ref(mapping),), daemon=True).start()
    return mapping


def _keep_unmapping(in_use: Callable[[], mmap.mmap | None]) -> None:
    while (mapping := in_use()) is not None:
        mapping.madvise(mmap.MADV_DONTNEED)  # a page that is wanted again comes from the system's cache
        del mapping
        time.sleep(UNMAP_SECONDS)


def give_back(before: int) -> None:
    """After a piece of work, return what the allocators would keep. `before` is `held_by()` at its start."""
    if _MAPPINGS or held_by() - before > LEFTOVER_BYTES:
        gc.collect()
        pa.default_memory_pool().release_unused()
        with suppress(AttributeError):  # only glibc has it
            ctypes.CDLL(None).malloc_trim(0)


def volunteer_for_oom_killer() -> None:
    """If the machine runs out all the same, have the kernel end this process and not Redis or the API."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def oom_kills() -> int:
    """How many processes the kernel has killed for lack of memory, since it started."""
    with suppress(OSError, IndexError):
        return int(Path("/proc/vmstat").read_text().partition("\noom_kill ")[2].split(maxsplit=1)[0])
    return 0
