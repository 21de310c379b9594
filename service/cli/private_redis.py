"""A Redis for one `emservice serve`: on a Unix socket only, persistent, and alone in its folder."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

import redis

from worker.jobs.errors import StartupError

#: How long a server that is stopping may keep the folder locked.
LOCK_SECONDS = 3

INSTALL_COMMANDS = {
    "brew": "brew install redis",
    "apt-get": "sudo apt-get install redis-server",
    "dnf": "sudo dnf install valkey",
    "pacman": "sudo pacman -S valkey",
    "apk": "sudo apk add redis",
    "conda": "conda install -c conda-forge redis-server",
}


class PrivateRedis(NamedTuple):
    command: list[str]
    socket: Path
    log: Path
    files: Path  # the folder for datasets, unless another place is set

    @property
    def url(self) -> str:
        return f"unix://{self.socket}"

    def answers(self) -> bool:
        with suppress(redis.ConnectionError, redis.TimeoutError), redis.Redis.from_url(self.url) as client:
            return bool(client.ping())
        return False


@contextmanager
def private_redis(data_dir: Path) -> Iterator[PrivateRedis]:
    """Lock the folder, and yield how to run and reach its server."""
    program = _program()
    folder = Path(os.path.expanduser(data_dir)).resolve()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        lock = (folder / "lock").open("w")
    except OSError as error:
        raise StartupError(
            f"Cannot use {folder} as the data folder: {error.strerror}. Pass --data-dir."
        ) from None
    # A socket's path must be short, so it is under /tmp, and the data folder has a link to it.
    with lock, tempfile.TemporaryDirectory(prefix="emservice-", dir="/tmp") as sockets:
        _acquire(lock, folder)
        socket, link, log = Path(sockets, "redis.sock"), folder / "redis.sock", folder / "redis.log"
        link.unlink(missing_ok=True)
        link.symlink_to(socket)
        options = {
            "port": 0,
            "unixsocket": socket,
            "unixsocketperm": 600,
            "dir": folder,
            "logfile": log,
            "loglevel": "warning",
            "appendonly": "yes",
            "appendfsync": "always",  # a write is on disk before Redis confirms it
            "save": "",
            "repl-diskless-sync-delay": 0,  # a backup with `redis-cli --rdb` starts at once
            "rdbcompression": "no",  # tables of numbers barely shrink
            "maxmemory-policy": "noeviction",
        }
        arguments = [word for name, value in options.items() for word in (f"--{name}", str(value))]
        try:
            yield PrivateRedis([program, *arguments], socket, log, folder / "files")
        finally:
            link.unlink(missing_ok=True)


def _program() -> str:
    if program := shutil.which("redis-server") or shutil.which("valkey-server"):
        return program
    commands = [command for manager, command in INSTALL_COMMANDS.items() if shutil.which(manager)]
    raise StartupError(
        "There is no redis-server or valkey-server on PATH. Install one with "
        f"`{(commands or [INSTALL_COMMANDS['apt-get']])[0]}`, or set EMSERVICE_REDIS_URL."
    )


def _acquire(lock: IO[str], folder: Path) -> None:
    os.set_inheritable(lock.fileno(), True)  # a Redis that outlives its parent still holds the folder
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise StartupError(
                    f"Another server is using {folder}. Stop it, or pass --data-dir."
                ) from None
            time.sleep(0.1)
