"""A worker: a Celery pool for short jobs, one for long jobs, and a sweeper, under one parent."""

import gc
import logging
import os
import secrets
import signal
import socket
import time
import warnings
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import redis
from billiard.process import current_process
from celery import signals
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning
from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown

import emcore
from emcore.threads import available_cores
from worker.board import Board
from worker.jobs import broker
from worker.jobs.errors import StartupError
from worker.jobs.lease import Lease
from worker.jobs.records import LANES, Lane
from worker.jobs.settings import Settings
from worker.jobs.store import Store
from worker.jobs.sweeper import sweep
from worker.run import Attempt
from worker.supervisor import Supervisor

log = logging.getLogger(__name__)

SWEEP_SECONDS = 0.25
GRACE_SECONDS = 8
MAX_DEFAULT_CONCURRENCY = 8
LONG_LANE_NICENESS = 5
WARM_UP_MODEL = {"type": "gaussian", "components": 2}


def run_worker(settings: Settings, concurrency: int | None) -> None:
    """Work until SIGTERM or Ctrl-C, then hand the running jobs back with their checkpoints."""
    store = Store(settings)
    store.check()
    cores = settings.threads or available_cores()
    board = Board(concurrency or min(cores, MAX_DEFAULT_CONCURRENCY), cores)
    name = f"{socket.gethostname()}-{secrets.token_hex(4)}"
    emcore.warm_up()  # once, before the forks: a replaced process is then ready at once
    pa.array([0.0]).to_numpy()  # its first call imports pandas, where that is installed
    gc.freeze()
    with Supervisor(GRACE_SECONDS) as supervisor:
        for lane in LANES:
            supervisor.start(lane, partial(_run_lane, store, board, lane))
        supervisor.start("sweeper", partial(_run_sweeper, store, board, name))
        if supervisor.wait_until(lambda: board.ready):
            log.info("Worker ready: %d cores, concurrency %d.", cores, board.concurrency)
            supervisor.keep_running()
        board.stop()
        supervisor.stop("sweeper", *LANES)
    with suppress(redis.RedisError):
        store.redis.zrem(store.key("workers"), name)


def check_worker(settings: Settings) -> None:
    """Raise unless Redis has lately heard from a worker on this host. For a container's health check."""
    store = Store(settings)
    try:
        names = store.redis.zrangebyscore(store.key("workers"), store.redis.time()[0] * 1000, "+inf")
    except redis.RedisError as error:
        raise StartupError(f"Redis is unavailable: {error}") from None
    if socket.gethostname() not in {name.decode().rpartition("-")[0] for name in names}:
        raise StartupError("No worker is up on this host.")


def _run_sweeper(store: Store, board: Board, name: str) -> None:
    failing = False
    while True:
        try:
            sweep(store, name if board.ready else None)
            failing = False
        except redis.RedisError as error:
            if not failing:
                log.warning("Redis is unavailable: %s", error)
            failing = True
        time.sleep(SWEEP_SECONDS)


class EagerConsumer(Consumer):
    """Reconnects as soon as Redis is back. Celery's own pauses grow to 30 s."""

    def ensure_connected(self, conn: Any) -> Any:
        return conn.ensure_connection(interval_start=1, interval_step=0, callback=maybe_shutdown)


def _run_lane(store: Store, board: Board, lane: Lane) -> None:
    warnings.simplefilter("ignore", SecurityWarning)  # it advises a --uid flag that this command lacks
    warnings.simplefilter("ignore", CPendingDeprecationWarning)  # on late acks, at each reconnection
    if lane == "long":
        os.nice(LONG_LANE_NICENESS)  # the API, Redis and short jobs go first when cores are scarce

    @store.celery.task(name=broker.TASK)
    def fit(job_id: str) -> None:
        _run_job(store, board, lane, job_id)

    @signals.setup_logging.connect(weak=False)
    def keep_our_logging(**_: Any) -> None:
        """Celery leaves logging alone when this signal has a receiver."""

    @signals.worker_process_init.connect(weak=False)
    def prepare_process(**_: Any) -> None:
        board.set_busy(lane, current_process().index, False)  # the process before may have died busy
        # Spare the first job what a new process does once: copying the pages it writes, and connecting.
        emcore.fit(np.random.default_rng(0).normal(size=(100, 2)), model=WARM_UP_MODEL, threads=1).to_dict()
        with suppress(redis.RedisError):
            Lease.claim(store, "")

    @signals.worker_ready.connect(weak=False)
    def announce(sender: Any, **_: Any) -> None:
        # Celery's own check is every 5 s, and a dead process's slot takes no job until then.
        sender.timer.call_repeatedly(0.1, sender.pool.maintain_pool)
        board.set_ready(lane)

    store.celery.Worker(
        hostname=f"{lane}@{socket.gethostname()}",
        queues=[lane],
        concurrency=board.concurrency,
        pool_cls="prefork",
        consumer_cls=EagerConsumer,
        quiet=True,
        redirect_stdouts=False,
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
    ).start()


def _run_job(store: Store, board: Board, lane: Lane, job_id: str) -> None:
    """Run the job if it is still queued. If it is left queued, the sweeper sends its message again."""
    try:
        lease = None if board.stopping else Lease.claim(store, job_id)
    except redis.RedisError as error:
        log.warning("not claimed: %s", error, extra={"job": job_id})
        return
    if lease is None:
        return
    board.set_busy(lane, current_process().index, True)
    # A service manager may send SIGTERM to every process: the job then ends when the parent says so.
    handler = signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        Attempt(lease, store.settings, board).run()
    finally:
        signal.signal(signal.SIGTERM, handler)
        board.set_busy(lane, current_process().index, False)
