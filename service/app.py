"""The HTTP API: the FastAPI application, and the server that runs it."""

import asyncio
import gc
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from fastapi import Depends, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.cors import CORSMiddleware

from service import auth, dashboard, disk, errors, openapi, submission, webhooks
from service.changes import Changes
from service.dependencies import check_disk
from service.named import JOB_HEADER
from service.page_files import PageFiles
from service.pool.scheduler import Pool
from service.proxy import UnderRootPath
from service.routes import datasets, docs, health, jobs, models, progress, results
from worker.jobs import broker
from worker.jobs.records import Ticket
from worker.jobs.settings import Settings
from worker.jobs.store import Store
from worker.warm import warm_up

log = logging.getLogger(__name__)

DESCRIPTION = """Fits mixtures, hidden Markov models and switching regressions by Expectation-Maximization.

Submit a job, follow its log-likelihood, then read its parameters and predictions."""


def create_app(store: Store, pool: Pool) -> FastAPI:
    app = FastAPI(
        title="emservice",
        version=version("emservice"),
        description=DESCRIPTION,
        lifespan=_lifespan,
        docs_url=None,
        redoc_url=None,
        responses=openapi.PROBLEMS,
        generate_unique_id_function=lambda route: route.name,
    )
    settings = store.settings
    app.state.store = store
    app.state.changes = Changes(store)
    app.state.pool = pool
    app.state.page_files = PageFiles(settings.disk_cache_bytes)
    app.state.private_folder = disk.private_folder(settings)
    for resource in (jobs, results, progress, models):
        app.include_router(resource.router)
    app.include_router(datasets.router, dependencies=[Depends(_room_for_uploads)])
    for resource in (health, docs, dashboard):
        app.include_router(resource.router)
    app.webhooks.post("job-ended", response_class=Response)(webhooks.job_ended)
    errors.install(app, settings)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST", "PUT", "DELETE"],
            allow_headers=["Authorization", "Content-Type", "Idempotency-Key", "Last-Event-ID", "Prefer"],
            expose_headers=["Content-Disposition", "Location", "Retry-After", JOB_HEADER],
        )
    if not settings.api_keys:
        app.add_middleware(auth.LocalOnly, origins=settings.cors_origins)
    if settings.root_path:
        app.add_middleware(UnderRootPath, root_path=settings.root_path)
    openapi.complete(app)
    return app


async def _room_for_uploads(request: Request) -> None:
    if request.method == "POST":
        check_disk(request)


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    # A message for no job opens the way that the first real one takes, and starts the first thread.
    await run_in_threadpool(broker.send, app.state.store.celery, Ticket("", "short", 0))
    await app.state.pool.warm_up(submission.rehearse)
    tasks = [
        asyncio.create_task(app.state.changes.listen()),
        asyncio.create_task(app.state.pool.keep_watch()),
    ]
    settings = app.state.store.settings
    if settings.webhook_urls:
        sender = webhooks.Sender(app.state.store, settings.webhook_secret.get_secret_value())
        tasks.append(asyncio.create_task(sender.run()))
    yield
    for task in tasks:
        task.cancel()


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.config.app.state.changes.close()  # type: ignore[union-attr]
        await super().shutdown(sockets)


def run_api(settings: Settings, host: str, port: int) -> None:
    auth.check_exposure(settings, host)
    store = Store(settings.model_copy(update={"cache_bytes": 0}))  # only the pool's processes read tables
    store.check()
    warm_up()
    app = create_app(store, Pool(settings))
    gc.freeze()  # a full collection of everything imported would stall a request
    config = uvicorn.Config(
        app, host, port, log_config=None, access_log=False, timeout_keep_alive=75, timeout_graceful_shutdown=5
    )
    log.info("API starting on %s port %d.", host, port)
    _Server(config).run()
