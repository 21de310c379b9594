"""Each mistake is refused with the place where it lies and words that lead to the remedy."""

import numpy as np
import pytest

import emcore
from tests.emcore.checks import at
from tests.emcore.simulate import case

Y, X = np.random.default_rng(0).normal(size=(2, 60)).tolist()
DATA = {"y": Y, "x": X}
DAYS = np.datetime64("2020-01-01") + np.arange(60)
REGRESSION = {"type": "regression", "target": "y"}
LAGGED = REGRESSION | {"lags": {"y": 1}, "switching": "iid"}
MARKOV = {"switching": "markov"}
START = {"weights": [0.5, 0.5], "means": [[0, 0], [1, 1]], "covariances": [[[1, 0], [0, 1]]] * 2}


def refused(call, pointer, words):
    with pytest.raises(emcore.InputError) as caught:
        call()
    assert caught.value.pointer == pointer
    assert words in str(caught.value)


def fit_of(data, model, **options):
    return emcore.fit(data, model={"type": "gaussian", "components": 2} | model, **options)


def with_cell(value, column=Y):
    return [*column[:7], value, *column[8:]]


def gated(**fields):
    return {"switching": {"type": "iid"} | fields}


@pytest.mark.parametrize(
    ("model", "pointer", "words"),
    [
        ({"covarience": "full"}, "/model/covarience", "'covariance'"),
        ({"type": "gausian"}, "/model/type", "gaussian"),
        ({"components": 0}, "/model/components", "from 1"),
        ({"components": 2.5}, "/model/components", "whole number"),
        ({"components": True}, "/model/components", "whole number"),
        ({"components": []}, "/model/components", "list"),
        ({"components": [2, 2]}, "/model/components", "repeats"),
        ({"components": 61}, "/model/components", "fewer"),
        ({"covariance": "ful"}, "/model/covariance", "'full'"),
        ({"type": "poisson", "covariance": "full"}, "/model/covariance", "Unknown field"),
        ({"columns": ["y", "xx"]}, "/model/columns/1", "'x'"),
        ({"columns": ["y", "y"]}, "/model/columns", "twice"),
        ({"switching": "hmm"}, "/model/switching", "markov"),
        (gated(initial="stationary"), "/model/switching/initial", "markov"),
        (
            gated(type="markov", initial="stationary", predictors=["x"]),
            "/model/switching/initial",
            "predictors",
        ),
        (gated(predictors=["z"]), "/model/switching/predictors/0", "'z'"),
        ({"type": "regression"}, "/model/target", "required"),
        (REGRESSION | {"target": "yy"}, "/model/target", "'y'"),
        (REGRESSION | {"predictors": ["z"]}, "/model/predictors/0", "'z'"),
        (REGRESSION | {"predictors": ["y"]}, "/model/predictors", "itself"),
        (REGRESSION | {"shared": ["xx"]}, "/model/shared/0", "'x'"),
        (REGRESSION | {"lags": {"y": 1}}, "/model/switching", "markov"),
        (LAGGED | {"lags": {"z": 1}}, "/model/lags/z", "'z'"),
        (LAGGED | {"lags": {"y": -1}}, "/model/lags/y", "lags"),
        (LAGGED | {"lags": {"y": [0]}}, "/model/lags", "itself"),
        (LAGGED | {"lags": {"y": [60]}}, "/data", "60"),
        (LAGGED | {"lags": {"y": 3}, "presample": 2}, "/model/presample", "3"),
        (
            {"type": "mixed", "parts": [{"type": "gaussian", "columns": ["y"]}] * 2},
            "/model/parts/1/columns/0",
            "'y'",
        ),
    ],
)
def test_a_wrong_model(model, pointer, words):
    refused(lambda: fit_of(DATA, model), pointer, words)


@pytest.mark.parametrize(
    ("options", "pointer", "words"),
    [
        ({"tolerence": 1}, "/tolerence", "'tolerance'"),
        ({"tolerance": -1}, "/tolerance", "0"),
        ({"tolerance": float("nan")}, "/tolerance", "finite"),
        ({"max_iterations": -1}, "/max_iterations", "0"),
        ({"solver": "do-em"}, "/solver", "regression"),
        ({"solver": "newton"}, "/solver", "aa-do-em"),
        ({"acceleration": "fast"}, "/acceleration", "squarem"),
        ({"starts": 0}, "/starts", "auto"),
        ({"criterion": "dic"}, "/criterion", "bic"),
        ({"threads": 0}, "/threads", "from 1"),
        ({"weights": "n"}, "/weights", "'n'"),
        ({"sequence": "n"}, "/sequence", "'n'"),
        ({"time": "n"}, "/time", "'n'"),
        ({"keep": ["n"]}, "/keep/0", "'n'"),
        ({"init": {"weights": [0.5, 0.5], "mean": []}}, "/init/mean", "means"),
        ({"init": START | {"means": [[0], [1]]}}, "/init/means", "2"),
        ({"init": START | {"weights": [-0.5, 1.5]}}, "/init/weights", "weights"),
        ({"init": START | {"covariances": [[[1, 2], [2, 1]]] * 2}}, "/init/covariances", "positive"),
    ],
)
def test_a_wrong_option(options, pointer, words):
    refused(lambda: fit_of(DATA, {}, **options), pointer, words)


@pytest.mark.parametrize(
    ("data", "model", "options", "pointer", "words"),
    [
        ({}, {}, {}, "/data", "no "),
        ({"y": []}, {}, {}, "/data", "no rows"),
        ("data.csv", {}, {}, "/data", "table"),
        (np.zeros((4, 3, 2)), {}, {}, "/data", "2-D"),
        ([[1, 2], [3]], {}, {}, "/data", "length"),
        (DATA | {"x": X[1:]}, {}, {}, "/data/columns/x", "59"),
        (DATA | {"y": with_cell("n/a?")}, {}, {}, "/data/columns/y/7", "n/a?"),
        (DATA | {"y": with_cell("oak")}, {"columns": ["y"]}, {}, "/data/columns/y/7", "oak"),
        (DATA | {"y": with_cell(np.inf)}, {}, {}, "/data/columns/y/7", "inf"),
        (DATA | {"y": [None] * 60}, {"columns": ["x", "y"]}, {}, "/data/columns/y", "no value"),
        ({"y": [3.0] * 60}, {}, {}, "/data", "never varies"),
        ({"y": ["oak", "ash"] * 30}, {}, {}, "/model/columns", "numeric"),
        (DATA | {"row": list(range(1, 61))}, {}, {}, "/data/columns/row", "keep"),
        (
            DATA | {"customer_id": [7 * n * n % 1009 for n in range(60)]},
            {},
            {},
            "/data/columns/customer_id",
            "keep",
        ),
        (DATA | {"row": list(range(60))}, REGRESSION, {}, "/data/columns/row", "keep"),
        ({"y": with_cell(-1, [2, 5] * 30)}, {"type": "poisson"}, {}, "/data/columns/y/7", "-1"),
        ({"y": with_cell(1.5, [2, 5] * 30)}, {"type": "poisson"}, {}, "/data/columns/y/7", "1.5"),
        (DATA | {"n": with_cell(-1, [1] * 60)}, {}, {"weights": "n"}, "/data/columns/n/7", "weight"),
        (DATA | {"n": with_cell(None, [1] * 60)}, {}, {"weights": "n"}, "/data/columns/n/7", "weight"),
        (DATA | {"n": [0] * 60}, {}, {"weights": "n"}, "/data", "weight 0"),
        (DATA | {"n": [1] * 60}, MARKOV, {"weights": "n"}, "/weights", "chain"),
        (DATA | {"n": [1] * 60}, LAGGED, {"weights": "n"}, "/weights", "lags"),
        (DATA | {"t": with_cell(6, range(60))}, MARKOV, {"time": "t"}, "/data/columns/t/7", "repeats"),
        (DATA | {"t": DAYS[::-1]}, MARKOV, {}, "/data/columns/t", "backwards"),
        (DATA | {"t": DAYS[::-1].astype(str).tolist()}, LAGGED, {}, "/data/columns/t", "backwards"),
        (DATA | {"s": with_cell(None, ["a"] * 60)}, MARKOV, {"sequence": "s"}, "/data/columns/s/7", "series"),
        (DATA, {"columns": ["x", "y"]}, {"keep": ["y"]}, "/model/columns/1", "role"),
        (DATA, {"components": [1, 2]}, {"init": START}, "/init", "lists"),
        (np.random.default_rng(0).normal(size=(12, 10)), {}, {}, "/model/components", "1 component"),
    ],
)
def test_wrong_data(data, model, options, pointer, words):
    refused(lambda: fit_of(data, model, **options), pointer, words)


def test_components_are_required():
    refused(lambda: emcore.fit(DATA, model={"type": "gaussian"}), "/model/components", "required")


def test_dates_may_run_backwards_where_order_means_nothing():
    assert fit_of(DATA | {"t": DAYS[::-1]}, {}).observations == 60


def test_mistakes_after_the_fit():
    own = case("poisson", "markov", series=1)
    chain, mixture = (
        at(own.truth, own.data, **own.spec),
        at(START, DATA, model={"type": "gaussian", "components": 2}),
    )
    foreign = {"series": [{"rows": 5, "probabilities": [0.2, 0.3, 0.5]}]}
    refused(lambda: chain.predict({"m": [1]}), "/data", "'n'")
    refused(lambda: chain.predict({"m": [1], "n": [-1]}), "/data/columns/n/0", "-1")
    refused(lambda: chain.predict(own.data, "last"), "/state", "'end'")
    refused(lambda: chain.predict(own.data, foreign), "/state/series/0/probabilities", "2")
    refused(lambda: chain.free_energy(own.data, np.full((600, 2), 0.5)), "/q", "mixtures")
    refused(lambda: mixture.free_energy(DATA, np.ones((60, 2))), "/q", "sum to 1")
    refused(lambda: mixture.free_energy(DATA, np.ones((60, 1))), "/q", "shape")
    refused(lambda: emcore.Fit.from_dict({"status": "running"}), "/model", "result")
