"""Regressions with a `family` against statsmodels and SciPy. The contract suite has every regime."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.miscmodels.tmodel import TLinearModel

import emcore
from tests.emcore.checks import codes, take
from tests.emcore.derivatives import Surface, flat
from tests.emcore.oracles import Oracle
from tests.emcore.regression_cases import EVERY, LOGIT, ROWS, SOLVERS, model, table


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


# Errors.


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
