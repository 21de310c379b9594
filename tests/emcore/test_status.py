"""`converged`, `free_parameters`, BIC and the order of components mean what a statistician takes them to."""

from decimal import Decimal, localcontext
from unittest import mock

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import emcore
from emcore.model.model import Model
from tests.emcore.checks import assert_never_falls, assert_same_numbers, codes, message

Z = np.arange(400) // 50 % 2
TWO = {"type": "gaussian", "components": 2}
UP_TO_FIVE = TWO | {"components": [1, 2, 3, 4, 5]}


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def data(rng):
    return {"y": 4 * Z + rng.normal(size=400)}


def test_equal_relative_weights_change_nothing(rng):
    y = rng.normal(size=2000)
    fit, plain = (
        emcore.fit({"y": y, "w": [1 / 2000] * 2000}, UP_TO_FIVE, weights="w"),
        emcore.fit(y, UP_TO_FIVE),
    )
    assert (fit.model["components"], fit.observations, fit.bic) == (1, 2000, plain.bic)
    assert "counts" in message(fit, "relative_weights")


def test_the_scale_of_relative_weights_changes_nothing(data, rng):
    w = rng.gamma(2.0, size=400)
    fits = [emcore.fit(data | {"w": w * scale}, TWO, weights="w") for scale in (1, 1e-30, 1e6)]
    assert fits[0].observations == pytest.approx(w.sum() ** 2 / (w @ w))
    for fit in fits:
        assert fit.bic == pytest.approx(fits[0].bic, abs=1e-6)
        assert_same_numbers(fit.parameters, fits[0].parameters, 1e-6)
    weighted = data | {"w": w}
    assert fits[0].free_energy(weighted, fits[0].predict(weighted).probabilities) == pytest.approx(
        fits[0].log_likelihood
    )


def test_weight_kind_overrides_the_guess(data, rng):
    survey = data | {"w": rng.integers(500, 5000, 400)}
    assert "`weight_kind`" in message(emcore.fit(survey, TWO, weights="w"), "large_weights")
    relative = emcore.fit(survey, TWO, weights="w", weight_kind="relative")
    assert (codes(relative), relative.roles["weight_kind"]) == ([], "relative")
    assert relative.observations < 400
    assert emcore.fit(data | {"w": [0.5] * 400}, TWO, weights="w", weight_kind="counts").observations == 200


def test_relative_weights_get_sandwich_standard_errors(rng):
    x, w = rng.normal(size=5000), rng.gamma(1.0, size=5000)
    y = 1 + 2 * x + (1 + np.abs(x)) * rng.normal(size=5000)
    model = {"type": "regression", "components": 1, "target": "y"}
    fit = emcore.fit({"x": x, "y": y, "w": w}, model, weights="w", standard_errors=True)
    wanted = sm.WLS(y, sm.add_constant(x), w).fit(cov_type="HC0").bse
    assert_allclose(list(fit.standard_errors["coefficients"][0]["y"].values()), wanted, rtol=1e-5)


@pytest.mark.parametrize(
    ("items", "classes", "identified"),
    [(3, 2, True), (3, 3, False), (4, 3, False), (5, 3, True), (2, 2, False)],
)
def test_latent_classes_that_the_table_cannot_determine(rng, items, classes, identified):
    chances = rng.uniform(0.05, 0.95, (3, items))[rng.integers(3, size=2000)]
    answers = 1 * (rng.random((2000, items)) < chances)
    fit = emcore.fit(answers, {"type": "categorical", "components": classes}, starts=2)
    assert ("not_identified" not in codes(fit)) == identified


def test_an_unidentified_candidate_never_wins(rng):
    first = rng.integers(2, size=500)
    fit = emcore.fit(
        {"a": first, "b": first ^ (rng.random(500) < 0.1)}, {"type": "categorical", "components": [1, 2]}
    )
    assert fit.model["components"] == 1
    assert fit.candidates[1]["bic"] < fit.bic
    assert "can determine only 3" in fit.candidates[1]["reason"]


def test_components_with_like_means_sort_by_variance(rng):
    for sign in (-1, 1):
        returns = np.where(Z, 0.3 * sign, 0.0) + np.where(Z, 3.0, 1.0) * rng.normal(size=400)
        calm, turbulent = emcore.fit(returns, TWO | {"switching": "markov"}).parameters.covariances.ravel()
        assert calm < turbulent


@pytest.mark.parametrize(("initial", "free"), [("estimated", 6 + 2 + 3), ("stationary", 6 + 3)])
def test_zeros_in_the_first_transition_are_fixed(rng, initial, free):
    y = 5.0 * (np.arange(600) // 20 % 3) + rng.normal(size=600)
    cycle = [[0.9, 0.1, 0], [0, 0.9, 0.1], [0.1, 0, 0.9]]
    init = {
        "initial": [0.4, 0.3, 0.3],
        "transition": cycle,
        "means": [[0], [5], [10]],
        "covariances": [[[1]]] * 3,
    }
    model = TWO | {"components": 3, "switching": {"type": "markov", "initial": initial}}
    fit = emcore.fit(y, model, init=init, standard_errors=True)
    assert fit.free_parameters == free
    assert fit.bic == pytest.approx(free * np.log(600) - 2 * fit.log_likelihood)
    assert ((fit.standard_errors.transition == 0) == (np.array(cycle) == 0)).all()


def exact_poisson(counts, rate):
    """With Stirling's series for ln y!, in 60 digits."""
    with localcontext(prec=60):
        rate, two_pi = Decimal(rate), Decimal(2 * np.pi)
        terms = (
            y * (rate / y).ln() - rate + y - (two_pi * y).ln() / 2 - 1 / (12 * y)
            for y in map(Decimal, counts)
        )
        return float(sum(terms))


@pytest.mark.parametrize("rate", [1e5, 1e7, 1e10, 1e14])
def test_large_counts(rng, rate):
    counts = np.rint(rate + np.sqrt(rate) * rng.normal(size=400)).tolist()
    fit = emcore.fit({"n": counts}, {"type": "poisson", "components": [1, 2]})
    assert fit.model["components"] == 1
    assert fit.log_likelihood == pytest.approx(exact_poisson(counts, fit.parameters.rates[0, 0]), abs=1e-5)
    apart = emcore.fit({"n": [*counts, None, *rng.poisson(2, 100)]}, {"type": "poisson", "components": 2})
    assert apart.converged
    assert_allclose(apart.shares, [0.2, 0.8])


def test_a_checkpoint_resumes_only_its_own_fit(data):
    checkpoints = []
    fit = emcore.fit(data, TWO, on_iteration=lambda progress: checkpoints.append(progress.checkpoint()))
    as_lists = {"y": data["y"].tolist()}
    assert emcore.fit(as_lists, TWO, resume=checkpoints[-1]).to_dict() == fit.to_dict()
    for other, options in [
        ({"y": 2 * data["y"]}, {"model": TWO}),
        ({"y": np.append(data["y"][:-1], 0.0)}, {"model": TWO}),
        (data, {"model": TWO | {"covariance": "tied"}}),
        (data, {"model": TWO, "tolerance": 1e-8}),
        (data, {"model": TWO, "seed": 1}),
    ]:
        with pytest.raises(emcore.InputError, match="other data or options"):
            emcore.fit(other, **options, resume=checkpoints[-1])
    with pytest.raises(emcore.InputError, match="not a checkpoint"):
        emcore.fit(data, TWO, resume=b"\xff junk")


@pytest.mark.parametrize("shift", [0.5, np.nan])
@pytest.mark.parametrize("starts", [1, "auto"])
def test_a_faulty_step_is_not_convergence(data, shift, starts):
    def faulty(self, statistics, parameters, sound=Model.maximize):
        better = sound(self, statistics, parameters)
        return better | {"coefficients": better["coefficients"] + shift}

    with mock.patch.object(Model, "maximize", faulty):
        fit = emcore.fit(data, TWO, starts=starts)
    assert (fit.converged, fit.stop_reason, codes(fit)) == (False, "failed_step", ["failed_step"])
    assert fit.log_likelihood == pytest.approx(fit.predict(data).log_likelihood.sum())
    with pytest.raises(AssertionError):
        assert_never_falls(fit)


def test_a_fault_in_the_score_is_not_swallowed(rng):
    y = 1.5 * Z + rng.normal(size=400)
    near = {"weights": [0.5, 0.5], "means": [[0.5], [1]], "covariances": [[[1]]] * 2}
    with (
        mock.patch.object(Model, "gradients", side_effect=ValueError("a fault")),
        pytest.raises(ValueError, match="a fault"),
    ):
        emcore.fit(y, TWO, init=near, tolerance=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        {"type": "regression", "target": "y", "predictors": ["x"]},
        {"type": "gaussian", "columns": ["y"]},
        {"type": "gaussian", "columns": ["y"], "covariance": "diag"},
    ],
)
def test_a_variance_may_shrink_by_more_digits_than_one_step_has(model):
    rng = np.random.default_rng(0)
    data = {"y": np.append(rng.normal(size=79), 1e12), "x": rng.normal(size=80)}
    assert emcore.fit(data, model | {"components": 2}).stop_reason == "converged"
