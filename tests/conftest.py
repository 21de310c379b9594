"""Fixtures that start real processes, and end them afterwards."""

from contextlib import ExitStack, contextmanager

import pytest
from hypothesis import HealthCheck, settings

from tests.support import forks
from tests.support.processes import Redis, Server
from tests.support.s3 import MockS3

settings.register_profile("untimed", deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("untimed")


@contextmanager
def _launcher(tmp_path_factory):
    def end(process):
        print(f"--- {process.command}\n{process.output[-5000:]}")
        process.kill()

    def start(kind, *options, **settings):
        program = {} if kind is Redis else {"program": forks.emservice}
        process = kind(tmp_path_factory.mktemp(kind.__name__.lower()), *options, **program | settings)
        started.callback(end, process)
        return process

    with ExitStack() as started:
        yield start


@pytest.fixture
def launch(tmp_path_factory):
    """`launch(kind, *options, **settings)` starts a `Redis`, `Server` or `Worker` for this test."""
    with _launcher(tmp_path_factory) as start:
        yield start


@pytest.fixture(scope="module")
def launch_shared(tmp_path_factory):
    """Like `launch`, for a process that all the tests of a file share."""
    with _launcher(tmp_path_factory) as start:
        yield start


@pytest.fixture
def start_server(launch):
    """`start_server(api_keys="ann:secret")` starts an `emservice serve` with these settings."""
    return lambda *options, **settings: launch(Server, *options, **settings).ready()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One `emservice serve` with default settings and no keys: `.url`, and `.http`, a client for it."""
    with _launcher(tmp_path_factory) as start:
        yield start(Server).ready()


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    process = MockS3(tmp_path_factory.mktemp("s3"))
    yield process
    process.kill()
