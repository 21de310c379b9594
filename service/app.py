"""The HTTP API: the FastAPI application, and the server that runs it."""

import asyncio
import gc
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.cors import CORSMiddleware

import emcore
from service import auth, dashboard, errors, openapi
from service.changes import Changes
from service.routes import datasets, health, jobs, progress, results
from worker.jobs import broker
from worker.jobs.cache import Cache
from worker.jobs.records import Ticket
from worker.jobs.settings import Settings
from worker.jobs.store import Store

log = logging.getLogger(__name__)

DESCRIPTION = """Fits mixtures, hidden Markov models and switching regressions by Expectation-Maximization.

Submit a job, follow its log-likelihood, then read its parameters and predictions."""


def create_app(store: Store) -> FastAPI:
    app = FastAPI(
        title="emservice",
        version=version("emservice"),
        description=DESCRIPTION,
        lifespan=_lifespan,
        redoc_url=None,
        responses=openapi.PROBLEMS,
        generate_unique_id_function=lambda route: route.name,
    )
    settings = store.settings
    app.state.store = store
    app.state.changes = Changes(store)
    app.state.fits = Cache(settings.cache_bytes)
    for resource in (jobs, results, progress, datasets, health, dashboard):
        app.include_router(resource.router)
    errors.install(app)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["Authorization", "Content-Type", "Idempotency-Key", "Last-Event-ID", "Prefer"],
            expose_headers=["Content-Disposition", "Location", "Retry-After"],
        )
    if not settings.api_keys:
        app.add_middleware(auth.LocalOnly, origins=settings.cors_origins)
    openapi.complete(app)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    # A message for no job opens the way that the first real one takes, and starts the first thread.
    await run_in_threadpool(broker.send, app.state.store.celery, Ticket("", "short", 0))
    listener = asyncio.create_task(app.state.changes.listen())
    yield
    listener.cancel()


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.config.app.state.changes.close()  # type: ignore[union-attr]
        await super().shutdown(sockets)


def run_api(settings: Settings, host: str, port: int) -> None:
    auth.check_exposure(settings, host)
    store = Store(settings)
    store.check()
    app = create_app(store)
    emcore.warm_up()
    gc.freeze()  # a full collection of everything imported would stall a request
    config = uvicorn.Config(
        app, host, port, log_config=None, access_log=False, timeout_keep_alive=75, timeout_graceful_shutdown=5
    )
    log.info("API starting on %s port %d.", host, port)
    _Server(config).run()
