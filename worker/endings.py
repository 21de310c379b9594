"""What becomes of a job whose attempt is cut short, whether its process unwinds the fit or is killed."""

import logging
from typing import Any

from worker.board import Duty, Reason
from worker.jobs.lease import Lease
from worker.jobs.records import Failure
from worker.jobs.settings import Settings

log = logging.getLogger(__name__)

DROPPED = "dropped: canceled, deleted or taken over"


def end_early(lease: Lease, reason: Reason, report: dict[str, Any]) -> str:
    """Write the consequence of `reason`, and return a line for the log."""
    claim, settings = lease.claimed, lease.store.settings
    match reason:
        case "timeout":
            message = f"The fit ran past its timeout_seconds of {claim.timeout_seconds:g}."
            failure = Failure(code="timeout", message=f"{message} Allow more, or fit a smaller model.")
            return fail(lease, failure, report)
        case "out_of_memory":
            return fail(lease, out_of_memory(settings), report)
        case "stop" if lease.release(claim.lane, report):
            return "released"
        case "move" if lease.release("long", report):
            return "released to the long lane"
        case "crowded" if lease.release("long", report | {"memory_bytes": int(settings.job_memory_bytes)}):
            return "released: it outgrew its estimate of memory, and waits for more"
        case "died" if lease.renew(0) is not None:
            return "its process died"
    return DROPPED


def fail(lease: Lease, failure: Failure, report: dict[str, Any]) -> str:
    return f"failed: {failure.message}" if lease.fail(failure, report) else DROPPED


def out_of_memory(settings: Settings) -> Failure:
    return Failure(
        code="out_of_memory",
        message=f"The fit ran out of memory. A job may take up to {settings.job_memory_bytes:,} bytes "
        "(EMSERVICE_MAX_JOB_MEMORY_BYTES), if the machine has them. Try a smaller model or fewer rows.",
    )


def log_about(duty: Duty, level: int, message: str) -> None:
    extra = {"job": duty.claim.job_id, "attempt": duty.claim.attempt, "seconds": round(duty.elapsed, 3)}
    log.log(level, message, extra=extra)
