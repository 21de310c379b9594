"""Public data sets give their known maxima, and the published estimates and choices."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import emcore
from tests.emcore.checks import codes
from tests.emcore.oracles import Oracle
from tests.support.reference import CASES, FOLDER, reaches, table

pytestmark = pytest.mark.skipif(
    not FOLDER, reason="EMSERVICE_REFERENCE does not name a folder of reference cases"
)


@pytest.mark.parametrize("name", CASES or ["all"])
def test_the_default_fit_reaches_the_known_maximum(name):
    """`benchmarks/reference.py` tries ten seeds."""
    data, spec = table(CASES[name]["file"]), CASES[name]["spec"]
    fit = emcore.fit(data, **spec)
    assert reaches(fit, CASES[name]), (fit.log_likelihood, fit.free_parameters, codes(fit))
    if "weights" not in spec and "labels" not in spec:
        assert np.nansum(fit.predict(data, "initial").log_likelihood) == pytest.approx(fit.log_likelihood)
    is_plain = fit.model.get("switching", {}).get("type") in ("iid", "markov")
    if is_plain and not {"labels", "form", "subcomponents"} & {*spec, *fit.model}:
        oracle = Oracle(fit.model, data, spec.get("sequence"), spec.get("weights"))
        assert fit.log_likelihood == pytest.approx(oracle.log_likelihood(fit.parameters), rel=1e-9)


def test_the_published_standard_errors_of_the_federal_funds_rate():
    fit = emcore.fit(table("fedfunds.csv"), **CASES["fedfunds-mean"]["spec"], standard_errors=True)
    means, errors = (
        [line["fedfunds"]["intercept"] for line in found["coefficients"]]
        for found in (fit.parameters, fit.standard_errors)
    )
    assert means == pytest.approx([3.70877, 9.556793], abs=0.005)
    assert errors == pytest.approx([0.1767083, 0.2999889], rel=0.01)


@pytest.mark.parametrize(("file", "choice"), [("faithful.csv", ("tied", 3)), ("iris.csv", ("full", 2))])
def test_bic_makes_the_published_choice(file, choice):
    kinds = ["full", "tied", "diag", "spherical"]
    fit = emcore.fit(
        table(file), model={"type": "gaussian", "components": [1, 2, 3, 4, 5, 6], "covariance": kinds}
    )
    assert (fit.model["covariance"], fit.model["components"]) == choice
    assert len(fit.candidates) == 24


def test_the_mean_of_a_column_with_gaps():
    fit = emcore.fit(table("airquality.csv"), **CASES["airquality-missing"]["spec"], tolerance=1e-9)
    assert fit.parameters.means[0, 0] == pytest.approx(41.87117, abs=1e-4)


def test_the_turbulent_state_keeps_its_index_in_rolling_windows():
    returns, model = table("sp500_returns.csv"), {"type": "gaussian", "components": 2, "switching": "markov"}
    for first in range(0, len(returns) - 1000, 60):
        calm, turbulent = emcore.fit(returns[first : first + 1000], model).parameters.covariances.ravel()
        assert calm < turbulent


def labelled(name):
    data = pd.read_csv(Path(FOLDER, "labelled", f"{name}.csv"))
    return data, data.pop("label")


@pytest.mark.parametrize("components", [3, pytest.param([1, 2, 3, 4], marks=pytest.mark.thorough)])
def test_the_published_latent_classes_of_the_general_social_survey(components):
    model = {"type": "categorical", "components": components}
    heights = [emcore.fit(table("gss82.csv"), model, seed=seed).log_likelihood for seed in range(20)]
    assert sum(height == pytest.approx(-2754.545, abs=0.01) for height in heights) >= 19


@pytest.mark.parametrize(
    ("data", "fields"),
    [
        (lambda: labelled("ais")[0], {"components": list(range(1, 10))}),
        (
            lambda: labelled("ais")[0],
            {"components": list(range(1, 10)), "covariance": ["full", "tied", "diag", "spherical"]},
        ),
        (lambda: table("sp500_returns.csv"), {"components": [1, 2, 3, 4], "switching": "markov"}),
    ],
)
def test_the_winner_of_a_selection_is_as_good_as_a_direct_fit(data, fields):
    chosen = emcore.fit(data(), {"type": "gaussian"} | fields)
    assert chosen.bic <= emcore.fit(data(), chosen.model).bic + 1e-6


@pytest.mark.parametrize("name", ["wine", "ais"])
def test_few_rows_of_many_columns_give_one_good_answer(name):
    data, classes = labelled(name)
    fits = [emcore.fit(data, {"type": "gaussian", "components": classes.nunique()}, seed=s) for s in range(6)]
    assert np.ptp([fit.log_likelihood for fit in fits]) < 0.01
    assert adjusted_rand_score(classes, fits[0].predict(data).component) > 0.9


def test_holidays_of_the_dax_are_no_regime():
    model = {"type": "gaussian", "components": [1, 2, 3, 4], "switching": "markov"}
    fit = emcore.fit(table("dax_returns.csv"), model)
    assert fit.model["components"] > 1
    assert fit.parameters.covariances.min() > 0.05 * fit.parameters.covariances.max()


def test_a_short_list_of_sizes_finds_the_four_kinds_of_crab():
    fit = emcore.fit(labelled("crabs")[0], {"type": "gaussian", "components": [3, 4, 5]})
    assert (fit.model["components"], fit.bic) == (4, pytest.approx(2887.15, abs=0.01))
