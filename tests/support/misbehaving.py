"""`emservice`, with an engine that misbehaves on request, as only a huge job otherwise would.

A fit's `seed`, or a forecast's `steps`, picks the trouble. Everything else is real.
"""

import ctypes
import time
from pathlib import Path

import numpy as np

BUSY_THEN_FINE, STUCK, GROWS, TAKES_250_MB, HOLDS_250_MB = range(9001, 9006)
BUSY_SECONDS = 2
IS_STUCK = "is-stuck"
"""A file of this name appears in the folder of a process that has got `STUCK`."""
LET_GO = "let-go"
"""`HOLDS_250_MB` does so until a file of this name is in the worker's folder."""


def _misbehave(trouble):
    hold_the_gil = ctypes.PyDLL(None).sleep
    if trouble == BUSY_THEN_FINE:
        hold_the_gil(BUSY_SECONDS)
    elif trouble == STUCK:
        Path(IS_STUCK).touch()
        hold_the_gil(1000)
    elif trouble in (GROWS, TAKES_250_MB, HOLDS_250_MB):
        held = []
        for _ in range(200 if trouble == GROWS else 25):
            held.append(np.ones(10**7, np.uint8))
            time.sleep(0.005)
        time.sleep(1)
        while trouble == HOLDS_250_MB and not Path(LET_GO).exists():
            time.sleep(0.05)


if __name__ == "__main__":
    import emcore
    from service.cli.main import app

    real_fit, real_forecast = emcore.fit, emcore.Fit.forecast

    def fit(*arguments, **options):
        fitted = real_fit(*arguments, **options)
        _misbehave(options.get("seed"))  # where a large result would be encoded
        return fitted

    def forecast(self, steps, *arguments, **options):
        _misbehave(steps)
        return real_forecast(self, min(steps, 5), *arguments, **options)

    emcore.fit, emcore.Fit.forecast = fit, forecast
    app()
