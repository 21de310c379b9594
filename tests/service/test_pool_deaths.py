"""A request that never began does not fail because a process of the pool was dead.

The pool runs in the test's own event loop, so that the test decides what it has seen of a death.
"""

import asyncio
import io
import os
import signal
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pyarrow.csv
import pytest
from fastapi import HTTPException

from service.pool.scheduler import Pool
from tests.support.processes import alive, wait_for
from worker.jobs.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

PATIENT_CLIENT = SimpleNamespace(receive=asyncio.Future)


def echo(_workspace, text=b"", file=None):
    return text if file is None else os.read(file, 100)


def die(_workspace, notes):
    with notes.open("a") as file:
        file.write("began")
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.fixture
def run():
    """`run(check)` awaits `check(pool, processes)`: the fork server, and then two idle processes."""
    pyarrow.csv.read_csv(io.BytesIO(b"a\n1\n"))  # Arrow then has a pipe, which it closes after each fork
    me = psutil.Process()
    others = set(me.children())

    async def main(check):
        pool = Pool(Settings(redis_url="unix:///nowhere"))  # it is never asked
        await pool.warm_up(echo)
        (fork_server,) = set(me.children()) - others
        await check(pool, [fork_server, *fork_server.children()])

    yield lambda check: asyncio.run(main(check))
    for process in set(me.children()) - others:
        process.kill()
        process.wait()


def signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@pytest.mark.parametrize("size", [1, 2**22])
def test_processes_whose_end_has_not_been_seen_are_passed_over(run, size):
    async def check(pool, processes):
        signal_all(processes, signal.SIGKILL)
        wait_for(lambda: not any(map(alive, processes)))  # the event loop stands still meanwhile
        assert await pool.run(PATIENT_CLIENT, "ann", echo, bytes(size)) == bytes(size)

    run(check)


@pytest.mark.parametrize("apart", [False, True])
def test_a_request_that_lay_unread_when_its_process_died_goes_to_another(run, tmp_path, apart):
    """It lies with an idle process, or if it runs apart, its order lies with the fork server."""

    async def check(pool, processes):
        signal_all(processes, signal.SIGSTOP)
        wait_for(lambda: all(process.status() == psutil.STATUS_STOPPED for process in processes))
        (tmp_path / "body").write_bytes(b"whole")
        with (tmp_path / "body").open("rb") as file:
            request = asyncio.create_task(
                pool.run_apart(echo, b"", file=file)
                if apart
                else pool.run(PATIENT_CLIENT, "ann", echo, b"", file=file)
            )
            await asyncio.sleep(0)  # the request goes as far as it can
            signal_all(processes, signal.SIGKILL)
            assert await request == b"whole"

    run(check)


def test_a_request_that_began_and_died_is_a_503_and_is_not_run_again(run, tmp_path):
    async def check(pool, _):
        with pytest.raises(HTTPException, match="503"):
            await pool.run(PATIENT_CLIENT, "ann", die, tmp_path / "notes")
        assert (tmp_path / "notes").read_text() == "began"
        assert await pool.run(PATIENT_CLIENT, "ann", echo, b"next") == b"next"

    run(check)
