"""Units, offsets and order do not change the optimum, and components come in the promised order."""

import numpy as np
import pytest

import emcore
from tests.emcore.checks import take
from tests.emcore.simulate import FAMILIES, case, clusters, named

SCALES, OFFSETS = np.array([1e-5, -3.0, 1e7]), np.array([2.0, 1e6, -1e9])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "model",
    [
        {"type": "gaussian"},
        {"type": "gaussian", "covariance": "tied"},
        {"type": "gaussian", "covariance": "diag", "switching": "markov"},
        {"type": "student_t"},
        {"type": "gaussian", "switching": {"type": "iid", "predictors": ["x2"]}},
        {"type": "regression", "target": "x0"},
        {"type": "regression", "target": "x1", "lags": {"x1": 1, "x2": 2}, "switching": "markov"},
    ],
    ids=lambda model: "-".join(value for value in model.values() if isinstance(value, str)),
)
def test_other_units_offsets_and_column_order(model, seed):
    values, model = clusters(seed, 600, 3, 3, stay=0.9), model | {"components": 3}
    plain = emcore.fit(named(values), model=model)
    other = emcore.fit(dict(reversed(named(values * SCALES + OFFSETS).items())), model=model)
    outcomes = [int(name[1]) for name in plain.model.get("columns") or plain.model["target"]]
    jacobian = plain.observations * np.log(np.abs(SCALES[outcomes])).sum()
    assert other.log_likelihood + jacobian == pytest.approx(plain.log_likelihood, abs=0.01)


def test_a_spherical_model_under_one_common_scale():
    values, model = clusters(0, 600, 3, 3), {"type": "gaussian", "components": 3, "covariance": "spherical"}
    plain, other = emcore.fit(values, model=model), emcore.fit(values * 1e5 + OFFSETS, model=model)
    assert other.log_likelihood + values.size * np.log(1e5) == pytest.approx(plain.log_likelihood, abs=0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_row_order_of_a_mixture(family):
    own = case(family, "iid", True)
    shuffled = take(own.data, np.random.default_rng(0).permutation(600))
    plain, other = emcore.fit(own.data, **own.spec), emcore.fit(shuffled, **own.spec)
    assert other.log_likelihood == pytest.approx(plain.log_likelihood, abs=0.002)
    assert other.shares == pytest.approx(plain.shares, abs=0.002)


@pytest.mark.parametrize(
    ("family", "key"), [("gaussian", "means"), ("student_t", "means"), ("poisson", "rates")]
)
def test_components_are_sorted_by_the_mean_of_the_first_column(family, key):
    rng = np.random.default_rng(0)
    values = rng.poisson(np.array([[60, 5], [5, 40], [25, 90], [110, 20]])[rng.integers(4, size=500)])
    fit = emcore.fit(values, model={"type": family, "components": 4})
    assert getattr(fit.parameters, key)[:, 0] == pytest.approx([5, 25, 60, 110], rel=0.1)


def test_regressions_are_sorted_by_the_coefficient_that_differs_most_in_standard_units():
    rng = np.random.default_rng(0)
    wide, narrow, z = rng.normal(0, 1000, 600), rng.normal(0, 0.001, 600), rng.integers(3, size=600)
    y = (z - 1) * (wide / 200 - 500 * narrow) + rng.normal(0, 0.1, 600)
    fit = emcore.fit(
        {"narrow": narrow, "wide": wide, "y": y}, model={"type": "regression", "components": 3, "target": "y"}
    )
    assert [line["y"]["wide"] for line in fit.parameters["coefficients"]] == pytest.approx(
        [-0.005, 0, 0.005], abs=1e-4
    )


def test_categorical_components_are_sorted_by_share():
    own = case("categorical", "iid")
    shares = [emcore.fit(own.data, **own.spec, seed=seed, starts=1).shares for seed in range(6)]
    assert np.ptp(shares, axis=0).max() < 0.01
