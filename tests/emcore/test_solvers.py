"""The four solvers of a switching regression: their update rules, and the one optimum that they share."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment

import emcore
from tests.emcore.checks import assert_never_falls, steps_from
from tests.emcore.derivatives import Surface
from tests.emcore.oracles import Oracle
from tests.emcore.simulate import (
    ARX_COEFFICIENTS,
    ARX_MODEL,
    ARX_TERMS,
    blurred,
    case,
    regression_mixture,
    switching_arx,
)

SOLVERS = ["em", "gd-em", "do-em", "aa-do-em"]
every_solver = pytest.mark.parametrize("solver", SOLVERS)


def coefficients(fit, terms):
    return np.array([[line["y"][term] for term in terms] for line in fit.parameters["coefficients"]])


def left_to_gain(fit, data):
    """What a thousand more iterations of plain EM add."""
    more = steps_from(fit.parameters, data, 1000, model=fit.model, solver="em")
    return more.log_likelihood - fit.log_likelihood


def test_all_solvers_reach_one_optimum_of_the_arx_system():
    data = switching_arx(0)
    fits = [emcore.fit(data, model=ARX_MODEL, solver=solver) for solver in SOLVERS]
    assert np.ptp([fit.log_likelihood for fit in fits]) < 0.01
    for solver, fit in zip(SOLVERS, fits, strict=True):
        assert (fit.solver, fit.converged) == (solver, True)
        assert_never_falls(fit)


def test_the_default_recovers_the_arx_system():
    def worst_error(seed):
        found = coefficients(emcore.fit(switching_arx(seed), model=ARX_MODEL), ARX_TERMS)
        errors = np.abs(found[:, None] - ARX_COEFFICIENTS).max(axis=2)
        return errors[linear_sum_assignment(errors)].max()

    assert sum(worst_error(seed) < 0.05 for seed in range(20)) >= 19


@pytest.mark.parametrize("inner_steps", ["auto", 1])
@pytest.mark.parametrize("inputs", [{"rho": 0.99}, {"offset": 100.0}], ids=["correlated", "offset"])
@every_solver
def test_converged_means_that_nothing_is_left_to_gain(solver, inputs, inner_steps):
    data = switching_arx(1, rows=1000, **inputs)
    fit = emcore.fit(data, model=ARX_MODEL, solver=solver, inner_steps=inner_steps, starts=1)
    assert_never_falls(fit)
    if fit.converged:
        assert left_to_gain(fit, data) < 0.01
    else:
        assert (solver, inner_steps) == ("gd-em", 1)  # single gradient steps may crawl, and then must say so


@pytest.mark.parametrize("solver", ["em", "gd-em", "do-em"])
def test_one_inner_step_is_the_textbook_update(solver):
    """On a centred and scaled predictor, which the solvers' own standardising leaves as it is."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 3)) @ (np.eye(3) + 0.5)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y, names = x @ [1.0, -2.0, 0.5] + rng.normal(size=500), ["a", "b", "c"]
    beta, gram = np.zeros(3), x.T @ x
    if solver == "do-em":
        for j in range(3):
            beta[j] += x[:, j] @ (y - x @ beta) / gram[j, j]
    else:
        beta = np.linalg.solve(gram, x.T @ y) if solver == "em" else x.T @ y / np.linalg.eigvalsh(gram)[-1]
    start = {"weights": [1], "coefficients": [{"y": dict.fromkeys(names, 0)}], "covariances": [[[1]]]}
    model = {"type": "regression", "components": 1, "target": "y", "intercept": False}
    data = dict(zip(names, x.T, strict=True)) | {"y": y}
    fit = steps_from(start, data, 1, model=model, solver=solver, inner_steps=1)
    assert_allclose(coefficients(fit, names)[0], beta, rtol=1e-6)
    assert fit.parameters.covariances.item() == pytest.approx(np.mean((y - x @ beta) ** 2))


@every_solver
def test_one_component_is_least_squares_on_the_named_terms(solver):
    rng = np.random.default_rng(0)
    y, u = rng.normal(size=(2, 400))
    model = {"type": "regression", "components": 1, "target": "y", "switching": "iid"}
    fit = emcore.fit({"y": y, "u": u}, model=model | {"lags": {"y": 1, "u": 1}, "degree": 2}, solver=solver)
    past, push = y[:-1], u[:-1]
    terms = {"intercept": past**0, "y[-1]": past, "u[-1]": push}
    terms |= {"y[-1]^2": past**2, "y[-1]*u[-1]": past * push, "u[-1]^2": push**2}
    assert set(fit.parameters["coefficients"][0]["y"]) == set(terms)
    wanted = np.linalg.lstsq(np.transpose(list(terms.values())), y[1:])[0]
    assert_allclose(coefficients(fit, terms)[0], wanted, atol=1e-3)


@pytest.mark.parametrize("fields", [{"intercept": False}, {"shared": ["intercept"]}], ids=["none", "shared"])
@every_solver
def test_offsets_do_not_smuggle_in_an_intercept(solver, fields):
    """Centring would change a model that has no intercept of its own in each component."""
    rng = np.random.default_rng(0)
    a, b = rng.normal(100, 1, 600), rng.normal(-50, 2, 600)
    data = {
        "a": a,
        "b": b,
        "y": np.where(rng.random(600) < 0.5, a + b, 2 * a + 2.9 * b) + rng.normal(0, 0.3, 600),
    }
    model = {"type": "regression", "components": 2, "target": "y"} | fields
    fit = emcore.fit(data, model=model, solver=solver)
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(Oracle(model, data).log_likelihood(fit.parameters), rel=1e-9)
    assert left_to_gain(fit, data) < 0.01
    found = coefficients(fit, "ab")
    assert_allclose(found[found[:, 0].argsort()], [[1, 1], [2, 2.9]], atol=0.05)


@pytest.mark.parametrize(
    ("rho", "fields"),
    [
        (0.0, {}),
        (0.8, {}),
        (0.0, {"intercept": False}),
        (0.0, {"shared": ["x3", "x100"], "covariance": "tied"}),
    ],
    ids=["white", "correlated", "no-intercept", "shared"],
)
def test_many_terms_reach_the_optimum_of_em(rho, fields):
    data, model, truth = regression_mixture(0, 2500, 210, 2, rho)
    start, model = blurred(truth, 1, 0.02), model | fields
    first, second = (line["y"] for line in start["coefficients"])
    second.update({term: first[term] for term in fields.get("shared", [])})
    if not model.get("intercept", True):
        del first["intercept"], second["intercept"]
    data["x7"] = np.where(np.arange(2500) % 97 == 0, np.nan, data["x7"])
    wanted, oracle = emcore.fit(data, model=model, init=start, solver="em"), Oracle(model, data)
    for solver in ("auto", "do-em", "aa-do-em"):
        fit = emcore.fit(data, model=model, init=start, solver=solver)
        assert fit.converged, solver
        assert fit.solver in SOLVERS
        assert fit.log_likelihood == pytest.approx(oracle.log_likelihood(fit.parameters), rel=1e-10), solver
        assert fit.log_likelihood == pytest.approx(wanted.log_likelihood, abs=0.01), solver


def test_decomposition_factorises_no_matrix_of_the_terms(monkeypatch):
    def only_small(function):
        def guarded(matrix, *rest, **options):
            assert min(np.shape(matrix)[-2:]) < 100
            return function(matrix, *rest, **options)

        return guarded

    for name in ("solve", "inv", "pinv", "cholesky", "eigh", "eigvalsh", "lstsq", "qr", "svd"):
        monkeypatch.setattr(np.linalg, name, only_small(getattr(np.linalg, name)))
    data, model, _ = regression_mixture(0, 1500, 200, 2)
    assert emcore.fit(data, model=model, solver="do-em", starts=2, max_iterations=10).solver == "do-em"


def test_extrapolation_saves_two_thirds_of_the_single_sweeps():
    data, model, truth = regression_mixture(0, 1000, 20, 3, rho=0.99)
    spec = {"model": model, "init": blurred(truth, 1, 0.3), "inner_steps": 1}
    plain, quick = (emcore.fit(data, **spec, solver=solver) for solver in ("do-em", "aa-do-em"))
    assert quick.converged
    assert quick.log_likelihood > plain.log_likelihood - 0.01
    assert quick.e_steps <= plain.e_steps / 3


@every_solver
def test_shared_terms_with_several_targets_and_gaps_reach_a_maximum(solver):
    own = case("targets-shared", "gated_markov", True)
    fit = emcore.fit(own.data, **own.spec, solver=solver, starts=3)
    first, second = fit.parameters["coefficients"]
    assert [first[target]["x"] for target in "yw"] == [second[target]["x"] for target in "yw"]
    assert Surface(own.oracle(), fit.parameters).gain_within_reach() < 1e-3
