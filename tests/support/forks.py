"""Commands that start as forks of one template, which has imported the service and loaded the kernels.

That spares each of them some five seconds. Tests of the start itself run the installed `emservice`.
"""

import multiprocessing
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from subprocess import CompletedProcess

_TEMPLATE = multiprocessing.get_context("forkserver")
_TEMPLATE.set_forkserver_preload(["tests.support.warmed"])

#: The files for standard output and for standard error.
Logs = tuple[Path, Path]


def emservice() -> None:
    from service.cli.main import app

    app()


class Fork:
    """Like `subprocess.Popen`, for a command whose first word is a function. It adds to the two `logs`."""

    def __init__(self, command: list, folder: Path, environment: dict[str, str], logs: Logs) -> None:
        self._process = _TEMPLATE.Process(target=_run, args=(folder, environment, logs, *command))
        self._process.start()
        self.pid = self._process.pid

    def poll(self) -> int | None:
        return self._process.exitcode

    def wait(self, timeout: float | None = None) -> int:
        self._process.join(timeout)
        if self._process.exitcode is None:
            raise TimeoutError(f"Process {self.pid} still runs after {timeout} s.")
        return self._process.exitcode

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)


def run(words: list, folder: Path, environment: dict[str, str]) -> CompletedProcess:
    """`emservice` with these words, to its end, as `subprocess.run` gives it. It has no standard input."""
    with tempfile.TemporaryDirectory() as temporary:
        logs = Path(temporary, "output"), Path(temporary, "errors")
        fork = Fork([emservice, *map(str, words)], folder, environment, logs)
        try:
            return CompletedProcess(words, fork.wait(), *(log.read_text() for log in logs))
        finally:
            fork.send_signal(signal.SIGKILL)


def _run(
    folder: Path, environment: dict[str, str], logs: Logs, main: Callable[[], None], *words: str
) -> None:
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None  # so that it looks at TMPDIR again
    for descriptor, log in enumerate(logs, 1):
        with log.open("ab") as file:
            os.dup2(file.fileno(), descriptor)
    sys.argv = ["emservice", *words]
    main()
