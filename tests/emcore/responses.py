"""Regressions with a `family`: their cases, their draws, and their means and densities by SciPy.

`simulate` and `oracles` hand over every model that `applies`. An `oracle` gives a term as `term(name)`,
and Σ coefficient·term as `linear(coefficients)`.
"""

import numpy as np
from scipy import stats
from scipy.special import expit

FAMILIES = {
    "logistic": (
        {"type": "regression", "family": "binomial", "target": "y", "predictors": ["x"], "trials": 12},
        {"coefficients": [{"y": {"intercept": -1.5, "x": 0.5}}, {"y": {"intercept": 1.5, "x": -0.4}}]},
    ),
}
"""(model, true parameters). The contract suite runs each under every regime."""
VARIANTS = {}
"""The same, for those that it runs under two."""


def applies(model):
    return model.get("family", "gaussian") != "gaussian"


def inputs(model, rows, rng):
    """The columns that a case reads besides `x` and `g`. They get no gaps."""
    return {}


def draw(oracle, parameters, states, rng):
    """The target columns, given each row's component."""
    trials = oracle.model["trials"]
    expected = means(oracle, parameters)[states, np.arange(len(states)), 0]
    return {"y": 1.0 * rng.binomial(trials, expected / trials)}


def _trials(oracle):
    trials = oracle.model.get("trials", 1)
    return oracle.term(trials) if isinstance(trials, str) else np.full(len(oracle.rows), trials)


def _predictors(oracle, parameters):
    """components × rows"""
    offset = oracle.term(oracle.model["offset"]) if "offset" in oracle.model else 0.0
    return np.array([oracle.linear(own) + offset for by in parameters["coefficients"] for own in by.values()])


def means(oracle, parameters):
    """components × rows × targets"""
    return (_trials(oracle) * expit(_predictors(oracle, parameters)))[:, :, None]


def log_densities(oracle, parameters):
    """rows × components, and 0 where a cell is missing."""
    (target,) = parameters["coefficients"][0]
    chances = expit(_predictors(oracle, parameters))
    return np.nan_to_num(stats.binom.logpmf(oracle.term(target), _trials(oracle), chances).T)
