"""A predictor of text is the same model as its indicator columns, wherever it is used."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import emcore
from tests.emcore.checks import at, codes, message, through_json
from tests.emcore.derivatives import flat

ROWS = 300
LINE = {"type": "regression", "target": "y", "predictors": ["x", "region"], "components": 1}
TERMS = ["region=north", "region=south"]


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x, region = rng.normal(size=ROWS), rng.choice(["south", "north", "east"], ROWS).astype(object)
    high = rng.random(ROWS) < 0.3 + 0.4 * (region == "south")
    y = rng.poisson(np.exp(1 + 0.3 * x + 0.5 * (region == "north") + 2 * high)) * (rng.random(ROWS) > 0.25)
    region[[5, 60]] = None
    return pd.DataFrame({"x": x, "region": region, "y": y})


def by_hand(frame):
    known = frame["region"].isin(["east", "north", "south"])
    return frame.assign(**{term: (1.0 * (frame["region"] == term[7:])).where(known) for term in TERMS}).drop(
        columns="region"
    )


def terms(fit):
    return list(fit.parameters.coefficients[0]["y"])


@pytest.mark.parametrize("kind", ["iid", "markov"])
def test_text_equals_its_indicators(frame, kind):
    def model(names):
        fields = {"predictors": ["x", *names], "shared": names, "zero_inflated": {"predictors": names}}
        return (
            LINE
            | fields
            | {"family": "poisson", "components": 2, "switching": {"type": kind, "predictors": names}}
        )

    text, plain = (
        emcore.fit(frame, model(["region"]), starts=2),
        emcore.fit(by_hand(frame), model(TERMS), starts=2),
    )
    assert flat(text.parameters) == pytest.approx(flat(plain.parameters))
    assert (text.free_parameters, text.stand_ins) == (plain.free_parameters, plain.stand_ins)
    assert emcore.fit(frame, text.model, init=text.parameters).model == text.model

    text, future = emcore.Fit.from_dict(through_json(text.to_dict())), frame[10:14]
    new = frame[:8].assign(region=["north", "west", None, *["south"] * 5])
    seen, wanted = text.predict(new, "end"), plain.predict(by_hand(new), "end")
    assert "'west'" in message(seen, "unseen_level")
    assert np.isnan(seen.expected["y"]).tolist() == [False, True, True, *[False] * 5]
    assert_allclose(seen.expected["y"], wanted.expected["y"])
    assert_allclose(seen.probabilities, wanted.probabilities)
    assert flat(text.forecast(4, data=future).to_dict()) == pytest.approx(
        flat(plain.forecast(4, data=by_hand(future)).to_dict())
    )
    assert (text.sample(4, data=future)["y"] == plain.sample(4, data=by_hand(future))["y"]).all()
    with pytest.raises(emcore.InputError, match="row 1: the fit never saw the level 'west'"):
        text.forecast(2, data=new)


def test_a_declared_order_is_kept(frame):
    declared = frame.astype({"region": pd.CategoricalDtype(["west", "south", "east", "north"])})
    wanted = ["intercept", "x", "region=east", "region=north"]
    assert terms(emcore.fit(declared, LINE)) == terms(emcore.fit(pa.table(declared), LINE)) == wanted
    assert terms(emcore.fit(frame, LINE | {"levels": {"region": ["south"]}})) == wanted
    assert terms(emcore.fit(frame, LINE))[2:] == TERMS


@pytest.mark.parametrize(
    ("cells", "wanted"),
    [
        (pd.Categorical([20, 3, 100] * 100), ["region=20", "region=100"]),
        (["1", "2", "3+"] * 100, ["region=2", "region=3+"]),
        (["01", "02", "10"] * 100, ["region=02", "region=10"]),
        (["1", "2", "4"] * 100, ["region"]),
        ([True, False] * 150, ["region"]),
    ],
)
def test_which_columns_have_levels(frame, cells, wanted):
    assert terms(emcore.fit(frame.assign(region=cells), LINE))[2:] == wanted


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["1.5", "2.5", "n/a"] * 100, "row 2: expected a number, not 'n/a'"),
        ([1, 2, "n/a"] * 100, "row 2: expected a number, not 'n/a'"),
        ([f"customer {n}" for n in range(ROWS)], "looks like an id"),
    ],
)
def test_spoilt_numbers_and_ids_are_no_levels(frame, cells, words):
    with pytest.raises(emcore.InputError, match=words):
        emcore.fit(frame.assign(region=cells), LINE)


def test_a_level_in_no_row_that_counts_is_unseen(frame):
    fit = emcore.fit(frame.assign(y=frame["y"].where(frame["region"] != "east")), LINE)
    assert (terms(fit)[2:], codes(fit)) == (["region=south"], ["skipped_rows"])
    assert codes(fit.predict(frame)) == ["unseen_level"]


def test_products_and_redundant_levels(frame):
    assert terms(emcore.fit(frame, LINE | {"degree": 2}))[4:] == ["x^2", *(f"x*{term}" for term in TERMS)]
    nested = frame.assign(coast=frame["region"].map({"north": "yes", "south": "no", "east": "no"}), one="a")
    switching = {"type": "iid", "predictors": ["one", "coast", "region"]}
    fit = emcore.fit(nested, LINE | {"components": 2, "switching": switching}, starts=1)
    assert list(fit.parameters.gating[1]) == ["intercept", "coast=yes", "region=south"]
    assert np.nansum(fit.predict(nested).log_likelihood) == pytest.approx(fit.log_likelihood)
    assert np.isfinite(fit.forecast(2, data=nested).mean["y"]).all()
    assert "redundant_column" not in codes(emcore.fit(nested, fit.model, init=fit.parameters))


def test_lags_of_text_continue_from_a_state(frame):
    fit = emcore.fit(frame, LINE | {"lags": {"region": 2}, "switching": "iid"})
    assert fit.state["series"][0]["lagged"] == {"region": frame["region"][-2:].tolist()}
    whole, first = fit.predict(frame).expected["y"], fit.predict(frame[:100])
    assert_allclose(fit.predict(frame[100:], through_json(first.state)).expected["y"], whole[100:])
    assert_allclose(fit.forecast(5, state=first.state, data=frame[100:]).mean["y"], whole[100:105])


def test_a_text_outcome_governs_the_next_step():
    model = {"type": "categorical", "components": 2, "switching": {"type": "iid", "predictors": ["sky[-1]"]}}
    gating = [{"intercept": 0, "sky[-1]=sun": 0}, {"intercept": -1.0, "sky[-1]=sun": 3.0}]
    chances = [{"sky": {"rain": 1, "sun": 0}}, {"sky": {"rain": 0, "sun": 1}}]
    fit = at(
        {"gating": gating, "probabilities": chances},
        {"sky": ["sun", "rain", "sun", "sun", "rain"]},
        model=model,
    )
    clears, stays = expit([-1.0, 2.0])
    steps = np.array([[1 - clears, clears], [1 - stays, stays]])
    wanted = [np.linalg.matrix_power(steps, ahead)[0, 1] for ahead in range(1, 5)]
    assert_allclose(fit.forecast(4).levels["sky"]["sun"], wanted, atol=0.015)
