"""What a case yields, and how its memory is measured."""

import threading
from contextlib import suppress
from typing import NamedTuple

import psutil

from tests.support.processes import Process


class Figure(NamedTuple):
    what: str
    measured: str
    right: str
    met: bool


def equal(what: str, measured: object, right: object) -> Figure:
    return Figure(what, str(measured), str(right), measured == right)


def under(what: str, measured: float, limit: float, unit: str) -> Figure:
    """`measured` and `limit` are in seconds or bytes, and are shown in `unit`."""
    scale = {"s": 1, "ms": 1e-3, "kB": 1e3, "MB": 1e6}[unit]
    return Figure(what, f"{measured / scale:,.1f} {unit}", f"< {limit / scale:,.1f} {unit}", measured < limit)


class Peak:
    """A context. `growth` is the most that the service's processes gained together, Redis aside.

    It adds proportional set sizes, so a page that forks share counts once.
    """

    def __init__(self, service: Process, pause: float = 0.05) -> None:
        self.growth = 0
        self._service, self._pause = service, pause
        self.before = self._total()
        self._ended = threading.Event()
        self._sampler = threading.Thread(target=self._sample)

    def _total(self) -> int:
        total = 0
        for process in self._service.family():
            with suppress(psutil.NoSuchProcess):
                total += 0 if "-server" in process.name() else process.memory_full_info().pss
        return total

    def _sample(self) -> None:
        while True:
            last = self._ended.wait(self._pause)
            self.growth = max(self.growth, self._total() - self.before)
            if last:
                return

    def __enter__(self) -> "Peak":
        self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._sampler.join()
