"""Predictions for new rows: in pieces, with gaps, and with the columns that ride along."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import emcore
from tests.emcore.checks import at, codes, take, through_json
from tests.emcore.oracles import Oracle
from tests.emcore.simulate import case

LAGGED_GATE = {"type": "markov", "predictors": ["g", "y[-3]"]}


def known(*key, **sizes):
    own = case(*key, **sizes)
    return at(own.truth, own.data, **own.spec), own.data


def in_pieces(fit, data, cuts, state):
    pieces = []
    for start, stop in itertools.pairwise(cuts):
        pieces.append(fit.predict(take(data, slice(start, stop)), state))
        state = through_json(pieces[-1].state)
    return pieces


def assert_pieces_equal_whole(fit, data, cuts, state):
    whole, pieces = fit.predict(data, state), in_pieces(fit, data, cuts, state)
    for key in ("probabilities" if whole.filtered is None else "filtered", "log_likelihood"):
        assert_allclose(np.concatenate([piece[key] for piece in pieces]), whole[key], atol=1e-10)
    for name, wanted in whole.expected.items():
        assert_allclose(np.concatenate([piece.expected[name] for piece in pieces]), wanted, atol=1e-10)


@pytest.mark.parametrize("cuts", [range(41), [0, 1, 4, 5, 23, 40]], ids=["row-by-row", "uneven"])
@pytest.mark.parametrize("state", ["new", "initial", "end"])
@pytest.mark.parametrize(
    ("family", "regime"),
    [("gaussian", "markov"), ("mixed", "gated_markov"), ("arx", "gated"), ("arx", "stationary")],
)
def test_rows_in_pieces_equal_the_whole(family, regime, state, cuts):
    fit, data = known(family, regime, True, series=1)
    assert_pieces_equal_whole(fit, take(data, slice(100, 140)), cuts, state)


@pytest.mark.parametrize(
    "fields", [{}, {"presample": 4}, {"switching": LAGGED_GATE}], ids=["lags", "presample", "gate"]
)
@pytest.mark.parametrize("cuts", [range(37), [0, 2, 9, 10, 36]], ids=["row-by-row", "uneven"])
def test_interleaved_series_in_pieces_equal_the_whole(fields, cuts):
    own = case("arx", "markov")
    fit = emcore.fit(own.data, model=own.model | fields, **own.roles, starts=1, max_iterations=5)
    data = take(own.data, slice(36)) | {"unit": np.random.default_rng(0).choice([3, 7, 99], 36)}
    for state in ("new", "end"):
        assert_pieces_equal_whole(fit, data, cuts, state)


@pytest.mark.parametrize(("family", "regime"), [("poisson", "markov"), ("arx", "gated_markov")])
def test_end_continues_the_fitted_data(family, regime):
    own = case(family, regime, series=1)
    fit, wanted = at(own.truth, take(own.data, slice(500)), **own.spec), own.oracle().infer(own.truth)
    predictions = fit.predict(take(own.data, slice(500, None)), "end")
    assert_allclose(predictions.filtered, wanted.filtered[500:], atol=1e-10)
    assert_allclose(predictions.log_likelihood, wanted.row_terms[500:], atol=1e-10)


def test_a_new_series_starts_from_the_shares():
    fit, data = known("poisson", "markov", series=1)
    wanted = Oracle(fit.model, data).infer({**fit.parameters, "initial": fit.shares})
    assert_allclose(fit.predict(data).filtered, wanted.filtered, atol=1e-10)


def test_a_presample_has_no_answers():
    fit, data = known("arx", "markov", series=1)
    answer = through_json(fit.predict(take(data, slice(5))).to_dict())
    for column in (
        *map(answer.get, ("component", "probabilities", "filtered", "log_likelihood")),
        answer["expected"]["y"],
    ):
        assert [cell is None for cell in column] == [True, True, False, False, False]


def test_expected_never_reads_the_rows_own_target():
    fit, data = known("arx", "markov", series=1)
    rows = take(data, slice(30))
    before = fit.predict(rows).expected["y"]
    after = fit.predict(rows | {"y": rows["y"] + 9.0 * (np.arange(30) == 20)}).expected["y"]
    assert_allclose(after[:21], before[:21], atol=1e-12)
    assert abs(after[21] - before[21]) > 0.1


def test_new_data_may_leave_the_target_out():
    fit, data = known("regression", "gated")
    blind = fit.predict({name: data[name] for name in "gx"})
    assert_allclose(blind.expected["y"], fit.predict(data).expected["y"])
    assert_allclose(blind.probabilities, Oracle(fit.model, data).steps(fit.parameters)[:, 0])
    assert np.isnan(blind.log_likelihood).all()


def test_a_target_whose_lags_are_needed_points_to_forecast():
    fit, data = known("arx", "markov", series=1)
    with pytest.raises(emcore.InputError, match="forecast"):
        fit.predict({"x": data["x"]})


@pytest.mark.parametrize("regime", ["iid", "markov"])
@pytest.mark.parametrize("family", ["gaussian", "student_t"])
def test_imputed_cells_are_conditional_means(family, regime):
    own = case(family, regime, True)
    imputed = at(own.truth, own.data, **own.spec).predict(own.data, "initial").imputed
    posterior, means = own.oracle().infer(own.truth).smoothed, np.array(own.truth["means"])
    matrices = np.array(own.truth.get("covariances") or own.truth["scales"])
    for i, (name, other) in enumerate(("ab", "ba")):
        surprise = np.nan_to_num(own.data[other][:, None] - means[:, 1 - i])
        guesses = means[:, i] + surprise * matrices[:, 0, 1] / matrices[:, 1 - i, 1 - i]
        wanted = np.where(np.isnan(own.data[name]), (posterior * guesses).sum(axis=1), own.data[name])
        assert_allclose(imputed[name], wanted, atol=1e-9)


def test_counts_and_levels_are_imputed_too():
    own = case("mixed", "iid", True)
    data = own.data | {"a": np.nan_to_num(own.data["a"])}
    predictions = at(own.truth, data, **own.spec).predict(data)
    assert set(predictions.imputed) == {"m", "p"}
    wanted = np.where(np.isnan(data["m"]), predictions.probabilities @ [2.0, 6.0], data["m"])
    assert_allclose(predictions.imputed["m"], wanted)
    chances = predictions.probabilities @ [
        list(line["p"].values()) for line in own.truth["parts"][2]["probabilities"]
    ]
    likeliest = np.array(["blue", "green", "red"])[chances.argmax(axis=1)]
    assert predictions.imputed["p"].tolist() == [
        cell or guess for cell, guess in zip(data["p"], likeliest, strict=True)
    ]


def test_an_unseen_level_says_nothing_of_the_component():
    fit, data = known("categorical", "iid")
    rows = take(data, slice(2))
    unseen, missing = fit.predict(rows | {"p": ["mauve", "red"]}), fit.predict(rows | {"p": [None, "red"]})
    assert_allclose(unseen.probabilities, missing.probabilities)
    assert_allclose(unseen.log_likelihood - missing.log_likelihood, [np.log(0.5 / fit.observations), 0])
    assert "mauve" in unseen.warnings[0]["message"]
    assert codes(missing) == []


def test_a_row_far_from_every_component_still_gets_an_answer():
    fit, _ = known("gaussian", "iid")
    data = {"a": np.array([1e6, -1e9]), "b": np.array([0.0, 1e9])}
    predictions = fit.predict(data)
    assert_allclose(predictions.probabilities.sum(axis=1), 1)
    assert_allclose(predictions.log_likelihood, Oracle(fit.model, data).infer(fit.parameters).row_terms)


def _pandas(columns):
    return pd.DataFrame(columns | {"id": pd.array(columns["id"], "Int64")})


@pytest.mark.parametrize("form", [dict, _pandas, pl.DataFrame, pa.table])
def test_kept_columns_come_back_unchanged(form):
    kept = {
        "zip": ["00501", "02134", None, "10001"] * 10,
        "id": [2**63 - 1, None, 2**53 + 1, -7] * 10,
        "unit": ["007"] * 20 + ["7"] * 20,
        "day": list(range(20)) * 2,
    }
    data = form(kept | {"y": np.random.default_rng(0).normal(size=40).tolist()})
    model = {"type": "gaussian", "components": 1, "switching": "markov"}
    fit = emcore.fit(data, model=model, keep=["zip", "id"], sequence="unit", time="day")
    predictions = fit.predict(data)
    assert fit.model["columns"] == ["y"]
    assert len(fit.state["series"]) == 2
    assert through_json(predictions.to_dict())["kept"] == kept
    table = predictions.to_arrow()
    assert table.select(list(kept)).to_pydict() == kept
    assert table.column_names[0] == "row"
    assert table.column_names[5:7] == ["component", "probability_0"]
