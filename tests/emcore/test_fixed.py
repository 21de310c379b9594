"""`fixed`: against the oracle's likelihood along the free parameters, and a numerical optimiser on it."""

import itertools

import numpy as np
import pytest
from scipy import stats

import emcore
from tests.emcore.checks import assert_never_falls, codes, through_json
from tests.emcore.derivatives import Surface, flat
from tests.emcore.patterns import FreeSurface, last_entries, only
from tests.emcore.simulate import FAMILIES, REGIMES, case, markov_path

NORMALS = {"type": "gaussian", "components": 3}
CHAIN = NORMALS | {"switching": "markov"}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_constrained_maximum(fit, oracle, fixed):
    fixed = {path: value for path, value in flat(fixed).items() if value is not None}
    surface = FreeSurface(oracle, fit.parameters, fixed)
    assert fit.converged
    assert_never_falls(fit)
    assert {path: flat(fit.parameters)[path] for path in fixed} == fixed
    assert fit.free_parameters == len(surface.lines)
    assert fit.log_likelihood == pytest.approx(oracle.log_likelihood(fit.parameters), rel=1e-10)
    assert surface.gain_within_reach() < 1e-4
    return surface


@pytest.mark.parametrize("family", FAMILIES)
def test_each_block_of_each_family(family):
    """A family that `holds` a block wrongly fails here."""
    own = case(family, "iid", gaps=True, rows=300)
    for block, paths in last_entries(own.truth).items():
        if block in (("weights",), ("loadings",)):
            continue
        fixed = only(own.truth, paths)
        fit = emcore.fit(own.data, **own.spec, fixed=fixed, init=own.truth, tolerance=1e-5)
        assert_constrained_maximum(fit, own.oracle(), fixed)


@pytest.mark.parametrize("regime", REGIMES)
def test_each_block_of_each_regime(regime):
    own = case("poisson", regime, rows=300)
    for block, paths in last_entries(own.truth).items():
        if block != ("rates",) and (block, regime) != (("initial",), "stationary"):
            fit = emcore.fit(own.data, **own.spec, fixed=only(own.truth, paths), tolerance=1e-5, starts=2)
            assert_constrained_maximum(fit, own.oracle(), only(own.truth, paths))


@pytest.mark.parametrize(
    ("family", "regime", "fixed", "solver"),
    [
        ("gaussian", "iid", {"means": [[0.6, None], [None, -2.5]]}, "auto"),
        ("gaussian-tied", "iid", {"means": [[0.6, None], None]}, "auto"),
        ("student_t", "iid", {"means": [[None, 1.6], [4.6, -3]], "degrees_of_freedom": [6, None]}, "auto"),
        ("gamma", "iid", {"means": [[1.3, None], [None, None]], "shapes": [[None, 6], [9, None]]}, "auto"),
        ("regression", "gated", {"gating": [{}, {"intercept": 0.3}]}, "auto"),
        ("regression", "iid", {"coefficients": [{"y": {"intercept": -0.8}}, {"y": {"x": -1.1}}]}, "do-em"),
        ("shared-slope", "iid", {"coefficients": [{"y": {"intercept": -0.8}}, {}]}, "gd-em"),
        ("targets-full", "iid", {"coefficients": [{"w": {"x": 0.2}}, {"y": {"intercept": 2.7}}]}, "auto"),
        ("logistic", "iid", {"coefficients": [{"y": {"intercept": -1.0}}, {}]}, "auto"),
        ("nonlinear", "iid", {"coefficients": [{"y": {"c": -1.3}}, {"y": {"e": -0.45}}]}, "auto"),
    ],
)
def test_no_optimiser_does_better(family, regime, fixed, solver):
    """These values are off the truth, so the free parameters must make up for them."""
    own = case(family, regime, rows=300)
    fit = emcore.fit(own.data, **own.spec, fixed=fixed, solver=solver, starts=2, tolerance=1e-6)
    surface = assert_constrained_maximum(fit, own.oracle(), fixed)
    assert surface.maximum() == pytest.approx(fit.log_likelihood, abs=1e-3)
    assert codes(fit) == []


def test_a_fixed_intercept_of_0_is_a_model_without_one(rng):
    x = rng.uniform(1990, 2020, 200)
    data = {"x": x, "y": np.where(np.arange(200) % 2, 2.0, 2.1) * x + rng.normal(size=200)}
    model = {"type": "regression", "target": "y", "components": 2}
    held = emcore.fit(
        data, model, fixed={"coefficients": [{"y": {"intercept": 0}}] * 2}, standard_errors=True
    )
    plain = emcore.fit(data, model | {"intercept": False}, standard_errors=True)
    assert held.bic == pytest.approx(plain.bic, abs=1e-3)
    errors = flat(held.standard_errors)
    assert {path: errors.pop(path) for path in flat(plain.standard_errors)} == pytest.approx(
        flat(plain.standard_errors), rel=1e-3
    )
    assert list(errors.values()) == [0, 0]


def test_standard_errors_are_those_of_the_free_parameters():
    own = case("student_t", "markov", rows=300)
    fixed = {"degrees_of_freedom": [3, 4], "initial": [0.5, None]}
    fit = emcore.fit(own.data, **own.spec, fixed=fixed, init=own.truth, standard_errors=True, tolerance=1e-8)
    wanted = Surface(own.oracle(), fit.parameters, held=fixed).standard_errors()
    assert flat(fit.standard_errors) == pytest.approx(wanted, rel=2e-3, abs=0)


def three_groups(rng, rows=300):
    """Their means are 0, 10 and 20, their weights 0.5, 0.3 and 0.2, and their variances 1, 4 and 0.25."""
    z = np.searchsorted([0.5, 0.8], np.arange(rows) / rows, "right")
    return 10.0 * z + np.array([1, 2, 0.5])[z] * rng.normal(size=rows)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_search_puts_each_cluster_in_the_slot_that_suits_it(rng, order):
    y, order = three_groups(rng), list(order)
    for name, values in (("weights", [0.5, 0.3, 0.2]), ("covariances", [[[1]], [[4]], [[0.25]]])):
        fit = emcore.fit(y, NORMALS, fixed={name: np.array(values)[order]})
        assert fit.parameters.means.ravel() == pytest.approx(10 * np.array(order), abs=0.7)


def test_components_that_nothing_tells_apart_are_still_sorted(rng):
    fit = emcore.fit(three_groups(rng), NORMALS, fixed={"means": [None, [20], None]})
    assert fit.parameters.means.ravel() == pytest.approx([0, 20, 10], abs=0.7)


def test_a_left_to_right_chain_needs_no_init(rng):
    levels = np.array([4.0, 0.0, 8.0, 0.5])
    y = levels.repeat([60, 30, 80, 50]) + 0.7 * rng.normal(size=220)
    steps = np.where(np.eye(4) + np.eye(4, k=1), np.nan, 0)
    fit = emcore.fit(
        y, CHAIN | {"components": 4}, fixed={"transition": steps, "initial": [1, None, None, None]}
    )
    assert fit.parameters.means.ravel() == pytest.approx(levels, abs=0.4)
    assert fit.free_parameters == 3 + 8
    assert fit.parameters.transition[3].tolist() == [0, 0, 0, 1]


def test_a_selection_fixes_the_first_components(rng):
    model = NORMALS | {"components": [1, 2, 3, 4], "covariance": ["full", "tied"]}
    fit = emcore.fit(three_groups(rng), model, fixed={"means": [[20], [0]]})
    assert fit.parameters.means.ravel() == pytest.approx([20, 0, 10], abs=0.7)
    assert [own["free_parameters"] for own in fit.candidates] == [None, None, 3, 2, 6, 4, 9, 6]


def test_with_everything_fixed_the_fit_only_scores(rng):
    y = three_groups(rng)
    fixed = {"weights": [0.5, 0.3, 0.2], "means": [[0], [10], [20]], "covariances": [[[1]], [[4]], [[0.25]]]}
    fit = emcore.fit(y, NORMALS, fixed=fixed, standard_errors=True)
    wanted = np.log(stats.norm.pdf(y[:, None], [0, 10, 20], [1, 2, 0.5]) @ fixed["weights"]).sum()
    assert (dict(fit.parameters), fit.free_parameters, codes(fit)) == (fixed, 0, [])
    assert fit.log_likelihood == pytest.approx(wanted, rel=1e-12)
    assert set(flat(fit.standard_errors).values()) == {0}


def test_a_rate_of_0_gives_a_component_of_zeros(rng):
    y = rng.poisson(3, 500) * (rng.random(500) < 0.7)
    fit = emcore.fit(y, {"type": "poisson", "components": 2}, fixed={"rates": [[0], [None]]})
    (zero, rate), (extra, _) = fit.parameters.rates.ravel(), fit.parameters.weights
    assert zero == 0
    assert extra + (1 - extra) * np.exp(-rate) == pytest.approx(np.mean(y == 0), abs=1e-3)
    stored = emcore.Fit.from_dict(through_json(fit.to_dict()))
    assert stored.predict(y).log_likelihood.sum() == pytest.approx(fit.log_likelihood)


def test_labels_and_fixed_entries_together_resume_to_the_same_result(rng):
    z = markov_path(rng, 300, 3, 0.9)
    data = {
        "y": np.array([6.0, 0, 3])[z] + rng.normal(size=300),
        "z": np.where((z == 0) & (rng.random(300) < 0.1), "a", None),
    }
    spec = {
        "labels": "z",
        "fixed": {"means": [None, None, [3]]},
        "init": {"covariances": [[[1]]] * 3},
        "starts": 3,
    }
    saved = []
    fit = emcore.fit(data, CHAIN, **spec, on_iteration=lambda progress: saved.append(progress.checkpoint()))
    assert fit.parameters.means.ravel() == pytest.approx([6, 0, 3], abs=0.4)
    for checkpoint in (saved[len(saved) // 2], saved[-1]):
        assert emcore.fit(data, CHAIN, **spec, resume=checkpoint).to_dict() == fit.to_dict()
    with pytest.raises(emcore.InputError, match="other data or options"):
        emcore.fit(data | {"z": data["z"][::-1]}, CHAIN, **spec, resume=saved[0])


def test_a_label_that_the_chain_cannot_reach():
    data = {"y": np.sin(np.arange(20)), "z": [None] * 5 + ["b"] + [None] * 5 + ["a"] + [None] * 8}
    with pytest.raises(emcore.InputError, match="row 11 cannot be reached"):
        emcore.fit(data, CHAIN | {"components": 2}, labels="z", fixed={"transition": [None, [0, 1]]})


@pytest.mark.parametrize(
    ("family", "regime", "fixed", "pointer", "words"),
    [
        ("gaussian", "iid", {"mean": [None, None]}, "/mean", "Did you mean 'means'"),
        ("gaussian", "iid", {"means": [[0, 0]]}, "/means", "list of 2"),
        ("gaussian", "iid", {"means": [[0, "1"], None]}, "/means/0/1", "finite number"),
        ("gaussian", "iid", {"weights": [0.3, 0.3]}, "/weights", "sum to 1"),
        ("gaussian", "iid", {"weights": [1.2, None]}, "/weights", "sum to 1"),
        (
            "gaussian",
            "iid",
            {"covariances": [[[1, None], None], None]},
            "/covariances",
            "part of a covariance",
        ),
        ("gaussian", "iid", {"covariances": [[[1, 2], [2, 1]], None]}, "/covariances", "positive definite"),
        ("gaussian-diag", "iid", {"covariances": [[[1, 2], None], None]}, "/covariances/0/0/1", "a 0 here"),
        ("gaussian-diag", "iid", {"variances": [[-1, None], None]}, "/variances", "above 0"),
        ("gaussian-spherical", "iid", {"variances": [[1, 2], None]}, "/variances", "must agree"),
        ("student_t", "iid", {"degrees_of_freedom": [0.1, None]}, "/degrees_of_freedom", "make it 0.5"),
        ("mixed", "iid", {"parts": [None, {"rates": [[-1], None]}, None]}, "/parts/1/rates", "negative"),
        ("factor", "iid", {"loadings": [[[1], None, None, None], None]}, "/loadings", "all together"),
        ("poisson", "gated", {"gating": [{"g": 1}, None]}, "/gating", "gating is 0"),
        ("poisson", "stationary", {"initial": [0.5, 0.5]}, "/initial", "follow from"),
        (
            "shared-slope",
            "iid",
            {"coefficients": [{"y": {"x": 1}}, {"y": {"x": 2}}]},
            "/coefficients",
            "agree",
        ),
    ],
)
def test_a_pattern_that_cannot_be_fixed(family, regime, fixed, pointer, words):
    own = case(family, regime)
    with pytest.raises(emcore.InputError, match=words) as caught:
        emcore.fit(own.data, **own.spec, fixed=fixed)
    assert caught.value.pointer == "/fixed" + pointer


# A partial `init`.


@pytest.mark.parametrize(
    ("init", "means"),
    [
        ({"means": [[19], [1], [8]]}, [20, 0, 10]),
        ({"means": [None, [1], [8]]}, [20, 0, 10]),
        ({"means": [[-31], [-32], [-30]]}, [10, 0, 20]),
        ({"weights": [0.33, 0.17, 0.51]}, [10, 20, 0]),
        ({"covariances": [[[5]], None, [[0.2]]]}, [10, 0, 20]),
    ],
)
def test_the_rest_of_an_init_comes_from_the_data(rng, init, means):
    y = three_groups(rng)
    fit, free = emcore.fit(y, NORMALS, init=init), emcore.fit(y, NORMALS)
    assert fit.parameters.means.ravel() == pytest.approx(means, abs=0.7)
    assert (fit.free_parameters, fit.log_likelihood) == (8, pytest.approx(free.log_likelihood, abs=1e-3))


def test_a_run_starts_at_the_entries_given_even_if_they_could_not_be_fixed():
    own = case("gaussian", "markov")
    init = {
        "transition": [[0.7, None], None],
        "covariances": [[[3, None], None], None],
        "means": [None, [5, None]],
    }
    start = emcore.fit(own.data, **own.spec, init=init, max_iterations=0).parameters
    assert [*start.transition[0], start.covariances[0, 0, 0], start.means[1, 0]] == pytest.approx(
        [0.7, 0.3, 3, 5]
    )


def test_zeros_in_a_partial_init_are_fixed(rng):
    y = np.array([5.0, 0, 10]).repeat(60) + rng.normal(size=180)
    init = {"initial": [1, 0, 0], "transition": [[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]]}
    fit = emcore.fit(y, CHAIN, init=init, standard_errors=True)
    assert fit.parameters.means.ravel() == pytest.approx([5, 0, 10], abs=0.5)
    assert fit.parameters.transition[0] == pytest.approx([59 / 60, 1 / 60, 0], abs=1e-3)
    assert (fit.free_parameters, fit.standard_errors["transition"][2]) == (2 + 2 + 6, [0, 0, 0])
    fit = emcore.fit(y, CHAIN, init=init, fixed={"initial": [1, 0, 0]}, standard_errors=True)
    assert (fit.free_parameters, fit.standard_errors["initial"], codes(fit)) == (2 + 6, [0, 0, 0], [])
