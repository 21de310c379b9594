"""The table of estimates and the plot, for every family and way of switching."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import emcore
from emcore.report.scene import MAX_POINTS
from tests.support.samples import tables

TABLES = tables()
QUESTIONS = ["price", "speed", "support", "design"]
PARTS = [{"type": "gaussian", "columns": ["spend"]}, {"type": "categorical", "columns": QUESTIONS}]
FORMULA = {"formula": "a*exp(-b*x)", "parameters": {"a": 3, "b": 1}}
# The table, the model, a row of its estimates with that row's place in `parameters`, and a panel's title.
CASES = {
    "gaussian": ("geyser", {}, "mean wait", lambda p, k: p["means"][k][1], "Clusters"),
    "student_t": (
        "geyser",
        {"columns": ["wait"]},
        "scale wait",
        lambda p, k: p["scales"][k][0][0] ** 0.5,
        "Density of wait",
    ),
    "poisson": (
        "customers",
        {"columns": ["visits", "returns"]},
        "rate returns",
        lambda p, k: p["rates"][k][1],
        "Distribution of visits",
    ),
    "gamma": ("geyser", {}, "shape wait", lambda p, k: p["shapes"][k][1], "Density of"),
    "categorical": (
        "customers",
        {"columns": QUESTIONS},
        "P(speed = no)",
        lambda p, k: p["probabilities"][k]["speed"]["no"],
        "Probability of each level",
    ),
    "mixed": (
        "customers",
        {"parts": PARTS},
        "mean spend",
        lambda p, k: p["parts"][0]["means"][k][0],
        "Density of spend",
    ),
    "regression": (
        "plant",
        {"target": "y", "lags": {"y": 1, "u": 1}},
        "y ~ u[-1]",
        lambda p, k: p["coefficients"][k]["y"]["u[-1]"],
        "Observed against fitted",
    ),
    "nonlinear": (
        "decay",
        {"target": "y", **FORMULA},
        "y ~ b",
        lambda p, k: p["coefficients"][k]["y"]["b"],
        "Each component's fitted mean",
    ),
}


def panels(data, **spec):
    fit = emcore.fit(data, **spec)
    return fit, {axes.get_title("left"): axes for axes in fit.plot(data).axes}


@pytest.mark.parametrize("switching", ["iid", "markov"])
@pytest.mark.parametrize("family", CASES)
def test_every_model_has_estimates_and_panels(family, switching):
    name, fields, label, parameter, title = CASES[family]
    model = {"type": family, "components": 2, "switching": switching, **fields}
    fit, drawn = panels(TABLES[name], model=model, starts=2)
    rows = {row.label: row.values for row in fit.estimates().rows}
    assert rows[label] == pytest.approx([parameter(fit.to_dict()["parameters"], k) for k in range(2)])
    assert any(each.startswith(title) for each in drawn)
    if switching == "markov":
        assert rows["transition from 1"] == pytest.approx(fit.to_dict()["parameters"]["transition"][1])
        assert "Probability of each component" in drawn


@pytest.mark.parametrize("kind", ["iid", "markov"])
def test_switching_with_predictors_shows_its_logits(kind):
    model = {
        "type": "gaussian",
        "components": 2,
        "columns": ["y"],
        "switching": {"type": kind, "predictors": ["u"]},
    }
    result = emcore.fit(TABLES["plant"], model=model, starts=1).to_dict()
    gate, label = result["parameters"]["gating"], "logit: u"
    if kind == "markov":
        gate, label = gate[1], "logit from 1: u"
    assert {row.label: row.values for row in emcore.Fit.from_dict(result).estimates().rows}[label] == [
        0,
        gate[1]["u"],
    ]


def test_the_standard_error_of_a_standard_deviation_is_the_textbooks():
    data = {"y": np.random.default_rng(0).normal(0, 3, 2000)}
    result = emcore.fit(data, model={"type": "gaussian", "components": 1}, standard_errors=True).to_dict()
    (row,) = [row for row in emcore.Fit.from_dict(result).estimates().rows if row.label == "sd y"]
    assert row.standard_errors[0] == pytest.approx(data["y"].std() / np.sqrt(2 * 2000), rel=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "student_t"])
def test_the_density_and_the_weighted_histogram_have_area_one(family):
    counts = TABLES["geyser"].groupby("wait").size().reset_index(name="n")
    _, drawn = panels(counts, model={"type": family, "components": 2}, weights="n")
    axes = drawn["Density of wait"]
    heights, edges, _ = axes.patches[0].get_data()
    x, density = axes.lines[-1].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1)
    assert np.trapezoid(density, x) == pytest.approx(1, abs=0.01)


def test_a_line_over_a_lag_follows_each_series():
    y = TABLES["plant"]["y"].to_numpy()
    data = {"y": np.column_stack([y[:200], y[200:]]).ravel(), "run": ["a", "b"] * 200}
    model = {"type": "regression", "components": 1, "target": "y", "lags": {"y": 1}, "switching": "iid"}
    fit, drawn = panels(data, model=model, sequence="run")
    terms = fit.to_dict()["parameters"]["coefficients"][0]["y"]
    x, line = drawn["Each component's fitted mean"].lines[0].get_data()
    assert line == pytest.approx(terms["intercept"] + terms["y[-1]"] * x)


def test_a_large_table_is_drawn_from_few_points():
    random = np.random.default_rng(0)
    data = random.normal(size=(60_000, 2)) + 4 * (np.arange(60_000) // 7000 % 2)[:, None]
    _, drawn = panels(data, model={"type": "gaussian", "components": 2, "switching": "markov"}, starts=1)
    assert len(drawn["Clusters, with 95% ellipses"].collections[0].get_offsets()) == MAX_POINTS
    y = drawn["x0, shaded by the most likely component"].collections[0].get_paths()[0].vertices[:, 1]
    assert len(y) < MAX_POINTS
    assert (y.min(), y.max()) == (data[:, 0].min(), data[:, 0].max())


def test_a_header_in_another_letter_case_is_drawn_too():
    model = {"type": "gaussian", "components": 2, "columns": ["growth"]}
    _, drawn = panels(TABLES["growth"].rename(columns=str.upper), model=model, time="month")
    assert drawn["growth, shaded by the most likely component"].get_xlabel() == "month"


def test_names_stay_text_in_a_plot():
    names = ["<b>&$\\frac{$", "_重量\x00"]
    data = pd.DataFrame(TABLES["geyser"].to_numpy(), columns=names)
    spec = {"model": {"type": "gaussian", "components": [1, 2]}, "criterion": "aic"}
    texts = list(ElementTree.fromstring(emcore.fit(data, **spec).render(data, "svg")).itertext())
    assert names[0] in texts
    assert "AIC of each candidate (lower is better)" in texts


def test_the_summary_tells_close_means_apart():
    pressure = 101310.1 + 0.3 * (np.arange(200) % 2) + 0.01 * np.random.default_rng(0).normal(size=200)
    text = emcore.fit({"pressure": pressure}, {"type": "gaussian", "components": 2}).summary()
    assert "101310.10" in text
    assert "101310.40" in text
