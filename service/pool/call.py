"""One costly request on its way through the pool."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from service.pool.lane import Lane, Place
from service.pool.processes import Process

#: A request is slow once it has used this much of a core, or has lasted this long.
QUICK_CPU_SECONDS = 0.25
QUICK_SECONDS = 2.0


class Call:
    def __init__(self, owner: str, kind: str, body_bytes: int) -> None:
        self.owner = owner
        self.group = owner, kind
        self.body_bytes = body_bytes
        self.alone = False  # whether it has the slow lane to itself, for the memory
        self.process: Process | None = None
        self.inherited_bytes = 0  # what its process held from earlier calls, as last measured
        self.places: dict[Lane, Place] = {}
        self._began = 0.0
        self._cpu_before: float | None = None
        self._client_left = False
        self._error: Exception | None = None
        self._timeout: asyncio.Timeout | None = None

    def join(self, lane: Lane, size: int = 1) -> Place:
        if lane not in self.places:
            self.places[lane] = lane.join(self.group, size)
        return self.places[lane]

    def holds(self, lane: Lane) -> bool:
        return lane in self.places and self.places[lane].granted.done()

    def leave(self, *lanes: Lane) -> None:
        for lane in lanes:
            if place := self.places.pop(lane, None):
                lane.leave(place)

    def begin(self, process: Process) -> None:
        self.process, self._began, self._cpu_before = process, time.monotonic(), None
        self.inherited_bytes = process.used_bytes

    def is_slow(self) -> bool:
        """Ask after each measurement of its process. CPU time counts from the first."""
        if self.process is None:
            return False
        if self._cpu_before is None:
            self._cpu_before = self.process.cpu_seconds
        busy = self.process.cpu_seconds - self._cpu_before
        return busy > QUICK_CPU_SECONDS or time.monotonic() - self._began > QUICK_SECONDS

    def kill_process(self) -> None:
        if self.process:
            self.process.kill()
            self.process = None

    async def hear_hang_up(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._client_left = True
        self.interrupt(ClientDisconnect())

    def interrupt(self, error: Exception) -> None:
        """Have the present `within` block raise `error`, or else the next one."""
        self._error = error
        if self._timeout and not self._timeout.expired():
            self._timeout.reschedule(0)

    @asynccontextmanager
    async def within(self, seconds: float, too_late: Exception) -> AsyncIterator[None]:
        """A block that ends with an error when its time is up, or when the call is interrupted."""
        try:
            if self._error or self._client_left:
                raise TimeoutError
            async with asyncio.timeout(seconds) as self._timeout:
                yield
            if self._error:  # it came just as the block ended
                raise TimeoutError
        except TimeoutError:
            error, self._error = self._error or too_late, None
            raise (ClientDisconnect() if self._client_left else error) from None
        finally:
            self._timeout = None
