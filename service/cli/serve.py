"""`emservice serve`: the API, a worker and, unless one is given, a Redis, under one parent.

The parent loads the engine once. The API and the worker are its forks, so they start and restart at once.
"""

import os
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import httpx
from pydantic import SecretStr

from service import example
from service.app import run_api
from service.auth import check_exposure
from service.cli.private_redis import private_redis
from worker.app import run_worker
from worker.jobs.connection import redis_url
from worker.jobs.errors import StartupError
from worker.jobs.settings import Settings, load_settings
from worker.jobs.store import Store
from worker.supervisor import Supervisor
from worker.warm import warm_up

#: Longer than a worker takes to hand back its jobs.
GRACE_SECONDS = 12
EXAMPLE_SECONDS = 10


def run_all(
    settings: Settings, host: str, port: int, workers: int | None, data_dir: Path, with_example: bool
) -> None:
    check_exposure(settings, host)
    port = _free_port(host, port)
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = str(httpx.URL(scheme="http", host=reachable, port=port))
    with ExitStack() as stack:
        redis = None if settings.redis_url else stack.enter_context(private_redis(data_dir))
        supervisor = stack.enter_context(Supervisor(GRACE_SECONDS))
        if redis:
            storage = settings.storage_url or SecretStr(str(redis.files))
            own = {"redis_url": SecretStr(redis.url), "data_dir": data_dir, "storage_url": storage}
            settings = settings.model_copy(update=own)
            supervisor.start("Redis", partial(_become, redis.command))
            try:
                if not supervisor.wait_until(redis.answers):
                    return
            except StartupError as error:
                raise StartupError(f"{error} See {redis.log}.") from None
        store = Store(settings)
        store.check(alone=redis is not None)
        if with_example:
            example.submit_if_empty(store)

        print("Starting. The first start takes a minute or two, to compile the kernels.", flush=True)
        supervisor.run_or_exit(warm_up, stack.close)
        supervisor.start("worker", partial(_run, partial(run_worker, concurrency=workers), settings))
        supervisor.start("API", partial(_run, partial(run_api, host=host, port=port), settings))
        client = stack.enter_context(httpx.Client(base_url=url, trust_env=False, verify=False))
        if supervisor.wait_until(partial(_is_ready, client)):
            if with_example:
                _print_example(store, url)
            print(f"emservice is ready at {url} (API reference: {url}/docs). Ctrl-C stops it.", flush=True)
            supervisor.keep_running()
        supervisor.stop("API", "worker")


def _become(command: list[str]) -> None:
    os.setsid()  # Ctrl-C then reaches the parent alone, which stops Redis last
    os.execv(command[0], command)


def _run(role: Callable[[Settings], None], settings: Settings) -> None:
    """The settings are loaded anew, since the defaults of some follow from those that are set here."""
    os.setsid()
    os.environ.update(EMSERVICE_REDIS_URL=redis_url(settings), EMSERVICE_DATA_DIR=str(settings.data_dir))
    if settings.storage_url:
        os.environ["EMSERVICE_STORAGE_URL"] = settings.storage_url.get_secret_value()
    try:
        role(load_settings())
    except StartupError as error:
        raise SystemExit(f"emservice: {error}") from None


def _free_port(host: str, port: int) -> int:
    """`port`, or for 0 one that the system picks."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as probe:
            return probe.getsockname()[1]
    except OSError as error:
        raise StartupError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Try another --port."
        ) from None


def _is_ready(client: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return client.get("/readyz").is_success
    return False


def _print_example(store: Store, url: str) -> None:
    deadline = time.monotonic() + EXAMPLE_SECONDS
    while (job := example.find(store)) and not job.finished and time.monotonic() < deadline:
        time.sleep(0.05)
    if job:
        print(f"\n{example.report(store, job)}\nIts job: {url}/v1/jobs/{job.id}\n")
