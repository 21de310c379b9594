"""What the processes of one worker tell each other, in shared memory and without locks."""

import mmap
import os
import pickle
import time
import zlib
from typing import Any, Literal, NamedTuple

from worker.jobs.lease import Claim
from worker.jobs.records import LANES, Lane

#: Why an attempt must end before its fit does. `endings.py` says what each leads to.
Reason = Literal["lost", "timeout", "stop", "move", "out_of_memory", "crowded", "died"]


class Duty(NamedTuple):
    """A process at work on a job. It began at `started` on the monotonic clock, holding `baseline` bytes."""

    claim: Claim
    pid: int
    started: float
    baseline: int

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def spent_seconds(self) -> float:
        """The job's running time, over all its attempts."""
        return round(self.claim.spent_seconds + self.elapsed, 3)


class _Note:
    """A small value with one writer. A reader who catches it half written, by its checksum, gets None."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, 512)

    def write(self, value: Any) -> None:
        content = pickle.dumps(value).ljust(len(self._memory) - 4)
        self._memory[:] = zlib.crc32(content).to_bytes(4) + content

    def read(self) -> Any:
        copy = self._memory[:]
        return pickle.loads(copy[4:]) if zlib.crc32(copy[4:]).to_bytes(4) == copy[:4] else None


class Seat:
    """The place of one process of a pool. The process writes its duty, and the keeper when to end it."""

    def __init__(self) -> None:
        self._taken = mmap.mmap(-1, 1)
        self._duty = _Note()
        self._order = _Note()

    @property
    def taken(self) -> bool:
        return bool(self._taken[0])

    @property
    def duty(self) -> Duty | None:
        return self._duty.read() if self.taken else None

    def take(self, claim: Claim, baseline: int) -> Duty:
        duty = Duty(claim, os.getpid(), time.monotonic(), baseline)
        self._duty.write(duty)
        self._taken[0] = True
        return duty

    def vacate(self) -> None:
        self._taken[0] = False

    def order_end(self, duty: Duty, reason: Reason) -> None:
        self._order.write((duty.claim.token, reason))

    def reason_to_end(self, duty: Duty) -> Reason | None:
        order = self._order.read()
        return order[1] if order and order[0] == duty.claim.token else None


class Board:
    """Made before the fork. Each byte has one writer, so a killed process can leave nothing locked."""

    def __init__(self, concurrency: int, cores: int) -> None:
        self.concurrency = concurrency
        self.seats = [Seat() for _ in range(len(LANES) * concurrency)]
        self._cores = cores
        self._stopping = mmap.mmap(-1, 1)
        self._closed = mmap.mmap(-1, 1)
        self._ready = mmap.mmap(-1, len(LANES))

    @property
    def stopping(self) -> bool:
        return bool(self._stopping[0])

    def stop(self) -> None:
        self._stopping[0] = True

    @property
    def closed(self) -> bool:
        """Whether the pools have ended."""
        return bool(self._closed[0])

    def close(self) -> None:
        self._closed[0] = True

    @property
    def ready(self) -> bool:
        """Whether every lane takes jobs."""
        return all(self._ready[:]) and not self.stopping

    def set_ready(self, lane: Lane) -> None:
        self._ready[LANES.index(lane)] = True

    def seat(self, lane: Lane, index: int) -> Seat:
        return self.seats[LANES.index(lane) * self.concurrency + index]

    def threads(self) -> int:
        """A running job's share of the cores: all of them when it is alone."""
        return max(1, self._cores // max(1, sum(seat.taken for seat in self.seats)))
