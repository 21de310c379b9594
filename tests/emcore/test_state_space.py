"""Fitting state-space models: maxima, bases, counts, standard errors and refusals."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize
from statsmodels.tools.numdiff import approx_hess

import emcore
from tests.emcore.checks import codes, take
from tests.emcore.systems import (
    REFERENCE_CASES,
    driven_system,
    fitted,
    model_for,
    oracle,
    poles,
    random_system,
    simulate,
)
from tests.support.reference import reaches, table

LOCAL_LEVEL = {"dynamics": [[1]], "drift": [0], "loadings": [[1]], "offsets": [0]}
NILE = {"y0": sm.datasets.nile.load_pandas().data["volume"].to_numpy()}


def flat(parameters):
    return np.concatenate([np.ravel(np.array(value, float)) for value in parameters.values()])


def assert_is_a_maximum(fit, data, fixed=()):
    """By the oracle, no small change of one free entry gains. A covariance changes through its root."""
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(oracle(fit.parameters, data).llf_obs.sum(), rel=1e-8)
    for key in set(fit.parameters) - set(fixed):
        value = np.array(fit.parameters[key])
        for index in np.ndindex(value.shape):
            for step in (-1e-3, 1e-3):
                change = np.zeros(value.shape)
                change[index] = step
                moved = value + change
                if key.endswith("covariance"):
                    if (
                        key == "noise_covariance"
                        and fit.model["covariance"] != "full"
                        and len(set(index)) > 1
                    ):
                        continue
                    moved = (np.eye(len(value)) + change) @ value @ (np.eye(len(value)) + change).T
                assert oracle({**fit.parameters, key: moved}, data).llf_obs.sum() < fit.log_likelihood + 1e-3


@pytest.mark.parametrize("case", REFERENCE_CASES, ids=lambda own: own["name"])
def test_the_reference_maxima(case):
    assert reaches(emcore.fit(table(case["file"]), **case["spec"]), case)


@pytest.mark.parametrize(("covariance", "missing"), [("diag", 0.15), ("full", 0), ("full", 0.15)])
def test_a_fit_ends_at_a_maximum(covariance, missing):
    data = simulate(random_system(1, 2, 1, 3, covariance), 120, missing=missing)
    fit = fitted(data, 2, covariance, starts=1)
    assert_is_a_maximum(fit, data)
    assert (np.diff(fit.trace) >= 0).all()
    assert fit.free_parameters == 4 + 2 + 2 + 3 + 6 + 3 + 2 + (6 if covariance == "full" else 3) - 6


@pytest.mark.parametrize("covariance", ["diag", "spherical", "full"])
@pytest.mark.parametrize("fixed", [None, {"dynamics": [[None, 0], [0.2, None]], "offsets": [1, None, None]}])
def test_each_plain_step_gains(covariance, fixed):
    data = simulate(random_system(2, 2, 1, 3, covariance), 90, missing=0.1) | {"series": np.arange(90) // 30}
    options = {
        "acceleration": "none",
        "tolerance": 0,
        "max_iterations": 25,
        "starts": 1,
        "sequence": "series",
    }
    fit = fitted(data, 2, covariance, fixed=fixed, **options)
    assert fit.iterations == 25
    assert (np.diff(fit.trace) > 0).all()


def test_the_order_and_the_poles_are_recovered():
    """`benchmarks/state_space.py` tries twenty seeds."""
    fit = fitted(simulate(driven_system(), 600), [1, 2, 3])
    assert [own["chosen"] for own in fit.candidates] == [False, True, False]
    assert poles(fit.parameters) == pytest.approx(poles(driven_system()), abs=0.03)
    assert fit.bic == pytest.approx(np.log(600) * fit.free_parameters - 2 * fit.log_likelihood)


@pytest.mark.parametrize("outputs", [1, 2])
def test_the_basis_is_canonical(outputs):
    system = driven_system(outputs)
    data = simulate(system, 300)
    one, other = (fitted(data, 2, starts=1, tolerance=1e-7, init=init) for init in (None, system))
    assert flat(one.parameters) == pytest.approx(flat(other.parameters), abs=2e-3)
    assert one.parameters["loadings"] == np.eye(2)[:outputs].tolist()
    assert one.parameters["offsets"] == [0] * outputs
    assert outputs == 2 or one.parameters["dynamics"][0] == [0, 1]


def test_units_change_nothing():
    data = simulate(random_system(3, 2, 1, 3), 150, missing=0.05)
    scales = {"y0": 1e-7, "y1": -1e9, "y2": 3.0, "u0": 1e5}
    one, other = fitted(data, 2), fitted({name: (own + 1e4) * scales[name] for name, own in data.items()}, 2)
    jacobian = sum(np.isfinite(data[name]).sum() * np.log(abs(scales[name])) for name in ("y0", "y1", "y2"))
    assert other.log_likelihood + jacobian == pytest.approx(one.log_likelihood, abs=1e-4)
    assert poles(other.parameters) == pytest.approx(poles(one.parameters), abs=1e-4)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_change_nothing_where_entries_are_fixed(scale):
    fit = fitted({"y0": (NILE["y0"] + 1e7) * scale}, 1, fixed=LOCAL_LEVEL)
    assert fit.log_likelihood + 100 * np.log(scale) == pytest.approx(-637.74434, abs=1e-3)
    assert {key: fit.parameters[key] for key in LOCAL_LEVEL} == LOCAL_LEVEL


def test_an_autoregression_ends_with_no_measurement_noise():
    """So its maximum is least squares, with a first row that the initial state fits."""
    y = np.log(sm.datasets.macrodata.load_pandas().data["realgdp"].to_numpy())
    fit = fitted({"y0": y}, 1, standard_errors=True)
    regression = sm.OLS(y[1:], sm.add_constant(y[:-1])).fit()
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(
        -len(y) / 2 * (np.log(2 * np.pi * regression.ssr / len(y)) + 1), abs=1e-4
    )
    assert {"zero_variance", "unit_root", "no_standard_error"} <= set(codes(fit))
    assert fit.standard_errors["noise_covariance"] == [[None]]
    assert fit.standard_errors["dynamics"][0][0] == pytest.approx(regression.bse[1], rel=0.02)


def test_white_noise_has_a_level_that_never_moves():
    y = np.random.default_rng(0).normal(5, 2, 200)
    fit = fitted({"y0": y}, 1, fixed=LOCAL_LEVEL)
    assert fit.parameters["state_covariance"] == [[0]]
    assert fit.parameters["noise_covariance"][0][0] == pytest.approx(y.var(), rel=1e-3)
    assert fit.converged and codes(fit) == ["zero_variance"]


def test_a_local_linear_trend_reaches_the_maximum_of_a_general_optimiser():
    data = {"y0": 100 * np.log(sm.datasets.macrodata.load_pandas().data["realinv"].to_numpy()[:80])}
    fixed = {"dynamics": [[1, 1], [0, 1]], "drift": [0, 0], "loadings": [[1, 0]], "offsets": [0]}
    fit = fitted(data, 2, fixed=fixed | {"state_covariance": [[None, 0], [0, None]]})

    def loss(v):
        free = {
            "state_covariance": np.diag(v[:2] ** 2),
            "noise_covariance": [[v[2] ** 2]],
            "initial_state": v[3:],
        }
        return -oracle({**fit.parameters, **free}, data).llf_obs.sum()

    assert fit.converged and fit.free_parameters == 5
    assert fit.log_likelihood == pytest.approx(-minimize(loss, [3, 1, 1, data["y0"][0], 0]).fun, abs=2e-3)


def test_a_tuned_initial_state_is_named():
    data = {"y0": sm.datasets.sunspots.load_pandas().data["SUNACTIVITY"].to_numpy()}
    fit = fitted(data, 2, starts=1)
    assert fit.converged and "tuned_initial_state" in codes(fit)
    assert fit.poles[0]["period"] == pytest.approx(11, abs=1)


def test_a_copy_of_a_column_is_named():
    data = simulate(random_system(0, 1, 0, 2), 60)
    assert "exact_fit" in codes(fitted(data | {"y2": 2 * data["y0"]}, 1, starts=2))


@pytest.mark.parametrize(
    ("fixed", "count", "is_identified"),
    [
        ({"noise_covariance": np.eye(3)}, 14, True),
        ({"drift": [0, 0], "offsets": [0, 0, 0]}, 14, True),
        ({"loadings": [[1, 0], [0, 1], None], "drift": [0, 0]}, 17, True),
        ({"state_covariance": np.eye(2)}, 17, False),  # a rotation and a shift remain
        ({"dynamics": np.eye(2)}, 13, True),
        ({"loadings": [[1, 0], [None, 0], [None, 0]], "dynamics": [[None, 0], [0, None]]}, 11, False),
        ({"dynamics": np.zeros((2, 2))}, 9, False),  # just a mean and a covariance
    ],
)
def test_only_identifiable_parameters_count(fixed, count, is_identified):
    fit = fitted(simulate(random_system(4, 2, 0, 3), 60), 2, fixed=fixed, starts=1, max_iterations=3)
    assert fit.free_parameters == count
    assert ("not_identified" not in codes(fit)) == is_identified


def test_standard_errors_are_those_of_the_oracles_hessian():
    data = simulate(random_system(5, 1, 1, 2), 150, missing=0.1)
    fit = fitted(data, 1, standard_errors=True, tolerance=1e-6)
    point, errors = flat(fit.parameters), flat(fit.standard_errors)
    free = np.flatnonzero(errors)

    def log_likelihood(values):
        vector = point.copy()
        vector[free], entries = values, iter(vector)
        own = {
            key: np.reshape([next(entries) for _ in np.ravel(old)], np.shape(old))
            for key, old in fit.parameters.items()
        }
        return oracle(own, data).llf_obs.sum()

    assert len(free) == fit.free_parameters
    assert errors[free] == pytest.approx(
        np.sqrt(np.diag(np.linalg.inv(-approx_hess(point[free], log_likelihood)))), rel=0.01
    )


def test_what_the_basis_leaves_open_has_no_standard_error():
    fit = fitted(
        simulate(random_system(5, 1, 0, 2), 150), 1, fixed={"loadings": [[1], None]}, standard_errors=True
    )
    errors = fit.standard_errors
    assert errors["offsets"] == [None, None] and errors["loadings"][0] == [0]
    assert errors["dynamics"][0][0] > 0 and errors["loadings"][1][0] > 0


def test_many_short_series_share_one_initial_state():
    system = random_system(6, 1, 1, 2)
    parts = [simulate(system, 1 + seed % 7, seed, missing=0.1) for seed in range(60)]
    data = {name: np.concatenate([own[name] for own in parts]) for name in parts[0]}
    lengths = [len(own["y0"]) for own in parts]
    data |= {"id": np.repeat(range(60), lengths), "t": np.concatenate([np.arange(own) for own in lengths])}
    fit = fitted(take(data, np.random.default_rng(0).permutation(sum(lengths))), 1, sequence="id", time="t")
    assert fit.log_likelihood == pytest.approx(
        sum(oracle(fit.parameters, own).llf_obs.sum() for own in parts)
    )
    assert fit.converged and fit.log_likelihood > sum(oracle(system, own).llf_obs.sum() for own in parts)


def test_a_partial_init_is_where_the_climb_begins():
    data = simulate(driven_system(), 200)
    start = fitted(data, 2, init={"dynamics": [[0.5, 0], [0, 0.2]]}, max_iterations=0)
    assert poles(start.parameters) == pytest.approx([0.2, 0.5])
    fit = fitted(data, 2, init={"dynamics": [[0.5, 0], [0, 0.2]]})
    assert fit.log_likelihood == pytest.approx(fitted(data, 2).log_likelihood, abs=0.01)


def test_a_redundant_input_has_no_effect():
    data = simulate(driven_system(), 100)
    fit = fitted(data | {"u1": 3 * data["u0"] + 1, "u2": np.ones(100)}, 2, starts=1)
    assert "redundant_column" in codes(fit) and not fit.parameters.input_effects[:, 1:].any()
    assert fit.bic == pytest.approx(fitted(data, 2, starts=1).bic, abs=0.01)


def test_a_resumed_fit_ends_the_same():
    data, steps = simulate(driven_system(), 80), []
    options = {"starts": 2, "standard_errors": True}
    whole = fitted(data, [1, 2], on_iteration=lambda step: steps.append(step.checkpoint()), **options)
    for checkpoint in steps[3 :: len(steps) // 4]:
        assert fitted(data, [1, 2], resume=checkpoint, threads=2, **options).to_dict() == whole.to_dict()
    with pytest.raises(emcore.InputError, match="other data"):
        fitted(simulate(driven_system(), 80, seed=1), [1, 2], resume=steps[3], **options)


@pytest.mark.parametrize(
    ("model", "options", "pointer"),
    [
        ({"components": 2}, {}, "/model/components"),
        ({"switching": "markov"}, {}, "/model/switching"),
        ({"states": 31}, {}, "/model/states"),
        ({"states": 9}, {}, "/model/states"),
        ({"covariance": "tied"}, {}, "/model/covariance"),
        ({"lags": {"y0": 1}}, {}, "/model/lags"),
        ({"lags": {"u0": 501}}, {}, "/model/lags"),
        ({"lags": {"u0": 40}}, {}, "/data"),
        ({"predictors": ["gappy"]}, {}, "/data/columns/gappy/3"),
        ({"columns": ["ones"]}, {}, "/data/columns/ones"),
        ({"states": 1}, {"fixed": {"noise_covariance": np.zeros((2, 2))}}, "/model/states"),
        ({"columns": ["tiny"]}, {}, "/data/columns/tiny"),
        ({}, {"weights": "ones"}, "/weights"),
        ({}, {"labels": "ones"}, "/labels"),
        ({}, {"criterion": "icl"}, "/criterion"),
        ({}, {"solver": "do-em"}, "/solver"),
        ({}, {"inner_steps": 2}, "/inner_steps"),
        ({"states": [1, 2]}, {"init": {"offsets": [0, 0]}}, "/init"),
        ({}, {"fixed": {"dynamic": [[1]]}}, "/fixed/dynamic"),
        ({}, {"fixed": {"dynamics": [[1]]}}, "/fixed/dynamics"),
        ({}, {"fixed": {"state_covariance": [[1, None], None]}}, "/fixed/state_covariance"),
        ({}, {"fixed": {"state_covariance": [[1, 2], [2, 1]]}}, "/fixed/state_covariance"),
        ({}, {"fixed": {"noise_covariance": [[1, 0.5], [0.5, 1]]}}, "/fixed/noise_covariance"),
    ],
)
def test_what_has_no_meaning_is_refused_by_name(model, options, pointer):
    data = simulate(driven_system(), 40) | {
        "ones": np.ones(40),
        "tiny": 1e-170 * np.arange(40),
        "gappy": np.where(np.arange(40) == 3, np.nan, 1),
    }
    with pytest.raises(emcore.InputError) as error:
        emcore.fit(data, model_for(data, 2) | model, **options)
    assert error.value.pointer == pointer
