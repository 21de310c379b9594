"""The factor covariance with several factors, and on wide tables. The contract suite has one factor."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.decomposition import FactorAnalysis

import emcore
from tests.emcore.checks import assert_never_falls, codes, message
from tests.emcore.derivatives import Surface
from tests.emcore.oracles import Oracle, matrices_of
from tests.emcore.simulate import named


def factor(components, factors):
    return {"type": "gaussian", "covariance": "factor", "components": components, "factors": factors}


def simulated(rows, columns, factors, components=1, gaps=0.0):
    rng, labels = np.random.default_rng(0), np.arange(rows) % components
    loadings = rng.normal(size=(components, columns, factors)) * 0.7 ** np.arange(factors)
    values = np.einsum("ndq,nq->nd", loadings[labels], rng.normal(size=(rows, factors)))
    values += 2 * rng.normal(size=(components, columns))[labels] + 0.6 * rng.normal(size=values.shape)
    return np.where(rng.random(values.shape) < gaps, np.nan, values * 3.0 ** (np.arange(columns) % 4)), labels


def test_one_component_is_scikit_learns_in_a_canonical_rotation():
    values, _ = simulated(300, 9, 3)
    fit, other = (emcore.fit(values, factor(1, 3), seed=seed, tolerance=1e-9) for seed in range(2))
    standard = stats.zscore(values)
    peer = FactorAnalysis(3, tol=1e-9, svd_method="lapack", max_iter=10_000).fit(standard)
    assert_allclose(
        matrices_of(fit.parameters)[0] / np.outer(*[values.std(axis=0)] * 2), peer.get_covariance(), atol=1e-3
    )
    assert fit.free_parameters == 9 + (27 - 3) + 9
    loadings = fit.parameters.loadings[0] / values.std(axis=0)[:, None]
    products = loadings.T @ loadings
    assert_allclose(products, np.diag(np.sort(np.diag(products))[::-1]), atol=1e-9)
    assert (loadings.sum(axis=0) > 0).all()
    assert_allclose(other.parameters.loadings, fit.parameters.loadings, atol=5e-3)


def test_with_gaps_it_is_a_maximum_and_imputes_conditional_means():
    values, _ = simulated(300, 6, 2, components=2, gaps=0.04)
    fit = emcore.fit(named(values), factor(2, 2), starts=2)
    oracle = Oracle(fit.model, named(values))
    assert_never_falls(fit)
    assert fit.log_likelihood == pytest.approx(oracle.log_likelihood(fit.parameters), rel=1e-10)
    assert Surface(oracle, fit.parameters).gain_within_reach() < 1e-3
    whole = {key: fit.parameters[key] for key in ("weights", "means")}
    whole["covariances"] = matrices_of(fit.parameters)
    full = emcore.fit(values, {"type": "gaussian", "components": 2}, init=whole, max_iterations=0)
    for name, filled in full.predict(values).imputed.items():
        assert_allclose(fit.predict(values).imputed[name], filled, atol=1e-8)


def test_standard_errors_are_those_of_the_rotated_loadings():
    """By the delta method, from the information of the covariance matrix, which no rotation changes."""
    values = stats.zscore(simulated(20_000, 6, 2)[0])
    fit = emcore.fit(values, factor(1, 2), standard_errors=True, tolerance=1e-9, starts=1)
    loadings, precision = fit.parameters.loadings[0], np.linalg.inv(matrices_of(fit.parameters)[0])
    changes = [own @ loadings.T + loadings @ own.T for own in np.eye(12).reshape(12, 6, 2)]
    changes = precision @ np.array([*changes, *map(np.diag, np.eye(6))])
    information = 20_000 / 2 * np.einsum("aij,bji->ab", changes, changes)
    constraint = np.append(loadings[:, ::-1], np.zeros(6))[None]  # the two columns stay orthogonal
    bordered = np.block([[information, constraint.T], [constraint, np.zeros((1, 1))]])
    errors = np.append(fit.standard_errors.loadings, fit.standard_errors.noise_variances)
    assert_allclose(errors, np.sqrt(np.diag(np.linalg.inv(bordered))[:18]), rtol=0.03)
    assert codes(fit) == []


def test_a_heywood_case_ends_at_the_boundary_and_says_so():
    """The correlations ask for a loading above 1, so the best factor is the first column itself."""
    wanted = np.array([[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]])
    values = np.random.default_rng(0).multivariate_normal(np.zeros(3), wanted, 400)
    fit = emcore.fit(values, factor(1, 1), standard_errors=True)
    spread = np.cov(values.T, bias=True)
    variances = [spread[0, 0], *(np.diag(spread) - spread[0] ** 2 / spread[0, 0])[1:]]
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(
        -200 * np.log(2 * np.pi * np.e * np.array(variances)).sum(), abs=1e-3
    )
    assert "'x0'" in message(fit, "heywood_case")
    assert [own is None for own in fit.standard_errors["noise_variances"][0]] == [True, False, False]


def test_candidates_differ_in_their_factors():
    values, _ = simulated(300, 8, 2)
    fit = emcore.fit(values, factor(1, [3, 1, 2]) | {"covariance": ["diag", "factor"]})
    rows = [(own["covariance"], own.get("factors"), own["free_parameters"]) for own in fit.candidates]
    assert rows == [("diag", None, 16), ("factor", 1, 24), ("factor", 2, 31), ("factor", 3, 37)]
    assert (fit.model["covariance"], fit.model["factors"]) == ("factor", 2)
    assert "factors" in fit.summary()


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"factors": 3}, "more than 3 columns"),
        ({"covariance": "full"}, "needs the covariance 'factor'"),
        ({"type": "student_t"}, "Unknown field 'factors'"),
    ],
)
def test_what_has_no_meaning_is_refused(fields, said):
    with pytest.raises(emcore.InputError, match=said):
        emcore.fit(simulated(30, 3, 1)[0], factor(1, 1) | fields)


def test_too_many_factors_are_not_identified():
    assert "not_identified" in codes(emcore.fit(simulated(100, 4, 2)[0], factor(1, 2), starts=1))


def test_a_wide_table_needs_no_matrix_of_its_width():
    values, labels = simulated(40, 1500, 2, components=2, gaps=0.001)
    tracemalloc.start()
    fit = emcore.fit(values, factor(2, 2), starts=2, threads=1)
    found, ahead, drawn = fit.predict(values).component, fit.forecast(1), fit.sample(200)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 1500**2
    assert fit.converged
    assert len({*zip(found, labels, strict=True)}) == 2
    inside = [(ahead.lower[name] < drawn[name]) & (drawn[name] < ahead.upper[name]) for name in ahead.mean]
    assert np.mean(inside) == pytest.approx(0.9, abs=0.03)
