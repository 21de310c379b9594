"""Spreading chunks of work over threads. Results come back in order, so no sum depends on their number."""

import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from emcore.errors import InputError

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Threads = int | Callable[[], int] | None

_pool: ContextVar[tuple[ThreadPoolExecutor, Callable[[], int]] | None] = ContextVar("pool", default=None)


def available_cores() -> int:
    """The cores that this process may use: those of its affinity, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _quota())


@cache
def _quota() -> int:
    path = Path("/sys/fs/cgroup/cpu.max")
    allowed, period = path.read_text().split() if path.exists() else ("max", "1")
    return sys.maxsize if allowed == "max" else -(-int(allowed) // int(period))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread while any fit runs: its own threads would reorder sums, and crowd ours."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limiter: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limiter = _blas().limit(limits=1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limiter.restore_original_limits()


_serial_blas = _SerialBlas()


@contextmanager
def using(threads: Threads) -> Iterator[None]:
    """Let `each` use this many threads. They start when first needed, and end with the block."""
    if not (threads is None or callable(threads) or (isinstance(threads, int | np.integer) and threads >= 1)):
        raise InputError(f"threads must be a whole number from 1 up, not {threads!r}.", "threads")
    fixed = 0 if callable(threads) else int(threads or available_cores())
    count = threads if callable(threads) else lambda: fixed
    with _serial_blas, ThreadPoolExecutor(max_workers=1024) as executor, np.errstate(all="ignore"):
        token = _pool.set((executor, count))
        try:
            yield
        finally:
            _pool.reset(token)


def each(function: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
    """[function(item) for item in items], on the threads of the enclosing `using`."""
    pool = _pool.get() if len(items) > 1 else None
    helpers = min(pool[1](), len(items)) - 1 if pool else 0
    if pool is None or helpers < 1:
        return [function(item) for item in items]
    answers: list[Any] = [None] * len(items)
    tickets = itertools.count()

    def work() -> None:
        while (index := next(tickets)) < len(items):
            answers[index] = function(items[index])

    futures = [pool[0].submit(copy_context().run, work) for _ in range(helpers)]
    work()
    for future in futures:
        if not future.cancel():
            future.result()
    return answers
