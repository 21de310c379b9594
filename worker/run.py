"""One attempt at one job, from its claim to its end. The keeper renews the lease meanwhile."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import redis

import emcore
from worker import cluster, endings, placement
from worker.board import Board, Duty, Reason, Seat
from worker.jobs.connection import encoded
from worker.jobs.errors import Conflict, LimitError, NotFound, StorageError, may_heal
from worker.jobs.lease import Inputs, Lease
from worker.jobs.progress import Recorder
from worker.jobs.records import Failure, Summary
from worker.storage.table import StoredTable

log = logging.getLogger(__name__)

REPORT_SECONDS = 0.1
RETRY_SECONDS = 0.5
DATA_CHECK_SECONDS = 1.0
#: Redis hangs up on a value that is too large for it. This many hang-ups by a healthy Redis are a refusal.
MAX_HANG_UPS = 3
#: How long a job waits for its files or its cluster to come back.
OUTAGE_SECONDS = 300

Reply = TypeVar("Reply")


class Interrupted(Exception):
    """Unwinds a fit that must not go on."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class Success(NamedTuple):
    result: bytes
    summary: Summary


def _next_due(began: float, seconds: float) -> float:
    """When to repeat a chore that has just ended: after `seconds`, or later if it would take over 1%."""
    ended = time.monotonic()
    return ended + max(seconds, 100 * (ended - began))


class Attempt:
    """The fit runs in the calling thread. A second thread sends its progress and its checkpoints."""

    def __init__(self, lease: Lease, board: Board, seat: Seat, duty: Duty) -> None:
        self._lease = lease
        self._settings = lease.store.settings
        self._board = board
        self._reason_to_end = partial(seat.reason_to_end, duty)
        self._duty = duty
        self._log = partial(endings.log_about, duty)
        self._recorder = Recorder(self._settings.max_progress_items, 0, 0)
        self._checkpoints: list[dict[str, Any]] = []  # the latest, until it is sent
        self._checkpoint_due = duty.started + self._settings.checkpoint_seconds
        self._data_check_due = duty.started + DATA_CHECK_SECONDS
        self._fit_ended = threading.Event()

    def run(self) -> None:
        reporter = threading.Thread(target=self._keep_reporting, daemon=True)
        reporter.start()
        try:
            outcome = self._outcome()
        finally:
            self._fit_ended.set()
            reporter.join()
        try:
            self._log(logging.INFO, self._conclude(outcome))
        except Interrupted:
            self._log(logging.WARNING, "left for another worker: stopping while Redis is down")

    def _outcome(self) -> Success | Failure | Reason:
        try:
            return self._fit_through_outages()
        except Interrupted as interruption:
            return interruption.reason
        except (emcore.InputError, NotFound, Conflict, LimitError) as error:
            return Failure(code="invalid_input", message=str(error))
        except emcore.FitError as error:
            return Failure(code="fit_failed", message=str(error))
        except (StorageError, cluster.Unreachable) as error:
            return Failure(code="internal", message=f"The job waited {OUTAGE_SECONDS} s in vain. {error}")
        except MemoryError:
            return "out_of_memory"
        except redis.RedisError as error:
            return Failure(code="internal", message=f"Redis refused to give the job's data: {error}")
        except Exception as error:
            log.exception("the fit raised an error", extra={"job": self._duty.claim.job_id})
            advice = "The worker's log has the details, under this job's id."
            return Failure(code="internal", message=f"The fit hit a bug ({type(error).__name__}). {advice}")

    def _fit_through_outages(self) -> Success:
        """Each try goes on from the last checkpoint. A selection that loses its cluster goes on here."""
        may_spread, failing_since, furthest = True, time.monotonic(), -1
        while True:
            try:
                inputs = self._through_outage(self._lease.inputs)
                alone = inputs.cluster == "selection" and not may_spread
                return self._fit(inputs._replace(cluster=None) if alone else inputs)
            except (StorageError, cluster.Unreachable) as error:
                may_spread = may_spread and isinstance(error, StorageError)
                if self._recorder.count > furthest:
                    failing_since, furthest = time.monotonic(), self._recorder.count
                    self._log(logging.WARNING, f"interrupted: {error}")
                if time.monotonic() - failing_since > OUTAGE_SECONDS:
                    raise
            time.sleep(RETRY_SECONDS)
            if reason := self._reason_to_end():
                raise Interrupted(reason)

    def _fit(self, inputs: Inputs) -> Success:
        count = inputs.checkpoint_at
        self._recorder = Recorder(self._settings.max_progress_items, count, inputs.recorded)
        self._log(logging.DEBUG, f"resumed after iteration {count}" if count else "started")
        result = placement.fit(
            inputs,
            self._settings.dask_address,
            threads=self._threads,
            on_iteration=partial(self._on_iteration, inputs.data),
            resume=inputs.checkpoint,
        ).to_dict()
        inputs.data.check()
        content = encoded(result)
        self._settings.enforce("max_result_bytes", len(content), "bytes in the result")
        return Success(content, Summary.of(result))

    def _threads(self) -> int:
        """Asked at each pass over the data, so more often than `_on_iteration`."""
        reason = self._reason_to_end()
        if reason in ("lost", "timeout"):
            raise Interrupted(reason)
        return self._board.threads()

    def _on_iteration(self, data: StoredTable, state: Any) -> None:
        reason = self._reason_to_end()
        if state.log_likelihood is not None:
            self._recorder.add(state)
        if reason in ("stop", "move") or time.monotonic() > self._checkpoint_due:
            self._take_checkpoint(state)
        if reason:
            raise Interrupted(reason)
        if (began := time.monotonic()) > self._data_check_due:
            with suppress(StorageError):  # the check at the end is the one that counts
                data.check()
            self._data_check_due = _next_due(began, DATA_CHECK_SECONDS)

    def _take_checkpoint(self, state: Any) -> None:
        began = time.monotonic()
        checkpoint = state.checkpoint()
        if len(checkpoint) <= self._settings.max_result_bytes:
            self._checkpoints[:] = [{"checkpoint": checkpoint, "checkpoint_at": self._recorder.count}]
        self._checkpoint_due = _next_due(began, self._settings.checkpoint_seconds)

    def _keep_reporting(self) -> None:
        while not self._fit_ended.wait(REPORT_SECONDS):
            self._send_report()

    def _send_report(self) -> None:
        """A checkpoint gets one try, as it only saves time. Progress that is not taken goes with the next."""
        # Taken first, so that the progress sent reaches at least as far.
        checkpoint = self._checkpoints.pop() if self._checkpoints else {}
        recorder, report = self._recorder, self._report()
        with suppress(redis.RedisError):
            self._lease.report(report | checkpoint)
            recorder.sent(report)

    def _conclude(self, outcome: Success | Failure | Reason) -> str:
        """Store the outcome, and return a line for the log."""
        lease = self._lease
        if isinstance(outcome, Success):
            try:
                write = partial(lease.succeed, outcome.result, outcome.summary, self._report(last=True))
                stored = self._through_outage(write)
                return "succeeded" if stored else endings.DROPPED
            except redis.RedisError as error:
                message = f"Redis refused to store the result, of {len(outcome.result):,} bytes: {error}"
                advice = "Fit a smaller model, or raise its proto-max-bulk-len and client-query-buffer-limit."
                outcome = Failure(code="internal", message=f"{message.rstrip('.')}. {advice}")
        if isinstance(outcome, Failure):
            return self._through_outage(partial(endings.fail, lease, outcome, self._report(last=True)))
        handed_back = outcome in ("stop", "move")
        if handed_back:
            self._send_report()
        report = self._report(last=not handed_back)
        return self._through_outage(partial(endings.end_early, lease, outcome, report))

    def _through_outage(self, action: Callable[[], Reply]) -> Reply:
        """Repeat `action` until Redis takes it, or the worker stops. An error that cannot heal is raised."""
        hang_ups = 0
        while True:
            try:
                return action()
            except redis.RedisError as error:
                hung_up = isinstance(error, redis.ConnectionError | redis.TimeoutError)
                hang_ups = hang_ups + 1 if hung_up and self._lease.store.answers() else 0
                if not may_heal(error) or hang_ups == MAX_HANG_UPS:
                    raise
                if self._board.stopping and not hang_ups:
                    raise Interrupted("stop") from error
                self._log(logging.WARNING, f"waiting for Redis: {error}")
                time.sleep(RETRY_SECONDS)

    def _report(self, *, last: bool = False) -> dict[str, Any]:
        return self._recorder.unsent(last=last) | {"spent_seconds": self._duty.spent_seconds}
