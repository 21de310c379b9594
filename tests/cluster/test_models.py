"""A Dask frame gives what the same rows give in memory. With no client, partitions run in this process."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import emcore
from tests.cluster.frames import CUTS, ROWS, assert_same_fit, cut, table

SERIES = {"sequence": "unit", "time": "t"}
CASES = {
    "gaussian": (
        {"type": "gaussian", "columns": ["a", "b"], "components": [1, 2, 3]},
        {"starts": "auto", "keep": ["word"]},
    ),
    "diag with gaps": ({"type": "gaussian", "columns": ["a", "gappy"], "covariance": "diag"}, {}),
    "factor": ({"type": "gaussian", "columns": ["a", "b", "c", "gappy"], "covariance": "factor"}, {}),
    "student_t": ({"type": "student_t", "columns": ["heavy", "gappy"], "covariance": "tied"}, {}),
    "mixed": (
        {
            "type": "mixed",
            "parts": [
                {"type": "poisson", "columns": ["gappy_count"]},
                {"type": "negative_binomial", "columns": ["spread"]},
                {"type": "gamma", "columns": ["level"]},
                {"type": "lognormal", "columns": ["zeros"], "zero_inflated": True},
                {"type": "beta", "columns": ["share"]},
                {"type": "von_mises", "columns": ["angle"]},
                {"type": "binomial", "columns": ["wins"], "trials": "trials"},
                {"type": "categorical", "columns": ["word"]},
            ],
        },
        {},
    ),
    "regression": (
        {"type": "regression", "target": "y", "predictors": ["x", "word", "gappy"]},
        {"starts": 3},
    ),
    "glm": (
        {"type": "regression", "target": "visits", "predictors": ["x"], "family": "poisson"},
        {"weights": "times", "standard_errors": True},
    ),
    "nonlinear": (
        {"type": "nonlinear", "target": "curve", "formula": "p*exp(q*x)", "parameters": ["p", "q"]},
        {},
    ),
    "gated, with labels": (
        {"type": "gaussian", "columns": ["c"], "switching": {"type": "iid", "predictors": ["gate"]}},
        {"labels": "known"},
    ),
    "sandwich": ({"type": "gaussian", "columns": ["a"]}, {"weights": "survey", "standard_errors": True}),
    "fixed": ({"type": "beta", "columns": ["share"]}, {"fixed": {"means": [[0.3], [None]]}}),
    "partial init": ({"type": "gaussian", "columns": ["a"]}, {"init": {"means": [[106], [100]]}}),
    "chain": (
        {"type": "gaussian", "columns": ["signal"], "switching": {"type": "markov", "predictors": ["gappy"]}},
        SERIES,
    ),
    "lags": (
        {"type": "regression", "target": "signal", "lags": {"signal": 2}, "switching": "markov"},
        SERIES,
    ),
    "hamilton": (
        {
            "type": "regression",
            "target": "signal",
            "lags": {"signal": 1},
            "switching": "markov",
            "form": "mean",
        },
        SERIES,
    ),
    "panel": (
        {"type": "poisson", "columns": ["count"], "switching": {"type": "panel", "predictors": ["size"]}},
        {"sequence": "unit", "weights": "mass"},
    ),
    "subcomponents": (
        {
            "type": "gaussian",
            "columns": ["signal"],
            "switching": "panel",
            "components": 1,
            "subcomponents": 2,
        },
        {"sequence": "unit"},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_fit_and_predictions_are_those_in_memory(case):
    model, options = CASES[case]
    data = table(*(name for name in table() if re.search(rf"['*]{name}[')]", repr(CASES[case]))))
    model, options = {"components": 2} | model, {"starts": 1} | options
    fitted = emcore.fit(cut(data), model, threads=1, **options)
    assert_same_fit(fitted, emcore.fit(data, model, threads=1, **options))

    lazy, expected = fitted.predict(cut(data)), fitted.predict(data).to_arrow().drop("row").to_pandas()
    found = lazy.compute(scheduler="sync")
    assert found.dtypes.equals(lazy.dtypes) and found.index.equals(data.index)
    pd.testing.assert_frame_equal(found[list(expected)], expected, check_dtype=False)
    assert all(name.startswith("imputed_") for name in found if name not in expected)


def changed(data, name, row, value):
    data[name] = data[name].astype(object if isinstance(value, str) else float)
    data.loc[row, name] = value
    return data


@pytest.mark.parametrize(
    ("data", "model", "options"),
    [
        (changed(table("a", "b"), "b", 4321, np.inf), {"type": "gaussian"}, {}),
        (changed(table("a", "b"), "b", 4321, "n/a"), {"type": "gaussian", "columns": ["a", "b"]}, {}),
        (changed(table("count"), "count", 5555, -2.0), {"type": "poisson"}, {}),
        (
            changed(table("wins", "trials"), "trials", 5000, 10.0),
            {"type": "binomial", "trials": "trials"},
            {},
        ),
        (changed(table("a", "times"), "times", 4444, np.nan), {"type": "gaussian"}, {"weights": "times"}),
        (table("a").assign(n=np.arange(ROWS)), {"type": "gaussian"}, {}),
        (table("a").assign(b=np.nan), {"type": "gaussian", "columns": ["a", "b"]}, {}),
        (table("a", "count"), {"type": "gaussian", "columns": ["cuont"]}, {}),
        (changed(table("a", "unit", "t"), "t", 4010, 3), {"type": "gaussian", "switching": "markov"}, SERIES),
        (
            table("a", "unit").assign(day=pd.to_datetime(-np.arange(ROWS), unit="D")),
            {"type": "gaussian", "columns": ["a"], "switching": "markov"},
            {"sequence": "unit"},
        ),
    ],
)
def test_bad_input_gets_the_error_that_it_gets_in_memory(data, model, options):
    errors = []
    for given in (cut(data), data):
        with pytest.raises(emcore.InputError) as caught:
            emcore.fit(given, model | {"components": 2}, **options)
        errors.append((str(caught.value), caught.value.pointer))
    assert errors[0] == errors[1]


def test_one_row_in_one_partition_decides_whether_a_column_is_redundant():
    data = table("x", "a", "y").assign(flat=1.0, nearly_flat=1.0)
    data["sum"], data["nearly_twice"] = data.x + data.a, 2 * data.x
    data.loc[4567, "nearly_flat"] = 2
    data.loc[data.x.abs().idxmin(), "nearly_twice"] = 0.1
    model = {"type": "regression", "target": "y", "components": 1}
    fitted = emcore.fit(cut(data), model)
    assert fitted.model["predictors"] == ["x", "a", "nearly_flat", "nearly_twice"]
    assert_same_fit(fitted, emcore.fit(data, model))


@pytest.mark.parametrize("switching", ["iid", "markov", "panel"])
def test_partitions_in_which_no_row_counts(switching):
    """The first has only a series that is shorter than its lags, and the next has no outcome."""
    data = table("count", "unit")[48:2500].astype({"count": float})
    data.loc[50:99, "count"] = np.nan
    data = data.set_index("unit")
    model = {"type": "regression", "target": "count", "lags": {"count": 2}, "switching": switching}
    fits = [
        emcore.fit(own, model | {"components": 1}, sequence="unit")
        for own in (cut(data, (0, 2, 52, len(data))), data)
    ]
    assert_same_fit(*fits)


def test_a_rare_group_in_one_partition_is_found():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(100_000, 2)) + 8 * (np.arange(100_000) >= 45_000)[:, None]
    values[70_000:70_025] = rng.normal((30, -20), 1, (25, 2))
    frame = cut(pd.DataFrame(values, columns=["a", "b"]), range(0, 100_001, 20_000))
    fitted = emcore.fit(frame, {"type": "gaussian", "components": 3}, threads=1)
    assert fitted.shares[2] * 100_000 == pytest.approx(25, abs=0.01)


def test_a_small_frame_gives_exactly_the_fit_in_memory():
    data, model = table("a", "word", "count")[::10], {"type": "mixed", "components": 2}
    assert emcore.fit(cut(data, (0, 100, 600)), model).to_dict() == emcore.fit(data, model).to_dict()


@pytest.mark.parametrize("rows", [500, ROWS])
@pytest.mark.parametrize(
    ("options", "remedy"),
    [({"sequence": "unit"}, "'2' lies in partitions 0 and 1.*shuffle"), ({}, "as `sequence`")],
)
def test_a_split_series_is_refused(rows, options, remedy):
    frame = cut(table("signal", "unit"), (0, 120, rows))
    model = {"type": "gaussian", "columns": ["signal"], "components": 2, "switching": "markov"}
    with pytest.raises(emcore.InputError, match=remedy):
        emcore.fit(frame, model, **options)
    with pytest.raises(emcore.InputError, match=remedy):
        emcore.fit(table("signal", "unit")[:500], model, starts=1, **options).predict(frame)


def test_what_needs_the_rows_in_memory_is_refused_by_name():
    frame, model = cut(table("a")), {"type": "gaussian", "components": [1, 2]}
    with pytest.raises(emcore.InputError, match=r"'cv' needs the whole table.*Use 'bic'"):
        emcore.fit(frame, model, criterion="cv")
    with pytest.raises(emcore.InputError, match=r"Only `fit` and `predict`.*compute"):
        emcore.fit(table("a")[:100], model).plot(frame)
    with pytest.raises(emcore.InputError, match="no rows"):
        emcore.fit(cut(table("a"), (0, 0, 0)), model)


def test_data_that_changes_during_the_fit_fails_it():
    data = table("a", "b")
    pieces = [data.iloc[: CUTS[1]].copy(), data.iloc[CUTS[1] :].copy()]
    frame = cut(data, (0, 1, 2)).map_partitions(
        lambda _, partition_info: pieces[partition_info["number"]], meta=data.iloc[:0]
    )

    def change(_):
        pieces[1].iloc[7, 0] = 0.0

    with pytest.raises(emcore.InputError, match="Partition 1 changed during the fit"):
        emcore.fit(frame, {"type": "gaussian", "components": 2}, on_iteration=change)


def test_a_resumed_fit_ends_the_same_and_only_on_the_same_data():
    data, model, checkpoints = table("a", "b"), {"type": "gaussian", "components": 2}, []
    whole = emcore.fit(cut(data), model, on_iteration=lambda own: checkpoints.append(own.checkpoint()))
    for checkpoint in (checkpoints[0], checkpoints[-2]):
        assert emcore.fit(cut(data), model, resume=checkpoint).to_dict() == whole.to_dict()
    with pytest.raises(emcore.InputError, match="other data"):
        emcore.fit(cut(changed(data, "a", 3001, 106.0)), model, resume=checkpoints[0])


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(
        (Path(__file__).parents[2] / "docs/clusters.md")
        .read_text("utf-8")
        .split("```")[1]
        .removeprefix("python")
    )
