"""The distances and moments of normal residuals, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from emcore.kernels import normal

START, STOP = 64, 1376  # several blocks, and a part of one


@pytest.mark.parametrize(("columns", "components"), [(1, 1), (8, 4), (19, 7)])
def test_diagonal_distances(columns, components):
    rng, out = np.random.default_rng(0), np.full((components, STOP - START), np.nan)
    values, offsets = rng.normal(size=(columns, 1408)), rng.normal(size=components)
    means, whiteners = rng.random((2, components, columns, 1))
    normal.distances(values, START, STOP, means, whiteners, offsets, -0.5, out)
    squares = (((values[:, START:STOP] - means) * whiteners) ** 2).sum(axis=1)
    assert_allclose(out, offsets[:, None] - squares / 2, atol=1e-12)


@pytest.mark.parametrize("spread", [1, 0.03, 1e-7, 0])
@pytest.mark.parametrize("components", [1, 4, 7])
def test_diagonal_moments_keep_the_digits_of_tight_and_distant_clusters(components, spread):
    rng = np.random.default_rng(0)
    means, labels = rng.normal(size=(components, 3, 1)), rng.integers(components, size=1408)
    values = means[labels, :, 0].T.copy() + spread * rng.normal(size=(3, 1408))
    weights = (labels[START:STOP] == np.arange(components)[:, None]) * rng.random(STOP - START)
    found, z = normal.diagonal_moments(values, START, STOP, means, weights), values[:, START:STOP] - means
    assert_allclose(found[:, 0].T, [weights.sum(axis=1)] * 2)
    assert_allclose(found[:, 1:, 0], np.vecdot(z, weights[:, None]), atol=1e-10 * spread)
    assert_allclose(found[:, 1:, 1], np.vecdot(z * z, weights[:, None]), rtol=1e-11)


@pytest.mark.parametrize("lost", [np.nan, np.inf, 1e200])
def test_a_lost_component_leaves_the_diagonal_moments_of_the_others_alone(lost):
    values, weights = np.random.default_rng(0).random((2, 3, 64))
    means = np.repeat([lost, 0.0, 0.0], 3).reshape(3, 3, 1)
    assert_allclose(
        normal.diagonal_moments(values, 0, 64, means, weights)[1:, 1:, 1], weights[1:] @ values.T**2
    )


@pytest.mark.parametrize(("terms", "outcomes"), [(0, 2), (0, 24), (22, 2)])
def test_moments_of_components_with_many_rows_beside_those_with_few(terms, outcomes):
    rng, shares = np.random.default_rng(0), np.array([[1], [0.3], [1], [0], [0.01], [1]])
    values, coefficients = (
        rng.normal(size=(terms + outcomes, 1408)),
        rng.normal(size=(6, outcomes, 1 + terms)),
    )
    weights = rng.random((6, STOP - START)) * (rng.random((6, STOP - START)) < shares)
    design = np.vstack([np.ones(STOP - START), values[:terms, START:STOP]])
    found = normal.moments(values, START, STOP, coefficients, weights)
    for own, lines, moments in zip(weights, coefficients, found, strict=True):
        z = np.vstack([design, values[terms:, START:STOP] - lines @ design])
        assert_allclose(moments, z * own @ z.T, atol=1e-9)
