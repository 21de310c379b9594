"""What every family must do under every way of switching, with every solver, with and without gaps."""

import itertools
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import entr

import emcore
from tests.emcore.checks import (
    assert_never_falls,
    assert_same_numbers,
    codes,
    steps_from,
    swapped,
    take,
    through_json,
)
from tests.emcore.derivatives import Surface, flat, free_directions
from tests.emcore.responses import OTHER_REGIMES
from tests.emcore.simulate import FAMILIES, REGIMES, VARIANTS, case

SOLVERS = ("gd-em", "do-em", "aa-do-em")
KEYS = [
    *itertools.product(FAMILIES, REGIMES, (False, True)),
    *((name, regime, gaps) for name in VARIANTS for regime, gaps in (("iid", True), ("markov", False))),
    ("arx", "gated_markov", True),
]
REGRESSIONS = [key for key in KEYS if "target" in (FAMILIES | VARIANTS)[key[0]][0]]
KEYS += OTHER_REGIMES
SOLVED = [*((key, "auto") for key in KEYS), *itertools.product(REGRESSIONS, SOLVERS)]
MIXTURES = [key for key in KEYS if key[1] in ("iid", "gated") and key[0] != "arx"]


def label(value):
    return f"{value[0]}-{value[1]}{'-gaps' * value[2]}" if isinstance(value, tuple) else value


def is_routine(key, solver):
    """CI runs every family under every regime, with every solver, and with and without gaps, but not every
    combination of the four. The others are marked `thorough`."""
    name, regime, gaps = key
    family, place = list(FAMILIES | VARIANTS).index(name), list(REGIMES).index(regime)
    if name not in FAMILIES:  # it has few keys, of which the first two share the solvers
        return solver == "auto" or regime == ("iid", "markov")[(family + SOLVERS.index(solver)) % 2]
    has_turn = gaps == (family + place) % 2
    if solver == "auto":
        return has_turn or regime == "iid"
    return has_turn and solver == SOLVERS[(family + place) % 3]


def marks(key, solver="auto"):
    return () if is_routine(key, solver) else pytest.mark.thorough


def with_solvers(pairs):
    cases = [pytest.param(*pair, marks=marks(*pair)) for pair in pairs]
    return pytest.mark.parametrize(("key", "solver"), cases, ids=label)


every_model = pytest.mark.parametrize("key", [pytest.param(key, marks=marks(key)) for key in KEYS], ids=label)
every_solver = with_solvers(SOLVED)


@cache
def fitted(key):
    """The default fit."""
    return emcore.fit(case(*key).data, **case(*key).spec)


@every_solver
def test_the_fit_is_a_maximum_of_the_oracles_likelihood(key, solver):
    own, oracle = case(*key), case(*key).oracle()
    fit = fitted(key) if solver == "auto" else emcore.fit(own.data, **own.spec, solver=solver, starts=3)
    assert fit.converged
    assert fit.stop_reason == "converged"
    assert set(codes(fit)) <= {"skipped_rows"}
    assert solver in ("auto", fit.solver)
    assert fit.log_likelihood == pytest.approx(oracle.log_likelihood(fit.parameters), rel=1e-10)
    assert fit.log_likelihood > oracle.log_likelihood(own.truth)
    assert fit.trace[-1] == pytest.approx(fit.log_likelihood, rel=1e-12)
    assert len(fit.trace) == fit.iterations + 1
    assert_never_falls(fit)
    if solver == "auto":
        assert Surface(oracle, fit.parameters).gain_within_reach() < 1e-3
    else:
        assert fit.log_likelihood == pytest.approx(fitted(key).log_likelihood, abs=2e-3)


@every_solver
def test_no_step_loses(key, solver):
    own, seen = case(*key), []
    spec = own.spec | {"solver": solver} | ({} if solver == "auto" else {"inner_steps": 1})
    assert_never_falls(emcore.fit(own.data, **spec, starts=1, tolerance=0, max_iterations=12))
    fit = steps_from(own.truth, own.data, 3, **spec, on_iteration=lambda step: seen.append(step.parameters()))
    heights = list(map(own.oracle().log_likelihood, [own.truth, *seen[-3:]]))
    assert_allclose(fit.trace, heights, rtol=1e-10)
    assert heights[1] > heights[0]


@every_model
def test_the_simulated_parameters_are_recovered(key):
    own = case(*key)
    fit = emcore.fit(own.data, **own.spec, init=fitted(key).parameters, standard_errors=True)
    estimates, errors = flat(fit.parameters), flat(fit.standard_errors)
    assert all(errors[path] is not None for path, value in estimates.items() if value != 0)

    def worst_miss(truth):
        wanted = flat(truth)
        assert wanted.keys() == estimates.keys()
        return max(abs(estimates[path] - wanted[path]) / (errors[path] or 1e-12) for path in wanted)

    assert min(worst_miss(own.truth), worst_miss(swapped(own.truth))) < 4.5


@every_model
def test_posteriors_and_criteria_equal_the_oracles(key):
    own, fit = case(*key), fitted(key)
    oracle = own.oracle()
    wanted, predictions = oracle.infer(fit.parameters), fit.predict(own.data, "initial")
    counted = oracle.rows[oracle.log_densities(fit.parameters).any(axis=1)]
    assert_allclose(predictions.probabilities, wanted.smoothed, atol=1e-9)
    assert_allclose(predictions.log_likelihood[counted], wanted.row_terms[counted], atol=1e-9)
    assert np.isnan(np.delete(predictions.log_likelihood, counted)).all()
    if "initial" in fit.parameters:
        assert_allclose(predictions.filtered, wanted.filtered, atol=1e-9)
    else:
        assert (predictions.component[counted] == wanted.smoothed[counted].argmax(axis=1)).all()
    if "target" in own.model:
        means = np.einsum("nk,knt->tn", wanted.predicted[oracle.rows], oracle.means(fit.parameters))
        for actual, mean in zip(predictions.expected.values(), means, strict=True):
            assert_allclose(actual, oracle.by_row(mean), atol=1e-8)

    free = len(free_directions(own.model, own.truth))
    assert (fit.observations, fit.free_parameters) == (len(counted), free)
    assert ("skipped_rows" in codes(fit)) == (len(counted) < len(oracle.rows))
    assert fit.aic == pytest.approx(2 * free - 2 * fit.log_likelihood)
    assert fit.bic == pytest.approx(free * np.log(len(counted)) - 2 * fit.log_likelihood)
    assert fit.entropy == pytest.approx(entr(wanted.smoothed[counted]).sum())
    assert fit.icl == pytest.approx(fit.bic + 2 * fit.entropy)
    assert_allclose(fit.shares, wanted.smoothed[counted].mean(axis=0), atol=1e-9)
    if "transition" in fit.parameters:
        assert_allclose(fit.durations, 1 / (1 - np.diag(fit.parameters.transition)))


@every_model
def test_a_result_survives_json(key):
    own, fit = case(*key), fitted(key)
    copy = emcore.Fit.from_dict(through_json(fit.to_dict()))
    assert copy.to_dict() == fit.to_dict()
    rows = take(own.data, slice(60))
    assert through_json(copy.predict(rows).to_dict()) == fit.predict(rows).to_dict()


@every_model
def test_a_result_starts_another_fit_in_its_own_order(key):
    own, result = case(*key), fitted(key).to_dict()
    start = swapped(result["parameters"])
    again = emcore.fit(own.data, model=result["model"], init=start, **own.roles)
    assert again.model == result["model"]
    assert again.trace[0] == pytest.approx(result["log_likelihood"], rel=1e-10)
    assert again.converged
    assert again.log_likelihood - result["log_likelihood"] < 1e-3
    assert_same_numbers(again.parameters, start, 0.02)


@with_solvers(pair for pair in SOLVED if pair[0] in MIXTURES)
def test_weights_equal_copies(key, solver):
    own = case(*key)
    counts = np.random.default_rng(1).integers(4, size=len(own.data["g"]))
    spec = own.spec | {"solver": solver, "inner_steps": "auto" if solver == "auto" else 2}
    weighted = steps_from(own.truth, own.data | {"count": counts}, 4, **spec, weights="count")
    copied = steps_from(own.truth, take(own.data, np.repeat(np.arange(len(counts)), counts)), 4, **spec)
    assert_same_numbers(weighted.parameters, copied.parameters, 1e-7)
    for field in ("trace", "observations", "bic", "icl", "shares"):
        assert getattr(weighted, field) == pytest.approx(getattr(copied, field), rel=1e-8)
