"""Samples, against SciPy's distributions and the model's own equations."""

import numpy as np
import pytest
from scipy import stats

from emcore.kernels.simulate import to_normal
from tests.emcore.written_fits import (
    ARX,
    FAMILIES,
    GATED,
    GATING,
    GAUSSIAN,
    LEVELS,
    NOISE,
    TRANSITION,
    arx,
    made,
)


@pytest.mark.parametrize("kind", FAMILIES)
def test_samples_follow_the_laws_and_the_chain(kind):
    parameters, laws = FAMILIES[kind]
    rows = made({"type": kind, "columns": ["a", "b"]}, parameters).sample(200_000, seed=1)
    path = rows["component"]
    for k, law in enumerate(laws):
        own, points = rows["a"][path == k], law.ppf([0.01, 0.2, 0.5, 0.8, 0.99])
        np.testing.assert_allclose((own[:, None] <= points).mean(axis=0), law.cdf(points), atol=0.008)
        assert path[1:][path[:-1] == k].mean() == pytest.approx(TRANSITION[k, 1], abs=0.008)
    if kind == "gaussian":
        covariance = np.cov(rows["a"][path == 0], rows["b"][path == 0])
        np.testing.assert_allclose(covariance, GAUSSIAN["covariances"][0], atol=0.03)


def test_sampled_levels_have_their_frequencies():
    rows = made({"type": "categorical", "columns": ["c"]}, LEVELS, "iid").sample(50_000)
    for level, probability in LEVELS["probabilities"][1]["c"].items():
        assert (rows["c"][rows["component"] == 1] == level).mean() == pytest.approx(probability, abs=0.01)


def sampled_noise(lines, **more):
    """What the equations leave over in a sample, in standard deviations."""
    u = np.random.default_rng(0).normal(size=200_000)
    rows = arx(lines, **more).sample(len(u), data={"u": u})
    y, path = rows["y"], rows["component"][2:]
    terms = np.column_stack([np.ones(len(u) - 2), y[1:-1], y[:-2], u[1:-1]])
    coefficients = np.array([list(own.values()) for own in lines])
    return (y[2:] - (terms * coefficients[path]).sum(axis=1)) / np.array(NOISE)[path]


def test_a_sampled_arx_obeys_its_equations_in_every_row():
    noise = sampled_noise(ARX)
    np.testing.assert_allclose(noise, sampled_noise([dict.fromkeys(ARX[0], 0.0)] * 2), atol=1e-12)
    assert stats.kstest(noise, "norm").pvalue > 0.001


def test_a_gated_sample_takes_the_noise_of_the_component_that_it_chose():
    assert stats.kstest(sampled_noise(ARX, switching=GATED, gating=GATING), "norm").pvalue > 0.001


def test_normal_draws_are_the_box_muller_transform():
    numbers = np.random.default_rng(0).random((2, 4096))
    numbers[:, :2] = 0.0, 1 - 2.0**-53
    radius, angle = np.sqrt(-2 * np.log(1 - numbers[0])), 2 * np.pi * (numbers[1] - 0.5)
    to_normal(numbers)
    np.testing.assert_allclose(numbers, radius * [np.cos(angle), np.sin(angle)], atol=1e-13)


def test_a_sample_does_not_depend_on_the_threads(monkeypatch):
    fit, samples = made({"type": "gaussian", "columns": ["a", "b"]}, GAUSSIAN), []
    for cores in (1, 3):
        monkeypatch.setattr("emcore.threads.available_cores", lambda cores=cores: cores)
        samples.append(fit.sample(100_000, seed=4)["b"])
    assert np.array_equal(*samples) and len(np.unique(samples[0])) == 100_000
