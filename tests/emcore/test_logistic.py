"""Logistic regression against statsmodels and brute force. The contract suite runs it under every regime."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import emcore
from tests.emcore.checks import at, codes

LOGISTIC = {"type": "regression", "family": "binomial", "target": "y", "components": 1}


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x, o, n = rng.normal(50, 10, 400), rng.normal(size=400), rng.integers(1, 30, 400)
    return {"x": x, "o": o, "n": n, "y": rng.binomial(n, expit(0.08 * x - 4.5 + o))}


@pytest.mark.parametrize("solver", ["auto", "gd-em", "do-em", "aa-do-em"])
def test_one_component_equals_statsmodels(data, solver):
    model = LOGISTIC | {"trials": "n", "offset": "o"}
    fit = emcore.fit(data, model, solver=solver, standard_errors=True, tolerance=1e-9)
    outcomes = np.column_stack([data["y"], data["n"] - data["y"]])
    peer = sm.GLM(outcomes, sm.add_constant(data["x"]), sm.families.Binomial(), offset=data["o"]).fit()
    assert (fit.model["predictors"], fit.free_parameters, codes(fit)) == (["x"], 2, [])
    assert fit.log_likelihood == pytest.approx(peer.llf)
    assert_allclose(list(fit.parameters.coefficients[0]["y"].values()), peer.params, rtol=1e-5)
    assert_allclose(list(fit.standard_errors.coefficients[0]["y"].values()), peer.bse, rtol=1e-4)
    assert_allclose(fit.predict(data).expected["y"], data["n"] * peer.fittedvalues, rtol=1e-5)


def test_a_bool_target_has_one_trial_and_separation_is_reported(data):
    fit = emcore.fit({"x": data["x"], "y": data["x"] > 50}, LOGISTIC)
    assert (fit.converged, codes(fit)) == (True, ["separation"])
    assert -1e-3 < fit.log_likelihood < 0
    assert codes(emcore.fit({"x": data["x"], "y": data["y"] > 3}, LOGISTIC)) == []


def test_single_trials_without_predictors_identify_no_mixture(data):
    assert "not_identified" in codes(emcore.fit({"y": data["y"] > 3}, LOGISTIC | {"components": 2}))


def test_forecasts_take_each_steps_trials(data):
    fit = emcore.fit(data, LOGISTIC | {"trials": "n", "offset": "o"})
    future = {"x": np.array([40.0, 40, 70]), "o": np.zeros(3), "n": np.array([5, 50, 20])}
    ahead, chances = fit.forecast(3, data=future), fit.predict(future).expected["y"] / future["n"]
    assert_allclose(ahead.mean["y"], future["n"] * chances)
    assert_allclose(
        [ahead.lower["y"], ahead.upper["y"]], stats.binom.ppf([[0.05], [0.95]], future["n"], chances)
    )
    assert (fit.sample(400, data=data)["y"] <= data["n"]).all()


def test_a_lagged_target_is_a_two_state_chain():
    model = LOGISTIC | {"lags": {"y": 1}, "switching": "iid"}
    known = {"weights": [1], "coefficients": [{"y": {"intercept": -2.0, "y[-1]": 3.5}}]}
    fit = at(known, {"y": [0, 1, 0, 0, 1, 1]}, model=model)
    rise, stay = expit([-2.0, 1.5])
    steps = np.array([[1 - rise, rise], [1 - stay, stay]])
    wanted = [np.linalg.matrix_power(steps, ahead)[1, 1] for ahead in range(1, 7)]
    assert_allclose(fit.forecast(6).mean["y"], wanted, atol=0.015)
    drawn = fit.sample(4000)["y"]
    assert_allclose([drawn[1:][drawn[:-1] == last].mean() for last in (0, 1)], [rise, stay], atol=0.03)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, r"'y', row \d+: .*`trials`, here 1"),
        ({"trials": "x"}, "'x', row 0: trials are a whole number"),
        ({"trials": "n", "covariance": "tied"}, "takes no `covariance`"),
        ({"trials": "n", "family": "gaussian"}, "takes no `trials`"),
        ({"trials": "n", "target": ["y", "n"]}, "one target"),
        ({"trials": "y"}, "another role"),
    ],
)
def test_wrong_input(data, fields, words):
    with pytest.raises(emcore.InputError, match=words):
        emcore.fit(data, LOGISTIC | fields)
