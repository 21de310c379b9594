"""A fit in a notebook or an editor: its HTML, its frames, its progress bar and its type hints."""

import io
import sys
from typing import get_type_hints
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter

import emcore
from emcore.fitting.hints import FitOptions
from emcore.report import progress

RNG = np.random.default_rng(0)
DAYS = pd.date_range("2024-01-01", periods=90, name="day")
FRAME = pd.DataFrame({"u": RNG.normal(size=90)}, index=DAYS)
FRAME["y"] = FRAME.u + np.repeat([0, 5, 0], 30) + RNG.normal(size=90)
CHAIN = {
    "type": "regression",
    "components": 2,
    "target": "y",
    "lags": {"y": 1},
    "predictors": ["u"],
    "switching": "markov",
}
SYSTEM = {"type": "state_space", "states": 1, "columns": ["y"], "predictors": ["u"]}


def test_the_html_shows_the_estimates_and_a_users_text_as_text():
    name = "<script>alert(1)</script>&"
    data = {name: FRAME.y.to_numpy(), "<b>": [1.0] * 90, "known": ["<i>"] * 5 + [None] * 85}
    fit = emcore.fit(
        data, {"type": "gaussian", "components": [1, 2]}, labels="known", standard_errors=True, starts=1
    )
    page = ElementTree.fromstring(fit._repr_html_())
    assert not {own.tag for own in page.iter()} & {"script", "b", "i"}
    rows = [[cell.text for cell in row] for row in page.iter("tr")]
    means = zip(fit.parameters.means[:, 0], fit.standard_errors.means[:, 0], strict=True)
    assert [f"{mean:.5g} ({error:.2g})" for mean, error in means] in [
        row[1:] for row in rows if name in str(row[0])
    ]
    assert rows[0][1] == "0: <i>"
    assert rows[-1][-1] == "chosen"
    assert "'<b>'" in "".join(page.itertext())


@pytest.mark.parametrize("model", [CHAIN, SYSTEM], ids=["chain", "state_space"])
def test_frames_have_the_index_that_was_given(model):
    past, future = FRAME[:80].sample(frac=1, random_state=0), FRAME[80:][::-1]
    fit = emcore.fit(past, model, time="day", starts=1)
    predictions = fit.predict(past)
    frame = predictions.to_pandas()
    assert frame.index.equals(past.index)
    assert list(frame) == [name for name in predictions.to_arrow().column_names if name != "day"]
    np.testing.assert_array_equal(frame.expected_y, predictions.expected["y"])
    assert model is SYSTEM or frame.component.isna().tolist() == (past.index == DAYS[0]).tolist()

    ahead = fit.forecast(4, data=future[["u"]])
    assert ahead.to_pandas().index.equals(DAYS[80:84])
    assert ahead.to_pandas().upper_y.tolist() == ahead.to_dict()["upper"]["y"]
    assert fit.forecast(2, data={"u": [0, 1]}).to_pandas().index.tolist() == [1, 2]

    assert set(fit.to_dict()) <= set(get_type_hints(emcore.Fit))
    assert ElementTree.fromstring(fit._repr_html_()).find("table") is not None


def test_a_forecast_of_levels_has_their_probabilities():
    fit = emcore.fit({"c": list("aaab")}, {"type": "categorical", "components": 1})
    row = fit.forecast(1).to_pandas().loc[1].to_dict()
    assert row == pytest.approx({"probability_c=a": 0.75, "probability_c=b": 0.25, "probability_0": 1})


class Terminal(io.StringIO):
    def isatty(self):
        return True


Cell = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})


@pytest.mark.parametrize(
    ("stream", "quiet", "options", "shows"),
    [
        (Terminal, 0, {}, True),
        (Cell, 0, {}, True),
        (io.StringIO, 0, {}, False),
        (Terminal, 1e9, {}, False),
        (Terminal, 0, {"progress": False}, False),
        (Terminal, 0, {"on_iteration": id}, False),
    ],
)
def test_a_long_fit_shows_a_bar_only_where_somebody_watches(monkeypatch, stream, quiet, options, shows):
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet)
    monkeypatch.setattr(sys, "stderr", stream())
    emcore.fit(FRAME, CHAIN, starts=1, **options)
    text = sys.stderr.getvalue()
    assert ("Searching, start" in text) == bool(text) == shows
    assert not shows or text.split("\r")[-2].isspace()  # it is wiped at the end


def test_the_hints_list_every_option_with_its_choices():
    hints, fields = get_type_hints(FitOptions), emcore.Options.model_fields
    assert set(hints) == set(fields) - {"model"}
    for name, hint in hints.items():
        ours, theirs = (TypeAdapter(own).json_schema() for own in (hint, fields[name].annotation))
        assert ours.get("enum") == theirs.get("enum")
