"""The same numbers as scikit-learn, hmmlearn and statsmodels, from the same parameters."""

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM, GaussianHMM, PoissonHMM
from numpy.testing import assert_allclose
from sklearn.mixture import GaussianMixture
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

import emcore
from tests.emcore.checks import at, steps_from
from tests.emcore.simulate import case, clusters, markov_path, named

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def whole_matrices(peer):
    """scikit-learn's covariances, as components × columns × columns."""
    count, size = peer.means_.shape
    if peer.covariance_type in ("full", "tied"):
        return np.broadcast_to(peer.covariances_, (count, size, size))
    return peer.covariances_.reshape(count, -1, 1) * np.eye(size)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize(
    ("rows", "columns", "components"), [(301, 1, 2), (1001, 7, 5), (20_011, 3, 3), (2500, 37, 2)]
)
def test_every_iteration_equals_scikit_learn(rows, columns, components, kind):
    values = (
        clusters(0, rows, columns, components, spread=1.5 / np.sqrt(columns)) * np.arange(1, columns + 1) + 5
    )
    settings = {"covariance_type": kind, "reg_covar": 0, "max_iter": 1, "warm_start": True, "random_state": 0}
    peer = GaussianMixture(components, **settings).fit(values)
    start = {
        "weights": peer.weights_.tolist(),
        "means": peer.means_.tolist(),
        "covariances": whole_matrices(peer).tolist(),
    }
    model, seen = {"type": "gaussian", "components": components, "covariance": kind}, {}
    fit = steps_from(
        start, values, 5, model=model, on_iteration=lambda p: seen.update({p.iteration: p.parameters()})
    )
    for iteration in range(1, 6):
        peer.fit(values)
        assert fit.trace[iteration] == pytest.approx(rows * peer.score(values), rel=1e-10)
        assert_allclose(seen[iteration]["weights"], peer.weights_, rtol=1e-8)
        assert_allclose(seen[iteration]["means"], peer.means_, rtol=1e-8)
        assert_allclose(seen[iteration]["covariances"], whole_matrices(peer), rtol=1e-8, atol=1e-11)
    assert (fit.aic, fit.bic) == pytest.approx((peer.aic(values), peer.bic(values)), rel=1e-10)
    predictions = fit.predict(values)
    assert_allclose(predictions.probabilities, peer.predict_proba(values), atol=1e-8)
    assert_allclose(predictions.log_likelihood, peer.score_samples(values), rtol=1e-8)
    assert (predictions.component == peer.predict(values)).all()


def sticky(components):
    transition = np.random.default_rng(1).dirichlet(np.ones(components), components) + 4 * np.eye(components)
    return {"initial": [1 / components] * components, "transition": (transition / 5).tolist()}


def compare_chains(peer, values, lengths, start, model, learnt):
    """Inference at `start`, and then one iteration. `learnt(fit, peer)` pairs the emissions' parameters."""
    peer.startprob_, peer.transmat_ = np.array(start["initial"]), np.array(start["transition"])
    data = named(values) | {"unit": np.repeat(np.arange(len(lengths)), lengths)}
    model = model | {"components": peer.n_components, "switching": "markov", "columns": list(named(values))}
    fit = at(start, data, model=model, sequence="unit")
    predictions, (height, smoothed) = fit.predict(data, "initial"), peer.score_samples(values, lengths)
    assert fit.log_likelihood == pytest.approx(height, rel=1e-10)
    assert predictions.log_likelihood.sum() == pytest.approx(height, rel=1e-10)
    assert_allclose(predictions.probabilities, smoothed, atol=1e-7)
    assert (predictions.component == peer.predict(values, lengths)).all()
    fit, peer = steps_from(start, data, 1, model=model, sequence="unit"), peer.fit(values, lengths)
    assert_allclose(fit.parameters.initial, peer.startprob_, atol=1e-6)
    assert_allclose(fit.parameters.transition, peer.transmat_, atol=1e-6)
    for ours, theirs in learnt(fit.parameters, peer):
        assert_allclose(ours, theirs, rtol=1e-6, atol=1e-6)


def compare_normal_chains(values, lengths, chain, means, implementation="scaling"):
    settings = {"n_iter": 1, "init_params": "", "covars_prior": 0, "covars_weight": 0}
    peer = GaussianHMM(len(means), "full", implementation=implementation, **settings)
    peer.means_, peer.covars_ = np.array(means), np.array([np.eye(values.shape[1])] * len(means))
    start = chain | {"means": peer.means_.tolist(), "covariances": peer._covars_.tolist()}

    def learnt(ours, theirs):
        return (ours.means, theirs.means_), (ours.covariances, theirs.covars_)

    compare_chains(peer, values, lengths, start, {"type": "gaussian"}, learnt)


@pytest.mark.parametrize(
    ("lengths", "columns", "components"),
    [
        pytest.param([70_001], 1, 2, id="long"),
        pytest.param([55_003], 3, 5, id="long-wide"),
        pytest.param([6000], 2, 17, id="many-states"),
        pytest.param([40_000, 1, 2, 17_000, 33], 2, 3, id="uneven-series"),
        pytest.param([1, 2, 3, 20, 45] * 30, 1, 3, id="many-series"),
    ],
)
def test_a_normal_chain_equals_hmmlearn(lengths, columns, components):
    values = clusters(0, sum(lengths), columns, components, spread=1.5, stay=0.95)
    means = values[np.random.default_rng(0).choice(len(values), components)]
    compare_normal_chains(values, lengths, sticky(components), means)


@pytest.mark.parametrize("gap", [0.3, 3.0])
def test_a_left_to_right_chain_equals_hmmlearn(gap):
    """Such a chain never forgets, and the states that it has left die out far below the smallest float."""
    values = (np.random.default_rng(0).normal(size=60_000) + gap * np.repeat([0, 1, 2], 20_000))[:, None]
    chain = {"initial": [1, 0, 0], "transition": [[0.99, 0.01, 0], [0, 0.999, 0.001], [0, 0, 1]]}
    compare_normal_chains(values, [60_000], chain, [[0.0], [gap], [2 * gap]], "log")


def test_a_chain_that_barely_mixes_equals_hmmlearn():
    values = np.random.default_rng(0).normal(size=(60_000, 1))
    chain = {"initial": [0.9, 0.1], "transition": [[1 - 1e-6, 1e-6], [2e-6, 1 - 2e-6]]}
    compare_normal_chains(values, [60_000], chain, [[-0.003], [0.003]])


def test_outliers_that_underflow_every_density_equal_hmmlearn():
    rng = np.random.default_rng(0)
    values = (4 * markov_path(rng, 52_000, 2, 0.95) + rng.normal(size=52_000))[:, None]
    values[[0, 1, 255, 256, 16_384, 30_000, -1], 0] = 300, -300, 500, 500, -900, 60, 200
    compare_normal_chains(values, [52_000], sticky(2), [[0.0], [4.0]], "log")


def test_a_poisson_chain_equals_hmmlearn():
    rng, rates = np.random.default_rng(0), np.array([[1.0, 300.0], [4.0, 320.0], [9.0, 280.0]])
    peer = PoissonHMM(3, n_iter=1, init_params="", implementation="scaling")
    peer.lambdas_ = rates * 1.02
    values, start = rng.poisson(rates[markov_path(rng, 20_000, 3, 0.9)]), {"rates": peer.lambdas_.tolist()}
    compare_chains(
        peer, values, [20_000], sticky(3) | start, {"type": "poisson"}, lambda a, b: [(a.rates, b.lambdas_)]
    )


def test_a_categorical_chain_equals_hmmlearn():
    rng = np.random.default_rng(0)
    values = ((markov_path(rng, 20_000, 3, 0.9) + rng.binomial(2, 0.3, 20_000)) % 5)[:, None]
    peer = CategoricalHMM(3, n_iter=1, init_params="", implementation="scaling")
    peer.emissionprob_ = rng.dirichlet(np.full(5, 3.0), 3)
    start = {
        "probabilities": [{"x0": dict(zip("01234", own, strict=True))} for own in peer.emissionprob_.tolist()]
    }

    def learnt(ours, theirs):
        return [([list(own["x0"].values()) for own in ours["probabilities"]], theirs.emissionprob_)]

    compare_chains(peer, values, [20_000], sticky(3) | start, {"type": "categorical"}, learnt)


def test_a_markov_regression_equals_statsmodels():
    own = case("regression", "stationary", series=1)
    fit = emcore.fit(own.data, **own.spec, standard_errors=True, tolerance=1e-7)

    def in_their_order(found):
        lines = [line["y"][term] for term in ("intercept", "x") for line in found["coefficients"]]
        return np.array([*found.transition[:, 0], *lines, *found.covariances.ravel()])

    peer = MarkovRegression(own.data["y"], 2, exog=own.data["x"], switching_variance=True)
    theirs = peer.smooth(in_their_order(fit.parameters), cov_type="approx")
    predictions = fit.predict(own.data, "initial")
    assert fit.log_likelihood == pytest.approx(theirs.llf, rel=1e-10)
    assert fit.log_likelihood >= peer.fit().llf - 1e-6
    assert_allclose(predictions.filtered, theirs.filtered_marginal_probabilities, atol=1e-9)
    assert_allclose(predictions.probabilities, theirs.smoothed_marginal_probabilities, atol=1e-9)
    assert_allclose(predictions.log_likelihood, theirs.llf_obs, atol=1e-9)
    assert_allclose(predictions.expected["y"], theirs.predict(probabilities="predicted"), atol=1e-9)
    assert_allclose(in_their_order(fit.standard_errors), theirs.bse, rtol=1e-3)
    assert_allclose(fit.durations, theirs.expected_durations)
