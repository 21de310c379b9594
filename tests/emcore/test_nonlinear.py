"""The nonlinear family, against SciPy's optimisers and the linear family."""

import numpy as np
import pytest
from scipy import optimize, stats

import emcore
from benchmarks.nonlinear_systems import SYSTEMS, modes_of
from emcore import InputError

EXPONENTIAL = SYSTEMS["exponential AR, input"]


def model(formula, parameters, components=1, **more):
    names = parameters.split() if isinstance(parameters, str) else parameters
    own = {"type": "nonlinear", "target": "y", "formula": formula, "parameters": names}
    return own | {"components": components} | more


def curves(function, modes, span, noise, rows=400):
    rng = np.random.default_rng(0)
    x, chosen = rng.uniform(*span, rows), rng.integers(len(modes), size=rows)
    return {"x": x, "y": function(x, *np.array(modes)[chosen].T) + noise * rng.normal(size=rows)}


def decay(x, a, b):
    return a * np.exp(-b * x)


DECAYS, TWO_DECAYS = curves(decay, [(5, 0.8), (8, 0.2)], (0, 6), 0.2), model("a*exp(-b*x)", "a b", 2)


@pytest.mark.parametrize(
    ("name", "switching"),
    [
        pytest.param(name, switching, marks=[pytest.mark.thorough] * ((i + j) % 2))
        for i, name in enumerate(SYSTEMS)
        for j, switching in enumerate(["markov", "iid"])
    ],
)
def test_switching_systems_are_recovered_from_bare_names(name, switching):
    system = SYSTEMS[name]
    data = system.simulate(100, switching)
    fit = emcore.fit(data, system.model(switching))
    from_truth = emcore.fit(data, system.model(switching), init=system.truth(switching))
    assert fit.converged and fit.log_likelihood > from_truth.log_likelihood - 0.01
    assert system.recovered(data, modes_of(fit))


CURVES = {
    "a*x**b": (lambda x, a, b: a * x**b, (2e-6, 2.5), (100, 5000), 20),
    "a*exp(-b/x)": (lambda x, a, b: a * np.exp(-b / x), (1e9, 6000), (280, 350), 0.3),
    "a*log(x - b)": (lambda x, a, b: a * np.log(x - b), (2, 0.95), (1, 10), 0.1),
    "a/(1 + exp(b*(c - x)))": (
        lambda x, a, b, c: a / (1 + np.exp(b * (c - x))),
        (90, 0.3, 2000),
        (1970, 2025),
        2,
    ),
    "a*x**b/(c**b + x**b)": (lambda x, a, b, c: a / ((c / x) ** b + 1), (1, 3, 2e-6), (0, 1e-5), 0.02),
    "a*sin(b*x + c)": (lambda x, a, b, c: a * np.sin(b * x + c), (1, 6, 0.5), (0, 10), 0.1),
    "a + b*max(0, x - c)": (lambda x, a, b, c: a + b * np.maximum(0, x - c), (1, 2, 3), (0, 10), 0.2),
}


@pytest.mark.parametrize("formula", CURVES)
def test_one_component_reaches_what_scipy_reaches_from_the_truth(formula):
    function, truth, span, noise = CURVES[formula]
    data = curves(function, [truth], span, noise)
    best = optimize.curve_fit(function, data["x"], data["y"], truth)[0]
    residuals = data["y"] - function(data["x"], *best)
    fit = emcore.fit(data, model(formula, list("abc"[: len(truth)])))
    assert fit.log_likelihood == pytest.approx(
        stats.norm.logpdf(residuals, 0, np.sqrt(np.mean(residuals**2))).sum(), abs=2e-3
    )


def test_the_optimum_and_standard_errors_are_those_of_the_likelihood():
    from statsmodels.tools.numdiff import approx_hess3

    def loss(vector):
        first = vector[0] * stats.norm.pdf(DECAYS["y"], decay(DECAYS["x"], *vector[1:3]), vector[5] ** 0.5)
        second = (1 - vector[0]) * stats.norm.pdf(
            DECAYS["y"], decay(DECAYS["x"], *vector[3:5]), vector[6] ** 0.5
        )
        return -np.log(first + second).sum()

    def flat(own):
        lines = [value for line in own["coefficients"] for value in line["y"].values()]
        return np.array([own["weights"][0], *lines, *np.ravel(own["covariances"])])

    fit = emcore.fit(DECAYS, TWO_DECAYS, standard_errors=True, tolerance=1e-7)
    point = flat(fit.parameters)
    assert fit.model["target"] == ["y"] and fit.free_parameters == 7
    assert fit.log_likelihood == pytest.approx(-loss(point), abs=1e-8)
    assert optimize.minimize(loss, point, method="Nelder-Mead").fun > loss(point) - 1e-6
    errors = np.sqrt(np.diag(np.linalg.inv(approx_hess3(point, loss))))
    np.testing.assert_allclose(flat(fit.standard_errors), errors, rtol=2e-3)


def test_an_unidentified_scale_has_no_standard_error():
    system = SYSTEMS["Hammerstein, free scale"]
    fit = emcore.fit(system.simulate(0, "markov"), system.model("markov"), standard_errors=True)
    for line in fit.standard_errors["coefficients"]:
        assert [name for name, error in line["y"].items() if error is None] == ["b1", "b2", "g1", "g2"]


@pytest.mark.parametrize("inner_steps", ["auto", 1])
@pytest.mark.parametrize("solver", ["gd-em", "do-em", "aa-do-em"])
def test_every_solver_climbs_to_the_same_optimum(solver, inner_steps):
    data, spec = EXPONENTIAL.simulate(0, "markov", 600), EXPONENTIAL.model("markov")
    lines = [{"y": {"a": a, "b": a, "c": 2, "d": 0.3}} for a in (0.2, -0.2)]
    init = EXPONENTIAL.truth("markov") | {"coefficients": lines, "covariances": [[[1]], [[1]]]}
    exact = emcore.fit(data, spec, init=init, solver="em")
    fit = emcore.fit(data, spec, init=init, solver=solver, inner_steps=inner_steps)
    assert fit.solver == solver and fit.converged and (np.diff(fit.trace) >= 0).all()
    assert fit.log_likelihood == pytest.approx(exact.log_likelihood, abs=0.01)
    assert inner_steps == "auto" or fit.iterations > exact.iterations


@pytest.mark.parametrize("covariance", ["full", "tied"])
def test_a_linear_formula_equals_the_regression_with_gaps_and_series(covariance):
    data = EXPONENTIAL.simulate(1, "markov", 500) | {"id": np.arange(500) // 200}
    data["y"][::37], data["u"][::53] = np.nan, np.nan
    common = {"components": 2, "switching": {"type": "markov", "predictors": ["u"]}, "covariance": covariance}
    linear = {"type": "regression", "target": "y", "lags": {"y": 1, "u": 1}} | common
    fits = [
        emcore.fit(data, spec, sequence="id", tolerance=1e-8)
        for spec in (linear, model("c + a*y[-1] + b*u[-1]", "a b c", **common))
    ]
    assert fits[0].log_likelihood == pytest.approx(fits[1].log_likelihood, abs=1e-5)
    for key in ("expected", "imputed"):
        np.testing.assert_allclose(*(fit.predict(data)[key]["y"] for fit in fits), atol=1e-3)
    np.testing.assert_allclose(*(np.sort(fit.component_means(data), axis=1) for fit in fits), atol=1e-3)
    np.testing.assert_allclose(*(fit.forecast(4, series=2, data=data).upper["y"] for fit in fits), atol=1e-3)


def test_units_do_not_matter():
    data, spec = EXPONENTIAL.simulate(0, "markov", 500), EXPONENTIAL.model("markov")
    plain = emcore.fit(data, spec)
    for y_unit, u_unit in (1e9, 1e-7), (1e-30, 1e40):
        scaled = emcore.fit({"y": data["y"] * y_unit, "u": data["u"] * u_unit}, spec)
        assert scaled.log_likelihood + 498 * np.log(y_unit) == pytest.approx(plain.log_likelihood, abs=0.01)
        units = [1, 1, y_unit**-2, y_unit / u_unit]
        np.testing.assert_allclose(np.divide(modes_of(scaled), units), modes_of(plain), atol=5e-3)


def test_a_first_guess_chooses_among_equal_optima():
    for sign in (1, -1):
        fit = emcore.fit(DECAYS, model("a*exp(-b**2*x)", {"a": 3, "b": sign * 0.5}))
        assert np.sign(modes_of(fit)[0][1]) == sign


@pytest.mark.parametrize(
    ("rows", "threads"), [(9000, [1]), pytest.param(60_000, [1, 3], marks=pytest.mark.thorough)]
)
def test_the_search_on_a_subsample_stays_in_the_domain_of_all_rows_whatever_the_threads(rows, threads):
    data = curves(lambda x, a, b: a * np.log(x - b), [(2, 1.5), (-1, 0)], (2, 10), 0.1, rows=rows)
    data["x"][77] = 1.2
    one, *others = (emcore.fit(data, model("a*log(x - b)", "a b", 2), threads=count) for count in threads)
    assert all(own.to_dict() == one.to_dict() for own in others)
    assert one.converged and 1.1 < max(b for _, b in modes_of(one)) < 1.2


def test_an_optimum_on_the_edge_of_the_domain_is_reached():
    data = curves(lambda x, a, b: a * np.sqrt(x - b), [(2, 1.5)], (2, 10), 0.1)
    data["x"][0], data["y"][0] = 1.0, 0.0
    roots = np.sqrt(data["x"] - 1)
    fit = emcore.fit(data, model("a*sqrt(x - b)", "a b"))
    best = (data["y"] - roots * (roots @ data["y"]) / (roots @ roots)) ** 2
    assert fit.converged and fit.log_likelihood > -200 * (np.log(2 * np.pi * best.mean()) + 1) - 0.01


def test_rows_that_do_not_count_may_lie_outside_the_domain():
    spec, data = model("a*log(x) + b", "a b"), {name: own.copy() for name, own in DECAYS.items()}
    data["x"][:3], data["y"][1] = [np.nan, -1, -1], np.nan
    fit = emcore.fit(data | {"n": np.arange(400) != 2}, spec, weights="n")
    np.testing.assert_allclose(modes_of(fit)[0], np.polyfit(np.log(data["x"][3:]), data["y"][3:], 1))


@pytest.mark.parametrize(
    ("spec", "pointer", "words"),
    [
        (model("a*exp(-rate*x)", "a"), "/model/formula", "'rate' is neither"),
        (model("a*y", "a"), "/model/formula", "itself"),
        (model("a*log(x - 1)", "a"), "/model/formula", f"row {(DECAYS['x'] < 1).argmax()}"),
        (model("a*x", "a x"), "/model/parameters", "both"),
        (model("a*y[-1]", "a"), "/model/switching", "must state"),
        (model("a*x", "a", target=["y", "x"]), "/model/target", "one column"),
        (model("a*x", "a", target="z"), "/model/target", "no column"),
    ],
)
def test_a_wrong_spec_is_found_before_fitting(spec, pointer, words):
    with pytest.raises(InputError) as caught:
        emcore.fit(DECAYS, spec, on_iteration=pytest.fail)
    assert caught.value.pointer == pointer and words in str(caught.value)


def test_an_init_or_a_new_row_outside_the_domain_is_named():
    spec = model("a*log(x + b)", "a b")
    init = {"weights": [1], "coefficients": [{"y": {"a": 1, "b": -3}}], "covariances": [[[1]]]}
    with pytest.raises(InputError, match="no finite value in row") as caught:
        emcore.fit(DECAYS, spec, init=init)
    assert caught.value.pointer == "/init/coefficients"
    with pytest.raises(InputError, match="Row 2 "):
        emcore.fit(DECAYS, spec).predict({"x": [1, None, -1e30]})
