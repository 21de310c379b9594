"""Regressions whose estimates run to a limit, and counts of any size."""

from decimal import Decimal, localcontext
from math import prod

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

import emcore
from tests.emcore.checks import at, codes, take
from tests.emcore.derivatives import flat
from tests.emcore.regression_cases import ROWS, SOLVERS, model, table


def assert_ends_well(fit, *warnings):
    assert fit.converged
    assert set(codes(fit)) - {"no_standard_error"} == set(warnings)
    assert np.isfinite(list(flat(fit.parameters).values())).all()


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("family", "zeros", "warning"),
    [
        ("negative_binomial", False, "poisson_limit"),
        *(("poisson", own, "no_excess_zeros") for own in (True, {"predictors": ["side"]})),
    ],
    ids=["dispersion", "share", "logit"],
)
def test_narrow_counts_end_as_poisson(family, zeros, warning, solver):
    data = table("poisson")
    data |= {"y": np.random.default_rng(1).binomial(6, expit(0.03 * data["x"] - 2)), "side": data["z"] > -3}
    fit = emcore.fit(data, model(family, zeros, offset=None), solver=solver)
    assert_ends_well(fit, warning)
    assert fit.log_likelihood == pytest.approx(
        sm.Poisson(data["y"], sm.add_constant(data["x"])).fit(disp=0).llf, abs=1e-3
    )


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_a_rare_level_with_only_zeros_is_separated(family, solver):
    data = table(family)
    data["rare"] = np.arange(ROWS) < 3
    data["y"][:3] = 0
    fit = emcore.fit(data, model(family, predictors=["x", "rare"]), solver=solver)
    assert_ends_well(fit, "separation")
    rest = emcore.fit(take(data, slice(3, None)), model(family))
    assert fit.log_likelihood == pytest.approx(rest.log_likelihood, abs=1e-3)


def test_a_component_of_only_zeros_is_zero_inflation():
    data = table("poisson")
    data["y"] = (data["y"] + 2) * (np.arange(ROWS) % 3 > 0)
    fit = emcore.fit(data, model("poisson", components=2))
    assert_ends_well(fit, "separation")
    assert fit.log_likelihood > emcore.fit(data, model("poisson", True)).log_likelihood - 1e-3


def test_a_gamma_component_does_not_sit_on_one_rounded_value():
    y = np.ceil(np.random.default_rng(0).gamma(0.6, 6, 200))
    fit = emcore.fit({"y": y}, model("gamma", predictors=[], offset=None, components=[1, 2]), starts=4)
    assert fit.parameters.shapes.max() < 1000


def log_gamma(x):
    """Of a Decimal, by Stirling's series at x + 30."""
    z = x + 30
    series = (z - Decimal("0.5")) * z.ln() - z + 1 / (12 * z) - 1 / (360 * z**3) + 1 / (1260 * z**5)
    return series + Decimal(np.log(2 * np.pi) / 2) - prod(x + j for j in range(30)).ln()


@pytest.mark.parametrize("size", [3, 1e3, 1e7, 1e14])
@pytest.mark.parametrize("theta", [None, 0.01, 5, 1e6, 1e11])
def test_counts_of_any_size_keep_their_digits(size, theta):
    y = np.rint(
        np.abs(size + np.random.default_rng(0).normal(size=6) * np.sqrt(size + size**2 / (theta or np.inf)))
    )
    y = np.minimum(y, 2.0**52)
    known = {"weights": [1], "coefficients": [{"y": {"intercept": np.log(size)}}]}
    spec = model("negative_binomial" if theta else "poisson", predictors=[], offset=None)
    theta = theta and min(theta, 1e6 * y.max())  # the Poisson limit
    fit = at(known | ({"dispersions": [theta]} if theta else {}), {"y": y}, model=spec)
    with localcontext(prec=50):
        mean, total = Decimal(np.log(size)).exp(), 0
        for count in map(Decimal, y):
            total += count * mean.ln() - log_gamma(count + 1) - (0 if theta else mean)
            if theta:
                own = Decimal(theta)
                total += (
                    log_gamma(count + own)
                    - log_gamma(own)
                    + own * own.ln()
                    - (count + own) * (mean + own).ln()
                )
    assert fit.log_likelihood == pytest.approx(float(total), abs=1e-6)
