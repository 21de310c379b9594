"""The families of independent columns. The contract suite runs each under every regime."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import digamma, expit, polygamma

import emcore
from tests.emcore import marginals
from tests.emcore.checks import at, codes, message
from tests.emcore.derivatives import Surface
from tests.emcore.oracles import Oracle
from tests.emcore.simulate import case

ONE = {"components": 1}


def one(y, kind, **fields):
    return emcore.fit(
        {"y": y}, {"type": kind, "columns": ["y"], **ONE, **fields}, standard_errors=True, tolerance=1e-10
    )


def numbers(estimates, *keys):
    return [estimates[key][0][0] for key in keys]


@pytest.mark.parametrize(("centre", "sd"), [(0, 1), (-60, 0.001), (25, 4)])
def test_one_lognormal_is_the_normal_of_the_logs(centre, sd):
    logs = np.random.default_rng(0).normal(centre, sd, 400)
    fit, keys = one(np.exp(logs), "lognormal"), ("log_means", "log_sds")
    assert_allclose(numbers(fit.parameters, *keys), [logs.mean(), logs.std()], rtol=1e-8)
    assert_allclose(numbers(fit.standard_errors, *keys), logs.std() / np.sqrt([400, 800]), rtol=1e-4)


@pytest.mark.parametrize(("a", "b"), [(0.2, 0.3), (0.05, 4), (2, 5), (900, 1.5), (3, 1e7), (4e4, 6e4)])
def test_one_beta_solves_the_likelihood_equations(a, b):
    y = np.random.default_rng(0).beta(a, b, 400)
    fit = one(y, "beta")
    mean, precision = numbers(fit.parameters, "means", "precisions")
    shapes = np.array([mean, 1 - mean]) * precision
    assert_allclose(digamma(shapes) - digamma(precision), [np.log(y).mean(), np.log1p(-y).mean()], rtol=1e-6)
    assert fit.log_likelihood == pytest.approx(stats.beta.logpdf(y, *shapes).sum(), abs=1e-4)
    covariance = np.linalg.inv(400 * (np.diag(polygamma(1, shapes)) - polygamma(1, precision)))
    slopes = np.array([[(1 - mean) / precision, -mean / precision], [1, 1]])
    wanted = np.sqrt(np.diag(slopes @ covariance @ slopes.T))
    assert_allclose(numbers(fit.standard_errors, "means", "precisions"), wanted, rtol=2e-3)


@pytest.mark.parametrize(("centre", "kappa"), [(0.5, 0.2), (np.pi, 3), (-2, 60), (1, 1e5)])
def test_one_von_mises_is_scipys_in_either_range(centre, kappa):
    y = np.random.default_rng(0).vonmises(centre, kappa, 400)
    best, direction, _ = stats.vonmises.fit(y, fscale=1)
    for angles in (y, y % (2 * np.pi)):
        fit = one(angles, "von_mises")
        assert_allclose(numbers(fit.parameters, "means", "concentrations"), [direction, best], rtol=1e-6)
        assert fit.standard_errors.means[0, 0] == pytest.approx(
            (best * np.cos(y - direction).sum()) ** -0.5, 1e-4
        )


@pytest.mark.parametrize(("mean", "theta"), [(0.3, 0.5), (4, 2), (50, 0.05), (1e6, 30)])
def test_one_negative_binomial_is_statsmodels(mean, theta):
    y = np.random.default_rng(0).negative_binomial(theta, theta / (theta + mean), 500)
    fit = one(y, "negative_binomial")
    peer = sm.NegativeBinomial(y, np.ones(500)).fit([np.log(mean), 1 / theta], "newton", disp=0)
    own = np.array([np.exp(peer.params[0]), 1 / peer.params[1]])
    assert fit.log_likelihood == pytest.approx(peer.llf, abs=1e-5)
    assert_allclose(numbers(fit.parameters, "means", "dispersions"), own, rtol=1e-5)
    assert_allclose(numbers(fit.standard_errors, "means", "dispersions"), peer.bse * own ** [1, 2], rtol=1e-3)


def test_one_zero_inflated_poisson_is_statsmodels():
    rng = np.random.default_rng(0)
    y = rng.poisson(1.5, 500) * (rng.random(500) > 0.3)
    fit, keys = one(y, "poisson", zero_inflated=True), ("zero_probabilities", "rates")
    peer = sm.ZeroInflatedPoisson(y, np.ones(500)).fit(disp=0, gtol=1e-9)
    zeros, rate = expit(peer.params[0]), np.exp(peer.params[1])
    assert fit.log_likelihood == pytest.approx(peer.llf)
    assert_allclose(numbers(fit.parameters, *keys), [zeros, rate], rtol=1e-4)
    oracle = Surface(Oracle(fit.model, {"y": y}), fit.parameters, held=["weights"]).standard_errors()
    assert_allclose(numbers(fit.standard_errors, *keys), [oracle[key, 0, 0] for key in keys], rtol=1e-3)


def test_one_binomial_pools_its_trials():
    data = {"y": [3, 0, 7, None, 0, 2], "n": [10, 4, 7, 5, 0, None]}
    fit = emcore.fit(data, {"type": "binomial", "trials": "n", **ONE}, standard_errors=True)
    assert fit.model["columns"] == ["y"]
    assert fit.parameters.probabilities[0, 0] == pytest.approx(10 / 21)
    assert fit.standard_errors.probabilities[0, 0] == pytest.approx(np.sqrt(10 * 11 / 21**3), rel=1e-4)
    assert fit.predict(data).imputed["y"][3] == pytest.approx(5 * 10 / 21)


@pytest.mark.parametrize(("trials", "identified"), [(2, False), (3, True)])
def test_two_binomials_need_three_trials(trials, identified):
    y = np.repeat(np.arange(trials + 1), 20)
    fit = emcore.fit({"y": y}, {"type": "binomial", "trials": trials, "components": 2}, starts=1)
    assert ("not_identified" not in codes(fit)) == identified


@pytest.mark.parametrize("scale", [1, 1e9])
def test_a_dispersion_ends_at_the_poisson_limit_and_says_so(scale):
    y = np.random.default_rng(0).binomial(int(10 * scale), 0.4, 300)
    fit = one(y, "negative_binomial")
    assert fit.converged
    assert "'y'" in message(fit, "poisson_limit")
    assert fit.log_likelihood == pytest.approx(one(y, "poisson").log_likelihood, abs=1e-3)
    assert fit.standard_errors["dispersions"] == [[None]]
    assert fit.standard_errors.means[0, 0] == pytest.approx(np.sqrt(y.mean() / 300), rel=1e-3)


def test_a_point_mass_that_is_not_needed_ends_at_0():
    y = np.random.default_rng(0).binomial(6, 0.4, 300)
    fit = one(y, "poisson", zero_inflated=True)
    assert fit.log_likelihood == pytest.approx(stats.poisson.logpmf(y, y.mean()).sum())
    assert "no_excess_zeros" in codes(fit)


@pytest.mark.parametrize("kind", ["poisson", "negative_binomial", "gamma", "lognormal"])
def test_a_column_of_zeros_adds_nothing(kind):
    y, model = np.random.default_rng(0).negative_binomial(2, 0.2, 100), {"type": kind, "zero_inflated": True}
    alone, beside = (emcore.fit(data, model | ONE) for data in ({"y": y}, {"y": y, "none": 0 * y}))
    assert beside.log_likelihood == pytest.approx(alone.log_likelihood, abs=1e-3)
    assert not beside.sample(50)["none"].any()


@pytest.mark.parametrize(
    ("model", "cell", "said"),
    [
        ({"type": "lognormal"}, 0, r"not 0\. .*`zero_inflated`"),
        ({"type": "gamma", "zero_inflated": True}, -2, r"not -2\. .*'gaussian'"),
        ({"type": "poisson"}, 1.0000001, r"not 1\.0000001\. .*'gamma'"),
        ({"type": "negative_binomial"}, -1, r"not -1\. .*'gaussian'"),
        ({"type": "beta"}, 1, r"not 1\. .*'binomial'"),
        ({"type": "beta"}, 45, r"not 45\. .*percentages.*'gamma'"),
        ({"type": "binomial", "trials": 3}, 4, r"4 successes .* 3 `trials`.*'poisson'"),
        ({"type": "von_mises"}, 270, r"not 270\. .*degrees.*'gaussian'"),
    ],
)
def test_a_value_outside_the_range_is_shown_in_a_fit_and_in_a_prediction(model, cell, said):
    good = [0.2, 0.4, 0.9, None] if model["type"] == "beta" else [1, 3, 1, None]
    fit, bad = emcore.fit({"y": good}, model | ONE), {"y": [*good, cell]}
    for call in (lambda: emcore.fit(bad, model | ONE), lambda: fit.predict(bad)):
        with pytest.raises(emcore.InputError, match=f"'y', row 4: .*{said}"):
            call()


def test_trials_are_checked_and_are_no_outcome():
    data, binomial = {"y": [1, 2, 0], "n": [2, 2.5, 3]}, {"type": "binomial", "columns": ["y"], "trials": "n"}
    with pytest.raises(emcore.InputError, match=r"'n', row 1: trials .* not 2\.5"):
        emcore.fit(data, binomial | ONE)
    with pytest.raises(emcore.InputError, match="'n' has another role"):
        emcore.fit(data, {"type": "mixed", "parts": [binomial, {"type": "gamma", "columns": ["n"]}], **ONE})


@pytest.mark.parametrize(
    ("kind", "draw"),
    [
        ("gamma", lambda rng: np.ceil(rng.gamma(2, 1.2, 40))),
        ("lognormal", lambda rng: np.round(rng.lognormal(0, 0.5, 200), 1)),
        ("beta", lambda rng: np.ceil(5 * rng.beta(2, 3, 200)) / 6),
        ("von_mises", lambda rng: np.round(rng.vonmises(3, 1, 200) / (np.pi / 4)) % 8 * np.pi / 4),
    ],
)
def test_no_winner_sits_on_a_rounded_value(kind, draw):
    """A component on one value would make its cell worth more than any law can: its share of the rows."""
    y = draw(np.random.default_rng(1))
    fit, (values, counts) = (
        emcore.fit({"y": y}, {"type": kind, "components": 2}),
        np.unique(y, return_counts=True),
    )
    assert "collapsed_component" not in codes(fit)
    assert fit.log_likelihood < counts @ np.log(counts / len(y) / np.diff(values).min()) + 0.1 * len(y)


@pytest.mark.parametrize("name", [*marginals.FAMILIES, *marginals.VARIANTS][:-1])
def test_forecasts_and_samples_follow_the_mixture(name):
    own = case(name, "iid")
    fit = at(own.truth, own.data, **own.spec)
    law, arguments = marginals.scipys(own.model, own.truth, None)
    zeros, weights = np.array(own.truth.get("zero_probabilities", 0)), np.array(own.truth["weights"])
    ahead, drawn = fit.forecast(1, level=0.7), fit.sample(4000)
    for d, column in enumerate(own.model["columns"]):
        mean, ends = ahead.mean[column][0], np.array([ahead.lower[column][0], ahead.upper[column][0]])
        x, cut = drawn[column], -np.inf
        assert np.isfinite(fit.predict({column: x} | drawn).log_likelihood).all()  # so each is in range
        if name == "von_mises":
            assert np.abs([*x, *ends]).max() <= np.pi
            assert np.cos(mean - stats.circmean(x)) > 0.95
            x, ends, cut = (
                *((own - mean + np.pi) % (2 * np.pi) + mean - np.pi for own in (x, ends)),
                mean - np.pi,
            )
        else:
            assert mean == pytest.approx((weights @ ((1 - zeros) * law.mean(*arguments)))[d])

        def cdf(x, d=d, cut=cut):
            x = np.asarray(x)[:, None, None]
            before = law.cdf(cut, *arguments) if name == "von_mises" else 0
            return (zeros * (x >= 0) + (1 - zeros) * (law.cdf(x, *arguments) - before))[..., d] @ weights

        assert (cdf(ends - 1e-7) < [0.15, 0.85]).all()
        assert (cdf(ends + 1e-7) > [0.15, 0.85]).all()
        points = np.quantile(x, [0.1, 0.3, 0.5, 0.7, 0.9])
        assert_allclose((x <= points[:, None]).mean(axis=1), cdf(points), atol=0.03)


@pytest.mark.parametrize("regime", ["iid", "gated_markov"])
def test_forecasts_and_samples_read_the_trials(regime):
    own = case("mixed-trials", regime, series=1)
    fit, future = at(own.truth, own.data, **own.spec), {"tried": np.tile([0, 1000], 100), "g": np.zeros(200)}
    ahead, drawn = fit.forecast(2, data=future), fit.sample(200, data=future)
    chances = np.array(own.truth["parts"][0]["probabilities"])[:, 0]
    assert_allclose(ahead.mean["m"], [0, 1000 * ahead.probabilities[1] @ chances])
    assert ahead.upper["m"][0] == 0
    assert 100 < ahead.lower["m"][1] < 170 < 580 < ahead.upper["m"][1] < 650
    assert np.abs(drawn["m"] - future["tried"] * chances[drawn["component"]]).max() < 70
    assert not drawn["m"][::2].any()
    assert (drawn["a"] > 0).mean() > 0.5


def test_angles_on_both_sides_of_pi_average_to_pi():
    truth = {"weights": [0.5, 0.5], "means": [[2.9], [-2.9]], "concentrations": [[30.0], [30.0]]}
    data = {"y": [2.8, -3.0, 3.1, None]}
    fit = at(truth, data, model={"type": "von_mises", "components": 2})
    ahead = fit.forecast(1)
    assert_allclose(np.abs([ahead.mean["y"][0], fit.predict(data).imputed["y"][3]]), np.pi)
    assert 2.5 < ahead.lower["y"][0] == pytest.approx(-ahead.upper["y"][0])


def test_a_declared_order_of_levels_is_kept():
    levels = ["low", "medium", "high"]
    frame = pd.DataFrame({"y": pd.Categorical(["high", "low", "medium", "low"], levels, ordered=True)})
    assert (
        list(emcore.fit(frame, {"type": "categorical", **ONE}).parameters["probabilities"][0]["y"]) == levels
    )


@pytest.mark.parametrize("name", ["gamma-inflated", "von_mises", "mixed-trials"])
def test_the_plotted_curves_are_the_datas(name):
    own = case(name, "iid", rows=3000)
    figure = at(own.truth, own.data, **own.spec).plot(own.data)
    axes = next(axes for axes in figure.axes if axes.get_ylabel() in ("density", "probability"))
    (x, y), values = axes.lines[-1].get_data(), own.data[axes.get_xlabel()]
    if axes.get_ylabel() == "probability":
        assert_allclose(y, (values == x[:, None]).mean(axis=1), atol=0.025)
    else:
        assert np.trapezoid(y, x) == pytest.approx((values != 0).mean(), abs=0.03)
