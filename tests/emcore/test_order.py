"""Time comes from `time`, a date column or an index, and is never assumed where the data says otherwise."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import emcore
from tests.emcore.checks import codes

Z = np.arange(400) // 50 % 2
CHAIN = {"type": "gaussian", "components": 2, "switching": "markov"}
ARX = {"type": "regression", "components": 2, "target": "y", "lags": {"y": 1, "u": 1}, "switching": "markov"}
DAYS = pd.date_range("2020-01-01", periods=400)
CLOCKS = {
    "days": DAYS,
    "zoned": pd.date_range("2020-03-20", periods=400, freq="h", tz="Europe/Berlin"),
    "months": pd.period_range("1990-01", periods=400, freq="M"),
    "quarters": pd.period_range("1900Q1", periods=400, freq="Q"),
    "durations": pd.to_timedelta(np.arange(400), unit="s"),
    "text": pd.Index(DAYS.strftime("%Y-%m-%d")),
    "dates": pd.Index(DAYS.date),
    "categories": pd.CategoricalIndex(DAYS),
}


@pytest.fixture(params=range(2))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def frame(rng):
    return pd.DataFrame({"y": 4 * Z + rng.normal(size=400)})


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("where", ["column", "named index", "index"])
def test_time_orders_the_rows_and_predictions_stay_in_input_order(frame, rng, clock, where):
    wanted, time = emcore.fit(frame, CHAIN), "index" if where == "index" else "t"
    timed = frame.set_index(CLOCKS[clock].rename(None if where == "index" else "t"))
    timed = timed.reset_index() if where == "column" else timed
    for order in (np.arange(400)[::-1], rng.permutation(400)):
        fit = emcore.fit(timed.iloc[order], CHAIN, time=time)
        assert (fit.log_likelihood, codes(fit)) == (wanted.log_likelihood, [])
        assert fit.forecast(1).mean["y"] == wanted.forecast(1).mean["y"]
        predictions = fit.predict(timed.iloc[order])
        assert_allclose(predictions.filtered, wanted.predict(frame).filtered[order])
        assert len(predictions.to_dict()["kept"][time]) == predictions.to_arrow().num_rows == 400
        if (clock, where) != ("durations", "column"):  # which may be a measurement
            with pytest.raises(emcore.InputError, match="`time`"):
                emcore.fit(timed.iloc[order], CHAIN)
            with pytest.raises(emcore.InputError, match="`time`"):
                wanted.predict(timed.iloc[order])


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, lambda own: own.to_dict("records")]
)
def test_one_swap_is_refused_in_every_kind_of_table(frame, convert):
    order = np.r_[:100, 101, 100, 102:400]
    data = convert(frame.assign(day=DAYS).iloc[order].reset_index(drop=True))
    with pytest.raises(emcore.InputError, match="row 101"):
        emcore.fit(data, CHAIN)
    assert emcore.fit(data, CHAIN, time="day").log_likelihood == emcore.fit(frame, CHAIN).log_likelihood


def test_one_column_of_dates_in_order_is_enough_but_a_constant_one_is_not(frame, rng):
    frame["due"] = rng.permutation(DAYS)
    assert emcore.fit(frame.assign(day=DAYS), CHAIN).converged
    assert emcore.fit(frame.set_index(DAYS), CHAIN).converged
    assert emcore.fit(frame, CHAIN | {"switching": "iid"}).converged
    with pytest.raises(emcore.InputError, match="'due'"):
        emcore.fit(frame.assign(exported=DAYS[0]), CHAIN)


def test_a_missing_date_hides_no_step_back(frame):
    with pytest.raises(emcore.InputError, match="backwards"):
        emcore.fit(frame.assign(day=[*DAYS[200:], None, *DAYS[:199]]), CHAIN)


def test_series_in_a_two_level_index(frame, rng):
    frame = frame.assign(u=rng.normal(size=400), unit=np.arange(400) // 200, day=[*DAYS[:200]] * 2)
    wanted = emcore.fit(frame, ARX, sequence="unit")
    shuffled = frame.set_index(["unit", "day"]).sample(frac=1, random_state=0)
    fit = emcore.fit(shuffled, ARX, sequence="unit", time="day")
    assert fit.log_likelihood == wanted.log_likelihood
    with pytest.raises(emcore.InputError, match=r"repeats.*`sequence`"):
        emcore.fit(shuffled, ARX, time="day")
    with pytest.raises(emcore.InputError, match="`sequence`"):
        emcore.fit(frame, ARX)


def test_time_orders_the_future_inputs_of_a_forecast(frame, rng):
    fit = emcore.fit(frame.assign(u=rng.normal(size=400), t=np.arange(400)), ARX, time="t")
    wanted = fit.forecast(4, data={"u": [30, -20, 10]}).mean["y"]
    assert_allclose(fit.forecast(4, data={"t": [402, 400, 401], "u": [10, 30, -20]}).mean["y"], wanted)
    with pytest.raises(emcore.InputError, match="backwards"):
        fit.forecast(4, data={"day": DAYS[:3][::-1], "u": [10, -20, 30]})
