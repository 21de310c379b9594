"""What a new user reads in summaries, warnings and errors."""

import numpy as np
import pandas as pd
import pytest

import emcore
from tests.emcore.checks import at, message

Y = np.random.default_rng(0).normal(size=1200)
ONE = {"type": "gaussian", "components": 1, "columns": ["y"]}


def test_an_effective_sample_size_has_one_decimal():
    fit = emcore.fit({"y": Y, "w": np.resize([0.5, 0.6], 1200)}, ONE, weights="w")
    assert "on 1,190.2 observations" in fit.summary()
    assert "on 1,190.2 observations" in fit._repr_html_()


def test_a_probability_next_to_zero_is_shown_as_zero():
    known = {"weights": [1], "probabilities": [[1.1e-11, 1e-6]]}
    fit = at(known, {"a": [0, 0, 0], "b": [0, 0, 0]}, model={"type": "binomial", "components": 1})
    assert [row.values for row in fit.estimates().rows[1:]] == [[0], [1e-6]]


@pytest.mark.parametrize(("count", "words"), [(1, "1 row lacks all"), (2, "2 rows lack all")])
def test_skipped_rows_are_counted_in_words(count, words):
    assert words in message(emcore.fit({"y": [*Y[:9], *[None] * count]}, ONE), "skipped_rows")


@pytest.mark.parametrize("family", ["poisson", "gaussian", "gamma"])
def test_a_target_points_to_the_regression(family):
    with pytest.raises(emcore.InputError, match=f'"type": "regression", "family": "{family}"') as caught:
        emcore.fit({"y": Y}, {"type": family, "components": 1, "target": "y", "predictors": []})
    assert caught.value.pointer == "/model/target"


@pytest.mark.parametrize("time", ["1980-01-02", "1980-01-02T08:30"])
def test_a_repeated_time_is_shown_without_trailing_zeros(time):
    data = {"y": Y[:3], "t": pd.to_datetime(["1980-01-01", time, time], format="ISO8601")}
    with pytest.raises(emcore.InputError, match=f"the time {time} repeats"):
        emcore.fit(data, ONE | {"switching": "markov"}, time="t")
