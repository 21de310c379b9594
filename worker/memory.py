"""The memory of forked processes: measuring it, and handing it back to the system."""

import ctypes
import gc
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
import pyarrow as pa

from worker.jobs.settings import MIB

#: Smaller leftovers are not worth the milliseconds that it takes to return them.
LEFTOVER_BYTES = 32 * MIB

_process = cache(psutil.Process)


def held_by(process: psutil.Process | None = None) -> int:
    """A process's resident bytes, without the files that it maps. By default, this process's."""
    usage = (process or _process(os.getpid())).memory_info()
    return usage.rss - getattr(usage, "shared", 0)


def give_back(before: int) -> None:
    """After a piece of work, return what the allocators would keep. `before` is `held_by()` at its start."""
    if held_by() - before > LEFTOVER_BYTES:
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
