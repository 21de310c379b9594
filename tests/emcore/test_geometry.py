"""mclust's structures, against a plain likelihood in volumes, shapes and angles."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation
from sklearn.datasets import load_iris, load_wine

import emcore
from emcore.covariance.collapse import Health, diagnose
from emcore.covariance.dense import Full
from emcore.covariance.geometry import Geometry
from emcore.covariance.spread import Spread
from emcore.parameters.groups import Groups
from tests.emcore.checks import assert_never_falls, codes
from tests.emcore.oracles import Oracle

SHARED = ["EII", "EEI", "VEI", "EVI", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV"]
IRIS = pd.DataFrame(load_iris().data[:, :3], columns=["a", "b", "c"])


def fit(data, covariance, components=2, **options):
    model = {"type": "gaussian", "components": components, "covariance": covariance}
    return emcore.fit(data, model | options.pop("more", {}), **options)


class Chart:
    """The models of a structure around a fit of two components, by as many numbers as are free."""

    def __init__(self, name, parameters):
        self.name, self.fitted = name, parameters
        self.variances, self.axes = np.linalg.eigh(parameters.covariances)
        if name[2] != "V":
            self.axes[:] = np.eye(3) if name[2] == "I" else self.axes[0]
            self.variances = np.einsum("kia,kij,kja->ka", self.axes, parameters.covariances, self.axes)
        self.counts = ["IEV".index(letter) * each for letter, each in zip(name, (1, 2, 3), strict=True)]
        self.size = 7 + sum(self.counts)

    def at(self, x):
        volumes, shapes, angles = (
            np.resize(own if len(own) else 0.0, (2, each))
            for own, each in zip(np.split(x[7:], np.cumsum(self.counts)[:2]), (1, 2, 3), strict=True)
        )
        variances = self.variances * np.exp(volumes + np.c_[shapes, -shapes.sum(axis=1)])
        axes = self.axes @ Rotation.from_rotvec(angles).as_matrix()
        weights = self.fitted.weights + np.array([x[0], -x[0]])
        return weights, self.fitted.means + x[1:7].reshape(2, 3), axes * variances[:, None] @ axes.mT

    def log_likelihood(self, x):
        weights, means, covariances = self.at(x)
        residuals = IRIS.values - means[:, None]
        squares = (residuals @ np.linalg.inv(covariances) * residuals).sum(axis=2)
        return np.log(weights / np.linalg.det(2 * np.pi * covariances) ** 0.5 @ np.exp(-squares / 2)).sum()


@pytest.mark.parametrize("name", SHARED)
def test_the_fit_is_a_maximum_within_its_structure_with_the_right_standard_errors(name):
    found = fit(IRIS, name, standard_errors=True, tolerance=1e-9)
    chart = Chart(name, found.parameters)
    steps = 1e-4 * np.eye(chart.size)
    assert (found.converged, found.free_parameters, codes(found)) == (True, chart.size, [])
    assert_never_falls(found)
    assert_allclose(chart.at(0 * steps[0])[2], found.parameters.covariances, atol=1e-10)
    volumes = chart.variances.prod(axis=1)
    shapes = chart.variances / volumes[:, None] ** (1 / 3)
    assert (np.isclose(*volumes), np.allclose(*shapes)) == (name[0] == "E", name[1] != "V")

    height = chart.log_likelihood
    top, up, down = height(0 * steps[0]), *(np.array([height(sign * s) for s in steps]) for sign in (1, -1))
    assert found.log_likelihood == pytest.approx(top, rel=1e-10)
    both = np.zeros((chart.size, chart.size))
    for i, j in zip(*np.triu_indices(chart.size), strict=True):
        both[i, j] = both[j, i] = height(steps[i] + steps[j]) + height(-steps[i] - steps[j])
    covariance = np.linalg.inv(-(both - np.add.outer(up + down, up + down) + 2 * top) / 2e-8)
    slope = (up - down) / 2e-4
    assert np.linalg.eigvalsh(covariance).min() > 0
    assert slope @ covariance @ slope < 1e-6
    changes = np.array([(chart.at(s)[2] - chart.at(-s)[2]).ravel() / 2e-4 for s in steps])
    expected = np.sqrt(np.einsum("ae,ab,be->e", changes, covariance, changes))
    assert_allclose(np.ravel(found.standard_errors["covariances"]), expected, rtol=2e-3, atol=1e-7)
    assert_allclose(np.ravel(found.standard_errors["means"]), np.diag(covariance)[1:7] ** 0.5, rtol=2e-3)


@pytest.mark.parametrize("name", ["VEI", "EVI"])
@pytest.mark.parametrize("seed", range(12))
def test_variances_on_their_floor_are_the_constrained_maximum(name, seed):
    rng = np.random.default_rng(seed)
    masses = rng.uniform(1, 20, 3)
    squares = masses[:, None] * np.exp(rng.normal(seed % 3, 2, (3, 4))) * (rng.random((3, 4)) > 0.2)

    def misfit(logs):
        return (masses[:, None] * logs.reshape(3, 4) + squares * np.exp(-logs.reshape(3, 4))).sum()

    def unequal(logs):
        steps = np.diff(logs.reshape(3, 4), axis=0)
        return steps.sum(axis=1) if name == "EVI" else np.diff(steps).ravel()

    best = minimize(misfit, np.ones(12), bounds=[(0, 30)] * 12, constraints={"type": "eq", "fun": unequal})
    logs = np.log(Geometry(*name).variances(squares, masses, Groups([3]))).ravel()
    assert logs.min() > -1e-12
    assert_allclose(unequal(logs), 0, atol=1e-9)
    assert misfit(logs) <= best.fun + 1e-6


@pytest.mark.parametrize("name", SHARED)
def test_a_chain_with_gaps_keeps_its_structure_and_its_likelihood(name):
    data = IRIS.mask(np.random.default_rng(0).random(IRIS.shape) < 0.1)
    found = fit(data, name, more={"switching": "markov"})
    assert found.converged
    assert_never_falls(found)
    assert Oracle(found.model, data).log_likelihood(found.parameters) == pytest.approx(found.log_likelihood)
    assert np.nansum(found.predict(data, state="initial").log_likelihood) == pytest.approx(
        found.log_likelihood
    )
    again = fit(data, name, more={"switching": "markov"}, init=found.parameters, max_iterations=0)
    assert again.log_likelihood == pytest.approx(found.log_likelihood, abs=1e-7)


@pytest.mark.parametrize("name", SHARED)
def test_only_the_structures_that_may_depend_on_a_columns_unit_do(name):
    plain, scaled = (fit(data, name) for data in (IRIS, IRIS * [1000, 1, 1]))
    same = scaled.log_likelihood + 150 * np.log(1000) == pytest.approx(plain.log_likelihood, abs=1e-2)
    assert scaled.converged
    assert same == (name in ("EEI", "VEI", "EVI", "VEE", "EVV"))


@pytest.mark.parametrize(
    ("name", "kind"), [("VII", "spherical"), ("VVI", "diag"), ("EEE", "tied"), ("VVV", "full")]
)
def test_four_of_the_names_are_the_common_structures(name, kind):
    assert fit(IRIS, name).log_likelihood == fit(IRIS, kind).log_likelihood


def test_auto_makes_mclusts_published_choice_for_iris():
    found = fit(load_iris().data, "auto", [1, 2, 3, 4])
    assert (found.model["covariance"], found.model["components"], len(found.candidates)) == ("VEV", 2, 56)
    assert found.bic == pytest.approx(561.7285, abs=0.01)


@pytest.mark.parametrize(
    ("data", "names"),
    [
        (IRIS[["c"]], {"EII", "VII"}),
        (load_wine().data[::15], {"EII", "VII", "EEI", "VEI", "EVI", "VVI"}),
    ],
)
def test_auto_tries_what_applies(data, names):
    found = fit(data, "auto")
    assert {own["covariance"] for own in found.candidates} == names
    assert len(found.model["columns"]) == data.shape[1]


def test_other_families_name_the_structures_that_they_have():
    with pytest.raises(emcore.InputError, match="'full', 'tied', 'diag', 'spherical', or a list"):
        emcore.fit(IRIS, {"type": "student_t", "components": 2, "covariance": "VEV"})


@pytest.mark.parametrize("cell", [np.nan, np.inf, 4.0**60])
def test_a_matrix_that_cannot_be_inverted_has_collapsed(cell):
    structure = Full(replace(Spread.unbounded(2), bulk=np.ones(2)))
    sizes = np.array([50.0 if np.isfinite(cell) else np.nan])
    health = diagnose(structure, np.full((1, 2, 2), cell), sizes, Groups([1]), 3, None, None)
    assert health.tolist() == [Health.COLLAPSED]
