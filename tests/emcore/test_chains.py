"""Forward-backward and Viterbi against every possible path, and how series may lie in a table."""

import numpy as np
import pytest
from hmmlearn import hmm
from numpy.testing import assert_allclose

import emcore
from tests.emcore.checks import assert_same_numbers, at, steps_from, take
from tests.emcore.oracles import Oracle
from tests.emcore.simulate import FAMILIES, case


def assert_equals_enumeration(fit, data, **roles):
    height, smoothed, path = Oracle(fit.model, data, **roles).enumerate_paths(fit.parameters)
    predictions = fit.predict(data, "initial")
    assert np.nansum(predictions.log_likelihood) == pytest.approx(height, rel=1e-10)
    assert_allclose(predictions.probabilities, smoothed, atol=1e-9)
    assert predictions.component.tolist() == np.nan_to_num(path, nan=-1).tolist()


def normal_chain(initial, transition, means):
    model = {"type": "gaussian", "components": len(means), "switching": "markov"}
    parameters = {
        "initial": initial,
        "transition": transition,
        "means": [[mean] for mean in means],
        "covariances": [[[1.0]]] * len(means),
    }
    data = {"y": np.repeat(means, 20) + np.random.default_rng(0).normal(size=20 * len(means))}
    return at(parameters, data, model=model)


@pytest.mark.parametrize("regime", ["markov", "stationary", "gated_markov"])
@pytest.mark.parametrize("family", [*FAMILIES, "arx"])
def test_every_model_equals_enumeration(family, regime):
    own = case(family, regime, True)
    fit = at(own.truth, own.data, **own.spec)
    assert_equals_enumeration(fit, take(own.data, slice(19, 31)), **own.roles)


@pytest.mark.parametrize(
    ("components", "rows"), [(1, 5), (2, 1), (2, 2), (3, 8), (4, 6), (5, 5), (9, 4), (33, 3)]
)
def test_any_number_of_states_equals_enumeration(components, rows):
    rng = np.random.default_rng(components)
    chances = rng.dirichlet(np.ones(components), components + 1).tolist()
    fit = normal_chain(chances[0], chances[1:], rng.normal(size=components).tolist())
    assert_equals_enumeration(fit, {"y": rng.normal(size=rows)})


@pytest.mark.parametrize(
    "y",
    [
        pytest.param([0, 0, 50, 50, 100, 100], id="in-order"),
        pytest.param([100, 100, 100, 100], id="the-only-reachable-state-underflows"),
        pytest.param([0, 50, 100, 1, 100, 100], id="no-way-back"),
        pytest.param([0, 1e4, 1e4, 1e4], id="far-outliers"),
    ],
)
def test_impossible_steps_equal_enumeration(y):
    fit = normal_chain([1, 0, 0], [[0.7, 0.3, 0], [0, 0.6, 0.4], [0, 0, 1]], [0.0, 50.0, 100.0])
    assert_equals_enumeration(fit, {"y": np.array(y, float)})


@pytest.mark.parametrize(
    ("family", "regime"), [("gaussian", "markov"), ("arx", "gated_markov"), ("arx", "iid")]
)
def test_interleaved_series_equal_consecutive_ones(family, regime):
    own = case(family, regime, True)
    order = np.argsort(np.arange(600) % 25, kind="stable")
    mixed = take(own.data, order) | {"unit": [f"unit {number}" for number in own.data["unit"][order]]}
    apart, together = (steps_from(own.truth, data, 3, **own.spec) for data in (own.data, mixed))
    assert_same_numbers(together.parameters, apart.parameters, 1e-9)
    wanted = apart.predict(own.data).probabilities[order]
    assert_allclose(together.predict(mixed).probabilities, wanted, atol=1e-9)


@pytest.mark.parametrize("series", [1, 2500])
@pytest.mark.parametrize("regime", ["stationary", "gated_markov"])
def test_data_of_several_chunks_reaches_the_oracles_likelihood(regime, series):
    own = case("mixed", regime, True, rows=50_021, series=series)
    fit = emcore.fit(own.data, **own.spec, init=own.truth)
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(own.oracle().log_likelihood(fit.parameters), rel=1e-10)
    assert 1 < fit.log_likelihood - fit.trace[0] < 25  # half a χ² of about a dozen degrees of freedom


def test_a_longer_presample_is_only_conditioned_on():
    own = case("arx", "markov")
    model = own.model | {"presample": 7}
    fit = steps_from(own.truth, own.data, 2, model=model, **own.roles)
    assert fit.observations == 24 * (25 - 7)
    assert fit.log_likelihood == pytest.approx(
        Oracle(model, own.data, **own.roles).log_likelihood(fit.parameters)
    )


def test_a_series_no_longer_than_its_lags_adds_nothing():
    own = case("arx", "markov")
    with_stub, without = (at(own.truth, take(own.data, slice(rows)), **own.spec) for rows in (577, 575))
    assert with_stub.log_likelihood == pytest.approx(without.log_likelihood, rel=1e-12)


@pytest.mark.parametrize("kind", ["iid", "markov"])
def test_switching_may_follow_a_lag_of_the_outcome(kind):
    data = case("gaussian", "markov", series=1).data
    switching = {"type": kind, "predictors": ["a[-1]"]}
    model = {"type": "gaussian", "components": 2, "columns": ["a", "b"], "switching": switching}
    fit = emcore.fit(data, model=model)
    assert fit.observations == 599
    assert fit.log_likelihood == pytest.approx(Oracle(model, data).log_likelihood(fit.parameters), rel=1e-10)


@pytest.mark.parametrize("kind", ["iid", "markov"])
def test_perfect_separation_ends_in_a_finite_converged_fit(kind):
    rng = np.random.default_rng(0)
    g = rng.normal(size=400)
    data = {"g": g, "y": 10.0 * (g > 0) + rng.normal(size=400)}
    fit = emcore.fit(
        data, model={"type": "gaussian", "components": 2, "switching": {"type": kind, "predictors": ["g"]}}
    )
    certain = sum(
        -len(y) / 2 * (np.log(2 * np.pi * y.var()) + 1) for y in (data["y"][g > 0], data["y"][g <= 0])
    )
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(certain, abs=0.01)
    assert (fit.predict(data).component == (g > 0)).all()


LONG_CHAINS = {
    "forgetful": ([[0.9, 0.05, 0.05], [0.1, 0.8, 0.1], [0.02, 0.08, 0.9]], [0.0, 1.0, 2.0]),
    "long-memory": ([[1 - 2e-7, 1e-7, 1e-7], [1e-7, 1 - 2e-7, 1e-7], [0.1, 0.1, 0.8]], [0.99, 1.01, 5.0]),
    "left-to-right": ([[0.999, 0.001, 0], [0, 0.999, 0.001], [0, 0, 1]], [0.0, 1.0, 2.0]),
}


@pytest.mark.parametrize("name", LONG_CHAINS)
def test_a_chain_of_many_chunks_equals_hmmlearn_on_any_threads(name, monkeypatch):
    monkeypatch.setattr("emcore.data.rows.MOST_CHUNK_ROWS", 2048)
    (transition, means), initial = LONG_CHAINS[name], [0.5, 0.3, 0.2]
    y = (np.linspace(0, 2, 12_001) + np.random.default_rng(0).normal(size=12_001))[:, None]
    peer = hmm.GaussianHMM(3, init_params="", n_iter=1, covars_prior=0)
    peer.startprob_, peer.transmat_, peer.means_, peer.covars_ = (
        initial,
        transition,
        np.c_[means],
        np.ones((3, 1)),
    )
    start = {
        "initial": initial,
        "transition": transition,
        "means": np.c_[means],
        "covariances": np.ones((3, 1, 1)),
    }
    model = {"type": "gaussian", "components": 3, "switching": "markov"}
    fit = at(start, y, model=model)
    alone, threaded = (fit.predict(y, "initial", threads=count) for count in (1, 3))
    assert alone.to_arrow() == threaded.to_arrow()
    assert (alone.component == peer.predict(y)).all()
    assert_allclose(alone.probabilities, peer.predict_proba(y), atol=1e-8)
    assert alone.log_likelihood.sum() == pytest.approx(peer.score(y), rel=1e-11)
    alone, threaded = (steps_from(start, y, 1, model=model, threads=count) for count in (1, 3))
    assert alone.parameters == threaded.parameters
    assert_allclose(alone.parameters.transition, peer.fit(y).transmat_, atol=1e-8)
