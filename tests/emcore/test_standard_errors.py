"""Standard errors are those of the observed information of the whole likelihood."""

import itertools

import numpy as np
import pytest

import emcore
from tests.emcore.checks import assert_same_numbers, codes, take, through_json
from tests.emcore.derivatives import Surface, flat
from tests.emcore.simulate import FAMILIES, REGIMES, VARIANTS, case

# Gaps alternate, so that each family and each way of switching is seen with and without them.
# A Hessian costs the square of the parameters, so CI takes each family under two of the regimes, in turn.
KEYS = [
    pytest.param(*pair, bool(n % 2), marks=() if (n // 5 - n) % 5 in (0, 2) else pytest.mark.thorough)
    for n, pair in enumerate(itertools.product(FAMILIES, REGIMES))
]
KEYS += [(name, "iid", bool(n % 2)) for n, name in enumerate(VARIANTS)]


def with_errors(own, data=None, **options):
    data = own.data if data is None else data
    return emcore.fit(data, **own.spec, init=own.truth, tolerance=1e-7, standard_errors=True, **options)


@pytest.mark.parametrize(("family", "regime", "gaps"), KEYS)
def test_they_equal_those_of_a_numerical_hessian(family, regime, gaps):
    own = case(family, regime, gaps)
    fit = with_errors(own)
    actual, wanted = flat(fit.standard_errors), Surface(own.oracle(), fit.parameters).standard_errors()
    assert actual.keys() == wanted.keys()
    free = [path for path in wanted if wanted[path] > 0]
    assert {path: actual[path] for path in free} == pytest.approx({p: wanted[p] for p in free}, rel=5e-3)


def test_one_normal_has_the_textbook_errors():
    y = np.random.default_rng(0).normal(1e9, 3.0, 500)
    fit = emcore.fit({"y": y}, model={"type": "gaussian", "components": 1}, standard_errors=True)
    assert fit.standard_errors.means.item() == pytest.approx(y.std() / np.sqrt(500), rel=1e-4)
    assert fit.standard_errors.covariances.item() == pytest.approx(y.var() * np.sqrt(2 / 500), rel=1e-4)


@pytest.mark.parametrize("solver", ["gd-em", "do-em", "aa-do-em"])
def test_they_do_not_depend_on_the_solver(solver):
    own = case("arx", "markov")
    assert_same_numbers(
        with_errors(own, solver=solver).standard_errors, with_errors(own).standard_errors, 1e-4
    )


def test_weights_equal_copies():
    own, counts = case("mixed", "gated", True), np.arange(600) % 3
    weighted = with_errors(own, own.data | {"count": counts}, weights="count")
    copied = with_errors(own, take(own.data, np.repeat(np.arange(600), counts)))
    assert_same_numbers(weighted.standard_errors, copied.standard_errors, 1e-4)


def test_the_start_of_one_series_lies_on_a_boundary_and_the_rest_keep_theirs():
    own = case("gaussian", "markov", series=1)
    fit = with_errors(own)
    assert fit.standard_errors["initial"] == [None, None]
    assert "no_standard_error" in codes(fit)
    wanted = Surface(own.oracle(), fit.parameters, held=["initial"]).standard_errors()
    for path, error in flat(through_json(fit.to_dict())["standard_errors"]).items():
        assert path[0] == "initial" or error == pytest.approx(wanted[path], rel=5e-3)


def test_a_step_that_never_happens_has_none():
    y = np.random.default_rng(0).normal(size=200) + np.repeat([0, 10], 100)
    model = {"type": "gaussian", "components": 2, "switching": "markov"}
    errors = emcore.fit({"y": y}, model=model, standard_errors=True).standard_errors
    assert errors["transition"][1] == [None, None]
    assert errors.means.ravel() == pytest.approx([y[:100].std() / 10, y[100:].std() / 10], rel=1e-3)


def test_parameters_that_the_data_cannot_tell_apart_have_none():
    answers = np.random.default_rng(0).choice(["no", "yes"], 300).tolist()
    fit = emcore.fit({"q": answers}, model={"type": "categorical", "components": 2}, standard_errors=True)
    assert set(flat(fit.standard_errors["probabilities"]).values()) == {None}
    assert "no_standard_error" in codes(fit)


def test_they_are_null_unless_asked_for():
    own = case("poisson", "iid")
    assert emcore.fit(own.data, **own.spec, init=own.truth).to_dict()["standard_errors"] is None


@pytest.mark.parametrize("components", [2, [1, 2]])
def test_too_many_are_refused_at_once(components):
    wide = np.random.default_rng(0).normal(size=(20, 3000))
    model = {"type": "gaussian", "components": components, "covariance": "diag"}
    with pytest.raises(emcore.InputError, match="10,000 parameters, and this model has 12,001"):
        emcore.fit(wide, model, standard_errors=True)
