import secrets

import pytest

from tests.support.processes import Redis
from worker.jobs.settings import Settings
from worker.jobs.store import Store


@pytest.fixture(scope="module")
def redis_server(launch_shared):
    return launch_shared(Redis)


@pytest.fixture
def open_store(redis_server):
    """`open_store(**settings)`: stores that share one empty prefix of a real Redis. No worker runs."""
    prefix = secrets.token_hex(4)
    return lambda **settings: Store(Settings(redis_url=redis_server.url, prefix=prefix, **settings))


@pytest.fixture(params=["folder", "s3"])
def place_url(request, tmp_path):
    """An empty place for files."""
    return str(tmp_path) if request.param == "folder" else request.getfixturevalue("s3").new_url()
