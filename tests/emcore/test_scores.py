"""One extreme or unseen value never spoils other rows, and never scores well."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import emcore
from tests.emcore.checks import at, codes, through_json
from tests.emcore.simulate import REGIMES, case

Z = np.arange(400) // 50 % 2
CHAIN = {"type": "gaussian", "components": 2, "switching": "markov"}
WILD = [2147483647, -1e30, 1e150, -1.7e308]


@pytest.mark.parametrize("wild", WILD)
@pytest.mark.parametrize("covariance", ["full", "tied"])
@pytest.mark.parametrize("seed", range(3))
def test_the_other_states_of_a_chain_are_unchanged(seed, covariance, wild):
    y = 1e-6 * (8 * Z + np.random.default_rng(seed).normal(size=400))
    fit = emcore.fit({"y": y}, CHAIN | {"covariance": covariance})
    for row in (0, 120, 399):
        spoilt = fit.predict({"y": np.where(np.arange(400) == row, wild, y)})
        assert_array_equal(np.delete(spoilt.component, row), np.delete(Z, row))
        assert spoilt.log_likelihood[row] < -1e17
        assert np.delete(spoilt.log_likelihood, row).min() > -10
        assert None not in through_json(spoilt.to_dict())["probabilities"]


@pytest.mark.parametrize("wild", WILD)
@pytest.mark.parametrize("regime", REGIMES)
@pytest.mark.parametrize(
    ("family", "column"),
    [
        *(("gaussian", "a"), ("gaussian-diag", "a"), ("student_t", "a"), ("mixed", "a"), ("gaussian", "g")),
        *(("regression", "y"), ("quadratic", "x"), ("nonlinear", "y")),
    ],
)
def test_no_finite_value_spoils_rows_far_from_it(family, column, regime, wild):
    own = case(family, regime, gaps=True, series=1)
    fit, row = at(own.truth, own.data, **own.spec), 300
    clean = fit.predict(own.data)
    spoilt = fit.predict(own.data | {column: np.where(np.arange(600) == row, wild, own.data[column])})
    far = np.abs(np.arange(600) - row) > 30
    assert_array_equal(spoilt.component[far], clean.component[far])
    assert_allclose(spoilt.probabilities[far], clean.probabilities[far], atol=1e-9)
    assert_allclose(spoilt.log_likelihood[far], clean.log_likelihood[far], atol=1e-9)
    assert_allclose(spoilt.probabilities.sum(axis=1), clean.probabilities.sum(axis=1))
    for name, values in clean.imputed.items():
        if values.dtype != object:
            assert_allclose(spoilt.imputed[name][far], values[far], atol=1e-7)


def test_a_left_to_right_chain_whose_likeliest_state_is_out_of_reach():
    y = 6.0 * (np.arange(300) // 100) + np.random.default_rng(0).normal(size=300)
    init = {
        "initial": [1, 0, 0],
        "transition": [[0.99, 0.01, 0], [0, 0.99, 0.01], [0, 0, 1]],
        "means": [[0], [6], [12]],
        "covariances": [[[1]], [[1]], [[2]]],
    }
    fit = at(init, {"y": y}, model=CHAIN | {"components": 3})
    clean, spoilt = (fit.predict({"y": np.append(first, y)}, "initial") for first in (0.0, 2147483647))
    assert_array_equal(spoilt.component, clean.component)
    assert_allclose(spoilt.probabilities, clean.probabilities, atol=1e-9)
    assert_allclose(spoilt.log_likelihood[1:], clean.log_likelihood[1:], atol=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_a_model_that_never_saw_the_symbols_loses_on_them(seed):
    rng, model = np.random.default_rng(seed), CHAIN | {"type": "categorical"}
    narrow, wide = (emcore.fit({"s": rng.integers(count, size=400)}, model) for count in (3, 6))
    new = {"s": rng.integers(6, size=100)}
    assert wide.predict(new).log_likelihood.sum() > narrow.predict(new).log_likelihood.sum()


def test_each_unseen_cell_costs_half_a_row():
    own = case("categorical", "iid")
    fit = at(own.truth, own.data, **own.spec)
    unseen, missing = (
        fit.predict({"p": [cell], "q": [cell], "r": ["no"], "s": [None]}) for cell in ("?", None)
    )
    assert_array_equal(unseen.probabilities, missing.probabilities)
    assert_allclose(unseen.log_likelihood, missing.log_likelihood + 2 * np.log(0.5 / 600))
    assert codes(unseen) == ["unseen_level"] * 2
