"""`evaluate` against forecasts made row by row, and against recursions written out."""

import json

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

import emcore
from tests.emcore.checks import take
from tests.emcore.simulate import FAMILIES, REGIMES, case


def at_the_truth(own):
    return emcore.fit(own.data, **own.spec, init=own.truth, max_iterations=0)


def rmse(errors):
    return np.sqrt(np.nanmean(np.square(errors)))


def in_interval(forecast, name, values):
    lower, upper = forecast.lower[name], forecast.upper[name]
    return np.where(
        lower <= upper, (lower <= values) & (values <= upper), (lower <= values) | (values <= upper)
    )


EVERY_FAMILY = [(name, list(REGIMES)[i % len(REGIMES)]) for i, name in enumerate(FAMILIES)]


@pytest.mark.parametrize(("family", "regime"), [*EVERY_FAMILY, ("arx", "gated_markov")])
def test_the_likelihood_is_the_oracles_and_true_intervals_cover(family, regime):
    own = case(family, regime, True)
    fit = at_the_truth(own)
    found = fit.evaluate(own.data, "initial")
    assert found["log_likelihood"] == pytest.approx(own.oracle().log_likelihood(fit.parameters), rel=1e-9)
    assert found["observations"] == fit.observations
    assert ("free_run" in found) == (family == "arx")
    assert all(share > 0.85 for share in found["coverage"].values())
    assert json.loads(json.dumps(found, allow_nan=False)) == found


@pytest.mark.parametrize("family", [*FAMILIES, "arx"])
def test_one_step_is_a_forecast_from_the_rows_before(family):
    own = case(family, "markov", series=1)
    fit, rows = at_the_truth(own), np.arange(100, 112)
    state = start = fit.predict(take(own.data, np.arange(100))).state
    errors, covered = {}, {}
    for row in (take(own.data, [t]) for t in rows):
        ahead = fit.forecast(1, state=state, data=row)
        for name, mean in ahead.mean.items():
            error = row[name] - mean
            errors.setdefault(name, []).append(
                np.angle(np.exp(1j * error)) if family == "von_mises" else error
            )
            covered.setdefault(name, []).append(in_interval(ahead, name, row[name]))
        state = fit.predict(row, state).state
    found = fit.evaluate(take(own.data, rows), start)
    assert found["observations"] == len(rows)
    assert {name for name, value in found["rmse"].items() if value is not None} == set(errors)
    for name in errors:
        assert found["rmse"][name] == pytest.approx(rmse(errors[name]), rel=1e-9)
        assert found["coverage"][name] == pytest.approx(np.mean(covered[name]))


ARX = {"type": "regression", "components": 1, "switching": "iid", "target": "y", "predictors": ["u"]}
ARX |= {"lags": {"y": 1}}


def test_a_free_run_is_the_recursion_from_each_series_first_row():
    rng = np.random.default_rng(0)
    u = rng.normal(size=(6, 150))
    y = lfilter([1], [1, -0.9], u + 0.5 * rng.normal(size=u.shape))
    y[:, 40], y[2, 0], u[3, 70] = np.nan, np.nan, np.nan
    data = {"y": y.T.ravel(), "u": u.T.ravel(), "unit": np.tile(np.arange(6), 150)}  # the series interleaved
    fit = emcore.fit(data, ARX, sequence="unit")
    line, variance = fit.parameters["coefficients"][0]["y"], fit.parameters["covariances"][0][0][0]
    errors, variances = [], []
    for outputs, inputs in zip(y, u, strict=True):
        first = int(np.isnan(outputs[0]))
        mean, spread = outputs[first], 0.0
        for t in range(first + 1, 150):
            held = inputs[t - 1] if np.isnan(inputs[t]) else inputs[t]
            mean = line["intercept"] + line["y[-1]"] * mean + line["u"] * held
            spread = line["y[-1]"] ** 2 * spread + variance
            if not np.isnan(outputs[t] + outputs[t - 1] + inputs[t]):
                errors.append(outputs[t] - mean)
                variances.append(spread)
    found = fit.evaluate(data)
    assert found["observations"] == len(errors)
    assert found["rmse"]["y"] == pytest.approx(np.sqrt(variance))
    assert found["free_run"]["rmse"]["y"] == pytest.approx(rmse(errors), rel=1e-9)
    inside = np.abs(errors) <= norm.ppf(0.95) * np.sqrt(variances)
    assert found["free_run"]["coverage"]["y"] == pytest.approx(inside.mean(), abs=0.01)


@pytest.mark.parametrize(
    "model",
    [
        {"type": "regression", "target": "y", "lags": {"y": 1}, "switching": "markov"},
        {"type": "regression", "target": "y", "lags": {"y": 1}, "switching": "markov", "form": "mean"},
        {"type": "regression", "target": "n", "family": "poisson", "lags": {"n": 1}, "switching": "iid"},
        {"type": "gaussian", "columns": ["y"], "switching": {"type": "markov", "predictors": ["y[-1]"]}},
    ],
    ids=["arx", "hamilton", "counts", "gated"],
)
def test_a_free_run_from_the_end_is_a_long_forecast(model):
    rng = np.random.default_rng(1)
    y = lfilter([1], [1, -0.6], np.repeat(rng.integers(2, size=34), 10) * 3 + rng.normal(size=340))
    data, name = {"y": y, "n": rng.poisson(np.exp(y / 8))}, model.get("target", "y")
    model = model | {"components": 2} | ({"predictors": []} if "target" in model else {})
    fit = emcore.fit({name: data[name][:300]}, model, starts=2)
    ahead, values = fit.forecast(40), data[name][300:]
    found = fit.evaluate({name: values}, "end")["free_run"]
    assert found["rmse"][name] == pytest.approx(rmse(values - ahead.mean[name]), rel=0.02)
    assert found["coverage"][name] == pytest.approx(in_interval(ahead, name, values).mean(), abs=0.051)


def test_a_state_space_runs_free_as_its_forecast_does():
    rng = np.random.default_rng(2)
    u = rng.normal(size=200)
    data = {"y": lfilter([1], [1, -0.8], u + 0.5 * rng.normal(size=200)) + 0.3 * rng.normal(size=200), "u": u}
    data["y"][170] = np.nan
    fit = emcore.fit(
        take(data, slice(150)), {"type": "state_space", "states": 1, "predictors": ["u"]}, starts=1
    )
    later = take(data, slice(150, None))
    found, ahead, steps = fit.evaluate(later, "end"), fit.forecast(50, data=later), fit.predict(later, "end")
    assert (found["observations"], found["log_likelihood"]) == pytest.approx(
        (49, np.nansum(steps.log_likelihood))
    )
    assert found["rmse"]["y"] == pytest.approx(rmse(later["y"] - steps.expected["y"]))
    assert found["free_run"]["rmse"]["y"] == pytest.approx(rmse(later["y"] - ahead.mean["y"]))
    assert found["free_run"]["coverage"]["y"] == pytest.approx(in_interval(ahead, "y", later["y"]).sum() / 49)


def test_a_model_that_runs_away_has_no_free_run_error():
    data = {"y": np.random.default_rng(0).normal(size=3000), "u": np.arange(3000.0) % 7}
    init = {
        "weights": [1],
        "coefficients": [{"y": {"intercept": 0, "u": 0, "y[-1]": 2}}],
        "covariances": [[[1]]],
    }
    found = emcore.fit(data, ARX, init=init, max_iterations=0).evaluate(data)
    assert found["rmse"]["y"] == pytest.approx(5**0.5, rel=0.05)
    assert found["free_run"]["rmse"] == {"y": None}


def test_counts_are_repeated_rows_and_relative_weights_have_no_scale():
    own, counts = case("mixed", "iid", True), np.arange(600) % 4
    fit = emcore.fit(own.data | {"w": counts}, **own.spec, weights="w", init=own.truth, max_iterations=0)
    weighted, repeated = (
        fit.evaluate(data)
        for data in (own.data | {"w": counts}, take(own.data, np.repeat(np.arange(600), counts)))
    )
    for key in ("log_likelihood", "observations", "rmse", "coverage"):
        assert weighted[key] == pytest.approx(repeated[key])
    fit = emcore.fit(own.data | {"w": counts / 7}, **own.spec, weights="w", init=own.truth, max_iterations=0)
    found = fit.evaluate(own.data | {"w": counts * 100})
    assert (found["log_likelihood"], found["observations"]) == pytest.approx(
        (fit.log_likelihood, fit.observations)
    )


@pytest.mark.parametrize("weights", [[1, 2, 3], [0.5, 1.5, 1.0]])
def test_a_panels_own_data_gives_its_likelihood(weights):
    rng = np.random.default_rng(0)
    data = {"y": np.repeat(rng.integers(2, size=30) * 3, 4) + rng.normal(size=120), "id": np.arange(120) // 4}
    data["w"] = np.repeat(weights * 10, 4)
    model = {
        "type": "gaussian",
        "components": 2,
        "switching": "panel",
        "subcomponents": 2,
        "covariance": "tied",
    }
    fit = emcore.fit(data, model, sequence="id", weights="w", starts=1, max_iterations=20)
    found = fit.evaluate(data, "initial")
    assert found["log_likelihood"] == pytest.approx(fit.log_likelihood, rel=1e-4)
    assert found["observations"] == pytest.approx(fit.observations)
    assert 1 < found["rmse"]["y"] < 1.5  # a subject's later rows know its class


def test_the_likeliest_levels_cover_and_an_unseen_one_does_not():
    fit = emcore.fit({"c": ["a"] * 70 + ["b"] * 25 + ["c"] * 5}, {"type": "categorical", "components": 1})
    found = fit.evaluate({"c": ["a", "b", "c", "d", None]})
    assert (found["rmse"], found["coverage"], found["observations"]) == ({"c": None}, {"c": 0.5}, 4)
    assert found["log_likelihood"] == pytest.approx(np.log([0.7, 0.25, 0.05, 0.005]).sum())
    assert [own["code"] for own in found["warnings"]] == ["unseen_level"]


def test_data_with_nothing_to_score_is_refused():
    own = case("arx", "markov", series=1)
    with pytest.raises(emcore.InputError, match="No row can be scored"):
        at_the_truth(own).evaluate(take(own.data, np.arange(2)))
    own = case("regression", "iid")
    with pytest.raises(emcore.InputError, match="No row can be scored"):
        at_the_truth(own).evaluate({"x": [1.0, 2.0]})
