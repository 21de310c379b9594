"""Each field of predictions is worked out when it is read, and nothing but the time may show that."""

import copy
import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest

import emcore
from emcore.regimes import chain_decoding, forward_backward
from tests.emcore.checks import at, take
from tests.emcore.simulate import FAMILIES, VARIANTS, case

FIELDS = ["component", "probabilities", "filtered", "log_likelihood", "expected", "imputed", "state"]


def known(*key, **sizes):
    own = case(*key, **sizes)
    return at(own.truth, own.data, **own.spec), own.data


def spoil(values):
    for own in values.values() if isinstance(values, dict) else [values]:
        if isinstance(own, np.ndarray):
            own[:] = own[::-1].copy() if own.dtype == object else 1


@pytest.mark.parametrize("family", [*FAMILIES, *VARIANTS])
def test_the_caller_may_overwrite_the_data_afterwards(family):
    fit, data = known(family, "gated_markov", len(family) % 2 == 0, rows=120, series=3)
    data = copy.deepcopy(data)
    wanted, predictions = fit.predict(data).to_dict(), fit.predict(data)
    spoil(data)
    assert predictions.to_dict() == wanted


@pytest.mark.parametrize("form", [np.asarray, lambda own: pd.DataFrame(own, columns=[*"ab"], copy=False)])
@pytest.mark.parametrize("rows", [5, 3000])
def test_the_caller_may_overwrite_a_matrix_afterwards(form, rows):
    fit, values = known("gaussian", "iid")[0], np.random.default_rng(0).normal(2, 2, (rows, 2))
    wanted, predictions = fit.predict(form(values)).to_dict(), fit.predict(form(values))
    values[:] = np.nan
    assert predictions.to_dict() == wanted


@pytest.mark.parametrize(
    ("family", "regime", "rows"),
    [
        ("arx", "markov", 120),
        ("mixed", "gated_markov", 120),
        ("gaussian", "iid", 5000),
        ("poisson", "markov", 5000),
    ],
)
def test_no_field_depends_on_those_read_or_changed_before(family, regime, rows, monkeypatch):
    monkeypatch.setattr("emcore.data.rows.MOST_CHUNK_ROWS", 2048)
    fit, data = known(family, regime, True, rows=rows, series=3)
    wanted = fit.predict(data, "end", threads=1)
    wanted.to_dict()
    for first in range(len(FIELDS)):
        predictions = fit.predict(data, "end", threads=3)
        for name in (FIELDS[first:] + FIELDS[:first])[:: (-1) ** first]:
            np.testing.assert_equal(predictions[name], wanted[name])
            spoil(predictions[name])


@pytest.mark.parametrize(
    ("field", "passes"),
    [
        ("component", {"extend_paths"}),
        ("filtered", {"forward"}),
        ("log_likelihood", {"forward"}),
        ("probabilities", {"forward", "backward"}),
    ],
)
def test_a_field_takes_only_its_own_passes(field, passes, monkeypatch):
    (fit, data), called = known("gaussian", "markov"), set()
    for home, name in [
        (chain_decoding, "extend_paths"),
        *((forward_backward.chain, own) for own in ("forward", "backward")),
    ]:
        kernel = vars(home)[name]
        monkeypatch.setattr(home, name, lambda *given, name=name, run=kernel: called.add(name) or run(*given))
    predictions = fit.predict(data)
    assert not called
    answer = predictions.only([field]).to_dict()
    assert called == passes
    whole = fit.predict(data).to_dict()
    assert answer == {key: whole[key] for key in (field, "kept", "warnings")} | {"state": None}


def test_a_table_of_some_fields_keeps_the_rows_and_their_names():
    fit, data = known("arx", "markov")
    table, whole = fit.predict(data).only(["expected", "component"]).to_arrow(), fit.predict(data).to_arrow()
    assert table == whole.select(["row", "unit", "component", "expected_y"])


@pytest.mark.parametrize("fields", [["filtered"], ["component", "expected"], ["labels"], ["index"], []])
def test_a_field_that_the_model_lacks_is_refused(fields):
    fit, data = known("gaussian", "iid")
    with pytest.raises(emcore.InputError, match=repr(fields[-1]) if fields else "at least one") as error:
        fit.predict(data).only(fields)
    assert error.value.pointer == "/fields"


@pytest.mark.parametrize(
    "clone", [lambda own: pickle.loads(pickle.dumps(own)), copy.deepcopy, dataclasses.replace]
)
def test_predictions_can_be_copied_before_they_are_read(clone):
    fit, data = known("arx", "markov")
    assert clone(fit.predict(data)).to_dict() == fit.predict(data).to_dict()


@pytest.mark.parametrize(("family", "cell"), [("gaussian", np.inf), ("gaussian", "many"), ("poisson", -1.0)])
def test_the_call_itself_refuses_a_bad_cell(family, cell):
    fit, _ = known(family, "markov", series=1)
    good = {name: [1.0, 2.0] for name in fit.model["columns"]}
    fit.predict(good)
    with pytest.raises(emcore.InputError, match="row 1"):
        fit.predict(good | {fit.model["columns"][0]: [1.0, cell]})


@pytest.mark.parametrize("regime", ["iid", "markov"])
@pytest.mark.parametrize("family", ["gaussian", "student_t", "poisson"])
def test_a_table_like_the_one_before_gets_its_own_answers(family, regime):
    fit, data = known(family, regime, series=1)
    data, rng = (
        {name: data[name].astype(float) for name in reversed(fit.model["columns"])},
        np.random.default_rng(0),
    )
    tables = [take(data, rng.choice(600, rows)) for rows in (7, 7, 1, 32, 40, 1, 7, 7)]
    next(iter(tables[-2].values()))[3] = np.nan
    later = [fit.predict(own, "initial") for own in tables]
    for table, predictions in zip(tables, later, strict=True):
        long_way = fit.predict(table | {"spare": np.zeros(predictions.rows)}, "initial")
        assert predictions.to_dict() == long_way.to_dict()
    values = np.column_stack([tables[0][name] for name in fit.model["columns"]])
    for form in (values, values.tolist(), pd.DataFrame(tables[0])):
        assert fit.predict(form, "initial").to_dict() == later[0].to_dict()
