"""Regressions with a `family` or an offset: their cases, their draws, and their means and densities by SciPy.

`simulate` and `oracles` hand over every model that `applies`. An `oracle` gives a term as `term(name)`,
and Σ coefficient·term as `linear(coefficients)`.
"""

import numpy as np
from scipy import stats
from scipy.special import expit


def _case(family, first, second, more=None, **fields):
    lines = [{"y": {"intercept": intercept, "x": slope}} for intercept, slope in (first, second)]
    model = {"type": "regression", "family": family, "target": "y", "predictors": ["x"]} | fields
    return model, {"coefficients": lines} | (more or {})


_ZERO_LOGITS = [{"intercept": -0.6, "z": 1.2}, {"intercept": -0.4, "z": -1.0}]
FAMILIES = {
    "logistic": _case("binomial", (-1.5, 0.5), (1.5, -0.4), trials=12),
}
"""(model, true parameters). The contract suite runs each under every regime, with every solver."""
_LINES = {
    "poisson-line": _case("poisson", (0.5, 0.5), (2.8, -0.3), offset="o"),
    "negative_binomial-line": _case(
        "negative_binomial", (1.2, 0.3), (4.0, -0.2), {"dispersions": [4.0, 7.0]}
    ),
    "gamma-line": _case("gamma", (0.0, 0.5), (3.0, -0.3), {"shapes": [3.0, 8.0]}, offset="o"),
    "student_t-line": _case(
        "student_t",
        (-2.0, 2.0),
        (3.0, -1.0),
        {"scales": [[[0.2]], [[0.4]]], "degrees_of_freedom": [3.0, 4.0]},
    ),
}
VARIANTS = _LINES | {
    "gaussian-offset": _case(
        "gaussian", (-1.0, 2.0), (2.0, -1.0), {"covariances": [[[0.2]], [[0.4]]]}, offset="o"
    ),
    "zero-logit": _case(
        *("negative_binomial", (1.5, 0.3), (4.0, 0.3)),
        {"dispersions": [5.0, 7.0], "zero_coefficients": _ZERO_LOGITS},
        zero_inflated={"predictors": ["z"]},
        shared=["x"],
    ),
}
"""The same, for those that it runs under two."""
OTHER_REGIMES = [
    (name, regime, gaps)
    for name in _LINES
    for regime, gaps in (("gated", False), ("stationary", True), ("gated_markov", True))
]
"""It runs the families under the rest too, with the default solver alone."""


def applies(model):
    return model.get("family", "gaussian") != "gaussian" or bool(model.get("offset"))


def inputs(model, rows, rng):
    """The columns that a case reads besides `x` and `g`. They get no gaps."""
    found = {"o": rng.normal(0.0, 0.3, rows)} if "offset" in model else {}
    return found | ({"z": rng.normal(0.0, 1.5, rows)} if "zero_inflated" in model else {})


def _trials(oracle):
    trials = oracle.model.get("trials", 1)
    return oracle.term(trials) if isinstance(trials, str) else np.full(len(oracle.rows), trials)


def _predictors(oracle, parameters):
    """components × rows"""
    offset = oracle.term(oracle.model["offset"]) if "offset" in oracle.model else np.zeros(len(oracle.rows))
    return np.array([oracle.linear(own) + offset for by in parameters["coefficients"] for own in by.values()])


def _by_component(parameters, key):
    return np.reshape(parameters[key], (-1, 1))


def zero_probabilities(oracle, parameters):
    """It broadcasts against components × rows."""
    if "zero_coefficients" in parameters:
        return expit([oracle.linear(own) for own in parameters["zero_coefficients"]])
    return _by_component(parameters, "zero_probabilities") if "zero_probabilities" in parameters else 0.0


def law(oracle, parameters):
    """SciPy's distribution and its arguments, for components × rows, without any structural zeros."""
    family, predictors = oracle.model.get("family", "gaussian"), _predictors(oracle, parameters)
    if family == "binomial":
        return stats.binom, (_trials(oracle), expit(predictors))
    if family == "poisson":
        return stats.poisson, (np.exp(predictors),)
    if family == "negative_binomial":
        thetas = _by_component(parameters, "dispersions")
        return stats.nbinom, (thetas, thetas / (thetas + np.exp(predictors)))
    if family == "gamma":
        shapes = _by_component(parameters, "shapes")
        return stats.gamma, (shapes, 0, np.exp(predictors) / shapes)
    if family == "student_t":
        freedom = _by_component(parameters, "degrees_of_freedom")
        return stats.t, (freedom, predictors, np.sqrt(_by_component(parameters, "scales")))
    return stats.norm, (predictors, np.sqrt(_by_component(parameters, "covariances")))


def draw(oracle, parameters, states, rng):
    """The target columns, given each row's component."""
    kind, arguments = law(oracle, parameters)
    every = np.broadcast_arrays(zero_probabilities(oracle, parameters), *arguments)
    zeros, *own = (each[states, np.arange(len(states))] for each in every)
    drawn = 1.0 * kind.rvs(*own, random_state=rng)
    return {"y": drawn * (rng.random(len(drawn)) >= zeros) if zeros.any() else drawn}


def means(oracle, parameters):
    """components × rows × targets"""
    kind, arguments = law(oracle, parameters)
    return (kind.mean(*arguments) * (1 - zero_probabilities(oracle, parameters)))[:, :, None]


def log_densities(oracle, parameters):
    """rows × components, and 0 where a cell is missing."""
    (target,), (kind, arguments) = parameters["coefficients"][0], law(oracle, parameters)
    values, zeros = oracle.term(target), zero_probabilities(oracle, parameters)
    discrete = isinstance(kind, stats.rv_discrete)
    logs = kind.logpmf(values, *arguments) if discrete else kind.logpdf(values, *arguments)
    if oracle.model.get("zero_inflated"):
        at_zero = zeros + discrete * (1 - zeros) * np.exp(np.minimum(logs, 0))
        logs = np.where(values == 0, np.log(at_zero), np.log1p(-zeros) + logs)
    return np.where(np.isnan(logs + values), 0.0, logs).T
