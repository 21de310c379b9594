"""The forms that data may come in, what the defaults make of it, and the warnings that say so."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import emcore
from tests.emcore.checks import codes, message
from tests.emcore.simulate import case, clusters, named

NORMALS = {"type": "gaussian", "components": 2}
VALUES = clusters(0, 200, 2, 2)
A, B = VALUES.T
NOISE = np.random.default_rng(1).normal(size=200)


def _chunked(columns):
    table = pa.table(columns)
    return pa.concat_tables([table.slice(0, 77), table.slice(77)])


TABLES = {
    "tuples": lambda columns: {name: tuple(cells) for name, cells in columns.items()},
    "series": lambda columns: {name: pd.Series(cells) for name, cells in columns.items()},
    "pandas": lambda columns: pd.DataFrame(columns, index=np.arange(600)[::-1]),
    "pandas-nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas-arrow": lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
    "pandas-category": lambda columns: pd.DataFrame(columns).astype({"p": "category"}),
    "polars": pl.DataFrame,
    "polars-category": lambda columns: pl.DataFrame(columns).cast({"p": pl.Categorical, "m": pl.UInt8}),
    "arrow": pa.table,
    "arrow-chunks": _chunked,
    "arrow-dictionary": lambda columns: pa.table(columns | {"p": pa.array(columns["p"]).dictionary_encode()}),
}
ARRAYS = {
    "c-order": np.ascontiguousarray,
    "fortran-order": np.asfortranarray,
    "strided": lambda values: np.repeat(values, 2, axis=1)[:, ::2],
    "read-only": lambda values: np.broadcast_to(values, values.shape),
    "big-endian": lambda values: values.astype(">f8"),
    "float32": lambda values: values.astype(np.float32),
    "int16": lambda values: values.astype(np.int16),
    "object": lambda values: values.astype(object),
    "lists": lambda values: values.tolist(),
}


@pytest.mark.parametrize("form", TABLES)
def test_every_kind_of_table_gives_the_same_result(form):
    own = case("mixed", "iid", True)
    columns = {name: [None if cell != cell else cell for cell in own.data[name].tolist()] for name in "amp"}
    wanted, table = emcore.fit(columns, **own.spec, starts=1), TABLES[form](columns)
    fit = emcore.fit(table, **own.spec, starts=1)
    assert fit.to_dict() == wanted.to_dict()
    assert fit.predict(table).to_dict() == wanted.predict(own.data).to_dict()


@pytest.mark.parametrize("form", ARRAYS)
def test_every_kind_of_array_gives_the_same_result_and_is_left_untouched(form):
    values = (100 * VALUES).round()
    given = ARRAYS[form](values.copy())
    fit = emcore.fit(given, model=NORMALS, starts=1)
    assert fit.model["columns"] == ["x0", "x1"]
    assert fit.to_dict() == emcore.fit(named(values), model=NORMALS, starts=1).to_dict()
    assert (np.asarray(given) == values).all()


def test_a_masked_cell_is_missing():
    mask = np.arange(400).reshape(200, 2) % 7 == 0
    masked, gappy = np.ma.array(VALUES, mask=mask), np.where(mask, np.nan, VALUES)
    assert emcore.fit(masked, model=NORMALS).log_likelihood == emcore.fit(gappy, model=NORMALS).log_likelihood


def test_new_data_is_matched_by_name():
    fit = emcore.fit({"a": A, "b": B}, model=NORMALS)
    assert (
        fit.predict({"other": ["text"] * 200, "b": B, "a": A}).to_dict()
        == fit.predict({"a": A, "b": B}).to_dict()
    )


def test_columns_default_to_the_numbers_without_a_role():
    data = {"a": A, "species": ["oak", "ash"] * 100, "b": B, "n": [1, 2] * 100, "code": NOISE}
    fit = emcore.fit(data, model=NORMALS, weights="n", keep=["code"])
    assert fit.model["columns"] == ["a", "b"]
    assert "species" in message(fit, "ignored_columns")
    assert "code" not in message(fit, "ignored_columns")
    assert codes(emcore.fit(data, model=NORMALS | {"columns": ["b"]})) == []


def test_categorical_takes_every_column_and_names_its_levels():
    data = {"size": [1, 2, 2, 10] * 10, "tree": ["oak", "ash"] * 20}
    fit = emcore.fit(data, model={"type": "categorical", "components": 1})
    assert fit.parameters["probabilities"] == [
        {
            "size": pytest.approx({"1": 0.25, "2": 0.5, "10": 0.25}),
            "tree": pytest.approx({"ash": 0.5, "oak": 0.5}),
        }
    ]


def test_mixed_takes_numbers_as_normal_and_text_as_categorical():
    fit = emcore.fit({"a": A, "tree": ["oak", "ash"] * 100, "b": B}, model={"type": "mixed", "components": 2})
    parts = [(part["type"], part["columns"]) for part in fit.model["parts"]]
    assert parts == [("gaussian", ["a", "b"]), ("categorical", ["tree"])]


@pytest.mark.parametrize(
    ("fields", "terms"),
    [
        ({}, {"intercept", "u", "v"}),
        ({"predictors": []}, {"intercept"}),
        ({"intercept": False}, {"u", "v"}),
        ({"lags": {"y": 2, "u": [0, 3]}, "switching": "iid"}, {"intercept", "y[-1]", "y[-2]", "u", "u[-3]"}),
        ({"lags": {"y": 1}, "predictors": ["v"], "switching": "markov"}, {"intercept", "y[-1]", "v"}),
    ],
)
def test_the_terms_of_a_regression(fields, terms):
    model = {"type": "regression", "components": 1, "target": "y"} | fields
    assert (
        set(emcore.fit({"y": A, "u": B, "v": NOISE}, model=model).parameters["coefficients"][0]["y"]) == terms
    )


@pytest.mark.parametrize(
    "extra", [np.full(200, 3.0), B, 2 * B - NOISE + 5], ids=["constant", "copy", "combination"]
)
@pytest.mark.parametrize(
    "model",
    [
        {"type": "gaussian"},
        {"type": "student_t", "covariance": "tied"},
        {"type": "regression", "target": "a"},
    ],
    ids=lambda model: model["type"],
)
def test_a_redundant_column_is_left_out(model, extra):
    data, model = {"a": A, "b": B, "c": NOISE}, model | {"components": 2}
    fit, wanted = emcore.fit(data | {"extra": extra}, model=model), emcore.fit(data, model=model)
    assert "extra" in message(fit, "redundant_column")
    assert fit.model == wanted.model
    assert fit.bic == pytest.approx(wanted.bic, abs=0.01)


def test_a_redundant_predictor_of_the_switching_is_left_out():
    model = NORMALS | {"switching": {"type": "iid", "predictors": ["g", "twice"]}}
    fit = emcore.fit({"a": A, "g": NOISE, "twice": 2 * NOISE}, model=model)
    assert "twice" in message(fit, "redundant_column")
    assert set(fit.parameters["gating"][1]) == {"intercept", "g"}


def test_a_column_that_is_left_out_does_not_decide_which_rows_count():
    data = {"a": np.where(np.arange(200) % 10 == 0, np.nan, A), "flat": np.ones(200)}
    assert emcore.fit(data, model=NORMALS).observations == 180


def test_a_lag_that_is_left_out_leaves_a_state_that_predictions_can_use():
    data = {"a": A, "g": NOISE, "flat": np.ones(200), "unit": np.arange(200) % 4}
    model = NORMALS | {"columns": ["a"], "switching": {"type": "markov", "predictors": ["g", "flat[-1]"]}}
    fit = emcore.fit(data, model=model, sequence="unit", starts=1)
    assert "flat[-1]" in message(fit, "redundant_column")
    assert np.nansum(fit.predict(data, "initial").log_likelihood) == pytest.approx(fit.log_likelihood)
    assert np.isfinite(fit.predict(data, "end").filtered).all()


@pytest.mark.parametrize("column", ["x", "y", "g"])
def test_rows_without_an_outcome_or_a_predictor_are_counted_and_add_nothing(column):
    own, gone = case("regression", "gated"), np.arange(600) % 50 == 0
    fit = emcore.fit(own.data | {column: np.where(gone, np.nan, own.data[column])}, **own.spec)
    wanted = emcore.fit({name: cells[~gone] for name, cells in own.data.items()}, **own.spec)
    assert "12" in message(fit, "skipped_rows")
    assert fit.observations == 588
    assert fit.log_likelihood == pytest.approx(wanted.log_likelihood, abs=0.002)


def test_a_row_of_weight_zero_is_absent_however_wild():
    fit = emcore.fit({"a": [*A, 1e12], "n": [1] * 200 + [0]}, model=NORMALS, weights="n")
    assert fit.bic == pytest.approx(emcore.fit({"a": A}, model=NORMALS).bic, abs=0.01)


@pytest.mark.parametrize(
    ("times", "even"),
    [
        (np.arange(200) * 0.1, True),
        (np.datetime64("2001-01") + np.arange(200), True),
        ([f"{1900 + n // 4}-{1 + 3 * (n % 4):02}-01" for n in range(200)], True),
        (np.delete(np.arange(230), np.s_[50:80]), False),
    ],
    ids=["numbers", "months", "quarters", "a-gap"],
)
def test_uneven_times_give_a_warning(times, even):
    fit = emcore.fit({"a": A, "t": times}, model=NORMALS | {"switching": "markov"}, time="t", starts=1)
    assert len(fit.warnings) == (0 if even else 1)


def test_a_collapsed_component_is_reported():
    start = {"weights": [0.99, 0.01], "means": [[0], [50]], "covariances": [[[1]], [[1]]]}
    assert "collapsed_component" in codes(emcore.fit({"y": [*NOISE, 50]}, model=NORMALS, init=start))


@pytest.mark.parametrize(
    ("column", "levels"),
    [
        (lambda cells: pl.Series(cells, dtype=pl.Enum(["low", "mid", "high"])), ["low", "mid", "high"]),
        (lambda cells: pa.array(pd.Categorical(cells, ["mid", "low", "high"])), ["mid", "low", "high"]),
        (lambda cells: pl.Series(cells, dtype=pl.Categorical), ["high", "low", "mid"]),
        (lambda cells: pa.array(cells).dictionary_encode(), ["high", "low", "mid"]),
    ],
)
def test_only_an_order_of_levels_that_was_chosen_is_kept(column, levels):
    fit = emcore.fit({"size": column(["low", "mid", "high"] * 4)}, {"type": "categorical", "components": 1})
    assert list(fit.parameters["probabilities"][0]["size"]) == levels
