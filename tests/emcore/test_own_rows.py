"""A fit's predictions for its own data must add up to its log-likelihood, whatever was left out."""

import numpy as np
import pytest

import emcore


def series(seed=0):
    rng = np.random.default_rng(seed)
    mode = np.arange(300) // 30 % 2
    return {"y": 3 * mode + rng.normal(size=300), "g": 50 + mode + rng.normal(size=300), "flat": np.ones(300)}


def assert_adds_up(data, model):
    fit = emcore.fit(data, model | {"components": 2})
    terms = fit.predict(data, state="initial").log_likelihood
    assert np.nansum(terms) == pytest.approx(fit.log_likelihood, abs=1e-8)
    assert np.isfinite(terms).sum() == fit.observations
    return fit


def test_a_gap_in_a_predictor_of_the_transitions_takes_its_mean():
    data = series()
    data["g"][::7] = np.nan
    switching = {"type": "markov", "predictors": ["g"]}
    fit = assert_adds_up(data, {"type": "gaussian", "columns": ["y"], "switching": switching})
    assert fit.stand_ins == {"g": pytest.approx(np.nanmean(data["g"]))}


def test_gaps_in_a_redundant_predictor_cost_no_rows():
    data = series()
    data["flat"][::3] = np.nan
    fit = assert_adds_up(data, {"type": "regression", "target": "y", "predictors": ["g", "flat"]})
    assert fit.observations == 300
    assert [warning["code"] for warning in fit.warnings] == ["redundant_column"]


def test_a_redundant_lag_of_the_switching_costs_no_rows():
    switching = {"type": "markov", "predictors": ["g", "flat[-2]"]}
    fit = assert_adds_up(series(), {"type": "gaussian", "columns": ["y"], "switching": switching})
    assert fit.observations == 300


def test_a_switching_left_with_no_predictor_has_constant_weights():
    switching = {"type": "iid", "predictors": ["flat"]}
    fit = assert_adds_up(series(), {"type": "gaussian", "columns": ["y"], "switching": switching})
    plain = emcore.fit(series(), {"type": "gaussian", "columns": ["y"], "components": 2})
    assert fit.parameters == plain.parameters
    assert [warning["code"] for warning in fit.warnings] == ["redundant_column"]
