"""Compiling every kernel ahead of the first job, or loading it from Numba's cache."""

from typing import Any

import numpy as np

from emcore.fitting.fit import fit


def _specs() -> list[dict[str, Any]]:
    lagged = {"type": "regression", "target": "y", "lags": {"y": 1}}
    gated = {"type": "markov", "predictors": ["u"]}
    curved = {"type": "nonlinear", "target": "y", "formula": "a*tanh(y[-1] - b)", "parameters": ["a", "b"]}
    return [
        {"model": {"type": "gaussian", "columns": ["y", "u"]}, "starts": "auto", "standard_errors": True},
        {"model": {"type": "student_t", "columns": ["y", "gappy"], "switching": gated}},
        {"model": {"type": "student_t", "columns": ["y"], "switching": gated | {"type": "iid"}}},
        {
            "model": {
                "type": "poisson",
                "columns": ["count"],
                "switching": {"type": "markov", "initial": "stationary"},
            }
        },
        {"model": {"type": "gaussian", "columns": ["y", "u"], "covariance": "diag"}},
        {"model": {"type": "poisson", "columns": ["large"]}},
        {"model": {"type": "categorical", "columns": ["count"]}},
        {"model": lagged | {"switching": "markov"}, "solver": "gd-em"},
        {"model": lagged | {"switching": "iid"}, "solver": "do-em"},
        {"model": lagged | {"switching": "iid", "lags": {"u": 200}, "components": 1}, "solver": "do-em"},
        {"model": curved | {"switching": "markov"}},
    ]


def warm_up() -> None:
    """Run tiny fits, predictions and forecasts. It leaves no thread behind, so a process may fork next."""
    rng = np.random.default_rng(0)
    data = {name: rng.normal(size=450) + 4 * (np.arange(450) % 50 < 25) for name in ("y", "u", "gappy")}
    data["gappy"][::7] = np.nan
    data["count"] = rng.poisson(3, 450)
    data["large"] = data["count"] * 10**7
    for spec in _specs():
        options: dict[str, Any] = {"starts": 1, "max_iterations": 8} | spec
        options["model"] = {"components": 2} | spec["model"]
        fitted = fit(data, threads=1, **options)
        fitted.predict(data, threads=1).to_dict()
        fitted.forecast(2, data=data).to_dict()
        fitted.sample(2, data=data)
    one_way = {"initial": [1, 0], "transition": [[0.9, 0.1], [0, 1]], "rates": [[2], [4]]}
    chain = {"type": "poisson", "columns": ["count"], "components": 2, "switching": "markov"}
    fit(data, chain, init=one_way, max_iterations=1, threads=1)
