"""Compiling every kernel ahead of the first job, or loading it from Numba's cache."""

from itertools import cycle
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.families.registry import families
from emcore.fitting.ahead import compiling_ahead
from emcore.fitting.fit import fit

_ROWS = 450
_SWITCHINGS: tuple[dict[str, Any], ...] = (
    {"type": "iid"},
    {"type": "markov", "initial": "stationary"},
    {"type": "markov", "predictors": ["g"]},
    {"type": "iid", "predictors": ["g"]},
    {"type": "markov"},
)


def example_table() -> dict[str, Array]:
    """The columns that the families' `examples` name."""
    rng = np.random.default_rng(0)
    data = {
        name: rng.normal(size=_ROWS) + 4 * (np.arange(_ROWS) % 50 < 25) for name in ("y", "u", "gappy", "g")
    }
    data["gappy"][::7] = np.nan
    counts = rng.poisson(3, _ROWS)
    skewed = {"positive": np.exp(data["y"] / 2), "share": 1 / (1 + np.exp(-data["y"]))}
    return data | skewed | {"count": counts, "large": counts * 10**7}


def warm_up() -> None:
    """Run tiny fits, predictions and forecasts. It leaves no thread behind, so a process may fork next."""
    with compiling_ahead():
        _use_every_kernel()


def _use_every_kernel() -> None:
    data, switchings = example_table(), cycle(_SWITCHINGS)
    for name, family in families().items():
        for example in family.examples:
            model = {"type": name, "components": 2, "switching": next(switchings)} | example
            solver: Any = model.pop("solver", "auto")
            fitted = fit(data, model, solver=solver, starts=1, max_iterations=8, threads=1)
            fitted.predict(data, threads=1).to_dict()
            fitted.forecast(2, data=data).to_dict()
            fitted.sample(2, data=data)
    model = {"type": "gaussian", "columns": ["y", "u"], "components": 2}
    panel = model | {"switching": "panel", "subcomponents": 2}
    fit(data, panel, sequence="count", starts=1, max_iterations=2, threads=1).predict(data, threads=1)
    normal = fit(data, model, max_iterations=8, standard_errors=True, threads=1).parameters
    one_way = {"initial": [1, 0], "transition": [[0.9, 0.1], [0, 1]], **normal}
    fit(data, model | {"switching": "markov"}, init=one_way, max_iterations=1, threads=1)
    system = {"type": "state_space", "states": 1, "columns": ["y", "gappy"]}
    fit(data, system, starts=1, max_iterations=1, threads=1).predict(data, threads=1)
