"""One attempt at one job, from its claim to its end."""

import logging
import os
import threading
import time
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import redis

import emcore
from worker.board import Board
from worker.jobs.errors import NotFound
from worker.jobs.lease import Lease
from worker.jobs.progress import Recorder
from worker.jobs.records import Failure
from worker.jobs.settings import Settings

log = logging.getLogger(__name__)

TICK_SECONDS = 0.1
#: A job in the short lane that has run this long moves to the long one if others are waiting.
SHORT_STAY_SECONDS = 2.0
#: How long a fit may take to notice that it must end, before its process is ended instead.
PATIENCE_SECONDS = {"lost": 0.4, "timeout": 0.4, "stop": 4.0, "move": float("inf")}

Reason = Literal["lost", "timeout", "stop", "move"]
Reply = TypeVar("Reply")


class Interrupted(Exception):
    """Unwinds a fit that must not go on."""


class Attempt:
    """The fit runs in the calling thread. A second thread renews the lease and decides when to interrupt."""

    def __init__(self, lease: Lease, settings: Settings, board: Board) -> None:
        self._lease = lease
        self._settings = settings
        self._board = board
        self._recorder = Recorder(settings.max_progress_items, lease.checkpoint_at, lease.recorded)
        self._started = time.monotonic()
        self._checkpoint: dict[str, Any] = {}
        self._checkpoint_due = self._started + settings.checkpoint_seconds
        self._reason: Reason | None = None
        self._fit_ended = threading.Event()

    def run(self) -> None:
        count = self._recorder.count
        self._log(logging.DEBUG, f"resumed after iteration {count}" if count else "started")
        watcher = threading.Thread(target=self._watch, daemon=True)
        watcher.start()
        try:
            outcome = self._fit()
        finally:
            self._fit_ended.set()
            watcher.join()
        self._conclude(outcome)

    def _fit(self) -> dict[str, Any] | Failure | None:
        """The result, the failure, or None if the fit was interrupted."""
        try:
            return emcore.fit(
                self._through_outage(self._lease.data),
                threads=self._threads,
                on_iteration=self._on_iteration,
                resume=self._lease.checkpoint,
                **self._lease.options,
            ).to_dict()
        except Interrupted:
            return None
        except (emcore.InputError, NotFound) as error:
            return Failure(code="invalid_input", message=str(error))
        except emcore.FitError as error:
            return Failure(code="fit_failed", message=str(error))
        except MemoryError:
            advice = "The worker ran out of memory. Try a smaller model or fewer rows."
            return Failure(code="out_of_memory", message=advice)
        except Exception as error:
            log.exception("the fit raised an error", extra={"job": self._lease.job_id})
            advice = "The worker's log has the details, under this job's id."
            return Failure(code="internal", message=f"The fit hit a bug ({type(error).__name__}). {advice}")

    def _threads(self) -> int:
        if self._reason in ("lost", "timeout"):  # asked at each pass, so more often than the callback
            raise Interrupted
        return self._board.threads()

    def _on_iteration(self, state: Any) -> None:
        reason = self._reason
        if state.log_likelihood is not None:
            self._recorder.add(state)
        if reason in ("stop", "move") or time.monotonic() > self._checkpoint_due:
            self._take_checkpoint(state)
        if reason:
            raise Interrupted

    def _take_checkpoint(self, state: Any) -> None:
        began = time.monotonic()
        self._checkpoint = {"checkpoint": state.checkpoint(), "checkpoint_at": self._recorder.count}
        ended = time.monotonic()
        self._checkpoint_due = ended + max(self._settings.checkpoint_seconds, 100 * (ended - began))

    def _watch(self) -> None:
        deadline = float("inf")
        stored: dict[str, Any] = {}
        while not self._fit_ended.wait(TICK_SECONDS):
            checkpoint = self._checkpoint  # read first, so that the progress sent reaches at least as far
            report = self._report() | (checkpoint if checkpoint is not stored else {})
            try:
                waiting = self._lease.renew(report)
                self._recorder.sent(report)
                stored = checkpoint
            except redis.RedisError:
                waiting = 0
            if reason := self._reason_to_end(waiting):
                self._reason = reason
                deadline = min(deadline, time.monotonic() + PATIENCE_SECONDS[reason])
            if time.monotonic() > deadline and not self._fit_ended.is_set():
                self._conclude(None)
                os._exit(0)  # compiled code cannot be interrupted; the pool forks a replacement

    def _reason_to_end(self, waiting: int | None) -> Reason | None:
        lease = self._lease
        if waiting is None:
            return "lost"
        if lease.timeout_seconds and lease.spent_seconds + self._elapsed() > lease.timeout_seconds:
            return "timeout"
        if self._board.stopping:
            return "stop"
        if waiting and lease.lane == "short" and self._elapsed() > SHORT_STAY_SECONDS:
            return "move"
        return None

    def _conclude(self, outcome: dict[str, Any] | Failure | None) -> None:
        lease = self._lease
        if outcome is None and self._reason == "timeout":
            message = f"The fit ran past its timeout_seconds of {lease.timeout_seconds:g}."
            outcome = Failure(code="timeout", message=f"{message} Allow more, or fit a smaller model.")

        def write() -> str | bool:
            if outcome is None:
                lane = "long" if self._reason == "move" else lease.lane
                return lease.release(lane, self._checkpoint | self._report()) and "released"
            if isinstance(outcome, Failure):
                return lease.fail(outcome, self._report(last=True)) and f"failed: {outcome.message}"
            return lease.succeed(outcome, self._report(last=True)) and "succeeded"

        try:
            self._log(logging.INFO, self._through_outage(write) or "dropped: canceled, deleted or taken over")
        except Interrupted:
            self._log(logging.WARNING, "left for another worker: stopping while Redis is down")

    def _through_outage(self, action: Callable[[], Reply]) -> Reply:
        """Repeat `action` until Redis takes it, or the worker stops."""
        while True:
            try:
                return action()
            except redis.RedisError as error:
                if self._board.stopping:
                    self._reason = "stop"
                    raise Interrupted from error
                self._log(logging.WARNING, f"waiting for Redis: {error}")
                time.sleep(0.5)

    def _report(self, *, last: bool = False) -> dict[str, Any]:
        spent = self._lease.spent_seconds + self._elapsed()
        return self._recorder.unsent(last=last) | {"spent_seconds": round(spent, 3)}

    def _elapsed(self) -> float:
        return time.monotonic() - self._started

    def _log(self, level: int, message: object) -> None:
        extra = {"job": self._lease.job_id, "attempt": self._lease.attempt}
        log.log(level, message, extra=extra | {"seconds": round(self._elapsed(), 3)})
