"""`labels`: against sums over every path, the oracle's likelihood, and scikit-learn's classifiers."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

import emcore
from tests.emcore.checks import at, codes, through_json
from tests.emcore.derivatives import Surface, flat
from tests.emcore.oracles import Oracle
from tests.emcore.simulate import FAMILIES, REGIMES, case

NORMALS = {"type": "gaussian", "components": 3}


class LabelledOracle(Oracle):
    """The column `known` holds the known components."""

    def log_densities(self, parameters, part=None):
        densities, known = super().log_densities(parameters, part), self.data["known"][self.rows, None]
        barred = ~np.isnan(known) & (known != np.arange(densities.shape[1]))
        return densities if part else np.where(barred, -np.inf, densities)


def with_labels(own, share):
    """Drawn from the true posterior, and in the reverse of the simulation's order."""
    rng, first = np.random.default_rng(0), own.oracle().infer(own.truth).smoothed[:, 0]
    labels = np.where(rng.random(len(first)) < share, rng.random(len(first)) < first, np.nan)
    return own.data | {"known": labels}


def classes(rows=150, seed=0, centres=((6, 0), (0, 0), (3, 3))):
    rng = np.random.default_rng(seed)
    z = np.arange(rows) % len(centres)
    values = np.array(centres)[z] + rng.normal(size=(rows, 2)) * (1 + 0.2 * z[:, None])
    return {"a": values[:, 0], "b": values[:, 1]}, z


@pytest.mark.parametrize(
    ("family", "regime"),
    [*zip(FAMILIES, itertools.cycle(REGIMES)), *(("regression", own) for own in REGIMES)],
)
def test_the_fit_is_a_maximum_of_the_labelled_likelihood(family, regime):
    own = case(family, regime, gaps=True)
    data = with_labels(own, 0.2)
    fit = emcore.fit(data, **own.spec, labels="known", starts=2)
    oracle = LabelledOracle(own.model, data, **own.roles)
    assert fit.converged
    assert fit.labels == [0, 1]
    assert fit.log_likelihood == pytest.approx(oracle.log_likelihood(fit.parameters), rel=1e-10)
    assert Surface(oracle, fit.parameters).gain_within_reach() < 1e-3


@pytest.mark.parametrize("transition", [[[0.8, 0.2], [0.3, 0.7]], [[0.8, 0.2], [0, 1]]])
def test_a_chain_sums_over_the_paths_that_agree_with_its_labels(transition):
    nan = np.nan
    data = {
        "y": np.array([0.1, 2.0, nan, 0.4, 2.5, nan, 1.9, 2.2]),
        "known": np.array([nan, 0, 0, nan, nan, 1, nan, 1]),
    }
    model = {"type": "gaussian", "columns": ["y"], "components": 2, "switching": "markov"}
    given = {"initial": [0.6, 0.4], "transition": transition, "means": [[0], [2]], "covariances": [[[1]]] * 2}
    wanted = LabelledOracle(model, data).enumerate_paths(given)[0]
    assert at(given, data, model=model, labels="known").log_likelihood == pytest.approx(wanted, rel=1e-12)


def test_standard_errors_count_the_labels():
    own = case("poisson", "markov", gaps=True)
    data = with_labels(own, 0.5)
    fit = emcore.fit(data, **own.spec, labels="known", standard_errors=True, tolerance=1e-8)
    wanted = Surface(LabelledOracle(own.model, data, **own.roles), fit.parameters).standard_errors()
    assert flat(fit.standard_errors) == pytest.approx(wanted, rel=2e-3)


@pytest.mark.parametrize("covariance", ["full", "tied", "diag"])
def test_fully_labelled_data_gives_the_classical_classifier_at_once(covariance):
    (data, z), (new, _) = classes(200), classes(seed=1)
    names, runs = np.array(["x", "y", "z"])[z], set()
    model = NORMALS | {"covariance": covariance}
    fit = emcore.fit(data | {"kind": names}, model, labels="kind", on_iteration=lambda p: runs.add(p.run))
    peer = {
        "full": QuadraticDiscriminantAnalysis(),
        "tied": LinearDiscriminantAnalysis(solver="lsqr"),
        "diag": GaussianNB(var_smoothing=0),
    }[covariance].fit(pd.DataFrame(data), names)
    predictions = fit.predict(new)
    assert predictions.probabilities == pytest.approx(peer.predict_proba(pd.DataFrame(new)), abs=1e-8)
    assert predictions.label.tolist() == peer.predict(pd.DataFrame(new)).tolist()
    assert len(runs) == 1
    assert fit.entropy == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["b", "a", None], ["a", "b"]),
        (["b", "a", " "], ["a", "b"]),
        ([10, 9, None], [9, 10]),
        ([1.5, -1.0, np.nan], [-1, 1.5]),
        ([True, False, None], [False, True]),
        (pd.Categorical(["high", "low", None], ["none", "low", "high"]), ["low", "high"]),
    ],
)
def test_levels_are_sorted_and_the_rest_follow(cells, levels):
    data, z = classes()
    column = pd.Series(cells, dtype=None if isinstance(cells, pd.Categorical) else object)
    frame = pd.DataFrame(data).assign(kind=column[np.where(np.arange(150) < 30, z, 2)].array)
    fit = emcore.Fit.from_dict(through_json(emcore.fit(frame, NORMALS, labels="kind").to_dict()))
    assert fit.model["columns"] == ["a", "b"]
    assert codes(fit) == []
    assert list(map(repr, fit.labels)) == list(map(repr, levels))
    assert fit.parameters.means == pytest.approx(np.array([[0, 0], [6, 0], [3, 3]]), abs=0.7)
    new = fit.predict({"a": [0, 6, 3], "b": [0, 0, 4], "kind": [levels[1]] * 3})
    assert new.to_dict()["label"] == new.to_arrow()["label"].to_pylist() == [*levels, None]


def test_the_column_is_no_default_predictor_and_cannot_be_fitted():
    data, z = classes()
    fit = emcore.fit(
        data | {"known": z}, {"type": "regression", "target": "a", "components": 3}, labels="known"
    )
    assert fit.model["predictors"] == ["b"]
    with pytest.raises(emcore.InputError, match="another role"):
        emcore.fit(data | {"known": z}, NORMALS | {"columns": ["a", "known"]}, labels="known")


def test_weights_count_as_copies():
    data, z = classes()
    data, counts = data | {"known": np.where(np.arange(150) < 30, z, np.nan)}, 1 + np.arange(150) % 4
    weighted = emcore.fit(data | {"n": counts}, NORMALS, labels="known", weights="n")
    copied = emcore.fit({name: own.repeat(counts) for name, own in data.items()}, NORMALS, labels="known")
    assert weighted.log_likelihood == pytest.approx(copied.log_likelihood, abs=1e-3)


def test_a_selection_finds_a_class_that_has_no_label():
    data, z = classes(600, centres=((9, 0), (0, 0), (4, 7)))
    data["known"] = np.where((np.arange(600) < 20) & (z < 2), z, np.nan)
    fit = emcore.fit(data, NORMALS | {"components": [1, 2, 3, 4]}, labels="known")
    assert fit.parameters.means == pytest.approx(np.array([[9, 0], [0, 0], [4, 7]]), abs=0.4)
    assert "too few" in fit.candidates[0]["reason"]


@pytest.mark.parametrize("switching", ["iid", "markov"])
def test_one_label_for_each_class_steers_a_search_on_subsamples(switching):
    z, known = np.arange(60_000) // 50 % 3, np.full(60_000, np.nan)
    known[[25, 75, 125]] = [0, 1, 2]
    y = np.array([8.0, 16.0, 0.0])[z] + np.random.default_rng(0).normal(size=len(z))
    fit = emcore.fit({"y": y, "known": known}, NORMALS | {"switching": switching}, labels="known")
    assert fit.parameters.means.ravel() == pytest.approx([8, 16, 0], abs=0.05)


@pytest.mark.parametrize(
    ("components", "column", "pointer", "words"),
    [
        (2, "known", "/model/components", "3 levels"),
        (4, "known", "/model/components", "every row has one"),
        (3, "empty", "/labels", "no label"),
        (3, "zz", "/labels", "no column"),
    ],
)
def test_labels_that_do_not_suit_the_model(components, column, pointer, words):
    data, z = classes()
    model = NORMALS | {"components": components, "columns": ["a", "b"]}
    with pytest.raises(emcore.InputError, match=words) as caught:
        emcore.fit(data | {"known": z, "empty": [None] * 150}, model, labels=column)
    assert caught.value.pointer == pointer


def test_minus_one_is_a_class_and_the_result_says_so():
    data, z = classes()
    assert codes(emcore.fit(data | {"known": z - 1}, NORMALS, labels="known")) == ["label_minus_one"]
