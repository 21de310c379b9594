"""Celery as the messenger. A message says only that a job waits in a lane: Redis decides which one runs."""

import logging
import os
from typing import Any
from urllib.parse import quote

import redis
from celery import Celery
from kombu import Queue
from kombu.exceptions import OperationalError

from worker.jobs.connection import Connection, redis_url
from worker.jobs.records import LANES, Ticket

log = logging.getLogger(__name__)

TASK = "emservice.fit"


def celery_app(connection: Connection) -> Celery:
    # Celery lets these override its configuration, and they would be meant for some other application.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    app = Celery("emservice", fixups=[], set_as_current=False)
    app.conf.update(
        **_address(redis_url(connection.settings)),
        broker_transport_options={
            "global_keyprefix": connection.key("celery", ""),
            "priority_steps": [0],  # one list for each lane, which the sweeper reads
            "ack_emulation": False,  # the sweeper replaces lost messages
            "socket_timeout": 5,
            "socket_connect_timeout": 2,
            "max_retries": 0,
        },
        broker_channel_error_retry=True,
        # Declaring a queue is a write, which a full Redis would refuse to a worker that is connecting.
        task_queues=[Queue(lane, no_declare=True) for lane in LANES],
        task_publish_retry=False,
        task_ignore_result=True,
        accept_content=["json"],
        worker_disable_prefetch=True,
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_pool_start_method="fork",
        worker_proc_alive_timeout=60,
        worker_lost_wait=0.1,
    )
    return app


def _address(url: str) -> dict[str, Any]:
    """A redis-py URL in Celery's terms, which differ for sockets and skip TLS checks by default."""
    parts = redis.connection.parse_url(url)
    login = f"{quote(parts.get('username', ''), safe='')}:{quote(parts.get('password', ''), safe='')}@"
    database = parts.get("db", 0)
    if "path" in parts:
        return {"broker_url": f"redis+socket://{login}{quote(parts['path'])}?virtual_host={database}"}
    host = parts.get("host", "localhost")
    host = f"[{host}]" if ":" in host else host
    tls = {"ssl_cert_reqs": "required"} | {name: parts[name] for name in parts if name.startswith("ssl_")}
    return {
        "broker_url": f"redis://{login}{host}:{parts.get('port', 6379)}/{database}",
        "broker_use_ssl": tls if url.startswith("rediss") else False,
    }


def send(app: Celery, ticket: Ticket) -> None:
    """Tell a worker of a queued job. If that fails the job is still accepted, and the sweeper sends again."""
    try:
        app.send_task(TASK, (ticket.id,), queue=ticket.lane, task_id=f"{ticket.id}.{ticket.time}")
    except (OperationalError, redis.RedisError) as error:
        log.warning("message not sent: %s", error, extra={"job": ticket.id})


def sent_at(task_id: str) -> int:
    """The `time` of the ticket that a message was sent for."""
    return int(task_id.rpartition(".")[2])


def ticket_from(reply: list[Any]) -> Ticket:
    return Ticket(reply[0].decode(), reply[1].decode(), reply[2])
