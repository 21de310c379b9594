"""Forecasts and samples, against SciPy's distributions, enumeration, and a simulator written row by row."""

import itertools
import json

import numpy as np
import pytest
from scipy import optimize, stats

import emcore
from emcore import InputError
from emcore.kernels.simulate import to_normal

TRANSITION = np.array([[0.9, 0.1], [0.25, 0.75]])
FILTERED = [0.3, 0.7]
GAUSSIAN = {"means": [[0, 5], [4, -1]], "covariances": [[[1, 0.6], [0.6, 2]], [[0.25, -0.2], [-0.2, 1]]]}
LEVELS = {"probabilities": [{"c": {"1": 0.8, "2": 0.15, "5": 0.05}}, {"c": {"1": 0.1, "2": 0.3, "5": 0.6}}]}
ARX = [
    {"intercept": 0.5, "y[-1]": 0.8, "y[-2]": -0.3, "u[-1]": 1.0},
    {"intercept": -1.0, "y[-1]": -0.4, "y[-2]": 0.2, "u[-1]": 0.5},
]
NOISE = [0.3, 0.8]
INPUTS = np.sin(np.arange(3000.0))


def made(model, parameters, switching="markov", lagged=None):
    """A fit of two components, written down as a job would return it."""
    switching = {"type": switching, "predictors": []} if isinstance(switching, str) else switching
    regime = {"weights": [0.35, 0.65], "transition": TRANSITION.tolist(), "initial": [1, 0]}
    series = [{"name": None, "rows": 50, "probabilities": FILTERED, "lagged": lagged or {}}]
    return emcore.Fit.from_dict(
        {
            "model": {"components": 2, "switching": switching} | model,
            "parameters": regime | parameters,
            "shares": [0.6, 0.4],
            "state": {"start": "new", "series": series},
        }
    )


def arx(lines=ARX, switching="markov", lagged=None, **more):
    model = {
        "type": "regression",
        "target": ["y"],
        "predictors": [],
        "lags": {"y": 2, "u": 1},
        "presample": 2,
    }
    parameters = {"coefficients": [{"y": own} for own in lines], "covariances": [[[s**2]] for s in NOISE]}
    return made(model, parameters | more, switching, lagged or {"y": [1.0, 2.0], "u": [9.0, -1.0]})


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


GATED = {"type": "markov", "predictors": ["y[-1]"]}
GATING = [[{"intercept": 0, "y[-1]": 0}, {"intercept": a, "y[-1]": b}] for a, b in ((-2, 1.0), (1, -0.5))]


def gated_transition(past):
    second = [1 / (1 + np.exp(-line[1]["intercept"] - line[1]["y[-1]"] * past[-1])) for line in GATING]
    return [[1 - p, p] for p in second]


def bump(k, past, step):
    return ((0.9, -0.5)[k] + (-1.5, 1.2)[k] * np.exp(-(past[-1] ** 2))) * past[-1]


FAMILIES = {
    "gaussian": (GAUSSIAN, [stats.norm(0, 1), stats.norm(4, 0.5)]),
    "student_t": (
        {"means": GAUSSIAN["means"], "scales": GAUSSIAN["covariances"], "degrees_of_freedom": [3, 12]},
        [stats.t(3, 0, 1), stats.t(12, 4, 0.5)],
    ),
    "poisson": ({"rates": [[0.5, 3], [40, 9]]}, [stats.poisson(0.5), stats.poisson(40)]),
}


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


@pytest.mark.parametrize("kind", FAMILIES)
def test_samples_follow_the_laws_and_the_chain(kind):
    parameters, laws = FAMILIES[kind]
    rows = made({"type": kind, "columns": ["a", "b"]}, parameters).sample(200_000, seed=1)
    path = rows["component"]
    for k, law in enumerate(laws):
        own, points = rows["a"][path == k], law.ppf([0.01, 0.2, 0.5, 0.8, 0.99])
        np.testing.assert_allclose((own[:, None] <= points).mean(axis=0), law.cdf(points), atol=0.008)
        assert path[1:][path[:-1] == k].mean() == pytest.approx(TRANSITION[k, 1], abs=0.008)
    if kind == "gaussian":
        covariance = np.cov(rows["a"][path == 0], rows["b"][path == 0])
        np.testing.assert_allclose(covariance, GAUSSIAN["covariances"][0], atol=0.03)


def test_sampled_levels_have_their_frequencies():
    rows = made({"type": "categorical", "columns": ["c"]}, LEVELS, "iid").sample(50_000)
    for level, probability in LEVELS["probabilities"][1]["c"].items():
        assert (rows["c"][rows["component"] == 1] == level).mean() == pytest.approx(probability, abs=0.01)


def sampled_noise(lines, **more):
    """What the equations leave over in a sample, in standard deviations."""
    u = np.random.default_rng(0).normal(size=200_000)
    rows = arx(lines, **more).sample(len(u), data={"u": u})
    y, path = rows["y"], rows["component"][2:]
    terms = np.column_stack([np.ones(len(u) - 2), y[1:-1], y[:-2], u[1:-1]])
    coefficients = np.array([list(own.values()) for own in lines])
    return (y[2:] - (terms * coefficients[path]).sum(axis=1)) / np.array(NOISE)[path]


def test_a_sampled_arx_obeys_its_equations_in_every_row():
    noise = sampled_noise(ARX)
    np.testing.assert_allclose(noise, sampled_noise([dict.fromkeys(ARX[0], 0.0)] * 2), atol=1e-12)
    assert stats.kstest(noise, "norm").pvalue > 0.001


def test_a_gated_sample_takes_the_noise_of_the_component_that_it_chose():
    assert stats.kstest(sampled_noise(ARX, switching=GATED, gating=GATING), "norm").pvalue > 0.001


def test_normal_draws_are_the_box_muller_transform():
    numbers = np.random.default_rng(0).random((2, 4096))
    numbers[:, :2] = 0.0, 1 - 2.0**-53
    radius, angle = np.sqrt(-2 * np.log(1 - numbers[0])), 2 * np.pi * (numbers[1] - 0.5)
    to_normal(numbers)
    np.testing.assert_allclose(numbers, radius * [np.cos(angle), np.sin(angle)], atol=1e-13)


def test_a_sample_does_not_depend_on_the_threads(monkeypatch):
    fit, samples = made({"type": "gaussian", "columns": ["a", "b"]}, GAUSSIAN), []
    for cores in (1, 3):
        monkeypatch.setattr("emcore.threads.available_cores", lambda cores=cores: cores)
        samples.append(fit.sample(100_000, seed=4)["b"])
    assert np.array_equal(*samples) and len(np.unique(samples[0])) == 100_000
