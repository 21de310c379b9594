"""Which costly request runs when, and when it is stopped.

Nothing here needs an estimate of a request's cost. Each starts in the quick lane, and one that proves slow
moves to the slow lane. If that is full and others wait for the quick lane, its process is killed, and it
starts again when its turn comes. A long reply moves to the lane of downloads while its client reads it.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from fastapi import HTTPException, Request

import emcore
from service.errors import RETRY_SOON, Refusal
from service.pool.call import Call
from service.pool.child import Streamed
from service.pool.download import Download
from service.pool.lane import Lane
from service.pool.processes import DEAD, ForkServer, Process
from worker.jobs.errors import LimitError
from worker.jobs.settings import MIB, Settings

LOOK_SECONDS = 0.02
MAX_LANE_SIZE = 8
DOWNLOADS = 8
#: Requests that run or wait, of all owners. Their bodies may take this share of the requests' memory.
MAX_CALLS = 2000
BODIES_SHARE = 0.25
#: An idle process is ended after this long if it holds more than `IDLE_BYTES`, as it does with full caches.
IDLE_SECONDS = 60
IDLE_BYTES = 64 * MIB


class StartAgain(Exception):
    """The call's process is needed for others, or its memory is. It goes to the slow lane's queue."""


def _died() -> HTTPException:
    detail = "The process that was answering died, perhaps for lack of memory. Try again."
    return HTTPException(503, detail, RETRY_SOON)


class Pool:
    """Make it before the API starts any thread."""

    def __init__(self, settings: Settings) -> None:
        size = min(max(2, emcore.available_cores()), MAX_LANE_SIZE)
        self._settings = settings
        self._forks = ForkServer(settings)
        self._quick = Lane(size, for_one_group=size)
        self._slow = Lane(size + 1, for_one_group=size)
        self._downloads = Lane(DOWNLOADS, for_one_group=DOWNLOADS - 2)
        self._calls: list[Call] = []
        self._idle: list[Process] = []
        seconds = "max_request_seconds"
        self._waited_too_long = lambda: settings.limit_error(
            seconds, "The request waited too many seconds behind other costly ones", status=429
        )
        self._ran_too_long = lambda: settings.limit_error(seconds, "The request ran for too many seconds")

    async def run(
        self,
        request: Request,
        owner: str,
        work: Callable[..., Any],
        *arguments: Any,
        file: IO[bytes] | None = None,
    ) -> Any:
        """`work(workspace, *arguments)` in a process of the pool. It may be run twice, so it changes nothing.

        The request's body must have been read. If `work` returns a `Reply`, this returns a response.
        """
        call = Call(owner, work.__name__, sum(len(one) for one in arguments if isinstance(one, bytes)))
        self._admit(call)
        listener = asyncio.create_task(call.hear_hang_up(request.receive))
        answer = None
        try:
            answer = await self._answer(call, (work, arguments), file)
        finally:
            listener.cancel()
            if not isinstance(answer, Streamed):
                self._end(call)
        if isinstance(answer, Refusal):
            raise answer
        return Download(answer, call, self._rest, self._end) if isinstance(answer, Streamed) else answer

    async def run_apart(self, work: Callable[..., Any], *arguments: Any, file: IO[bytes]) -> Any:
        """Run `work` once, in a process that then ends and so returns all its memory. No limit applies."""
        try:
            process = await self._forks.begin((work, arguments), file)
            try:
                answer = await process.receive()
            finally:
                process.kill()
        except DEAD:
            raise _died() from None
        if isinstance(answer, Refusal):
            raise answer
        return answer

    async def warm_up(self, work: Callable[..., Any]) -> None:
        """Have processes ready for the first requests, each having run `work` once."""
        for _ in range(2):
            self._idle.append(process := await self._forks.begin((work, ()), None))
            await process.receive()

    def _admit(self, call: Call) -> None:
        bodies = call.body_bytes + sum(other.body_bytes for other in self._calls)
        if self._calls and bodies > BODIES_SHARE * self._settings.max_request_memory_bytes:
            raise self._short_of_memory()
        if len(self._calls) >= MAX_CALLS:
            raise LimitError(f"Too many costly requests at once: the limit is {MAX_CALLS:,}.", 429, "")
        self._calls.append(call)

    def _short_of_memory(self) -> LimitError:
        what = "The requests under way take too many bytes of memory together"
        return self._settings.limit_error("max_request_memory_bytes", what, status=429)

    async def _answer(self, call: Call, message: Any, file: IO[bytes] | None) -> Any:
        lane = self._quick
        while True:
            try:
                return await self._attempt(call, lane, message, file)
            except StartAgain:
                call.kill_process()
                call.leave(self._quick, self._downloads, *([self._slow] if call.alone else []))
                lane = self._slow
                self._join_slow_lane(call)
            except DEAD:
                raise _died() from None

    async def _attempt(self, call: Call, lane: Lane, message: Any, file: IO[bytes] | None) -> Any:
        seconds = self._settings.max_request_seconds
        async with call.within(seconds, self._waited_too_long()):
            await call.join(lane).granted
            process = await (self._forks.begin if call.alone else self._begin)(message, file)
            call.begin(process)
        async with call.within(seconds, self._ran_too_long()):
            answer = await process.receive()
        if isinstance(answer, Streamed):
            async with call.within(seconds, self._waited_too_long()):
                await call.join(self._downloads).granted
            call.leave(self._quick, self._slow)
        else:
            self._rest(call)
        return answer

    async def _begin(self, message: Any, file: IO[bytes] | None) -> Process:
        """An idle process, or else a new one, that has begun this request."""
        while self._idle:
            process = self._idle.pop()  # the one used last has the most useful caches
            with suppress(*DEAD):
                await process.begin(message, file)
                return process
        return await self._forks.begin(message, file)

    def _rest(self, call: Call) -> None:
        """The call's process has sent all of its answer, and can take another."""
        if call.process and len(self._idle) < self._quick.size:
            call.process.idle_since = time.monotonic()
            self._idle.append(call.process)
            call.process = None

    def _end(self, call: Call) -> None:
        call.kill_process()
        call.leave(*call.places)
        self._calls.remove(call)

    def _join_slow_lane(self, call: Call) -> None:
        ahead = sum(other.owner == call.owner and self._slow in other.places for other in self._calls)
        if self._slow not in call.places and ahead >= self._settings.max_slow_requests:
            what = "You have too many slow requests running or waiting"
            raise self._settings.limit_error("max_slow_requests", what, status=429)
        call.join(self._slow, self._slow.size if call.alone else 1)

    async def keep_watch(self) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            running = {call: call.process for call in self._calls if call.process}
            for process in [*running.values(), *self._idle] if running else ():
                process.measure()
            self._retire_idle()
            for call in running:
                if call.holds(self._quick) and call.is_slow():
                    self._move_on(call)
            self._guard_memory({call: process.used_bytes for call, process in running.items()})

    def _move_on(self, call: Call) -> None:
        """A slow call may stay in the quick lane for as long as it is in nobody's way."""
        with suppress(LimitError):
            self._join_slow_lane(call)
        if call.holds(self._slow):
            call.leave(self._quick)
        elif self._quick.has_queue:
            call.interrupt(StartAgain())

    def _retire_idle(self) -> None:
        for process in list(self._idle):
            if time.monotonic() - process.idle_since > IDLE_SECONDS:
                process.measure()
                process.idle_since = time.monotonic()
                if process.used_bytes > IDLE_BYTES:
                    self._idle.remove(process)
                    process.kill()

    def _guard_memory(self, used: dict[Call, int]) -> None:
        """When requests together take too much, idle processes go first, and then the largest request.

        Unless it is too large by itself, it starts again alone, in a process with empty caches.
        """
        limit = self._settings.max_request_memory_bytes
        busy = sum(used.values()) + sum(call.body_bytes for call in self._calls)
        while self._idle and busy + sum(process.used_bytes for process in self._idle) > limit:
            self._idle.pop(0).kill()
        if busy <= limit or not used:
            return
        call = max(used, key=lambda one: (used[one] > limit, not one.holds(self._downloads), used[one]))
        if used[call] - call.inherited_bytes + call.body_bytes > limit:
            what = "The request takes too many bytes of memory"
            call.interrupt(self._settings.limit_error("max_request_memory_bytes", what))
        elif call.alone or call.holds(self._downloads):
            call.interrupt(self._short_of_memory())
        else:
            call.alone = True
            call.interrupt(StartAgain())
