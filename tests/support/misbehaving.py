"""`emservice`, with an engine that misbehaves on request, as only a huge job otherwise would.

A fit's `seed`, or a forecast's `steps`, picks the trouble. Everything else is real.
"""

import ctypes
import os
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

import emcore
from tests.support import forks
from tests.support.processes import Process, alive

BUSY_THEN_FINE, STUCK, GROWS, TAKES_250_MB, HOLDS_250_MB, CRAWLS = range(9001, 9007)
BUSY_SECONDS = 3
_LET_GO = "let-go"


def let_go(command: Process) -> None:
    """Until this is called, `HOLDS_250_MB` does so, and `CRAWLS` makes at most 50 iterations a second."""
    (command.folder / _LET_GO).touch()


def stuck(command: Process) -> list[psutil.Process]:
    """The command's living processes that have got `STUCK`."""
    found = []
    for note in command.folder.glob("stuck.*"):
        with suppress(psutil.NoSuchProcess):
            found.append(psutil.Process(int(note.suffix[1:])))
    return list(filter(alive, found))


def _misbehave(trouble):
    hold_the_gil = ctypes.PyDLL(None).sleep
    if trouble == BUSY_THEN_FINE:
        hold_the_gil(BUSY_SECONDS)
    elif trouble == STUCK:
        Path(f"stuck.{os.getpid()}").touch()
        hold_the_gil(1000)
    elif trouble in (GROWS, TAKES_250_MB, HOLDS_250_MB):
        held = []
        for _ in range(200 if trouble == GROWS else 25):
            held.append(np.ones(10**7, np.uint8))
            time.sleep(0.005)
        time.sleep(1)
        while trouble == HOLDS_250_MB and not Path(_LET_GO).exists():
            time.sleep(0.05)


def _crawling(on_iteration):
    def report(state):
        if not Path(_LET_GO).exists():
            time.sleep(0.02)
        on_iteration(state)

    return report


def misbehaving() -> None:
    """The `program` of a `Server` or a `Worker`."""
    real_fit, real_forecast = emcore.fit, emcore.Fit.forecast

    def fit(*arguments, **options):
        if options.get("seed") == CRAWLS:
            options["on_iteration"] = _crawling(options["on_iteration"])
        fitted = real_fit(*arguments, **options)
        _misbehave(options.get("seed"))  # where a large result would be encoded
        return fitted

    def forecast(self, steps, *arguments, **options):
        _misbehave(steps)
        return real_forecast(self, min(steps, 5), *arguments, **options)

    emcore.fit, emcore.Fit.forecast = fit, forecast
    forks.emservice()


def never_warm() -> None:
    """`emservice`, as if the kernels took for ever to compile and swallowed every exception."""

    def compile_kernels():
        Path("compiling").touch()
        while True:
            with suppress(BaseException):
                time.sleep(1)

    mock.patch("service.cli.serve.warm_up", compile_kernels).start()
    forks.emservice()
