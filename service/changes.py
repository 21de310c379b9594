"""One Redis subscription for the whole process, fanned out to the requests that wait on a job."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import redis
import redis.asyncio

from worker.jobs.connection import redis_url
from worker.jobs.store import Store

#: A waiter looks again after this long even if it heard nothing, as a message can be missed.
RECHECK_SECONDS = 5.0


class Changes:
    def __init__(self, store: Store) -> None:
        self.closing = False
        self.watching = 0
        self._store = store
        self._watchers: dict[str, dict[asyncio.Event, bool]] = {}

    async def listen(self) -> None:
        url = redis_url(self._store.settings)
        async with redis.asyncio.Redis.from_url(url, health_check_interval=10) as client:
            while True:
                with suppress(redis.RedisError, OSError):
                    await self._relay(client)
                await asyncio.sleep(0.5)

    async def _relay(self, client: redis.asyncio.Redis) -> None:
        async with client.pubsub(ignore_subscribe_messages=True) as subscription:
            await subscription.subscribe(self._store.key("changes"))
            self._wake_all()  # anything may have happened while there was no subscription
            while True:
                if message := await subscription.get_message(timeout=RECHECK_SECONDS):
                    job_id, _, end = message["data"].decode().partition(" ")
                    for event, end_only in self._watchers.get(job_id, {}).items():
                        if end or not end_only:
                            event.set()

    def _wake_all(self) -> None:
        for events in self._watchers.values():
            for event in events:
                event.set()

    def close(self) -> None:
        """Make held replies and streams end now, so that the process can stop."""
        self.closing = True
        self._wake_all()

    @contextmanager
    def watch(self, job_id: str, *, end_only: bool = False) -> Iterator[asyncio.Event]:
        """An event set at each change of the job, or its end. Watch first and read after, to miss none."""
        event = asyncio.Event()
        self._watchers.setdefault(job_id, {})[event] = end_only
        self.watching += 1
        try:
            yield event
        finally:
            self.watching -= 1
            del self._watchers[job_id][event]
            if not self._watchers[job_id]:
                del self._watchers[job_id]


async def changed(event: asyncio.Event, seconds: float = RECHECK_SECONDS) -> bool:
    """True at the next change, or False after `seconds`."""
    with suppress(TimeoutError):
        async with asyncio.timeout(min(seconds, RECHECK_SECONDS)):
            await event.wait()
    heard = event.is_set()
    event.clear()
    return heard
