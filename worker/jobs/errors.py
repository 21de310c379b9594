"""What the store refuses, and why."""

import redis

#: Redis is unreachable, still loading, failing over or unable to write. Trying again later may work.
OUTAGE = (
    redis.ConnectionError,
    redis.TimeoutError,
    redis.ReadOnlyError,
    redis.exceptions.MasterDownError,
)


def is_full(error: redis.RedisError) -> bool:
    """Redis 6 wraps a script's errors, so that only their text tells."""
    return isinstance(error, redis.OutOfMemoryError) or "OOM " in str(error)


def cannot_save(error: redis.RedisError) -> bool:
    """Whether Redis has stopped taking writes because its disk does not."""
    return "MISCONF" in str(error)


def may_heal(error: redis.RedisError) -> bool:
    """Whether the error comes from the state of Redis, which can change, and not from the command."""
    if isinstance(error, (*OUTAGE, redis.exceptions.NoPermissionError)):
        return True
    return is_full(error) or cannot_save(error) or str(error).startswith(("BUSY ", "NOREPLICAS "))


class StartupError(Exception):
    """A process cannot start as it is configured. The message says what to change."""


class NotFound(Exception):
    """No such record, or it belongs to another owner."""


class Conflict(Exception):
    """The record is not in a state that allows the request."""


class SourceChanged(Conflict):
    """Files that are read in place are no longer those that the job was given."""


class StorageError(Exception):
    """A folder or S3 cannot be read or written. Trying again later may work."""


class LimitError(Exception):
    """A request is past a limit. `status` is 413, 422 or 429, as in HTTP."""

    def __init__(self, message: str, status: int, pointer: str) -> None:
        super().__init__(message)
        self.status = status
        self.pointer = pointer
