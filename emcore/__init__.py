"""Expectation-Maximization for mixtures, hidden Markov models and switching regressions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from emcore.errors import FitError, InputError

if TYPE_CHECKING:
    from emcore.custom import EmResult, run_em
    from emcore.data.table import Table, as_table
    from emcore.fitting import check, fit
    from emcore.journal import Progress
    from emcore.options import Options
    from emcore.predictions import Predictions
    from emcore.result import Fit
    from emcore.threads import available_cores
    from emcore.warm import warm_up
    from emcore.workload import Workload, measure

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
    "custom": ("EmResult", "run_em"),
    "data.table": ("Table", "as_table"),
    "fitting": ("check", "fit"),
    "journal": ("Progress",),
    "options": ("Options",),
    "predictions": ("Predictions",),
    "result": ("Fit",),
    "threads": ("available_cores",),
    "warm": ("warm_up",),
    "workload": ("Workload", "measure"),
}


def __getattr__(name: str) -> Any:
    """Names load on first use, so that a command's `--help` does not wait for Numba."""
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"emcore.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'emcore' has no attribute {name!r}")
