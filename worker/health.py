"""A container's health check. It runs every few seconds, so it does not import the engine."""

import socket

import redis

from worker.jobs.errors import StartupError
from worker.jobs.settings import Settings
from worker.jobs.store import Store


def check_worker(settings: Settings) -> None:
    """Raise unless Redis has lately heard from a worker on this host."""
    store = Store(settings)
    try:
        names = store.redis.zrangebyscore(store.key("workers"), store.redis.time()[0] * 1000, "+inf")
    except redis.RedisError as error:
        raise StartupError(f"Redis is unavailable: {error}") from None
    if socket.gethostname() not in {name.decode().rpartition("-")[0] for name in names}:
        raise StartupError("No worker is up on this host.")
