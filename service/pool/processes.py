"""The pool's processes as the API sees them, and the fork server that makes them."""

import asyncio
import gc
import logging
import os
import pickle
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO, Any

import psutil
from celery.platforms import set_pdeathsig

from service.pool import child
from service.workspace import Workspace
from worker import memory
from worker.jobs.settings import Settings
from worker.supervisor import STOP_SIGNALS

log = logging.getLogger(__name__)

#: What talking to a dead process raises.
DEAD = (EOFError, ConnectionError)
#: A fork server that is dying can swallow two orders: one that it has read, and one that it has not.
FORK_TRIES = 3


class Process:
    """Its methods raise one of `DEAD` if it has died."""

    def __init__(self, connection: socket.socket, reader: asyncio.StreamReader, writer: asyncio.StreamWriter):
        self.used_bytes = 0
        self.cpu_seconds = 0.0
        self.idle_since = time.monotonic()
        self._connection, self._reader, self._writer = connection, reader, writer
        self._process: psutil.Process | None = None
        self._baseline = 0

    async def begin(self, message: Any, file: IO[bytes] | None) -> None:
        """Hand it a request, and wait for its receipt. If this raises, it is killed.

        Only the receipt shows that it lives: a killed process keeps its socket open for a while.
        """
        try:
            if not self._process:
                await self._greet()
            self._send(message, file)
            await self.receive()
        except BaseException:
            self.kill()
            raise

    async def _greet(self) -> None:
        pid, self._baseline = await self.receive()
        try:
            self._process = psutil.Process(pid)
        except psutil.NoSuchProcess:
            raise EOFError from None

    def _send(self, message: Any, file: IO[bytes] | None) -> None:
        if self._writer.is_closing():
            raise EOFError
        content = pickle.dumps(message)
        header = len(content).to_bytes(child.HEADER_BYTES)
        if file:
            socket.send_fds(self._connection, [header], [file.fileno()])
        self._writer.write(content if file else header + content)

    async def receive(self) -> Any:
        size = int.from_bytes(await self._reader.readexactly(child.HEADER_BYTES))
        return pickle.loads(await self._reader.readexactly(size))

    def measure(self) -> None:
        """Update `used_bytes`, which is what it has gained since its fork, and `cpu_seconds`."""
        with suppress(psutil.NoSuchProcess):
            if self._process:
                self.used_bytes = max(0, memory.held_by(self._process) - self._baseline)
                self.cpu_seconds = sum(self._process.cpu_times()[:2])

    def kill(self) -> None:
        self._writer.close()
        with suppress(psutil.NoSuchProcess):
            if self._process:
                self._process.kill()


class ForkServer:
    """A copy of the API from before it had threads or clients. Its forks are ready in milliseconds."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._start()

    def _start(self) -> None:
        self._orders, theirs = socket.socketpair()
        with theirs:
            self._pid = _fork(partial(_take_orders, theirs, self._settings))

    async def begin(self, message: Any, file: IO[bytes] | None) -> Process:
        """A new process that has begun this request."""
        for _ in range(FORK_TRIES):
            ours, theirs = socket.socketpair()
            with theirs:
                self._order(theirs)
            process = Process(ours, *await asyncio.open_unix_connection(sock=ours, limit=child.PIECE_BYTES))
            with suppress(*DEAD):
                await process.begin(message, file)
                return process
        raise ConnectionError("No new process took the request.")

    def _order(self, connection: socket.socket) -> None:
        try:
            socket.send_fds(self._orders, [b"+"], [connection.fileno()])
        except ConnectionError:
            log.warning("The fork server ended. Restarting it.")
            self._orders.close()
            os.waitpid(self._pid, 0)
            self._start()
            socket.send_fds(self._orders, [b"+"], [connection.fileno()])


def _fork(main: Callable[[], None]) -> int:
    """Run `main` in a process that dies with this one."""
    parent = os.getpid()
    if pid := os.fork():
        return pid
    try:
        set_pdeathsig("SIGKILL")
        if os.getppid() == parent:
            main()
    except ConnectionError:
        pass  # the API has hung up
    except Exception:
        log.exception("a process of the pool raised an error")
    finally:
        os._exit(0)


def _let_go_of_files(but: int) -> None:
    """The API's files and sockets. Their numbers stay taken, since libraries still hold and close some."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in {*map(int, os.listdir("/dev/fd"))} - {0, 1, 2, but, nothing}:
        os.dup2(nothing, number, inheritable=False)


def _take_orders(orders: socket.socket, settings: Settings) -> None:
    """Fork a process for each socket that arrives."""
    gc.freeze()
    signal.set_wakeup_fd(-1)
    for number in (*STOP_SIGNALS, signal.SIGCHLD):  # the API decides when to stop; the kernel reaps
        signal.signal(number, signal.SIG_IGN)
    _let_go_of_files(but=orders.fileno())
    workspace = Workspace(settings)

    def serve(connection: socket.socket) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        orders.close()
        child.serve(connection, workspace)

    while files := socket.recv_fds(orders, 1, 1)[1]:
        with socket.socket(fileno=files[0]) as connection:
            _fork(partial(serve, connection))
