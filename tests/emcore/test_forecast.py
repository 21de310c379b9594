"""Forecasts, against SciPy's distributions, enumeration, and a simulator written row by row."""

import itertools
import json

import numpy as np
import pytest
from scipy import optimize, stats

import emcore
from emcore import InputError
from tests.emcore.written_fits import (
    ARX,
    FAMILIES,
    FILTERED,
    GATED,
    GATING,
    GAUSSIAN,
    LEVELS,
    NOISE,
    TRANSITION,
    arx,
    made,
)

INPUTS = np.sin(np.arange(3000.0))


def curved(formula, first, second, last=1.0):
    model = {
        "type": "nonlinear",
        "target": ["y"],
        "formula": formula,
        "parameters": list(first),
        "presample": 1,
    }
    parameters = {"coefficients": [{"y": first}, {"y": second}], "covariances": [[[s**2]] for s in NOISE]}
    return made(model, parameters, lagged={"y": [last]})


def ahead(steps):
    return np.array([FILTERED @ np.linalg.matrix_power(TRANSITION, h + 1) for h in range(steps)])


def continuations(count, steps, mean, transition=lambda past: TRANSITION, past=(1.0, 2.0)):
    """paths × steps of outcomes, and of components."""
    rng, paths, components = np.random.default_rng(5), [], []
    for _ in range(count):
        k, own = int(rng.random() < FILTERED[1]), list(past)
        for step in range(steps):
            k = int(rng.random() < transition(own)[k][1])
            own.append(mean(k, own, step) + NOISE[k] * rng.normal())
            components.append(k)
        paths.append(own[len(past) :])
    return np.array(paths), np.reshape(components, (count, steps))


def arx_mean(k, past, step):
    return np.dot(list(ARX[k].values()), [1, past[-1], past[-2], INPUTS[step - 1] if step else -1.0])


def gated_transition(past):
    second = [1 / (1 + np.exp(-line[1]["intercept"] - line[1]["y[-1]"] * past[-1])) for line in GATING]
    return [[1 - p, p] for p in second]


def bump(k, past, step):
    return ((0.9, -0.5)[k] + (-1.5, 1.2)[k] * np.exp(-(past[-1] ** 2))) * past[-1]


@pytest.mark.parametrize("switching", ["iid", "markov"])
@pytest.mark.parametrize("kind", FAMILIES)
def test_without_feedback_the_law_is_the_exact_mixture(kind, switching):
    parameters, laws = FAMILIES[kind]
    found = made({"type": kind, "columns": ["a", "b"]}, parameters, switching).forecast(120, level=0.8)
    weights = ahead(120) if switching == "markov" else np.tile([0.35, 0.65], (120, 1))

    def cdf(x):
        return sum(own * law.cdf(x) for own, law in zip(weights.T, laws, strict=True))

    np.testing.assert_allclose(found.probabilities, weights, atol=1e-13)
    np.testing.assert_allclose(found.mean["a"], weights @ [law.mean() for law in laws], atol=1e-11)
    for bound, level in ((found.lower["a"], 0.1), (found.upper["a"], 0.9)):
        if kind == "poisson":
            assert (cdf(bound - 1) < level).all() and (cdf(bound) >= level).all()
        else:
            np.testing.assert_allclose(cdf(bound), level, atol=1e-10)


def test_a_mixed_model_gives_level_probabilities_beside_means():
    parts = [{"type": "categorical", "columns": ["c"]}, {"type": "gaussian", "columns": ["a", "b"]}]
    found = made({"type": "mixed", "parts": parts}, {"parts": [LEVELS, GAUSSIAN]}).forecast(3).to_dict()
    assert list(found["mean"]) == list(found["upper"]) == ["a", "b"]
    np.testing.assert_allclose(found["mean"]["b"], ahead(3) @ [5, -1])
    np.testing.assert_allclose(found["levels"]["c"]["5"], ahead(3) @ [0.05, 0.6])


def test_a_student_without_a_mean_still_has_an_interval():
    parameters = FAMILIES["student_t"][0] | {"degrees_of_freedom": [0.8, 12]}
    found = made({"type": "student_t", "columns": ["a", "b"]}, parameters).forecast(1).to_dict()
    assert found["mean"]["a"] == [None] and found["lower"]["a"][0] < found["upper"]["a"][0]


@pytest.mark.parametrize(("state", "first"), [("new", [0.6, 0.4]), ("initial", [1, 0])])
def test_a_fresh_series_starts_where_predict_starts_it(state, first):
    found = made({"type": "gaussian", "columns": ["a", "b"]}, GAUSSIAN).forecast(2, state=state)
    np.testing.assert_allclose(found.probabilities, [first, first @ TRANSITION], atol=1e-15)


def enumerated(steps):
    """For each sequence of components: its probability, and the last outcome's mean and deviation."""
    for path in itertools.product(range(2), repeat=steps):
        means, pulls = [1.0, 2.0], [np.zeros(steps)] * 2
        for step, k in enumerate(path):
            means.append(arx_mean(k, means, step))
            own = ARX[k]["y[-1]"] * pulls[-1] + ARX[k]["y[-2]"] * pulls[-2]
            pulls.append(own + NOISE[k] * np.eye(steps)[step])
        weight = (
            ahead(1)[0, path[0]] * TRANSITION[path[:-1], path[1:]].prod()
            if steps > 1
            else ahead(1)[0, path[0]]
        )
        yield weight, means[-1], np.linalg.norm(pulls[-1])


@pytest.mark.parametrize(("step", "error"), [(1, 1e-9), (2, 1e-9), (6, 1e-9), (9, 0.1)])
def test_a_switching_arx_equals_the_enumeration_of_paths(step, error):
    found = arx().forecast(9, data={"u": INPUTS})
    weights, means, spreads = np.array(list(enumerated(step))).T
    assert found.mean["y"][step - 1] == pytest.approx(weights @ means, abs=1e-12)
    np.testing.assert_allclose(found.probabilities, ahead(9))
    for bound, level in ((found.lower, 0.05), (found.upper, 0.95)):
        exact = optimize.brentq(
            lambda x, q: weights @ stats.norm.cdf(x, means, spreads) - q, -50, 50, (level,)
        )
        assert bound["y"][step - 1] == pytest.approx(exact, abs=error)


def test_one_component_of_two_targets_equals_statsmodels():
    from statsmodels.tsa.api import VAR

    rng, rows = np.random.default_rng(0), np.zeros((300, 2))
    for t in range(2, 300):
        rows[t] = [[0.5, 0.3], [-0.2, 0.4]] @ rows[t - 1] - 0.2 * rows[t - 2] + rng.normal(1, 1, 2)
    model = {"type": "regression", "target": ["x0", "x1"], "lags": {"x0": 2, "x1": 2}, "switching": "iid"}
    found, peer = emcore.fit(rows, model | {"components": 1}).forecast(30), VAR(rows).fit(2)
    mean, lower, _ = peer.forecast_interval(rows[-2:], 30, alpha=0.1)
    np.testing.assert_allclose(found.mean["x1"], mean[:, 1], atol=1e-8)
    unbiased = np.sqrt(peer.nobs / peer.df_resid)
    np.testing.assert_allclose(
        (found.mean["x1"] - found.lower["x1"]) * unbiased, (mean - lower)[:, 1], rtol=1e-7
    )


FEEDBACK = {
    "arx": (arx, arx_mean, lambda past: TRANSITION),
    "gated": (lambda: arx(switching=GATED, gating=GATING), arx_mean, gated_transition),
    "nonlinear": (
        lambda: curved("(a + b*exp(-y[-1]**2))*y[-1]", {"a": 0.9, "b": -1.5}, {"a": -0.5, "b": 1.2}, 2.0),
        bump,
        lambda past: TRANSITION,
    ),
    "gated gaussian": (
        lambda: made(
            {"type": "gaussian", "columns": ["y"]},
            {"means": [[3], [-1]], "covariances": [[[s**2]] for s in NOISE], "gating": GATING},
            *(GATED, {"y": [2.0]}),
        ),
        lambda k, past, step: (3, -1)[k],
        gated_transition,
    ),
}


@pytest.mark.parametrize("name", FEEDBACK)
def test_intervals_cover_continuations(name):
    fit, mean, transition = FEEDBACK[name]
    found = fit().forecast(10, data={"u": INPUTS})
    paths, components = continuations(3000, 10, mean, transition)
    covered = ((found.lower["y"] <= paths) & (paths <= found.upper["y"])).mean(axis=0)
    assert ((covered > 0.87) & (covered < 0.93)).all()
    assert (np.abs(found.mean["y"] - paths.mean(axis=0)) < 0.08 * paths.std(axis=0)).all()
    np.testing.assert_allclose(found.probabilities[:, 1], components.mean(axis=0), atol=0.04)


def test_lagged_levels_govern_the_switching():
    gating = [{"intercept": 0, "c[-1]": 0}, {"intercept": 2, "c[-1]": -1}]
    switching = {"type": "iid", "predictors": ["c[-1]"]}
    fit = made({"type": "categorical", "columns": ["c"]}, LEVELS | {"gating": gating}, switching, {"c": [5]})
    second, table = 1 / (1 + np.exp(np.array([1, 2, 5]) - 2)), np.array([[0.8, 0.15, 0.05], [0.1, 0.3, 0.6]])
    among_levels = np.column_stack([1 - second, second]) @ table
    exact = [np.linalg.matrix_power(among_levels, h)[2, 0] for h in range(1, 5)]
    found = fit.forecast(4).levels["c"]["1"]
    assert found[0] == pytest.approx(exact[0], abs=1e-12)
    np.testing.assert_allclose(found, exact, atol=0.015)


def test_the_first_step_is_what_predict_expects():
    fit = arx(switching=GATED, gating=GATING)
    expected = fit.predict({"y": [None], "u": [0.0]}, state="end").expected["y"]
    assert fit.forecast(1).mean["y"] == pytest.approx(expected)


def test_targets_in_the_data_are_never_read_and_the_seed_decides():
    def run(seed, **columns):
        return arx().forecast(12, data={"u": INPUTS[:11], **columns}, seed=seed).to_dict()

    assert run(0) == run(0, y=["text"] * 11) != run(1)


@pytest.mark.parametrize("formula", ["a*y[-1]**2", "a*1e30*y[-1]", "a*log(y[-1] - 3)"])
def test_lost_paths_give_null(formula):
    found = curved(formula, {"a": 2.0}, {"a": 1.5}, last=5.0).forecast(30).to_dict()
    json.dumps(found, allow_nan=False)
    assert found["mean"]["y"][0] is not None
    assert found["mean"]["y"][-1] is found["lower"]["y"][-1] is found["upper"]["y"][-1] is None


def test_each_series_goes_on_from_its_own_end_with_its_own_inputs():
    rng = np.random.default_rng(0)
    data = {"id": np.repeat([7, 8], 40), "u": rng.normal(size=80), "y": rng.normal(size=80)}
    model = {"type": "regression", "components": 1, "target": "y", "lags": {"y": 1, "u": [0]}}
    fit = emcore.fit(data, model | {"switching": "iid"}, sequence="id")
    line = fit.parameters["coefficients"][0]["y"]
    found = fit.forecast(1, series=7, data={"id": [8, 7], "u": [100, 2]}).mean["y"][0]
    assert found == pytest.approx(line["intercept"] + line["y[-1]"] * data["y"][39] + 2 * line["u"])
    for series in (None, 9):
        with pytest.raises(InputError) as caught:
            fit.forecast(1, series=series)
        assert caught.value.pointer == "/series"


@pytest.mark.parametrize(
    ("arguments", "pointer", "words"),
    [
        ({"steps": 0}, "/steps", "1"),
        ({"steps": 2.5}, "/steps", "integer"),
        ({"level": 90}, "/level", "less than 1"),
        ({"seed": -1}, "/seed", "0"),
        ({"state": "last"}, "/state", "'end'"),
        ({"state": "new"}, "/state", "y[-1]"),
        ({"series": "a"}, "/series", "no name"),
        ({"data": None}, "/data", "2 of 'u'"),
        ({"data": {"v": [1, 2]}}, "/data", "no column 'u'"),
        ({"data": {"u": [1]}}, "/data", "has 1"),
        ({"data": {"u": [1, None]}}, "/data/columns/u/1", "missing"),
    ],
)
def test_bad_input_is_named(arguments, pointer, words):
    with pytest.raises(InputError) as caught:
        arx().forecast(**{"steps": 3, "data": {"u": INPUTS}} | arguments)
    assert caught.value.pointer == pointer and words in str(caught.value)


def test_only_the_lagged_values_that_are_read_must_be_there():
    assert np.isfinite(arx(lagged={"y": [1.0, 2.0], "u": [None, 1.0]}).forecast(1).mean["y"]).all()
    with pytest.raises(InputError, match=r"y\[-2\]"):
        arx(lagged={"y": [None, 2.0], "u": [1.0, 1.0]}).forecast(1)


def test_a_forecast_too_large_to_hold_is_refused():
    with pytest.raises(InputError, match="at most"):
        made({"type": "gaussian", "columns": ["a", "b"]}, GAUSSIAN).forecast(10**9)


@pytest.mark.parametrize("gap", [0.1, 3, 40, 1e6])
@pytest.mark.parametrize("level", [0.3, 0.9, 1 - 1e-9])
def test_intervals_are_exact_however_far_apart_the_modes_lie(gap, level):
    lines = [ARX[0], ARX[1] | {"intercept": gap}]
    means = [np.dot(list(own.values()), [1, 2.0, 1.0, -1.0]) for own in lines]
    answer = arx(lines).forecast(2, level, data={"u": [0.0]})
    below = ahead(1)[0] @ stats.norm.cdf(answer.lower["y"][0], means, NOISE)
    above = ahead(1)[0] @ stats.norm.sf(answer.upper["y"][0], means, NOISE)
    assert [below, above] == pytest.approx([(1 - level) / 2] * 2, rel=1e-5)
