"""The process that looks after a worker's running jobs from outside.

It renews a job's lease for as long as the job's process is alive and not stopped, whatever that process
is busy with. When an attempt must end, it tells the process, and kills one that does not listen.
"""

import logging
import signal
import threading
import time
from collections import deque
from contextlib import suppress
from math import inf

import psutil
import redis

from worker import memory
from worker.board import Board, Duty, Reason, Seat
from worker.endings import end_early, log_about
from worker.jobs.errors import may_heal
from worker.jobs.lease import Lease
from worker.jobs.store import Store

LOOK_SECONDS = 0.02  # a process can take a gigabyte in a third of a second
ASK_SECONDS = 0.1
RENEWALS_PER_LEASE = 10
#: A job in the short lane that has run this long moves to the long one if others are waiting.
SHORT_STAY_SECONDS = 2.0
#: How long a process may take to end its attempt, before it is killed. For other reasons, no time at all.
PATIENCE_SECONDS = {"lost": 0.4, "timeout": 0.4, "stop": 4.0, "move": 4.0}
#: A process that dies this soon after the kernel has killed one for memory is taken to be that one.
OOM_KILL_SECONDS = 2.0


class Watch:
    """What the keeper knows of one attempt."""

    def __init__(self, store: Store, seat: Seat, duty: Duty) -> None:
        self.seat = seat
        self.duty = duty
        self.lease = Lease(store, duty.claim)
        self.renewed = duty.started
        self.lost = False
        self.others_wait = False
        self.stopped = False
        self.used_bytes = 0
        self.reason: Reason | None = None
        self.kill_at = inf
        self._process: psutil.Process | None = None

    def measure(self) -> bool:
        """Look at the process. False if it is dead."""
        try:
            self._process = self._process or psutil.Process(self.duty.pid)
            status = self._process.status()
            self.used_bytes = memory.held_by(self._process) - self.duty.baseline
        except psutil.NoSuchProcess:
            return False
        self.stopped = status in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
        return status not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)

    def order_end(self, reason: Reason) -> None:
        """Of several reasons, the most urgent holds."""
        kill_at = time.monotonic() + PATIENCE_SECONDS.get(reason, 0)
        if kill_at < self.kill_at:
            self.reason, self.kill_at = reason, kill_at
            self.seat.order_end(self.duty, reason)

    def kill(self) -> None:
        if self._process and self.seat.duty == self.duty:
            with suppress(psutil.NoSuchProcess):
                self._process.kill()  # the pool forks a replacement


class Keeper:
    """One thread watches the processes and another talks to Redis, so an outage leaves no limit unguarded."""

    def __init__(self, store: Store, board: Board) -> None:
        self._store = store
        self._settings = store.settings
        self._board = board
        self._watches: list[Watch] = []
        self._dead: set[Duty] = set()  # whose seats have not been vacated yet
        self._unwritten: deque[tuple[Watch, Reason]] = deque()
        self._oom_kills: int | None = None
        self._oom_killed_at = -inf

    def run(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it ends when the board is closed
        talker = threading.Thread(target=self._keep_talking, daemon=True)
        talker.start()
        while talker.is_alive() and not self._board.closed:
            self._look()
            time.sleep(LOOK_SECONDS)
        talker.join()
        self._look()
        with suppress(redis.RedisError):
            self._write_endings()

    def _look(self) -> None:
        kills = memory.oom_kills() if self._watches else None
        if kills and self._oom_kills is not None and kills > self._oom_kills:
            self._oom_killed_at = time.monotonic()
        self._oom_kills = kills
        duties = {duty: seat for seat in self._board.seats if (duty := seat.duty)}
        self._dead &= duties.keys()
        known = self._dead | {watch.duty for watch in self._watches}
        new = [Watch(self._store, seat, duty) for duty, seat in duties.items() if duty not in known]
        running = []
        for watch in self._watches + new:
            if not watch.measure():
                self._bury(watch)
            elif watch.duty in duties:
                running.append(watch)
        self._watches = running
        self._guard_memory()
        for watch in running:
            if reason := self._reason_to_end(watch):
                watch.order_end(reason)
            if time.monotonic() >= watch.kill_at:
                watch.kill()

    def _bury(self, watch: Watch) -> None:
        reason = watch.reason or ("stop" if self._board.stopping else "died")
        if reason == "died" and time.monotonic() - self._oom_killed_at < OOM_KILL_SECONDS:
            reason = "out_of_memory"
        self._dead.add(watch.duty)
        self._unwritten.append((watch, reason))

    def _guard_memory(self) -> None:
        """A job past the limit fails. If jobs together take too much, the one most over its estimate goes.

        That one runs again with the whole limit set aside, so its outcome does not depend on its neighbours.
        """
        for watch in self._watches:
            if watch.used_bytes > self._settings.job_memory_bytes:
                watch.order_end("out_of_memory")
        staying = [watch for watch in self._watches if watch.kill_at > time.monotonic()]
        if sum(watch.used_bytes for watch in staying) > self._settings.worker_memory_bytes:
            max(staying, key=lambda one: one.used_bytes - one.duty.claim.memory_bytes).order_end("crowded")

    def _reason_to_end(self, watch: Watch) -> Reason | None:
        duty = watch.duty
        if watch.lost:
            return "lost"
        if 0 < duty.claim.timeout_seconds < duty.spent_seconds:
            return "timeout"
        if self._board.stopping:
            return "stop"
        if watch.others_wait and duty.claim.lane == "short" and duty.elapsed > SHORT_STAY_SECONDS:
            return "move"
        return None

    def _keep_talking(self) -> None:
        while not self._board.closed:
            with suppress(redis.RedisError):  # the sweeper logs an outage
                for watch in self._watches:
                    self._renew(watch)
                self._write_endings()
            time.sleep(ASK_SECONDS)

    def _renew(self, watch: Watch) -> None:
        """Most calls only ask whether the job is still ours, which Redis need not write to its disk."""
        now, seconds = time.monotonic(), self._settings.lease_seconds
        due = not watch.stopped and now - watch.renewed > seconds / RENEWALS_PER_LEASE
        waiting = watch.lease.renew(seconds if due else None)
        watch.lost, watch.others_wait = waiting is None, bool(waiting)
        if due:
            watch.renewed = now

    def _write_endings(self) -> None:
        while self._unwritten:
            watch, reason = self._unwritten[0]
            try:
                outcome = end_early(watch.lease, reason, {"spent_seconds": watch.duty.spent_seconds})
            except redis.RedisError as error:
                if may_heal(error):
                    raise
                outcome = f"left to expire, as Redis refused its ending: {error}"
            log_about(watch.duty, logging.INFO, outcome)
            self._unwritten.popleft()
