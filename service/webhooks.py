"""Tells receivers that jobs have ended, by the Standard Webhooks convention.

The step that ends a job also queues its notice in Redis, which keeps it until it is delivered. Every API
process sends, on its event loop, and a notice whose sender died is taken again when its lease runs out.
"""

import asyncio
import logging
import ssl
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

import httpx
import redis
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field
from standardwebhooks import Webhook

from emcore.errors import InputError
from worker.jobs.connection import encoded
from worker.jobs.records import Job
from worker.jobs.settings import Settings
from worker.jobs.store import Store
from worker.jobs.webhook_urls import Address, receiver_of

log = logging.getLogger(__name__)

LOOK_SECONDS = 0.2
LEASE_SECONDS = 3
TIMEOUT_SECONDS = 15
GIVE_UP_SECONDS = 3 * 24 * 3600
#: Requests under way to one entry of the allowed list. A slow one so holds up no other.
AT_ONCE = 32

Outcome = Literal["under_way", "delivered", "failed", "unwanted"]


class JobEnded(BaseModel):
    """The body of a webhook."""

    type: Literal["job.succeeded", "job.failed", "job.canceled"]
    timestamp: datetime = Field(description="When the job ended.")
    data: Job


def job_ended(body: JobEnded) -> None:
    """Sent to a job's `webhook` until it answers 2xx, and signed by the Standard Webhooks convention."""
    # Only for the schema.


def allowed_receiver(url: str, settings: Settings) -> Address:
    """The entry of the allowed list that covers `url`. The error does not show the list."""
    if not settings.webhook_urls:
        raise InputError("This service sends no webhooks, as EMSERVICE_WEBHOOK_URLS is empty.", "webhook")
    try:
        address = Address.parse(url)
    except ValueError as error:
        raise InputError(f"This URL cannot be a webhook: {error}.", "webhook") from None
    if receiver := receiver_of(address, settings.webhook_urls):
        return receiver
    raise InputError("This URL lies under no entry of EMSERVICE_WEBHOOK_URLS.", "webhook")


class Sender:
    def __init__(self, store: Store, secret: str) -> None:
        self._store = store
        self._signer = Webhook(secret)
        # Unlike a client, a transport follows no redirect, keeps no cookie and takes no proxy or login
        # from the environment.
        self._transport = httpx.AsyncHTTPTransport(
            verify=ssl.create_default_context(), limits=httpx.Limits(max_connections=None)
        )
        self._tries: dict[str, asyncio.Task[Outcome]] = {}

    async def run(self) -> None:
        while True:
            with suppress(redis.RedisError):  # the outcomes are kept for the next turn
                await self._turn()
            if under_way := [task for task in self._tries.values() if not task.done()]:
                await asyncio.wait(under_way, timeout=LOOK_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            else:
                await asyncio.sleep(LOOK_SECONDS)

    async def _turn(self) -> None:
        outcomes = {id: task.result() if task.done() else "under_way" for id, task in self._tries.items()}
        taken = await run_in_threadpool(
            self._store.step,
            "take_webhooks",
            outcomes=encoded(outcomes),
            at_once=AT_ONCE,
            lease_ms=LEASE_SECONDS * 1000,
            give_up_ms=GIVE_UP_SECONDS * 1000,
        )
        self._tries = {id: task for id, task in self._tries.items() if outcomes[id] == "under_way"}
        self._tries |= {id: asyncio.create_task(self._try(id)) for id in map(bytes.decode, taken)}

    async def _try(self, job_id: str) -> Outcome:
        try:
            request = await run_in_threadpool(self._request, job_id)
            async with asyncio.timeout(TIMEOUT_SECONDS):
                reply = await self._transport.handle_async_request(request)
                await reply.aclose()  # unread, as it may be of any length
        except Exception as error:  # whatever went wrong, the other notices must go on
            log.warning("webhook not delivered: %r", error, extra={"job": job_id})
            return "failed"
        if reply.is_success:
            return "delivered"
        log.warning("webhook answered with %d", reply.status_code, extra={"job": job_id})
        return "unwanted" if reply.status_code == httpx.codes.GONE else "failed"

    def _request(self, job_id: str) -> httpx.Request:
        job = Job.decode(self._store.redis.hmget(self._store.key("webhook", job_id), list(Job.model_fields)))
        url = job.spec["webhook"]
        allowed_receiver(url, self._store.settings)  # the list may have changed since the job was accepted
        body = encoded(JobEnded(type=f"job.{job.status}", timestamp=job.finished_at, data=job))
        message_id, now = f"msg_{job_id}", datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "user-agent": "emservice",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(message_id, now, body),
        }
        return httpx.Request("POST", url, headers=headers, content=body)
