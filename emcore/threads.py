"""Spreading chunks of work over threads. Results come back in order, so no sum depends on their number."""

import itertools
import os
import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, Generic, TypeVar

import numpy as np
from threadpoolctl import LibController, ThreadpoolController

from emcore.errors import InputError
from emcore.machine import cpu_quota

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Threads = int | Callable[[], int] | None


class cached(Generic[Answer]):
    """`functools.cached_property` without the lock by which Python 3.11 makes all instances take turns."""

    def __init__(self, function: Callable[[Any], Answer]) -> None:
        self._function, self._name, self.__doc__ = function, function.__name__, function.__doc__

    def __get__(self, instance: object, owner: object = None) -> Answer:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._name] = self._function(instance)
        return value


def available_cores() -> int:
    """The cores that this process may use: those of its affinity, within its CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _quota())


_quota = cache(cpu_quota)

#: SciPy brings a BLAS of its own, which is loaded with the first of these modules.
_SCIPY_BLAS_USERS = ("scipy.linalg._fblas", "scipy.special._ufuncs")


def _scipy_loaded() -> tuple[bool, ...]:
    return tuple(map(sys.modules.__contains__, _SCIPY_BLAS_USERS))


@cache
def _blas(scipy_loaded: tuple[bool, ...]) -> list[LibController]:
    """The BLAS libraries in this process. Finding them takes milliseconds, so it is redone only for SciPy."""
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _SerialBlas:
    """Holds BLAS to one thread while any fit runs: its own threads would reorder sums, and crowd ours.

    SciPy may be imported in mid-fit. To hear of that, this object stands among Python's import finders,
    where it finds nothing.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._held: list[LibController] = []
        self._usual: list[tuple[LibController, int]] = []  # the threads of those that had more than one

    def hold(self) -> None:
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
            if self._users and libraries is not self._held:
                self._held = libraries
                for library in libraries:
                    if (usual := library.get_num_threads()) != 1:
                        self._usual.append((library, usual))
                        library.set_num_threads(1)

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, usual in self._usual:
                    library.set_num_threads(usual)
                self._held, self._usual = [], []


_serial_blas = _SerialBlas()


class using:
    """Lets `each` use this many threads. They start when first needed, and end with the block.

    Holding BLAS to one thread takes longer than a `small` job, whose matrices it would not split anyway.
    """

    executor: ThreadPoolExecutor | None = None

    def __init__(self, threads: Threads, small: bool = False) -> None:
        if not (
            threads is None or callable(threads) or (isinstance(threads, int | np.integer) and threads > 0)
        ):
            raise InputError(f"threads must be a whole number from 1 up, not {threads!r}.", "threads")
        self.threads, self.small = threads, small

    def count(self) -> int:
        if self.threads is None:
            self.threads = available_cores()
        return self.threads() if callable(self.threads) else int(self.threads)

    def __enter__(self) -> None:
        if not self.small:
            _serial_blas.hold()
        self._quiet, self._token = np.errstate(all="ignore"), _pool.set(self)
        self._quiet.__enter__()

    def __exit__(self, *_: object) -> None:
        self._quiet.__exit__(None, None, None)
        _pool.reset(self._token)
        try:
            if self.executor:
                self.executor.shutdown()
        finally:
            if not self.small:
                _serial_blas.release()


_pool: ContextVar[using | None] = ContextVar("pool", default=None)


def resumption() -> Callable[[], using]:
    """Makes blocks like the enclosing `using`, for work that is put off until after it."""
    return partial(using, pool.threads, pool.small) if (pool := _pool.get()) else partial(using, 1)


def allowed() -> int:
    """How many threads the enclosing `using` allows just now. Asking lets its caller end the fit."""
    return pool.count() if (pool := _pool.get()) else 1


class Relay:
    """Carries values from a task of `each` to a later one. Tasks begin in order, so every wait ends."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._changed = threading.Condition()
        self._error: BaseException | None = None

    def give(self, key: Hashable, value: Any) -> None:
        with self._changed:
            self._values[key] = value
            self._changed.notify_all()

    def take(self, key: Hashable) -> Any:
        """Waits for the value. Once any task has failed, it raises that task's error."""
        with self._changed:
            self._changed.wait_for(lambda: self._error or key in self._values)
            if self._error:
                raise self._error
            return self._values.pop(key)

    def fail(self, error: BaseException) -> None:
        with self._changed:
            self._error = self._error or error
            self._changed.notify_all()


def each(
    function: Callable[[Item], Answer], items: Sequence[Item], relay: Relay | None = None
) -> list[Answer]:
    """[function(item) for item in items], on the threads of the enclosing `using`.

    Tasks that wait for each other do so through the `relay`.
    """
    pool = _pool.get() if len(items) > 1 else None
    helpers = min(pool.count(), len(items)) - 1 if pool else 0
    if pool is None or helpers < 1:
        return [function(item) for item in items]
    answers: list[Any] = [None] * len(items)
    tickets = itertools.count()

    def work() -> None:
        try:
            while (index := next(tickets)) < len(items):
                answers[index] = function(items[index])
        except BaseException as error:
            if relay:
                relay.fail(error)
            raise

    pool.executor = pool.executor or ThreadPoolExecutor(max_workers=1024)
    futures = [pool.executor.submit(copy_context().run, work) for _ in range(helpers)]
    try:
        work()
    except Exception:
        if relay:  # the caller may try another way, while no task is still at work
            wait([future for future in futures if not future.cancel()])
        raise
    for future in futures:
        if not future.cancel():
            future.result()
    return answers
