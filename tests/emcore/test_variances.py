"""Diagonal and spherical results hold `variances`, and whole matrices only up to 200 columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import emcore
from tests.emcore.checks import through_json


def two_clusters(columns):
    return np.random.default_rng(0).normal(size=(60, columns)) + 5 * (np.arange(60) % 2)[:, None]


def model(covariance):
    return {"type": "gaussian", "components": 2, "covariance": covariance}


@pytest.mark.parametrize("covariance", ["diag", "spherical"])
def test_the_variances_are_the_diagonals(covariance):
    fit = emcore.fit(two_clusters(3), model(covariance), standard_errors=True)
    for own in (fit.parameters, fit.standard_errors):
        assert_allclose(own.variances, np.einsum("kii->ki", own.covariances))


def test_many_columns_store_no_matrices_and_build_them_on_demand():
    data = two_clusters(201)
    fit = emcore.fit(data, model("diag"))
    stored = through_json(fit.to_dict())["parameters"]
    assert set(stored) == {"weights", "means", "variances"}
    assert_allclose(stored["variances"][0], data[::2].var(axis=0))
    assert_allclose(fit.parameters.covariances[0], np.diag(stored["variances"][0]))
    assert emcore.fit(data, model("diag"), init=stored).log_likelihood == pytest.approx(fit.log_likelihood)


def test_a_start_whose_variances_and_matrices_disagree_is_refused():
    data = two_clusters(2)
    start = through_json(emcore.fit(data, model("diag")).to_dict())["parameters"]
    start["variances"][0][0] *= 2
    with pytest.raises(emcore.InputError, match="variances"):
        emcore.fit(data, model("diag"), init=start)
