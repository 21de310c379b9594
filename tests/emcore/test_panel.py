"""Panels, against the sum of each series' row densities."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import entr, logsumexp, softmax

import emcore
from tests.emcore.checks import assert_never_falls, assert_same_numbers, at, codes, steps_from, take
from tests.emcore.derivatives import Surface, flat, free_directions
from tests.emcore.oracles import Oracle
from tests.emcore.simulate import FAMILIES, case

LINE = {"type": "regression", "target": "y", "predictors": ["x"], "components": 2, "switching": "panel"}


class PanelOracle(Oracle):
    def joint(self, parameters):
        """series × components"""
        units = self.data["unit"][self.rows]
        sums = np.transpose([np.bincount(units, own) for own in self.log_densities(parameters).T])
        return sums + np.log(self.steps(parameters)[np.unique(units, return_index=True)[1], 0])

    def log_likelihood(self, parameters):
        return float(logsumexp(self.joint(parameters), axis=1).sum())


@cache
def panel(family="regression", gated=False, gaps=False):
    """A mixture's rows, in series of one to five that mostly belong together, and then shuffled."""
    own, rng = case(family, "gated" if gated else "iid", gaps, rows=300), np.random.default_rng(0)
    likeliest = np.nan_to_num(own.oracle().infer(own.truth).smoothed).argmax(axis=1)
    data = take(own.data, np.argsort(likeliest, kind="stable"))
    data["unit"] = np.repeat(np.arange(100), np.tile([1, 2, 3, 4, 5], 20))
    data["g"] = (rng.normal(size=100) + np.arange(100) / 50)[data["unit"]]
    model = own.model | {"switching": {"type": "panel", "predictors": ["g"] * gated}}
    return take(data, rng.permutation(300)), model


def lines(series, length, seed=0, slopes=(0.0, 0.6)):
    rng = np.random.default_rng(seed)
    unit, classes = np.repeat(np.arange(series), length), rng.integers(len(slopes), size=series)
    x = rng.normal(size=len(unit))
    return {
        "unit": unit,
        "x": x,
        "y": np.take(slopes, classes)[unit] * x + rng.normal(size=len(unit)),
    }, classes


@pytest.mark.parametrize(
    "key",
    [(name, False, True) for name in FAMILIES] + [("regression", True, False), ("mixed", True, True)],
    ids=str,
)
def test_the_fit_is_a_maximum_for_whole_series(key):
    data, model = panel(*key)
    fit, oracle = emcore.fit(data, model, sequence="unit", starts=3), PanelOracle(model, data)
    assert fit.converged
    assert_never_falls(fit)
    assert fit.log_likelihood == pytest.approx(oracle.log_likelihood(fit.parameters), rel=1e-10)
    assert Surface(oracle, fit.parameters, held=["degrees_of_freedom"]).gain_within_reach() < 2e-3

    counted = np.unique(data["unit"][oracle.log_densities(fit.parameters).any(axis=1)])
    posterior, predictions = softmax(oracle.joint(fit.parameters), axis=1), fit.predict(data)
    assert fit.free_parameters == len(free_directions(model, fit.parameters))
    assert fit.bic == pytest.approx(fit.free_parameters * np.log(len(counted)) - 2 * fit.log_likelihood)
    assert fit.entropy == pytest.approx(entr(posterior[counted]).sum())
    assert_allclose(predictions.probabilities, posterior[data["unit"]], atol=1e-9)
    assert np.nansum(predictions.log_likelihood) == pytest.approx(fit.log_likelihood)
    ends = {own["name"]: own["probabilities"] for own in fit.state["series"]}
    assert_allclose([ends[str(unit)] for unit in range(100)], posterior, atol=1e-9)


@pytest.mark.parametrize("gated", [False, True])
def test_standard_errors_equal_those_of_a_numerical_hessian(gated):
    data, model = panel(gated=gated)
    fit = emcore.fit(data, model, sequence="unit", standard_errors=True, tolerance=1e-9)
    wanted = Surface(PanelOracle(model, data), fit.parameters).standard_errors()
    assert flat(fit.standard_errors) == pytest.approx(wanted, rel=2e-3)


def test_a_weight_counts_copies_of_a_whole_series():
    data, model = panel(gated=True)
    start, counts = emcore.fit(data, model, sequence="unit").parameters, np.arange(100) % 3
    weighted = steps_from(
        start, data | {"n": counts[data["unit"]]}, 3, model=model, sequence="unit", weights="n"
    )
    parts = [take(data, counts[data["unit"]] > copy) for copy in range(2)]
    parts[1] = parts[1] | {"unit": parts[1]["unit"] + 100}
    copies = {name: np.concatenate([own[name] for own in parts]) for name in data}
    copied = steps_from(start, copies, 3, model=model, sequence="unit")
    assert_same_numbers(weighted.parameters, copied.parameters, 1e-7)
    for field in ("trace", "observations", "bic", "icl"):
        assert getattr(weighted, field) == pytest.approx(getattr(copied, field), rel=1e-8)


def test_relative_weights_give_errors_that_are_clustered_by_series():
    import statsmodels.api as sm

    (data, _), rng = lines(60, 5), np.random.default_rng(1)
    data = data | {"w": rng.uniform(0.5, 2, 60)[data["unit"]]}
    fit = emcore.fit(data, LINE | {"components": 1}, sequence="unit", weights="w", standard_errors=True)
    peer = sm.WLS(data["y"], sm.add_constant(data["x"]), data["w"]).fit(
        cov_type="cluster", cov_kwds={"groups": data["unit"], "use_correction": False}
    )
    assert_allclose(list(fit.standard_errors["coefficients"][0]["y"].values()), peer.bse, rtol=1e-4)
    effective = data["w"][::5].sum() ** 2 / (data["w"][::5] ** 2).sum()
    assert fit.bic == pytest.approx(3 * np.log(effective) - 2 * fit.log_likelihood)


def test_a_series_goes_on_from_its_state():
    data, _ = lines(40, 6)
    fit = emcore.fit(data, LINE, sequence="unit")
    early, whole = np.arange(240) % 6 < 4, fit.predict(data)
    later = fit.predict(take(data, ~early), fit.predict(take(data, early)).state)
    for field in ("probabilities", "filtered", "log_likelihood"):
        assert_allclose(later[field], whole[field][~early], atol=1e-12)

    intercepts, slopes = np.transpose([list(own["y"].values()) for own in fit.parameters["coefficients"]])
    known = fit.forecast(2, series=7, data={"x": [2.0, -1.0]})
    assert_allclose(known.probabilities, whole.probabilities[[42, 42]], atol=1e-12)
    assert known.mean["y"][0] == pytest.approx(whole.probabilities[42] @ (intercepts + 2 * slopes))
    fresh = fit.forecast(2, state="new", data={"x": [2.0, -1.0]})
    assert_allclose(fresh.probabilities, [fit.parameters["weights"]] * 2)
    assert len(set(fit.sample(50, data={"x": np.ones(50)})["component"])) == 1


def test_the_class_predictors_alone_decide_for_a_new_series():
    data, model = panel("gaussian", gated=True)
    fit = emcore.fit(data, model, sequence="unit")
    wanted = softmax([own["intercept"] + 1.5 * own["g"] for own in fit.parameters["gating"]])
    rows = {"unit": [900, 900], "g": [np.nan, 1.5], "a": [np.nan] * 2, "b": [np.nan] * 2}
    assert_allclose(fit.predict(rows).probabilities, [wanted] * 2)
    assert_allclose(fit.forecast(3, state="new", data={"g": [1.5] * 3}).probabilities, [wanted] * 3)


@pytest.mark.parametrize(("series", "length"), [(6000, 10), (8, 8000)])
def test_a_large_panel_is_searched_on_a_sample_and_summed_across_chunks(series, length):
    data, classes = lines(series, length, slopes=(0.0, 1.5, 3.0))
    fit = emcore.fit(data, LINE | {"components": 3}, sequence="unit")
    assert fit.log_likelihood == pytest.approx(
        PanelOracle(LINE, data).log_likelihood(fit.parameters), rel=1e-10
    )
    assert (fit.predict(data).component == classes[data["unit"]]).mean() > 0.95
    alone = at(fit.parameters, data, model=fit.model, sequence="unit", threads=1)
    assert alone.log_likelihood == at(fit.parameters, data, model=fit.model, sequence="unit").log_likelihood


def test_one_label_settles_its_series():
    data, classes = lines(30, 6)
    names = np.array([None] * 180, object)
    names[[0, 6 * int(np.argmax(classes != classes[0]))]] = "a", "b"
    fit = emcore.fit(data | {"name": names}, LINE, sequence="unit", labels="name")
    assert fit.state["series"][0]["probabilities"] == [1, 0]


def test_rows_of_a_panel_need_no_order():
    data, _ = lines(30, 4)
    dated = data | {"day": np.datetime64("2024-01-31") - np.arange(120) ** 2}
    wanted = emcore.fit(data, LINE, sequence="unit").log_likelihood
    assert emcore.fit(dated, LINE, sequence="unit").log_likelihood == wanted
    assert codes(emcore.fit(dated, LINE, sequence="unit", time="day")) == []


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ({}, {"sequence": None}, "needs `sequence`"),
        (
            {"switching": {"type": "panel", "predictors": ["w"]}},
            {},
            "'w' predicts the class.*row 0 and row 1",
        ),
        ({"switching": {"type": "panel", "initial": "stationary"}}, {}, "Only 'markov'"),
        ({}, {"weights": "w"}, "weight is that of a series"),
        ({}, {"labels": "odd"}, "one component, but its label differs"),
        ({"components": 6}, {}, "5 series cannot have 6"),
    ],
)
def test_what_has_no_meaning_is_refused(model, options, words):
    data = lines(5, 20)[0] | {"w": np.arange(100), "odd": np.arange(100) % 2}
    with pytest.raises(emcore.InputError, match=words):
        emcore.fit(data, LINE | model, **{"sequence": "unit"} | options)


def test_new_rows_must_name_their_series():
    data, _ = lines(20, 5)
    with pytest.raises(emcore.InputError, match="needs 'unit'"):
        emcore.fit(data, LINE, sequence="unit").predict({"x": data["x"], "y": data["y"]})


def test_a_mixture_with_a_sequence_points_to_the_panel():
    fit = emcore.fit(lines(20, 5)[0], LINE | {"switching": "iid"}, sequence="unit")
    (warning,) = (own for own in fit.warnings if own["code"] == "rows_not_grouped")
    assert "'panel'" in warning["message"]
