"""Fixtures that start real processes, and end them afterwards."""

import pytest

from tests.support.processes import Redis, Server, Worker
from tests.support.s3 import MockS3


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One `emservice serve` with default settings and no keys: `.url`, and `.http`, a client for it."""
    process = Server(tmp_path_factory.mktemp("server"))
    try:
        yield process.ready()
    finally:
        process.stop()


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    process = MockS3(tmp_path_factory.mktemp("s3"))
    yield process
    process.kill()


@pytest.fixture
def launch(tmp_path):
    """`launch(kind, *options, **settings)` starts a `Redis`, `Server` or `Worker` for this test."""
    started = []

    def start(kind, *options, **settings):
        started.append(kind(tmp_path / f"{kind.__name__.lower()}-{len(started)}", *options, **settings))
        return started[-1]

    yield start
    for process in reversed(started):
        print(f"--- {process.command}\n{process.output[-5000:]}")
        if isinstance(process, Redis | Worker):
            process.kill()
        else:
            process.stop()


@pytest.fixture
def start_server(launch):
    """`start_server(api_keys="ann:secret")` starts an `emservice serve` with these settings."""
    return lambda *options, **settings: launch(Server, *options, **settings).ready()
