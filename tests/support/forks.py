"""Commands that start as forks of one template, which has imported the service and loaded the kernels.

That spares each of them some five seconds. Tests of the start itself run the installed `emservice`.
"""

import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

_TEMPLATE = multiprocessing.get_context("forkserver")
_TEMPLATE.set_forkserver_preload(["tests.support.warmed"])


def emservice() -> None:
    from service.cli.main import app

    app()


class Fork:
    """Like `subprocess.Popen`, for a command whose first word is a function. Its output goes to `log`."""

    def __init__(self, command: list, folder: Path, environment: dict[str, str], log: Path) -> None:
        self._process = _TEMPLATE.Process(target=_run, args=(folder, environment, log, *command))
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


def _run(folder: Path, environment: dict[str, str], log: Path, main: Callable[[], None], *words: str) -> None:
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None  # so that it looks at TMPDIR again
    with log.open("ab") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    sys.argv = ["emservice", *words]
    main()
