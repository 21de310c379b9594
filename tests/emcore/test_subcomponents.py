"""Components that are mixtures, against a plain chain with a state for each subcomponent."""

from functools import cache

import numpy as np
import pytest
from hmmlearn.hmm import GMMHMM
from numpy.testing import assert_allclose

import emcore
from tests.emcore.checks import assert_never_falls, assert_same_numbers, at, take
from tests.emcore.simulate import FAMILIES, case, markov_path

MODEL = {"type": "gaussian", "columns": ["y"], "components": 2, "subcomponents": 2, "switching": "markov"}
MEANS = np.array([[0.0, 6.0], [3.0, 10.0]])


def as_plain_chain(parameters):
    weights = np.ravel(parameters["subcomponent_weights"])

    def flat(values):
        return {
            key: [*map(flat, own)] if key == "parts" else [item for each in own for item in each]
            for key, own in values.items()
            if key not in ("initial", "transition", "subcomponent_weights")
        }

    return flat(parameters) | {
        "initial": (np.repeat(parameters["initial"], 2) * weights).tolist(),
        "transition": (np.kron(parameters["transition"], np.ones((2, 2))) * weights).tolist(),
    }


def interleaved(rows=1500, seed=0):
    """Each component's two clusters lie on either side of one of the other's."""
    rng = np.random.default_rng(seed)
    path = markov_path(rng, rows, 2, 0.95)
    return {"y": MEANS[path, (rng.random(rows) < 0.3) * 1] + 0.6 * rng.normal(size=rows)}


@cache
def fitted():
    return emcore.fit(interleaved(), MODEL, standard_errors=True, tolerance=1e-8)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_equals_the_plain_chain(family):
    own = case(family, "markov", True, rows=240, series=4)
    fit = emcore.fit(own.data, own.model | {"subcomponents": 2}, **own.roles, starts=1, max_iterations=6)
    assert_never_falls(fit)
    plain = as_plain_chain(fit.parameters)
    wanted, predictions = own.oracle().infer(plain), fit.predict(own.data, "initial")
    assert fit.log_likelihood == pytest.approx(own.oracle().log_likelihood(plain), rel=1e-9)
    assert_allclose(predictions.probabilities, wanted.smoothed.reshape(-1, 2, 2).sum(axis=2), atol=1e-8)
    assert all(len(row.values) == 2 for row in fit.estimates().rows)


def test_clusters_go_to_the_components_that_time_shows():
    fit = fitted()
    assert fit.free_parameters == 13
    assert_allclose(fit.parameters.means[:, :, 0], MEANS, atol=0.15)
    errors = fit.standard_errors.means[:, :, 0]
    counts = 1500 * np.array(fit.shares)[:, None] * fit.parameters.subcomponent_weights
    assert_allclose(errors, np.sqrt(fit.parameters.covariances[:, :, 0, 0] / counts), rtol=0.05)


def test_hmmlearn_agrees_and_finds_no_step_up():
    own, rows = fitted().parameters, interleaved()["y"][:, None]
    peer = GMMHMM(2, 2, covariance_type="full", init_params="", n_iter=3, min_covar=0)
    peer.startprob_, peer.transmat_, peer.weights_ = own.initial, own.transition, own.subcomponent_weights
    peer.means_, peer.covars_ = own.means, own.covariances
    assert peer.score(rows) == pytest.approx(fitted().log_likelihood, rel=1e-10)
    assert peer.predict(rows).tolist() == fitted().predict(interleaved(), "initial").component.tolist()
    assert peer.fit(rows).score(rows) == pytest.approx(fitted().log_likelihood, abs=1e-4)


def test_forecasts_and_imputed_cells_equal_the_plain_chains():
    fit, data = fitted(), interleaved()
    plain = at(as_plain_chain(fit.parameters), data, model=MODEL | {"components": 4, "subcomponents": None})
    ours, theirs = fit.forecast(4), plain.forecast(4)
    assert_allclose(ours.probabilities, theirs.probabilities.reshape(4, 2, 2).sum(axis=2), atol=1e-9)
    for field in ("mean", "lower", "upper"):
        assert_allclose(ours[field]["y"], theirs[field]["y"], atol=1e-7)
    gappy = {"y": np.where(np.arange(50) % 7, data["y"][:50], np.nan)}
    assert_allclose(fit.predict(gappy).imputed["y"], plain.predict(gappy).imputed["y"], atol=1e-3)
    assert set(fit.sample(500)["component"]) == {0, 1}


def test_a_result_starts_a_fit_and_entries_can_be_fixed():
    fit, data = fitted(), interleaved()
    assert_same_numbers(at(fit.parameters, data, model=fit.model).parameters, fit.parameters, 1e-10)
    fixed = {"means": [[[3.0], None], None], "subcomponent_weights": [None, [0.7, 0.3]]}
    held = emcore.fit(take(data, slice(500)), MODEL, fixed=fixed)
    assert held.free_parameters == 11
    assert_allclose(held.parameters.means[:, :, 0], MEANS[::-1], atol=0.25)


def test_a_panels_classes_can_be_mixtures():
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(60), 10)
    data = {"unit": unit, "y": MEANS[unit % 2, rng.integers(2, size=600)] + 0.6 * rng.normal(size=600)}
    fit = emcore.fit(data, MODEL | {"switching": "panel", "components": [1, 2, 3]}, sequence="unit")
    assert_allclose(fit.parameters.means[:, :, 0], MEANS, atol=0.2)
    assert fit.render(data).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"switching": "iid"}, "mixture of mixtures"), ({"subcomponents": 3000}, "6,000 states, and the limit")],
)
def test_what_has_no_meaning_is_refused(fields, words):
    with pytest.raises(emcore.InputError, match=words):
        emcore.fit(interleaved(), MODEL | fields)
