"""Choosing among numbers of components and kinds of covariance."""

import numpy as np
import pytest
from sklearn.datasets import load_iris

import emcore
from tests.emcore.checks import through_json
from tests.emcore.simulate import FAMILIES, case

KINDS = ["full", "tied", "diag", "spherical"]


def test_bic_picks_two_full_components_on_iris():
    fit = emcore.fit(
        load_iris().data, model={"type": "gaussian", "components": [1, 2, 3, 4, 5, 6], "covariance": KINDS}
    )
    assert (fit.model["covariance"], fit.model["components"]) == ("full", 2)
    assert {(row["components"], row["covariance"]) for row in fit.candidates} == {
        (components, kind) for components in range(1, 7) for kind in KINDS
    }


@pytest.mark.parametrize("regime", ["iid", "markov"])
@pytest.mark.parametrize("family", FAMILIES)
def test_bic_finds_the_simulated_number(family, regime):
    own = case(family, regime)
    fit = emcore.fit(own.data, model=own.model | {"components": [3, 1, 2]}, **own.roles)
    assert fit.model["components"] == 2
    assert fit.bic == min(row["bic"] for row in fit.candidates)
    heights = [row["log_likelihood"] for row in sorted(fit.candidates, key=lambda row: row["components"])]
    assert heights == sorted(heights)


@pytest.mark.parametrize("kind", KINDS)
def test_bic_finds_the_simulated_covariance(kind):
    own = case("gaussian" if kind == "full" else f"gaussian-{kind}", "iid")
    assert emcore.fit(own.data, model=own.model | {"covariance": KINDS}).model["covariance"] == kind


@pytest.mark.parametrize(("criterion", "components"), [("aic", 2), ("bic", 2), ("icl", 1)])
def test_the_criterion_chooses(criterion, components):
    """Two normals overlap so far that they fit better than one, but tell no row apart."""
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=2000) + 2.2 * rng.integers(2, size=2000)}
    fit = emcore.fit(data, model={"type": "gaussian", "components": [1, 2]}, criterion=criterion)
    assert fit.model["components"] == components
    assert getattr(fit, criterion) == min(row[criterion] for row in fit.candidates)


def test_a_candidate_that_cannot_be_fitted_is_a_row_with_a_reason():
    fit = emcore.fit(
        np.random.default_rng(0).normal(size=(20, 2)), model={"type": "gaussian", "components": [1, 30]}
    )
    small, large = through_json(fit.candidates)
    assert small["bic"] == fit.bic
    assert large.get("bic") is None
    assert "rows" in large["reason"]


@pytest.mark.parametrize("seed", range(100, 112))
def test_a_small_dense_cluster_is_chosen_with_no_component_to_spare(seed):
    rng = np.random.default_rng(seed)
    values = np.r_[rng.normal(size=(3000, 2)), 1 + 0.1 * rng.normal(size=(120, 2))]
    model = {"type": "gaussian", "components": [1, 2, 3, 4], "covariance": ["full", "spherical"]}
    fit = emcore.fit(values, model)
    assert (fit.model["components"], fit.model["covariance"]) == (2, "spherical")
    assert min(fit.parameters.weights) == pytest.approx(0.04, abs=0.015)
