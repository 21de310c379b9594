"""Hamilton's form, against statsmodels and against every possible path."""

import itertools
import warnings
from functools import cache

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp, softmax

import emcore
from tests.emcore.checks import assert_never_falls, assert_same_numbers, at, steps_from, take
from tests.emcore.oracles import stationary

with warnings.catch_warnings(action="ignore"):  # of marks that only statsmodels declares
    from statsmodels.tsa.regime_switching.tests.test_markov_autoregression import rgnp

STATIONARY = {"type": "markov", "initial": "stationary"}
BASE = {"type": "regression", "target": "y", "form": "mean", "components": 2, "switching": "markov"}
GNP = BASE | {"lags": {"y": 4}, "shared": "lags", "covariance": "tied", "switching": STATIONARY}
GROWTH = {"y": np.array(rgnp)}
"""Quarterly growth of US real GNP, 1951 to 1984 (Hamilton 1989), as statsmodels ships it."""

RICH = BASE | {"lags": {"y": [1, 3]}, "predictors": ["x"]}
EMISSION = {
    "coefficients": [
        {"y": {"intercept": 8.0, "y[-1]": 0.5, "y[-3]": -0.2, "x": 1.0}},
        {"y": {"intercept": 11.0, "y[-1]": 0.1, "y[-3]": 0.3, "x": -0.5}},
    ],
    "covariances": [[[0.5]], [[1.0]]],
}
ZERO = {"intercept": 0.0, "g": 0.0}
CHAINS = {
    "markov": ("markov", {"initial": [0.3, 0.7], "transition": [[0.9, 0.1], [0.2, 0.8]]}),
    "stationary": (STATIONARY, {"transition": [[0.9, 0.1], [0.2, 0.8]]}),
    "one way": ("markov", {"initial": [1.0, 0.0], "transition": [[0.8, 0.2], [0.0, 1.0]]}),
    "gated": (
        {"type": "markov", "predictors": ["g"]},
        {
            "initial": [0.3, 0.7],
            "gating": [[ZERO, {"intercept": -2.0, "g": 0.8}], [ZERO, {"intercept": 1.5, "g": -0.6}]],
        },
    ),
}


def residuals(parameters, data, paths):
    """paths × the rows from the fourth on, by the formula."""
    table = np.array([list(own["y"].values()) for own in parameters["coefficients"]])[paths]
    off = data["y"] - table[..., 0] - table[..., 3] * data["x"]
    return off[:, 3:] - table[:, 3:, 1] * off[:, 2:-1] - table[:, 3:, 2] * off[:, :-3]


def steps(parameters, g):
    if "transition" in parameters:
        return np.tile(parameters["transition"], (len(g), 1, 1))
    g = np.where(np.arange(len(g)) < 3, g[3], g)
    logits = [[own["intercept"] + own["g"] * g for own in source] for source in parameters["gating"]]
    return softmax(logits, axis=1).transpose(2, 0, 1)


def every_path(parameters, data):
    """The paths, and the log of each one's joint density."""
    count = len(data["y"])
    paths = np.array(list(itertools.product(range(2), repeat=count)))
    spreads = np.sqrt(np.ravel(parameters["covariances"]))[paths[:, 3:]]
    initial = parameters.get("initial") or stationary(parameters["transition"])
    with np.errstate(divide="ignore"):
        moves = np.log(steps(parameters, data["g"]))[np.arange(1, count), paths[:, :-1], paths[:, 1:]]
        prior = np.log(initial)[paths[:, 0]] + moves.sum(axis=1)
    return paths, prior + np.nansum(stats.norm.logpdf(residuals(parameters, data, paths), 0, spreads), axis=1)


def simulated(chain, rows, seed=0):
    rng, parameters = np.random.default_rng(seed), EMISSION | CHAINS[chain][1]
    data, path = {"x": rng.normal(2, 1, rows), "g": rng.normal(size=rows)}, [0]
    for step, draw in zip(steps(parameters, data["g"])[1:], rng.random(rows), strict=False):
        path.append(int(draw > step[path[-1], 0]))
    table = np.array([list(own["y"].values()) for own in EMISSION["coefficients"]])[path]
    off = rng.normal(size=rows) * np.sqrt(np.ravel(EMISSION["covariances"]))[path]
    for t in range(3, rows):
        off[t] += table[t, 1] * off[t - 1] + table[t, 2] * off[t - 3]
    model = RICH | {"switching": CHAINS[chain][0]}
    return data | {"y": off + table[:, 0] + table[:, 3] * data["x"]}, model, parameters


@cache
def gnp():
    return emcore.fit(GROWTH, GNP, standard_errors=True, tolerance=1e-9)


def in_peers_order(values):
    (low, high), transition = (own["y"] for own in values["coefficients"]), values["transition"]
    means, lags = [low["intercept"], high["intercept"]], [low[f"y[-{j}]"] for j in range(1, 5)]
    return np.array([transition[0][0], transition[1][0], *means, values["covariances"][0][0][0], *lags])


def test_the_business_cycle_equals_that_of_statsmodels():
    fit, peer = gnp(), sm.tsa.MarkovAutoregression(GROWTH["y"], 2, 4, switching_ar=False)
    assert (fit.log_likelihood, fit.free_parameters) == (pytest.approx(-181.26339, abs=1e-5), 9)
    published = [0.7547, 0.0959, -0.3588, 1.1635, 0.5914, 0.0135, -0.0575, -0.2470, -0.2129]
    assert_allclose(in_peers_order(fit.parameters), published, atol=2e-4)
    theirs = peer.smooth(in_peers_order(fit.parameters), cov_type="approx")
    assert fit.log_likelihood == pytest.approx(theirs.llf, rel=1e-11)
    assert_allclose(in_peers_order(fit.standard_errors), theirs.bse, rtol=1e-3)
    predictions = fit.predict(GROWTH, "initial")
    assert_allclose(predictions.probabilities[4:], theirs.smoothed_marginal_probabilities, atol=1e-9)
    assert_allclose(predictions.filtered[4:], theirs.filtered_marginal_probabilities, atol=1e-9)
    assert_allclose(predictions.log_likelihood[4:], theirs.llf_obs, atol=1e-9)
    assert_allclose(predictions.expected["y"][4:], theirs.predict(probabilities="predicted"), atol=1e-9)


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize("spoilt", [None, np.nan, 3000.0], ids=["plain", "gap", "outlier"])
def test_inference_equals_that_over_every_path(chain, spoilt):
    data, model, parameters = simulated(chain, 400)
    fit, few = at(parameters, data, model=model), take(data, np.arange(13))
    if spoilt is not None:
        few["y"][6] = spoilt
    (paths, joint), predictions = every_path(parameters, few), fit.predict(few, "initial")
    assert np.nansum(predictions.log_likelihood) == pytest.approx(logsumexp(joint), rel=1e-10)
    assert_allclose(predictions.probabilities[3:, 1], (softmax(joint) @ paths)[3:], atol=1e-7)
    assert predictions.component[3:].tolist() == paths[joint.argmax(), 3:].tolist()


@pytest.mark.parametrize(
    ("chain", "solver"),
    [("markov", "gd-em"), ("stationary", "do-em"), ("gated", "em"), ("markov", "aa-do-em")],
)
def test_a_simulated_system_is_recovered(chain, solver):
    data, model, truth = simulated(chain, 1500)
    fit = emcore.fit(data, model, solver=solver, starts=2, standard_errors=True)
    assert fit.converged
    assert_never_falls(fit)
    assert fit.log_likelihood > at(truth, data, model=model).log_likelihood
    assert np.nansum(fit.predict(data, "initial").log_likelihood) == pytest.approx(fit.log_likelihood)
    order = np.argsort([own["y"]["intercept"] for own in fit.parameters["coefficients"]])
    for k, wanted in zip(order, truth["coefficients"], strict=True):
        for term, value in wanted["y"].items():
            error = fit.standard_errors["coefficients"][k]["y"][term]
            assert abs(fit.parameters["coefficients"][k]["y"][term] - value) < 4 * error < 1


def test_series_and_chunks_add_up():
    data, model, truth = simulated("gated", 30_000)
    both = steps_from(truth, data | {"unit": np.arange(30_000) // 15_000}, 2, model=model, sequence="unit")
    halves = [take(data, slice(first, first + 15_000)) for first in (0, 15_000)]
    assert both.trace[0] == pytest.approx(sum(at(truth, own, model=model).log_likelihood for own in halves))
    assert_never_falls(both)


def test_a_stream_of_rows_equals_the_whole_series():
    fit = gnp()
    whole, state = fit.predict(GROWTH), "new"
    for span in (slice(0, 3), slice(3, 5), slice(5, 90), slice(90, 91), slice(91, None)):
        own = fit.predict(take(GROWTH, span), state)
        assert_allclose(own.filtered, whole.filtered[span], atol=1e-10)
        assert_allclose(own.expected["y"], whole.expected["y"][span], atol=1e-10)
        state = own.state


def test_a_forecast_equals_the_mean_over_every_path():
    data, model, parameters = simulated("markov", 400)
    fit, few = at(parameters, data, model=model), take(data, np.arange(12))
    state = fit.predict(take(few, slice(9)), "initial").state
    forecast = fit.forecast(3, state=state, data={"x": few["x"][9:]})
    paths, joint = every_path(parameters, few | {"y": np.append(few["y"][:9], [np.nan] * 3)})
    values = np.tile(np.append(few["y"][:9], np.zeros(3)), (len(paths), 1))
    for t in range(9, 12):
        values[:, t] = -residuals(parameters, few | {"y": values}, paths)[:, t - 3]
    assert_allclose(forecast.mean["y"], softmax(joint) @ values[:, 9:], rtol=1e-9)
    assert_allclose(forecast.probabilities[:, 1], softmax(joint) @ paths[:, 9:], rtol=1e-9)


def test_a_sample_gives_its_model_back():
    drawn = gnp().sample(20_000)
    assert set(drawn["component"]) == {0, 1}
    again = emcore.fit({"y": drawn["y"]}, GNP, init=gnp().parameters)
    assert_same_numbers(again.parameters, gnp().parameters, 0.05)


def test_a_mean_can_be_fixed_and_regimes_labelled():
    fit = emcore.fit(GROWTH, GNP, fixed={"coefficients": [{"y": {"intercept": -0.5}}, None]}, starts=4)
    assert (fit.parameters["coefficients"][0]["y"]["intercept"], fit.free_parameters) == (-0.5, 8)
    assert -181.6 < fit.log_likelihood < gnp().log_likelihood
    phases = np.where(GROWTH["y"] < -1.2, "down", np.where(GROWTH["y"] > 2, "up", None))
    known = emcore.fit(GROWTH | {"phase": phases}, GNP, labels="phase", starts=4)
    assert -182.5 < known.log_likelihood < gnp().log_likelihood


def test_shared_lags_are_those_of_the_target():
    data, _, _ = simulated("markov", 200)
    model = RICH | {"form": None, "lags": {"y": 2, "x": 1}, "predictors": []}
    assert emcore.fit(data, model | {"shared": "lags"}, starts=1).model["shared"] == ["y[-1]", "y[-2]"]
    assert emcore.fit(data, model | {"shared": ["lags", "intercept"]}, starts=1).free_parameters == 10


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"switching": "iid"}, "needs the switching 'markov'"),
        ({"lags": {"x": 1}}, "lags of its target"),
        ({"family": "poisson"}, "normal noise"),
        ({"target": ["y", "g"]}, "one target"),
        ({"degree": 2}, "`degree` of 1"),
        ({"subcomponents": 2}, "cannot have `subcomponents`"),
        ({"components": 5, "lags": {"y": 10}}, r"5\^11 states, and the limit is 4,096"),
        ({"lags": {"y": 90}}, r"2\^91 states"),
        ({"form": None, "lags": {"x": 1}, "shared": "lags"}, "none of the target"),
    ],
)
def test_what_has_no_meaning_is_refused(fields, words):
    with pytest.raises(emcore.InputError, match=words):
        emcore.fit(simulated("markov", 200)[0], RICH | fields)
