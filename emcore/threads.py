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
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from emcore.errors import InputError
from emcore.machine import cpu_quota

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Threads = int | Callable[[], int] | None

_pool: ContextVar[tuple[ThreadPoolExecutor, Callable[[], int]] | None] = ContextVar("pool", default=None)


def available_cores() -> int:
    """The cores that this process may use: those of its affinity, within its CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _quota())


_quota = cache(cpu_quota)

#: SciPy brings a BLAS of its own, which is loaded with the first of these modules.
_SCIPY_BLAS_USERS = ("scipy.linalg._fblas", "scipy.special._ufuncs")


def _scipy_loaded() -> tuple[bool, ...]:
    return tuple(name in sys.modules for name in _SCIPY_BLAS_USERS)


@cache
def _blas(scipy_loaded: tuple[bool, ...]) -> ThreadpoolController:
    """The BLAS libraries in this process. Finding them takes milliseconds, so it is redone only for SciPy."""
    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread while any fit runs: its own threads would reorder sums, and crowd ours.

    SciPy may be imported in mid-fit. To hear of that, this object stands among Python's import finders,
    where it finds nothing.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limiters: dict[ThreadpoolController, Any] = {}

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self not in sys.meta_path:
                sys.meta_path.insert(0, self)
        self._limit()

    def find_spec(self, *_: object, **__: object) -> None:
        if self._users and any(_scipy_loaded()):
            self._limit()

    def _limit(self) -> None:
        libraries = _blas(_scipy_loaded())
        with self._lock:
            if self._users and libraries not in self._limiters:
                self._limiters[libraries] = libraries.limit(limits=1)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            while self._limiters and not self._users:
                self._limiters.popitem()[1].restore_original_limits()  # the latest first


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


def allowed() -> int:
    """How many threads the enclosing `using` allows just now. Asking lets its caller end the fit."""
    return pool[1]() if (pool := _pool.get()) else 1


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
