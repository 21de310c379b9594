"""What the store refuses, and why."""

import redis

#: Redis is unreachable, still loading, failing over or unable to write. Trying again later may work.
OUTAGE = (
    redis.ConnectionError,
    redis.TimeoutError,
    redis.ReadOnlyError,
    redis.exceptions.MasterDownError,
)


class StartupError(Exception):
    """A process cannot start as it is configured. The message says what to change."""


class NotFound(Exception):
    """No such record, or it belongs to another owner."""


class Conflict(Exception):
    """The record is not in a state that allows the request."""


class LimitError(Exception):
    """A request is past a limit. `status` is 413, 422 or 429, as in HTTP."""

    def __init__(self, message: str, status: int, pointer: str) -> None:
        super().__init__(message)
        self.status = status
        self.pointer = pointer
