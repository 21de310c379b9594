"""Regressions with a `family` against statsmodels and SciPy. The contract suite has every regime."""

from decimal import Decimal, localcontext
from math import prod

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit
from statsmodels.miscmodels.tmodel import TLinearModel

import emcore
from tests.emcore import responses
from tests.emcore.checks import at, codes, take
from tests.emcore.derivatives import Surface, flat
from tests.emcore.oracles import Oracle

ROWS = 400
SOLVERS = ["auto", "gd-em", "do-em", "aa-do-em"]
LOGIT = {"predictors": ["z"]}
EVERY = [
    *((family, False) for family in ("poisson", "negative_binomial", "gamma", "student_t")),
    *((family, zeros) for family in ("poisson", "negative_binomial", "gamma") for zeros in (True, LOGIT)),
]


def model(family, zeros=False, **fields):
    whole = {"type": "regression", "family": family, "target": "y", "predictors": ["x"], "components": 1}
    return whole | {"offset": "o", "zero_inflated": zeros} | fields


def table(family, zeros=False):
    rng = np.random.default_rng(0)
    x, z, o = rng.normal(50, 10, ROWS), rng.normal(-3, 2, ROWS), rng.normal(0, 0.4, ROWS)
    mean = np.exp(0.05 * x - 1 + o)
    y = {
        "poisson": rng.poisson(mean),
        "negative_binomial": rng.poisson(rng.gamma(3, mean / 3)),
        "gamma": rng.gamma(3, mean / 3),
        "student_t": np.log(mean) + rng.standard_t(4, ROWS),
        "gaussian": np.log(mean) + rng.normal(size=ROWS),
    }[family]
    return {"x": x, "z": z, "o": o, "y": y * (rng.random(ROWS) > expit(0.5 * z) * bool(zeros))}


def column(estimates, *keys):
    return [value for key in keys for value in flat(estimates[key]).values()]


# One component.


@pytest.mark.filterwarnings("ignore:Maximum Likelihood optimization")  # its gradient is asked to vanish
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("zeros", [False, True, LOGIT], ids=["plain", "share", "logit"])
def test_counts_equal_statsmodels(family, zeros, solver):
    data = table(family, zeros)
    fit = emcore.fit(data, model(family, zeros), solver=solver, standard_errors=True)
    y, design, poisson = data["y"], sm.add_constant(data["x"]), family == "poisson"
    if zeros:
        kind = sm.ZeroInflatedPoisson if poisson else sm.ZeroInflatedNegativeBinomialP
        peer = kind(y, design, None if zeros is True else sm.add_constant(data["z"]), offset=data["o"])
    else:
        peer = (sm.Poisson if poisson else sm.NegativeBinomial)(y, design, offset=data["o"])
    start = [*[0.0] * peer.k_inflate] if zeros else []
    best = peer.fit([*start, -1, 0.05, *[0.3] * (not poisson)], disp=0, method="bfgs", maxiter=500, gtol=1e-8)
    # The Hessian that statsmodels has for zero inflation lacks its cross terms.
    hessian = sm.tools.numdiff.approx_hess3(best.params, peer.loglike) if zeros else peer.hessian(best.params)
    wanted = best.params, np.sqrt(np.diag(np.linalg.inv(-hessian)))

    values, errors = (column(own, "coefficients") for own in (fit.parameters, fit.standard_errors))
    if zeros is True:
        (share,), (error,) = fit.parameters.zero_probabilities, fit.standard_errors.zero_probabilities
        values, errors = [np.log(share / (1 - share)), *values], [error / (share * (1 - share)), *errors]
    elif zeros:
        values[:0], errors[:0] = (
            column(own, "zero_coefficients") for own in (fit.parameters, fit.standard_errors)
        )
    if not poisson:
        (theta,), (error,) = fit.parameters.dispersions, fit.standard_errors.dispersions
        values, errors = [*values, 1 / theta], [*errors, error / theta**2]
    assert (fit.converged, codes(fit), fit.free_parameters) == (True, [], len(values))
    assert fit.log_likelihood == pytest.approx(best.llf, abs=1e-6)
    assert_allclose([values, errors], wanted, rtol=1e-3)


@pytest.mark.parametrize("solver", SOLVERS)
def test_gamma_equals_statsmodels(solver):
    data = table("gamma")
    fit = emcore.fit(data, model("gamma"), solver=solver, standard_errors=True)
    family, (shape,) = sm.families.Gamma(sm.families.links.Log()), fit.parameters.shapes
    peer = sm.GLM(data["y"], sm.add_constant(data["x"]), family, offset=data["o"]).fit(
        method="newton", scale=1 / shape
    )
    assert_allclose(column(fit.parameters, "coefficients"), peer.params, rtol=1e-6)
    assert_allclose(column(fit.standard_errors, "coefficients"), peer.bse, rtol=1e-4)
    assert fit.log_likelihood == pytest.approx(peer.llf)
    best = optimize.minimize_scalar(lambda a: -family.loglike(data["y"], peer.mu, scale=1 / a), bounds=(1, 9))
    assert shape == pytest.approx(best.x, rel=1e-4)


def test_zero_inflated_gamma_is_a_logit_beside_a_gamma():
    data = table("gamma", LOGIT)
    fit = emcore.fit(data, model("gamma", LOGIT), standard_errors=True)
    logit = sm.Logit(data["y"] == 0, sm.add_constant(data["z"])).fit(disp=0)
    positive = emcore.fit(take(data, data["y"] > 0), model("gamma"))
    assert fit.log_likelihood == pytest.approx(logit.llf + positive.log_likelihood)
    assert_allclose(column(fit.parameters, "zero_coefficients"), logit.params, rtol=1e-5)
    assert_allclose(column(fit.standard_errors, "zero_coefficients"), logit.bse, rtol=1e-4)


def test_student_t_equals_statsmodels():
    data = table("student_t")
    fit = emcore.fit(data, model("student_t"), standard_errors=True, tolerance=1e-9)
    peer = TLinearModel(data["y"] - data["o"], sm.add_constant(data["x"]))
    peer = peer.fit([-1, 0.05, 4, 1], method="newton", disp=0)
    assert fit.log_likelihood == pytest.approx(peer.llf)
    assert_allclose(column(fit.parameters, "coefficients", "degrees_of_freedom"), peer.params[:3], rtol=1e-3)
    assert_allclose(
        column(fit.standard_errors, "coefficients", "degrees_of_freedom"), peer.bse[:3], rtol=2e-3
    )


def test_a_gaussian_offset_comes_off_the_target():
    data = table("gaussian")
    fit, peer = (
        emcore.fit(data, model("gaussian")),
        sm.OLS(data["y"] - data["o"], sm.add_constant(data["x"])).fit(),
    )
    assert fit.log_likelihood == pytest.approx(peer.llf)
    inputs = {name: data[name] for name in "xo"}
    assert_allclose(fit.predict(inputs).expected["y"], peer.fittedvalues + data["o"])
    assert_allclose(fit.forecast(3, data=inputs).mean["y"], (peer.fittedvalues + data["o"])[:3])


def test_ratios_are_among_the_estimates():
    fit = emcore.fit(table("poisson", LOGIT), model("poisson", LOGIT), standard_errors=True)
    rows = {row.label: (*row.values, *row.standard_errors) for row in fit.estimates().rows}
    for ratio, coefficient in (("rate ratio y ~ x", "y ~ x"), ("odds ratio of a zero: z", "zero logit: z")):
        value, error = rows[coefficient]
        assert rows[ratio] == pytest.approx((np.exp(value), error * np.exp(value)))
    assert not any("ratio" in label and "intercept" in label for label in rows)


@pytest.mark.parametrize("solver", ["auto", "do-em"])
@pytest.mark.parametrize("family", ["gaussian", "student_t", "poisson", "negative_binomial"])
def test_coefficients_that_are_all_fixed_are_an_offset(family, solver):
    data, fixed = table(family), {"coefficients": [{"y": {"intercept": -1.0, "x": 0.05}}]}
    fit = emcore.fit(data, model(family), fixed=fixed, solver=solver)
    moved = data | {"o": data["o"] - 1 + 0.05 * data["x"]}
    bare = emcore.fit(moved, model(family, predictors=[], intercept=False), solver=solver)
    assert (fit.converged, fit.free_parameters) == (True, bare.free_parameters)
    assert fit.log_likelihood == pytest.approx(bare.log_likelihood, abs=1e-3)


# Several components.


@pytest.mark.parametrize(("family", "zeros"), [own for own in EVERY if own[1]], ids=str)
def test_a_chain_with_structural_zeros_is_at_a_maximum(family, zeros):
    data = table(family, zeros)
    data["y"] = data["y"] + (data["y"] > 0) * (np.arange(ROWS) // 40 % 2) * np.rint(
        12 * np.exp(data["o"]) * 4
    )
    data["y"][::17] = np.nan
    spec = model(family, zeros, components=2, switching={"type": "markov", "initial": "stationary"})
    fit = emcore.fit(data, spec, starts=2)
    oracle = Oracle(fit.model, data)
    assert fit.log_likelihood == pytest.approx(oracle.log_likelihood(fit.parameters), rel=1e-6)
    held = ["dispersions"] * ("poisson_limit" in codes(fit))
    assert Surface(oracle, fit.parameters, held).gain_within_reach() < 1e-3


@pytest.mark.parametrize("family", ["gaussian", "student_t", "gamma"])
def test_without_terms_only_the_spread_switches(family):
    rng, wide = np.random.default_rng(0), np.arange(ROWS) // 50 % 2
    y = rng.gamma(20 - 18 * wide) / (20 - 18 * wide) if family == "gamma" else rng.normal(0, 1 + 3 * wide)
    spec = model(family, predictors=[], intercept=False, offset=None, components=2, switching="markov")
    fit = emcore.fit({"y": y}, spec, starts=2)
    seen = fit.predict({"y": y})
    assert (fit.converged, fit.free_parameters) == (True, 5 + 2 * (family == "student_t"))
    assert fit.parameters.coefficients == [{"y": {}}] * 2
    assert (seen.component == wide).mean() > 0.9
    assert_allclose(fit.forecast(3).mean["y"], float(family == "gamma"))
    assert_allclose(seen.expected["y"], float(family == "gamma"))
    if family == "gaussian":
        known = emcore.fit({"y": y}, spec | {"components": 1})
        assert known.log_likelihood == pytest.approx(stats.norm.logpdf(y, 0, np.sqrt(np.mean(y**2))).sum())


# Limits.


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


# Forecasts and samples.


@pytest.mark.parametrize(("family", "zeros"), EVERY, ids=str)
def test_forecasts_and_samples_follow_the_law(family, zeros):
    data = table(family, zeros)
    fit, future = emcore.fit(data, model(family, zeros)), take(data, slice(6))
    oracle, ahead = Oracle(fit.model, future), fit.forecast(6, level=0.5, data=future)
    (kind, arguments), share = (
        responses.law(oracle, fit.parameters),
        responses.zero_probabilities(oracle, fit.parameters),
    )
    levels = (np.array([[0.25], [0.75]]) - share) / (1 - share)
    assert_allclose(ahead.mean["y"], responses.means(oracle, fit.parameters)[0, :, 0])
    assert_allclose(
        [ahead.lower["y"], ahead.upper["y"]], np.where(levels > 0, kind.ppf(levels, *arguments), 0), atol=1e-9
    )
    drawn = fit.sample(4000, data=take(data, np.zeros(4000, int)))["y"]
    assert (drawn.dtype.kind == "i") == (family in ("poisson", "negative_binomial"))
    assert drawn.min() >= 0 or family == "student_t"
    for value in np.quantile(drawn, [0.05, 0.5, 0.9], method="lower"):
        wanted = (share + (1 - share) * kind.cdf(value, *arguments))[0, 0]
        assert (drawn <= value).mean() == pytest.approx(wanted, abs=0.03)


def test_lagged_counts_feed_the_mean_and_the_zeros():
    spec = model(
        "poisson", {"predictors": ["y[-1]"]}, predictors=[], offset=None, lags={"y": 1}, switching="iid"
    )
    known = {
        "weights": [1],
        "coefficients": [{"y": {"intercept": 1.2, "y[-1]": -0.2}}],
        "zero_coefficients": [{"intercept": 0.5, "y[-1]": -0.8}],
    }
    fit, counts = at(known, {"y": [0, 2, 5, 0, 1, 0, 3, 4]}, model=spec), np.arange(30)
    zeros = expit(0.5 - 0.8 * counts)[:, None]
    steps = zeros * (counts == 0) + (1 - zeros) * stats.poisson.pmf(
        counts, np.exp(1.2 - 0.2 * counts)[:, None]
    )
    wanted = [np.linalg.matrix_power(steps, ahead)[4] @ counts for ahead in range(1, 5)]
    assert_allclose(fit.forecast(4).mean["y"], wanted, atol=0.03)


def test_counts_that_run_away_have_no_forecast():
    spec = model("poisson", predictors=[], offset=None, lags={"y": 1}, switching="iid")
    fit = at(
        {"weights": [1], "coefficients": [{"y": {"intercept": 1.0, "y[-1]": 0.5}}]},
        {"y": [0, 2, 5, 9]},
        model=spec,
    )
    ahead = fit.forecast(8)
    assert np.isfinite(ahead.upper["y"][0])
    assert np.isnan([ahead.mean["y"][-1], ahead.upper["y"][-1]]).all()
    assert not (fit.sample(20, state="end")["y"] < 0).any()


def test_lagged_student_noise_has_exact_means_and_heavy_tails():
    spec = model("student_t", predictors=[], offset=None, lags={"y": 1}, switching="iid")
    line = [{"y": {"intercept": 0.0, "y[-1]": 0.9}}]
    known = {"weights": [1], "coefficients": line, "scales": [[[1.0]]], "degrees_of_freedom": [2.5]}
    ahead = at(known, {"y": [0.3, 2.1, -1.4, 0.7, 5.0]}, model=spec).forecast(2, level=0.8)
    noise = stats.t.rvs(2.5, size=(2, 200_000), random_state=0)
    assert_allclose(ahead.mean["y"], [4.5, 4.05])
    assert ahead.upper["y"][0] == pytest.approx(4.5 + stats.t.ppf(0.9, 2.5))
    assert ahead.upper["y"][1] == pytest.approx(4.05 + np.quantile(0.9 * noise[0] + noise[1], 0.9), abs=0.15)


@pytest.mark.parametrize(
    ("fields", "cell", "words"),
    [
        ({"family": "poisson"}, 2.5, "'y', row 7: .* not 2.5. The family 'gamma'"),
        ({"family": "negative_binomial"}, -1, "row 7: .* not -1. .*'gaussian'"),
        ({"family": "gamma"}, 0, r"row \d+: .* not 0. With `zero_inflated`"),
        ({"family": "gamma", "zero_inflated": True}, -2, "row 7: .* not -2. .*'gaussian'"),
        ({"family": "gaussian", "zero_inflated": True}, 1, "takes no `zero_inflated`. It is for 'poisson'"),
        ({"family": "poisson", "trials": 3}, 1, "takes no `trials`. It is for 'binomial'"),
        ({"zero_inflated": {"predictors": ["zz"]}}, 1, "no column 'zz'"),
        ({"zero_inflated": {"predictors": ["y"]}}, 1, "cannot predict itself"),
        ({"zero_inflated": ["z"]}, 1, "Expected true, false or"),
    ],
)
def test_wrong_input(fields, cell, words):
    data = table("poisson")
    data["y"] = np.where(np.arange(ROWS) == 7, cell, data["y"])
    with pytest.raises(emcore.InputError, match=words):
        emcore.fit(data, model("poisson") | fields)
