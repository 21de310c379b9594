"""The gamma family against SciPy. The contract suite runs it under every regime."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import emcore
from tests.emcore.checks import codes
from tests.emcore.simulate import case

ONE = {"type": "gamma", "components": 1}


@pytest.mark.parametrize("shape", [0.05, 0.7, 30, 99, 150, 1e5])
@pytest.mark.parametrize("scale", [1e-30, 1, 1e12])
def test_one_component_is_scipys_estimate(shape, scale):
    y = np.random.default_rng(0).gamma(shape, scale, 500)
    fit, (best, _, spread) = emcore.fit(y, ONE, standard_errors=True), stats.gamma.fit(y, floc=0)
    assert fit.converged
    assert_allclose([fit.parameters.shapes[0, 0], fit.parameters.means[0, 0]], [best, y.mean()], rtol=1e-6)
    assert fit.log_likelihood == pytest.approx(stats.gamma.logpdf(y, best, scale=spread).sum(), abs=1e-6)
    assert fit.standard_errors.means[0, 0] == pytest.approx(y.mean() / np.sqrt(500 * best), rel=1e-4)


def test_values_that_barely_vary_are_as_good_as_normal():
    y = np.random.default_rng(0).normal(1013 + 0.3 * (np.arange(600) % 2), 0.04)
    fit, normal = (emcore.fit(y, {"type": kind, "components": 2}) for kind in ("gamma", "gaussian"))
    assert (fit.converged, codes(fit)) == (True, [])
    assert fit.log_likelihood == pytest.approx(normal.log_likelihood, abs=0.01)


def test_components_may_lie_many_powers_of_ten_apart():
    halves = np.random.default_rng(0).gamma(50, [[1e-20], [1e20]], (2, 200))
    fit = emcore.fit(halves.ravel(), ONE | {"components": 2})
    assert (fit.converged, codes(fit)) == (True, [])
    assert_allclose(fit.parameters.means[:, 0], halves.mean(axis=1))
    assert_allclose(
        fit.parameters.shapes[:, 0], [stats.gamma.fit(own, floc=0)[0] for own in halves], rtol=1e-6
    )
    assert fit.predict(halves.ravel()).log_likelihood.sum() == pytest.approx(fit.log_likelihood)


def test_a_value_outside_the_range_is_shown():
    with pytest.raises(emcore.InputError, match=r"'y', row 2: .* not 0\. .*`zero_inflated`"):
        emcore.fit({"y": [1.0, 2.5, 0.0, 4.0]}, ONE)


def test_forecasts_and_samples_follow_the_fitted_mixture():
    own = case("gamma", "iid")
    fit = emcore.fit(own.data, **own.spec)
    means, shapes, weights = fit.parameters.means[:, 1], fit.parameters.shapes[:, 1], fit.parameters.weights

    def cdf(x):
        return stats.gamma.cdf(np.asarray(x)[..., None], shapes, scale=means / shapes) @ weights

    ahead, drawn = fit.forecast(1, level=0.8), fit.sample(5000)["b"]
    assert_allclose(cdf([ahead.lower["b"][0], ahead.upper["b"][0]]), [0.1, 0.9])
    assert ahead.mean["b"][0] == pytest.approx(weights @ means)
    assert drawn.min() > 0
    assert stats.kstest(drawn, cdf).pvalue > 0.01
