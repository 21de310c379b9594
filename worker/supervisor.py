"""A parent that keeps its child processes running, and takes them with it when it goes."""

import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Self

from celery.platforms import set_pdeathsig

from worker.jobs.errors import StartupError

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Supervisor:
    """A context: on leaving it, the children are stopped in the reverse of the order of their start."""

    def __init__(self, grace_seconds: float) -> None:
        self.stopping = False
        self._grace_seconds = grace_seconds
        self._clean_up: Callable[[], object] | None = None
        self._children: dict[str, tuple[Callable[[], object], BaseProcess, float]] = {}

    def __enter__(self) -> Self:
        for number in STOP_SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._request_stop)
        return self

    def _request_stop(self, *_: object) -> None:
        self.stopping = True
        if self._clean_up:
            self._clean_up()
            os._exit(0)

    def run_or_exit(self, chore: Callable[[], object], clean_up: Callable[[], object]) -> None:
        """Run a long `chore`. If a stop is asked for meanwhile, `clean_up` and exit at once.

        An exception would not do: one that is raised while Numba compiles is often swallowed.
        """
        self._clean_up = clean_up
        try:
            if self.stopping:
                self._request_stop()
            chore()
        finally:
            self._clean_up = None

    def start(self, name: str, main: Callable[[], object]) -> None:
        """Run `main` in a forked process, which `top` shows as `em-<name>`."""
        process = multiprocessing.get_context("fork").Process(target=_child, args=(name, main, os.getpid()))
        process.start()
        self._children[name] = main, process, time.monotonic()

    def wait_until(self, ready: Callable[[], bool]) -> bool:
        """Wait out the start-up, during which no child may die. False if a stop was asked for first."""
        while not self.stopping and not ready():
            for name, (_, process, _) in self._children.items():
                if not process.is_alive():
                    raise StartupError(f"The {name} process could not start (exit code {process.exitcode}).")
            time.sleep(0.05)
        return not self.stopping

    def keep_running(self) -> None:
        """Restart each child that dies, at most once a second, until a stop is asked for."""
        while not self.stopping:
            for name, (main, process, started) in list(self._children.items()):
                if not process.is_alive() and time.monotonic() - started > 1:
                    log.warning("The %s process ended with code %s. Restarting it.", name, process.exitcode)
                    self.start(name, main)
            time.sleep(0.1)

    def stop(self, *names: str) -> None:
        """Ask these children to stop, all at once, and kill those that outlast the grace."""
        processes = [self._children.pop(name)[1] for name in names]
        for process in processes:
            process.terminate()
        deadline = time.monotonic() + self._grace_seconds
        while any(process.is_alive() for process in processes) and time.monotonic() < deadline:
            time.sleep(0.02)
        for process in processes:
            process.kill()
            process.join()

    def __exit__(self, *_: object) -> None:
        for name in reversed(list(self._children)):
            self.stop(name)


def _child(name: str, main: Callable[[], object], parent: int) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for number in (signal.SIGINT, signal.SIGHUP):  # a terminal sends these to the parent too
        signal.signal(number, signal.SIG_IGN)
    set_pdeathsig("SIGKILL")
    with suppress(OSError):
        Path("/proc/self/comm").write_text(f"em-{name.lower()}")
    if os.getppid() == parent:
        main()
