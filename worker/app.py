"""A worker: a Celery pool for short jobs, one for long jobs, a keeper and a sweeper, under one parent."""

import logging
import os
import secrets
import signal
import socket
import threading
import time
import warnings
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import redis
from billiard.process import current_process
from celery import signals
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning
from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown

import emcore
from emcore.threads import available_cores
from worker import memory, placement
from worker.board import Board
from worker.jobs import broker
from worker.jobs.lease import Lease, NoRoom
from worker.jobs.records import LANES, Lane
from worker.jobs.settings import Settings
from worker.jobs.store import Store
from worker.jobs.sweeper import sweep
from worker.keeper import Keeper
from worker.run import Attempt
from worker.supervisor import Supervisor
from worker.warm import warm_up

log = logging.getLogger(__name__)

SWEEP_SECONDS = 0.25
COLLECT_SECONDS = 0.5
ROOM_SECONDS = 0.1  # between tries to claim a job that does not yet fit in memory
GRACE_SECONDS = 8
MAX_DEFAULT_CONCURRENCY = 8
LONG_LANE_NICENESS = 5
WARM_UP_MODEL = {"type": "gaussian", "components": 2}


def run_worker(settings: Settings, concurrency: int | None) -> None:
    """Work until SIGTERM or Ctrl-C, then hand the running jobs back with their checkpoints."""
    store = Store(settings)
    store.check()
    placement.load_dask(settings)
    cores = settings.threads or available_cores()
    board = Board(concurrency or min(cores, MAX_DEFAULT_CONCURRENCY), cores)
    name = f"{socket.gethostname()}-{secrets.token_hex(4)}"
    warm_up()
    with Supervisor(GRACE_SECONDS) as supervisor:
        supervisor.start("keeper", lambda: Keeper(store, board).run())
        for lane in LANES:
            supervisor.start(lane, partial(_run_lane, store, board, lane, name))
        supervisor.start("sweeper", partial(_run_sweeper, store, board, name))
        try:
            if supervisor.wait_until(lambda: board.ready):
                log.info("Worker ready: %d cores, concurrency %d.", cores, board.concurrency)
                supervisor.keep_running()
        finally:
            board.stop()
            supervisor.stop("sweeper", *LANES)
            board.close()  # the keeper goes last, as it hands back the jobs whose processes were killed
    with suppress(redis.RedisError):
        store.redis.zrem(store.key("workers"), name)


def _run_sweeper(store: Store, board: Board, name: str) -> None:
    if store.files.in_use:  # apart, so that a slow S3 holds up no lease
        threading.Thread(target=_keep_collecting, args=(store,), daemon=True).start()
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


def _keep_collecting(store: Store) -> None:
    while True:
        store.files.collect()
        time.sleep(COLLECT_SECONDS)


class EagerConsumer(Consumer):
    """Reconnects as soon as Redis is back. Celery's own pauses grow to 30 s."""

    def ensure_connected(self, conn: Any) -> Any:
        return conn.ensure_connection(interval_start=1, interval_step=0, callback=maybe_shutdown)


def _run_lane(store: Store, board: Board, lane: Lane, worker: str) -> None:
    warnings.simplefilter("ignore", SecurityWarning)  # it advises a --uid flag that this command lacks
    warnings.simplefilter("ignore", CPendingDeprecationWarning)  # on late acks, at each reconnection
    if lane == "long":
        os.nice(LONG_LANE_NICENESS)  # the API, Redis and short jobs go first when cores are scarce

    @store.celery.task(name=broker.TASK, bind=True)
    def fit(task: Any, _job_id: str) -> None:
        # A service manager may send SIGTERM to every process: the job then ends when the parent says so.
        handler = signal.signal(signal.SIGTERM, signal.SIG_IGN)
        try:
            if lease := _claim(store, board, lane, worker, broker.sent_at(task.request.id)):
                _run_job(lease, board)
        finally:
            signal.signal(signal.SIGTERM, handler)

    @signals.setup_logging.connect(weak=False)
    def keep_our_logging(**_: Any) -> None:
        """Celery leaves logging alone when this signal has a receiver."""

    @signals.worker_process_init.connect(weak=False)
    def prepare_process(**_: Any) -> None:
        board.seat(lane, current_process().index).vacate()  # the process before may have died busy
        memory.volunteer_for_oom_killer()
        # Spare the first job what a new process does once: copying the pages it writes, and connecting.
        emcore.fit(np.random.default_rng(0).normal(size=(100, 2)), model=WARM_UP_MODEL, threads=1).to_dict()
        with suppress(redis.RedisError):
            store.census()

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


def _claim(store: Store, board: Board, lane: Lane, worker: str, sent_at: int) -> Lease | None:
    """The job whose turn it is, once it fits in memory. If it is left queued, the sweeper sends a message."""
    while not board.stopping:
        try:
            return Lease.claim(store, lane, worker, sent_at)
        except NoRoom:
            time.sleep(ROOM_SECONDS)
        except redis.RedisError as error:
            log.warning("No job was claimed: %s", error)
            break
    return None


def _run_job(lease: Lease, board: Board) -> None:
    seat, before = board.seat(lease.claimed.lane, current_process().index), memory.held_by()
    try:
        Attempt(lease, board, seat, seat.take(lease.claimed, before)).run()
    finally:
        seat.vacate()
    memory.give_back(before)
