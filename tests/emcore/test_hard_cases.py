"""Inputs that people have reported against other libraries. The defaults must get them right."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import emcore
from tests.emcore.checks import assert_same_numbers, codes, message, through_json

Z = np.arange(400) // 50 % 2


@pytest.fixture(params=range(5))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def y(rng):
    return 4 * Z + rng.normal(size=400)


def fit_of(data, options=None, **model):
    return emcore.fit(data, model={"type": "gaussian", "components": 2} | model, **options or {})


def labels(data, **model):
    return fit_of(data, **model).predict(data).component


def deviations(fit):
    return np.sqrt(fit.parameters.covariances.ravel())


def test_tiny_units(y):
    assert (labels({"y": y * 1e-6}) == labels({"y": y})).all()
    shift = fit_of({"y": y * 1e-6}).log_likelihood - fit_of({"y": y}).log_likelihood
    assert shift == pytest.approx(400 * np.log(1e6), abs=1e-6)


def test_an_offset_like_a_timestamp(y):
    assert (labels({"y": y + 1.7e9}) == labels({"y": y})).all()
    assert_allclose(deviations(fit_of({"y": y + 1.7e9})), deviations(fit_of({"y": y})), rtol=1e-4)


def test_a_wide_column_of_noise(rng):
    assert (labels({"y": 8 * Z + rng.normal(size=400), "noise": rng.normal(0, 1000, 400)}) == Z).all()


def test_distant_clusters(rng):
    fit = fit_of({"y": 10_000 * Z + rng.normal(size=400)})
    assert_allclose(deviations(fit), 1, rtol=0.15)
    assert codes(fit) == []


def test_nearly_exact_lines(rng):
    x = rng.normal(size=400)
    fit = fit_of(
        {"x": x, "y": np.where(Z, 2 * x + 1, -x) + rng.normal(0, 1e-5, 400)}, type="regression", target="y"
    )
    assert_allclose(deviations(fit), 1e-5, rtol=0.15)
    assert codes(fit) == []


@pytest.mark.parametrize(("slope", "offset"), [(0, 7), (2, 0)], ids=["constant", "double"])
def test_a_redundant_column(y, slope, offset):
    data = {"y": y, "extra": slope * y + offset}
    assert (labels(data) == labels({"y": y})).all()
    assert "extra" in message(fit_of(data), "redundant_column")


def test_rounded_values_are_not_spikes(rng):
    assert (
        fit_of({"y": rng.normal(0, 1.5, 500).round()}, components=list(range(1, 9))).model["components"] == 1
    )


def test_a_small_dense_cluster_inside_a_wide_one(rng):
    values = np.concatenate([rng.normal(size=(3000, 2)), rng.normal(1, 0.1, (120, 2))])
    assert_allclose(np.sort(fit_of(values).parameters.weights), [0.04, 0.96], atol=0.01)


def test_gaps_in_a_chain(y):
    y[::20] = np.nan
    assert (labels({"y": y}, switching="markov") == Z).mean() >= 0.97


def test_integer_weights(y, rng):
    counts = rng.integers(1, 5, 400)
    weighted, copied = fit_of({"y": y, "n": counts}, {"weights": "n"}), fit_of({"y": np.repeat(y, counts)})
    assert weighted.bic == pytest.approx(copied.bic, abs=2e-3)
    assert weighted.observations == copied.observations
    assert_same_numbers(weighted.parameters, copied.parameters, 2e-3)


def test_an_outlier_in_the_last_row(y):
    y[-1] = 60
    fit = fit_of({"y": y}, components=3, switching="markov")
    assert_allclose(np.sum(through_json(fit.to_dict())["parameters"]["transition"], axis=1), 1)
    for state in ("new", "end"):
        assert_allclose(fit.predict({"y": y}, state).probabilities.sum(axis=1), 1)


def test_an_outlier_in_the_first_row(y):
    y[0] = 500
    assert min(fit_of({"y": y}, switching="markov").shares) * 400 > 1.5
    assert_allclose(
        fit_of({"y": y}, type="student_t", switching="markov").parameters.means.ravel(), [0, 4], atol=0.3
    )


def test_the_iteration_limit_is_not_convergence(y):
    fit = fit_of({"y": y}, {"max_iterations": 2})
    assert (fit.converged, fit.stop_reason, fit.iterations) == (False, "max_iterations", 2)
    assert "not_converged" in codes(fit)


def test_every_seed_gives_one_optimum_in_one_order(y):
    fits = [fit_of({"y": y}, {"seed": seed}, switching="markov") for seed in range(20)]
    assert np.ptp([fit.log_likelihood for fit in fits]) < 0.002
    assert np.ptp([fit.parameters.means for fit in fits], axis=0).max() < 0.01


def test_a_random_walk_whose_steps_switch(rng):
    walk = 12 + np.cumsum(rng.normal(0, np.where(Z, 0.03, 0.005)))
    fit = fit_of({"y": walk}, type="regression", target="y", lags={"y": 1}, switching="markov")
    assert_allclose(np.sort(deviations(fit)), [0.005, 0.03], rtol=0.2)


def test_two_targets_and_a_forecast(y, rng):
    data = {"y": y, "w": -3 * Z + rng.normal(size=400)}
    fit = fit_of(data, type="regression", target=["y", "w"], lags={"y": 1}, switching="markov")
    agreement = (fit.predict(data).component == Z).mean()
    assert max(agreement, 1 - agreement) > 0.97
    forecast = fit.forecast(steps=3)
    assert forecast.mean["y"][0] == pytest.approx(4, abs=0.7)
    assert forecast.mean["w"][0] == pytest.approx(-3, abs=0.7)


def test_a_value_that_really_repeats_gets_its_component(rng):
    fit = fit_of({"y": np.where(rng.random(400) < 0.3, 0.0, rng.normal(5, 2, 400))})
    assert fit.parameters.means[0, 0] == pytest.approx(0, abs=1e-6)
    assert fit.shares[0] == pytest.approx(0.3, abs=0.08)
    assert codes(fit) == ["repeated_value"]
