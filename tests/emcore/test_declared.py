"""What a frame, an array or a list of records says of its columns is believed."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import emcore
from tests.emcore.checks import codes, message

Z = np.arange(400) // 50 % 2
TWO = {"type": "gaussian", "components": 2}
MIXED = {"type": "mixed", "components": 2}
LINES = {"type": "regression", "components": 2, "target": "y"}


@pytest.fixture(params=range(2))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def frame(rng):
    return pd.DataFrame({"y": 4 * Z + rng.normal(size=400), "x": rng.normal(size=400)})


@pytest.mark.parametrize(
    "form", [np.array, list, np.ndarray.tolist, pa.array, pl.Series, lambda own: pd.array(own, "boolean")]
)
def test_bools_are_0_and_1_among_numbers_and_levels_in_mixed(frame, rng, form):
    flags = rng.random(400) < 0.5
    data = {"y": frame.y + flags, "flag": form(flags)}
    wanted = emcore.fit(data | {"flag": 1.0 * flags}, LINES)
    assert emcore.fit(data, LINES).parameters == wanted.parameters
    assert list(emcore.fit(data, MIXED).parameters["parts"][1]["probabilities"][0]["flag"]) == [
        "false",
        "true",
    ]


@pytest.mark.parametrize(
    "form",
    [
        pd.Categorical,
        lambda own: pd.Series(own, dtype="category"),
        lambda own: pa.array(own).dictionary_encode(),
        lambda own: pl.Series(own.astype(str), dtype=pl.Categorical),
    ],
)
def test_declared_categories_are_not_measurements(frame, rng, form):
    data = {"y": frame.y, "code": form(rng.choice([10, 20, 77], 400))}
    assert [(part["type"], part["columns"]) for part in emcore.fit(data, MIXED).model["parts"]] == [
        ("gaussian", ["y"]),
        ("categorical", ["code"]),
    ]
    assert "'code'" in message(emcore.fit(data, TWO), "ignored_columns")


def test_periods_are_no_numbers_and_durations_are_seconds(frame):
    frame = frame.assign(
        x=pd.to_timedelta(frame.x + 60, unit="s"), month=pd.period_range("2000", periods=400)
    )
    for data in (frame, pa.Table.from_pandas(frame)):
        fit = emcore.fit(data, TWO)
        assert fit.model["columns"] == ["y", "x"]
        assert_allclose(fit.parameters.means[:, 1], 60, atol=0.3)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("form", [np.asmatrix, sparse.csr_matrix, sparse.coo_array, sparse.lil_matrix])
def test_matrices(frame, form):
    assert emcore.fit(form(frame.values), TWO).parameters == emcore.fit(frame.values, TWO).parameters


def test_a_sparse_matrix_past_the_memory_is_refused():
    with pytest.raises(emcore.InputError, match="GiB"):
        emcore.fit(sparse.coo_array(([1.0], ([0], [0])), shape=(10**8, 10**6)), TWO)


def test_series_and_structured_arrays_keep_their_names(frame):
    for data in (frame.y, pl.Series("y", frame.y.values), frame[["y"]].to_records(index=False)):
        assert emcore.fit(data, TWO).model["columns"] == ["y"]
    assert emcore.fit(frame.y.rename(None), TWO).model["columns"] == ["x0"]


def test_an_array_goes_by_its_width_and_order(frame):
    with pytest.raises(emcore.InputError, match="3 columns without names"):
        emcore.fit(frame.values, TWO).predict(np.ones((400, 3)))
    frame.insert(0, "fixed", 1.0)
    fit = emcore.fit(frame, TWO)
    wanted = fit.predict(frame).log_likelihood
    for array in (frame.values, frame[["y", "x"]].values, frame.values.tolist()):
        assert_array_equal(fit.predict(array).log_likelihood, wanted)
    for width in (1, 4):
        with pytest.raises(emcore.InputError, match="without names"):
            fit.predict(np.ones((5, width)))


def test_an_array_of_the_models_own_columns(frame):
    frame = frame.assign(spare=frame.x**2)[["x", "spare", "y"]]
    fit = emcore.fit(frame, TWO | {"columns": ["y", "x"]})
    assert_array_equal(fit.predict(frame[["y", "x"]].values).probabilities, fit.predict(frame).probabilities)
    fit = emcore.fit(frame, LINES | {"predictors": ["x"]})
    wanted = fit.predict(frame)
    assert_array_equal(fit.predict(frame[["x", "y"]].values).probabilities, wanted.probabilities)
    assert_array_equal(fit.predict(frame[["x"]].values).expected["y"], wanted.expected["y"])


def test_a_result_that_does_not_list_the_fitted_table_still_scores_arrays(frame):
    fit = emcore.fit(frame.values, TWO | {"columns": ["x1"]})
    earlier = emcore.Fit.from_dict({key: own for key, own in fit.to_dict().items() if key != "data_columns"})
    assert_array_equal(earlier.predict(frame.values).probabilities, fit.predict(frame.values).probabilities)


@pytest.mark.parametrize("repeats", [2, 150])
@pytest.mark.parametrize("named", [False, True])
def test_text_with_nearly_a_level_for_each_row_is_an_id(frame, repeats, named):
    frame["contact"] = ["none"] * repeats + [f"person{n}@example.org" for n in range(400 - repeats)]
    parts = [{"type": "gaussian", "columns": ["y"]}, {"type": "categorical", "columns": ["contact"]}]
    with pytest.raises(emcore.InputError, match=r"'contact'.* id.*`keep`") as caught:
        emcore.fit(frame, MIXED | ({"parts": parts} if named else {}))
    assert "@" not in str(caught.value)
    assert emcore.fit(frame, MIXED, keep=["contact"]).converged


def test_measurements_with_a_stray_word_are_not_levels(frame, rng):
    parts = [{"type": "gaussian", "columns": ["y"]}, {"type": "categorical", "columns": ["x"]}]
    for values in (frame.x.round(2), rng.integers(18, 80, 400)):
        cells = [str(value) for value in values]
        cells[57] = "unknown"
        with pytest.raises(emcore.InputError, match=r"'x', row 57.*'unknown'"):
            emcore.fit(frame.assign(x=cells), MIXED | {"parts": parts})
    ratings = rng.choice(["1", "2", "3", "unknown"], 400)
    assert emcore.fit(frame.assign(x=ratings), MIXED | {"parts": parts}).converged


def test_a_record_may_omit_a_field(frame):
    fit = emcore.fit(frame.assign(note="a"), TWO)
    alone, batch = fit.predict([{"y": 4.2, "note": "b"}]), fit.predict([{"y": 4.2}, {"y": 0.1, "x": 1.0}])
    assert codes(alone) == codes(batch) == ["omitted_field"]
    assert alone.log_likelihood[0] == batch.log_likelihood[0]
    assert alone.imputed["x"][0] == batch.imputed["x"][0]
    assert codes(fit.predict([{"y": 4.2, "x": None}])) == []
    misspelt = [{"y": 4.2, "xx": 1.0}]
    for data in (misspelt, [*misspelt, {"y": 0.1, "x": 1.0}], {"y": [4.2]}, frame[["y"]]):
        with pytest.raises(emcore.InputError, match="'x'"):
            fit.predict(data)


def test_an_error_names_the_line_that_a_reader_noted():
    table = pa.table({"y": ["1", "2", "3", "oops", "5"]})
    noted = table.replace_schema_metadata({"emcore": json.dumps({"unit": "line", "runs": [[0, 3], [2, 9]]})})
    with pytest.raises(emcore.InputError, match="'y', line 10: ") as caught:
        emcore.fit(noted, TWO)
    assert caught.value.pointer == "/data/columns/y/3"


@pytest.mark.parametrize(
    ("model", "options", "pointer", "words"),
    [
        (TWO | {"type": "normal"}, {}, "/model/type", "'gaussian', 'student_t'"),
        ({"components": 2}, {}, "/model/type", "'gaussian'"),
        (MIXED | {"parts": [{"type": "regression"}]}, {}, "/model/parts/0/type", "'poisson'"),
        (TWO | {"sequence": "x"}, {}, "/model/sequence", "beside `model`"),
        (TWO, {"switching": "markov"}, "/switching", "inside `model`"),
        (TWO, {"weight_kind": "counts"}, "/weight_kind", "needs `weights`"),
    ],
)
def test_a_wrong_spec_says_what_is_right(frame, model, options, pointer, words):
    with pytest.raises(emcore.InputError, match=words) as caught:
        emcore.fit(frame, model, **options)
    assert caught.value.pointer == pointer


def test_bools_match_the_levels_of_a_fit_to_their_text(frame):
    flags = frame.x.values > 0
    fit = emcore.fit(frame.assign(x=flags.astype(str)), MIXED)
    as_text, as_bools = (fit.predict(frame.assign(x=own)) for own in (flags.astype(str), flags))
    assert_array_equal(as_bools.log_likelihood, as_text.log_likelihood)
