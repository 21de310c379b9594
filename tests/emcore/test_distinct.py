"""Equal rows are searched as one weighted row, which changes no likelihood."""

import numpy as np
import pandas as pd
import pytest

import emcore
from emcore import threads
from emcore.fitting.preparation import prepare

REGRESSION = {"type": "regression", "target": "count", "predictors": ["x"]}
GATED = {"type": "iid", "predictors": ["x"]}
SPECS = {
    "levels with gaps": {"model": {"type": "categorical", "columns": ["colour", "x", "flag"]}},
    "weights": {"model": {"type": "poisson", "columns": ["count", "x"]}, "weights": "weight"},
    "labels": {"model": {"type": "poisson", "columns": ["count"]}, "labels": "known"},
    "trials": {"model": {"type": "binomial", "columns": ["x"], "trials": "trials"}},
    "target's trials": {"model": REGRESSION | {"family": "binomial", "target": "flag", "trials": "trials"}},
    "offset": {"model": REGRESSION | {"family": "poisson", "offset": "flag"}},
    "zeros": {"model": REGRESSION | {"family": "poisson", "zero_inflated": {"predictors": ["flag"]}}},
    "text predictor": {"model": REGRESSION | {"family": "poisson", "predictors": ["colour"]}},
    "lags": {"model": REGRESSION | {"lags": {"count": 1}, "switching": "iid"}},
    "gated": {"model": {"type": "poisson", "columns": ["count"], "switching": GATED}},
    "fixed": {"model": {"type": "poisson", "columns": ["count"]}, "fixed": {"weights": [0.3, 0.7]}},
}


def survey(rows=3000):
    rng = np.random.default_rng(0)
    group = rng.random(rows) < 0.4
    colours = np.where(rng.random(rows) < 0.3 + 0.5 * group, "red", "blue")
    return pd.DataFrame(
        {
            "count": rng.poisson(np.where(group, 5, 0.7)),
            "x": rng.binomial(2, np.where(group, 0.8, 0.3)),
            "flag": rng.binomial(1, np.where(group, 0.2, 0.7)),
            "trials": rng.integers(2, 5, rows),
            "colour": np.where(rng.random(rows) < 0.1, None, colours),
            "weight": rng.integers(0, 3, rows),
            "known": np.where(rng.random(rows) < 0.1, np.where(group, "a", "b"), None),
        }
    )


@pytest.mark.parametrize("name", SPECS)
def test_the_distinct_rows_have_the_likelihood_of_all(name):
    spec = SPECS[name] | {"model": SPECS[name]["model"] | {"components": 2}}
    with threads.using(1):
        ready = prepare(emcore.as_table(survey()), emcore.Options(**spec))
        rows = ready.distinct_rows()
        assert rows.count < 1000
        (whole,), (short,) = ready.models(), ready.models(rows)
        rng = np.random.default_rng(1)
        shares = rng.dirichlet([1, 1], rows.width).T * rows.weights
        parameters = short.imposed(short.unfixed.start(shares, short.emission.blank(2, rng)))
        for _ in range(3):
            statistics, height = short.expect(parameters)
            assert height == pytest.approx(whole.expect(parameters)[1], rel=1e-11)
            parameters = short.maximize(statistics, parameters)


def test_their_order_has_no_say_and_the_result_counts_every_row():
    data, model = survey(), {"type": "poisson", "columns": ["count", "x"], "components": 3}
    fit, shuffled = emcore.fit(data, model), emcore.fit(data.sample(frac=1, random_state=0), model)
    assert fit.parameters.rates == pytest.approx(shuffled.parameters.rates, rel=1e-9)
    assert fit.observations == len(data)
    assert fit.predict(data).log_likelihood.sum() == pytest.approx(fit.log_likelihood)
