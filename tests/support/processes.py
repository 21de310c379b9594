"""Real servers on loopback: Redis, and the `emservice` commands."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from shutil import rmtree, which

import httpx
import psutil
import redis

from tests.support.forks import Fork

EMSERVICE = str(Path(sys.executable).with_name("emservice"))
START_SECONDS = 180  # enough to compile the kernels

_RESERVED: list[socket.socket] = []


def free_port() -> int:
    """It stays bound without listening, so that a server may take it but the system does not hand it out."""
    _RESERVED.append(holder := socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


def wait_for(condition: Callable, seconds: float = 60, pause: float = 0.02):
    """The first true value of `condition`. Asking a silent server or a dead process counts as false."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError, redis.ConnectionError, redis.TimeoutError, psutil.NoSuchProcess):
            if value := condition():
                return value
        time.sleep(pause)
    raise TimeoutError(f"Still false after {seconds} s: {condition}")


def environment(**variables) -> dict[str, str]:
    """This process's environment without its settings. A lower-case name is a setting: `api_keys=...`."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("EMSERVICE_")}
    return inherited | {
        f"EMSERVICE_{name.upper()}" if name.islower() else name: str(value)
        for name, value in variables.items()
    }


def alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def unnamed_files(pid: int) -> set[str]:
    """Where the files lay that this process has open, and that have no name."""
    targets = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):  # it has just been closed
            targets.add(os.readlink(link))
    return {target for target in targets if target.endswith("(deleted)")}


def _words(program) -> list:
    return program if isinstance(program, list) else [program]


class Process:
    """A command that runs in `folder` and logs there. It can be stopped or killed, and started again.

    If its first word is a function, it starts as a `Fork`.
    """

    def __init__(self, command: list, folder: Path, **variables) -> None:
        self.command = [word if callable(word) else str(word) for word in command]
        self.folder = folder
        self.environment = environment(**variables)
        folder.mkdir(parents=True, exist_ok=True)
        self.start()

    def start(self) -> None:
        (log := self.folder / "output.log").touch()
        if callable(self.command[0]):
            self.popen = Fork(self.command, self.folder, self.environment, (log, log))
            return
        with log.open("ab") as file:
            self.popen = subprocess.Popen(
                self.command, cwd=self.folder, env=self.environment, stdout=file, stderr=file
            )

    @property
    def output(self) -> str:
        return (self.folder / "output.log").read_text()

    def wait_until(self, condition: Callable) -> None:
        def check():
            assert self.popen.poll() is None, f"{self.command} ended:\n{self.output}"
            return condition()

        wait_for(check, START_SECONDS)

    def family(self) -> list[psutil.Process]:
        """The process and all its descendants."""
        if self.popen.poll() is not None:
            return []
        parent = psutil.Process(self.popen.pid)
        return [parent, *parent.children(recursive=True)]

    def signal_family(self, number: int) -> None:
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def stop(self, number: int = signal.SIGTERM) -> int:
        self.popen.send_signal(number)
        return self.popen.wait(60)

    def kill(self) -> None:
        self.signal_family(signal.SIGKILL)
        self.popen.wait()


class Redis(Process):
    def __init__(self, folder: Path, *options) -> None:
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)
        program = which("redis-server") or which("valkey-server")
        basics = ["--bind", "127.0.0.1", "--port", self.port, "--appendonly", "yes", "--save", ""]
        super().__init__([program, *basics, *options], folder)

    def start(self) -> None:
        super().start()
        self.wait_until(self._answers)

    def _answers(self) -> bool:
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True


class Worker(Process):
    def __init__(self, folder: Path, concurrency: int = 1, *, program=EMSERVICE, **variables) -> None:
        super().__init__([*_words(program), "worker", "--concurrency", concurrency], folder, **variables)

    def pool(self) -> list[psutil.Process]:
        """The processes that run the fits."""
        parent, *descendants = self.family()
        lanes = parent.children()
        return [process for process in descendants if process not in lanes]

    def process_of(self, job_id: str) -> psutil.Process:
        """The one that took this job last. It needs the `log_level` "debug"."""
        lines = wait_for(lambda: [line for line in self.output.split("\n")[:-1] if job_id in line])
        return psutil.Process(json.loads(lines[-1])["pid"])


class Server(Process):
    """`emservice serve`, or with `role="api"` the API alone."""

    def __init__(self, folder: Path, *options, role: str = "serve", program=EMSERVICE, **variables) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = self.client()
        self._probe = "/readyz" if role == "serve" else "/healthz"
        command = [*_words(program), role, "--port", self.port, *options]
        super().__init__(command, folder, **{"data_dir": folder / "data"} | variables)

    def client(self, key: str | None = None) -> httpx.Client:
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=90, trust_env=False, verify=False)

    def redis(self) -> redis.Redis:
        """A client of the private Redis."""
        return redis.Redis(unix_socket_path=str((self.folder / "data/redis.sock").resolve()))

    def child(self, name: str) -> psutil.Process:
        """The "api" or the "worker" of `emservice serve`."""
        (found,) = [child for child in self.family()[0].children() if child.name() == f"em-{name}"]
        return found

    def kill(self) -> None:
        super().kill()
        if (link := self.folder / "data/redis.sock").is_symlink():  # only a stop removes the socket's folder
            rmtree(link.resolve().parent, ignore_errors=True)

    def ready(self) -> "Server":
        self.wait_until(lambda: self.http.get(self._probe).is_success)
        return self
