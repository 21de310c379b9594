"""Forecasts and samples of regressions with a `family`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import emcore
from tests.emcore import responses
from tests.emcore.checks import at, take
from tests.emcore.oracles import Oracle
from tests.emcore.regression_cases import EVERY, model, table


@pytest.mark.parametrize(("family", "zeros"), EVERY, ids=str)
def test_forecasts_and_samples_follow_the_law(family, zeros):
    data = table(family, zeros)
    fit, future = emcore.fit(data, model(family, zeros)), take(data, slice(6))
    oracle, ahead = Oracle(fit.model, future), fit.forecast(6, level=0.5, data=future)
    (kind, arguments), share = (
        responses.law(oracle, fit.parameters),
        responses.zero_probabilities(oracle, fit.parameters),
    )
    levels = (np.array([[0.25], [0.75]]) - share) / (1 - share)
    assert_allclose(ahead.mean["y"], responses.means(oracle, fit.parameters)[0, :, 0])
    assert_allclose(
        [ahead.lower["y"], ahead.upper["y"]], np.where(levels > 0, kind.ppf(levels, *arguments), 0), atol=1e-9
    )
    drawn = fit.sample(4000, data=take(data, np.zeros(4000, int)))["y"]
    assert (drawn.dtype.kind == "i") == (family in ("poisson", "negative_binomial"))
    assert drawn.min() >= 0 or family == "student_t"
    for value in np.quantile(drawn, [0.05, 0.5, 0.9], method="lower"):
        wanted = (share + (1 - share) * kind.cdf(value, *arguments))[0, 0]
        assert (drawn <= value).mean() == pytest.approx(wanted, abs=0.03)


def test_lagged_counts_feed_the_mean_and_the_zeros():
    spec = model(
        "poisson", {"predictors": ["y[-1]"]}, predictors=[], offset=None, lags={"y": 1}, switching="iid"
    )
    known = {
        "weights": [1],
        "coefficients": [{"y": {"intercept": 1.2, "y[-1]": -0.2}}],
        "zero_coefficients": [{"intercept": 0.5, "y[-1]": -0.8}],
    }
    fit, counts = at(known, {"y": [0, 2, 5, 0, 1, 0, 3, 4]}, model=spec), np.arange(30)
    zeros = expit(0.5 - 0.8 * counts)[:, None]
    steps = zeros * (counts == 0) + (1 - zeros) * stats.poisson.pmf(
        counts, np.exp(1.2 - 0.2 * counts)[:, None]
    )
    wanted = [np.linalg.matrix_power(steps, ahead)[4] @ counts for ahead in range(1, 5)]
    assert_allclose(fit.forecast(4).mean["y"], wanted, atol=0.03)


def test_counts_that_run_away_have_no_forecast():
    spec = model("poisson", predictors=[], offset=None, lags={"y": 1}, switching="iid")
    fit = at(
        {"weights": [1], "coefficients": [{"y": {"intercept": 1.0, "y[-1]": 0.5}}]},
        {"y": [0, 2, 5, 9]},
        model=spec,
    )
    ahead = fit.forecast(8)
    assert np.isfinite(ahead.upper["y"][0])
    assert np.isnan([ahead.mean["y"][-1], ahead.upper["y"][-1]]).all()
    assert not (fit.sample(20, state="end")["y"] < 0).any()


def test_lagged_student_noise_has_exact_means_and_heavy_tails():
    spec = model("student_t", predictors=[], offset=None, lags={"y": 1}, switching="iid")
    line = [{"y": {"intercept": 0.0, "y[-1]": 0.9}}]
    known = {"weights": [1], "coefficients": line, "scales": [[[1.0]]], "degrees_of_freedom": [2.5]}
    ahead = at(known, {"y": [0.3, 2.1, -1.4, 0.7, 5.0]}, model=spec).forecast(2, level=0.8)
    noise = stats.t.rvs(2.5, size=(2, 200_000), random_state=0)
    assert_allclose(ahead.mean["y"], [4.5, 4.05])
    assert ahead.upper["y"][0] == pytest.approx(4.5 + stats.t.ppf(0.9, 2.5))
    assert ahead.upper["y"][1] == pytest.approx(4.05 + np.quantile(0.9 * noise[0] + noise[1], 0.9), abs=0.15)
