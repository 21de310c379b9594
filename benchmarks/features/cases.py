"""The features: for each, a simulated problem of any size, and the peers that have a script for it.

No shape here is used by another benchmark, so that nothing is tuned to them.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from benchmarks import distributions, peers, regressions
from benchmarks.fits import KINDS
from benchmarks.problems import Problem, Shape
from benchmarks.state_space import LOCAL_LEVEL
from tests.emcore import systems
from tests.emcore.simulate import markov_path

FORECAST_STEPS = 24


class Feature(NamedTuple):
    name: str
    problem: Callable[[int], Problem]  # of so many rows
    script: str = ""  # its name in scripts.py and scripts.R
    peers: tuple[str, ...] = ()
    method: str = "fit"  # or a method of a fit
    peer_model: Callable | None = None  # for such a method: gives the peer's model at our parameters
    most_rows: float = np.inf


def shaped(family, columns, components, switching="iid", model=None, options=None, **fields):
    def problem(rows):
        own = Shape(family, rows, columns, components, switching, **fields).simulate()
        return replace(own, spec=own.spec | (options or {}) | {"model": own.model | (model or {})})

    return problem


def columns(*kinds):
    """One column of each kind."""

    def problem(rows):
        rng = np.random.default_rng(0)
        labels = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
        data = {f"x{j}": distributions.DRAWS[kind](rng, labels) for j, kind in enumerate(kinds)}
        parts = [
            {"type": kind, "columns": [name]} | ({"trials": 12} if kind == "binomial" else {})
            for name, kind in zip(data, kinds, strict=True)
        ]
        model = {"type": "mixed", "parts": parts} if len(parts) > 1 else parts[0]
        return Problem(data, {"model": model | {"components": 3}})

    return problem


def generalised(name):
    return lambda rows: regressions.simulated(regressions.MODELS[name], rows)


def factors(rows):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(12, 2)) @ rng.normal(size=(2, rows)) + rng.normal(size=(12, rows))
    model = {"type": "gaussian", "components": 1, "covariance": "factor", "factors": 2}
    return Problem({f"x{j}": own for j, own in enumerate(values)}, {"model": model})


def panel(rows):
    rng, units = np.random.default_rng(0), np.arange(rows) // 5
    x, labels = rng.normal(size=rows), rng.integers(3, size=rows)[units]
    data = {"x0": x, "y": labels + (labels - 1) * x + rng.normal(size=rows), "unit": units}
    model = {"type": "regression", "target": "y", "predictors": ["x0"], "components": 3, "switching": "panel"}
    return Problem(data, {"model": model, "sequence": "unit"})


def hamilton(rows):
    rng = np.random.default_rng(0)
    y = 3 * markov_path(rng, rows, 2, 0.95) + lfilter([1], [1, -0.5, 0.2], rng.normal(size=rows))
    model = {"type": "regression", "target": "y", "lags": {"y": 2}, "form": "mean", "shared": "lags"}
    model |= {"covariance": "tied", "components": 2, "switching": {"type": "markov", "initial": "stationary"}}
    return Problem({"y": y}, {"model": model})


def local_level(rows):
    steps, noise = np.random.default_rng(0).normal(size=(2, rows))
    data = {"y0": 0.3 * steps.cumsum() + noise}
    return Problem(data, {"model": systems.model_for(data, 1), "fixed": LOCAL_LEVEL})


def dynamic_factors(rows):
    data = systems.simulate(systems.random_system(7, 2, 0, 5), rows)
    return Problem(data, {"model": systems.model_for(data, 2)})


def fitted_local_level(problem, fit):
    from statsmodels.tsa.statespace.structural import UnobservedComponents

    variances = [fit.parameters[key][0][0] for key in ("noise_covariance", "state_covariance")]
    return UnobservedComponents(problem.data["y0"], "llevel").smooth(variances)


def fitted_chain(problem, fit):
    return peers.hmmlearn_at(problem.model, fit.parameters, 1)


def fitted_mixture(problem, fit):
    peer = peers.scikit_learn_at(problem.model, fit.parameters, 0)
    peer.covariances_ = fit.parameters.covariances  # it sets them in an M-step only
    return peer.fit(problem.values)


def choosing(most, criterion, **options):
    model, options = {"components": list(range(1, most + 1))}, options | {"criterion": criterion}
    return shaped("gaussian", 4, 2, model=model, options=options)


MIXTURE, CHAIN = shaped("gaussian", 6, 4), shaped("gaussian", 2, 4, "markov")
SKLEARN, MCLUST, FLEXMIX, HMMLEARN, STATSMODELS = (
    (name,) for name in ("scikit-learn", "mclust", "flexmix", "hmmlearn", "statsmodels")
)
FEATURES = [
    Feature("gaussian, 6 columns, K=4", MIXTURE, "mixture", SKLEARN + MCLUST),
    Feature(
        "diag, 24 columns, K=5",
        shaped("gaussian", 24, 5, covariance="diag"),
        "diagonal_mixture",
        SKLEARN + MCLUST,
    ),
    Feature("VEV, 4 columns, K=3", shaped("gaussian", 4, 3, covariance="VEV"), "equal_shapes", MCLUST),
    Feature("2 factors of 12 columns", factors, "factors", SKLEARN),
    Feature("15% missing, 6 columns, K=4", shaped("gaussian", 6, 4, gaps=0.15)),
    Feature("student_t, 4 columns, K=3", shaped("student_t", 4, 3)),
    Feature("poisson, 6 columns, K=4", shaped("poisson", 6, 4), "counts", FLEXMIX),
    Feature("categorical, 6 columns, K=3", shaped("categorical", 6, 3), "categorical", FLEXMIX),
    Feature("mixed, 6 columns, K=3", shaped("mixed", 6, 3), "mixed", FLEXMIX),
    Feature("gamma, K=3", columns("gamma"), "gamma", FLEXMIX),
    Feature(
        "the five other distributions, mixed, K=3",
        columns("lognormal", "beta", "von_mises", "binomial", "negative_binomial"),
    ),
    Feature("regression, 6 terms, K=2", shaped("regression", 6, 2), "regression", FLEXMIX),
    Feature("gated regression, 2 terms, K=3", shaped("regression", 2, 3, "gated"), "gated", FLEXMIX),
    Feature("Poisson regression, 10 terms, K=3", generalised("Poisson"), "poisson_regression", FLEXMIX),
    Feature(
        "zero-inflated regression, 10 terms",
        generalised("zero-inflated Poisson"),
        "inflated_regression",
        ("statsmodels", "pscl"),
    ),
    Feature("nonlinear, K=2", shaped("nonlinear", 1, 2)),
    Feature("panel, 5 rows a series, K=3", panel, "panel", FLEXMIX),
    Feature("chain, 2 columns, K=4", CHAIN, "chain", HMMLEARN),
    Feature(
        "Markov regression, 2 terms, K=2",
        shaped("regression", 2, 2, "stationary"),
        "markov_regression",
        STATSMODELS,
    ),
    Feature("Hamilton, 2 lags, K=2", hamilton, "hamilton", STATSMODELS),
    Feature("local level", local_level, "local_level", STATSMODELS),
    Feature("2 states, 5 outputs", dynamic_factors, "dynamic_factors", STATSMODELS),
    Feature(
        "standard errors, regression, K=2",
        shaped("regression", 6, 2, options={"standard_errors": True}),
        "standard_errors",
        FLEXMIX,
    ),
    Feature(
        "selection among 16, 4 columns",
        shaped("gaussian", 4, 3, model={"components": [1, 2, 3, 4], "covariance": KINDS}),
        "selection",
        SKLEARN + MCLUST,
    ),
    Feature("cv, K of 1 to 3", choosing(3, "cv"), "cross_validation", SKLEARN, most_rows=10_000),
    Feature(
        "bootstrap, K of 1 to 3, 19 replicates",
        choosing(3, "bootstrap", replicates=19),
        "bootstrap",
        MCLUST,
        most_rows=10_000,
    ),
    Feature("predict, mixture", MIXTURE, "posteriors", SKLEARN, "predict", fitted_mixture),
    Feature("predict, chain", CHAIN, "posteriors", HMMLEARN, "predict", fitted_chain),
    Feature("evaluate, chain", CHAIN, "score", HMMLEARN, "evaluate", fitted_chain),
    Feature(
        f"forecast {FORECAST_STEPS} steps, local level",
        local_level,
        "forecast",
        STATSMODELS,
        "forecast",
        fitted_local_level,
        500,
    ),
]
