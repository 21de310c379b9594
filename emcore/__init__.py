"""Expectation-Maximization for mixtures, hidden Markov models and switching regressions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from emcore.errors import FitError, InputError

if TYPE_CHECKING:
    from emcore.data.table import Table, as_table
    from emcore.driver.own_model import EmResult, run_em
    from emcore.driver.progress import Progress
    from emcore.fitted.predictions import Predictions
    from emcore.fitting.fit import check, fit, measure
    from emcore.fitting.result import Fit
    from emcore.fitting.warm import warm_up
    from emcore.fitting.workload import Workload
    from emcore.options import Options
    from emcore.threads import available_cores

__all__ = [
    "EmResult",
    "Fit",
    "FitError",
    "InputError",
    "Options",
    "Predictions",
    "Progress",
    "Table",
    "Workload",
    "as_table",
    "available_cores",
    "check",
    "fit",
    "measure",
    "run_em",
    "warm_up",
]

_HOMES = {
    "driver.own_model": ("EmResult", "run_em"),
    "data.table": ("Table", "as_table"),
    "fitting.fit": ("check", "fit", "measure"),
    "driver.progress": ("Progress",),
    "options": ("Options",),
    "fitted.predictions": ("Predictions",),
    "fitting.result": ("Fit",),
    "threads": ("available_cores",),
    "fitting.warm": ("warm_up",),
    "fitting.workload": ("Workload",),
}


def __getattr__(name: str) -> Any:
    """Names load on first use, so that a command's `--help` does not wait for Numba."""
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"emcore.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'emcore' has no attribute {name!r}")
