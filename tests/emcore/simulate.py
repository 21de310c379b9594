"""Data with known parameters: every family under every way of switching, and a few larger systems."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.signal import lfilter

from tests.emcore import marginals, responses
from tests.emcore.oracles import Oracle, factors, matrices_of, stationary

MEANS = [[0.0, 1.0], [5.0, -3.0]]
MATRICES = {
    "full": [[[1.0, 0.5], [0.5, 2.0]], [[1.5, -0.4], [-0.4, 0.8]]],
    "tied": [[[1.0, 0.5], [0.5, 2.0]]] * 2,
    "diag": [[[1.0, 0.0], [0.0, 2.0]], [[1.5, 0.0], [0.0, 0.8]]],
    "spherical": [[[1.0, 0.0], [0.0, 1.0]], [[2.0, 0.0], [0.0, 2.0]]],
}
VARIANCES = [[[0.2]], [[0.4]]]
COLOURS = [{"blue": 0.1, "green": 0.15, "red": 0.75}, {"blue": 0.7, "green": 0.2, "red": 0.1}]
ANSWERS = [{"no": 0.87, "yes": 0.13}, {"no": 0.15, "yes": 0.85}]


def _gaussian(kind):
    model = {"type": "gaussian", "columns": ["a", "b"], "covariance": kind}
    return model, {"means": MEANS, "covariances": MATRICES[kind]}


def _student(kind):
    model = {"type": "student_t", "columns": ["a", "b"], "covariance": kind}
    return model, {"means": MEANS, "scales": MATRICES[kind], "degrees_of_freedom": [3.0, 4.0]}


def _regression(terms, first, second, covariances=VARIANCES, **fields):
    lines = [{"y": dict(zip(terms, own, strict=True))} for own in (first, second)]
    model = {"type": "regression", "target": "y", "predictors": ["x"]} | fields
    return model, {"coefficients": lines, "covariances": covariances}


def _two_targets(kind, **fields):
    lines = [
        {"y": {"intercept": -2.0, "x": 1.0}, "w": {"intercept": 1.0, "x": 0.5}},
        {"y": {"intercept": 3.0, "x": 1.0}, "w": {"intercept": -3.0, "x": 0.5}},
    ]
    model = {"type": "regression", "target": ["y", "w"], "predictors": ["x"], "covariance": kind} | fields
    return model, {"coefficients": lines, "covariances": MATRICES[kind]}


FAMILIES = {
    "gaussian": _gaussian("full"),
    "student_t": _student("full"),
    "factor": (
        {"type": "gaussian", "columns": list("abcd"), "covariance": "factor"},
        {
            "means": [[0.0, 1.0, 2.0, -1.0], [5.0, -3.0, 0.5, 2.0]],
            "loadings": [[[1.0], [0.8], [-0.5], [1.2]], [[0.6], [1.5], [0.9], [-0.4]]],
            "noise_variances": [[0.5, 0.8, 0.3, 0.6]] * 2,
        },
    ),
    **marginals.FAMILIES,
    "categorical": (
        {"type": "categorical", "columns": ["p", "q", "r", "s"]},
        {"probabilities": [{"p": COLOURS[k]} | dict.fromkeys("qrs", ANSWERS[k]) for k in range(2)]},
    ),
    "mixed": (
        {
            "type": "mixed",
            "parts": [
                {"type": "gaussian", "columns": ["a"]},
                {"type": "poisson", "columns": ["m"]},
                {"type": "categorical", "columns": ["p"]},
            ],
        },
        {
            "parts": [
                {"means": [[0.0], [2.0]], "covariances": VARIANCES},
                {"rates": [[2.0], [6.0]]},
                {"probabilities": [{"p": own} for own in COLOURS]},
            ]
        },
    ),
    "regression": _regression(["intercept", "x"], [-1.0, 2.0], [2.0, -1.0]),
    **responses.FAMILIES,
    "nonlinear": (
        {"type": "nonlinear", "target": "y", "formula": "c*exp(e*x)", "parameters": ["c", "e"]},
        {
            "coefficients": [{"y": {"c": -1.5, "e": 0.4}}, {"y": {"c": 2.0, "e": -0.5}}],
            "covariances": VARIANCES,
        },
    ),
}
VARIANTS = {
    **{f"gaussian-{kind}": _gaussian(kind) for kind in ("tied", "diag", "spherical")},
    **{f"student_t-{kind}": _student(kind) for kind in ("tied", "diag", "spherical")},
    **{f"targets-{kind}": _two_targets(kind) for kind in MATRICES},
    "targets-shared": _two_targets("full", shared=["x"]),
    "common-variance": _regression(["intercept", "x"], [-1, 2], [2, -1], [[[0.3]]] * 2, covariance="tied"),
    "shared-slope": _regression(["intercept", "x"], [-1.0, 2.0], [2.0, 2.0], shared=["x"]),
    "shared-intercept": _regression(["intercept", "x"], [1.0, -2.0], [1.0, 2.0], shared=["intercept"]),
    "no-intercept": _regression(["x"], [-2.0], [2.0], intercept=False),
    "quadratic": _regression(["intercept", "x", "x^2"], [-2.0, 1.0, -0.5], [2.0, 0.5, 1.0], degree=2),
    "arx": _regression(
        ["intercept", "y[-1]", "x", "x[-2]"],
        [-1.0, 0.5, 2.0, 0.3],
        [1.5, -0.4, -1.0, 0.6],
        predictors=[],
        lags={"y": 1, "x": [0, 2]},
    ),
    **marginals.VARIANTS,
    **responses.VARIANTS,
}

TRANSITION = [[0.85, 0.15], [0.25, 0.75]]
ZERO = {"intercept": 0.0, "g": 0.0}
REGIMES = {
    "iid": ("iid", {"weights": [0.6, 0.4]}),
    "gated": ({"type": "iid", "predictors": ["g"]}, {"gating": [ZERO, {"intercept": -0.4, "g": 1.0}]}),
    "markov": ("markov", {"initial": [0.55, 0.45], "transition": TRANSITION}),
    "stationary": (
        {"type": "markov", "initial": "stationary"},
        {"initial": stationary(TRANSITION).tolist(), "transition": TRANSITION},
    ),
    "gated_markov": (
        {"type": "markov", "predictors": ["g"]},
        {
            "initial": [0.55, 0.45],
            "gating": [[ZERO, {"intercept": -1.7, "g": 0.8}], [ZERO, {"intercept": 1.1, "g": -0.6}]],
        },
    ),
}


@dataclass(frozen=True)
class Case:
    model: dict
    truth: dict
    data: dict
    roles: dict

    @property
    def spec(self):
        return {"model": self.model, **self.roles}

    def oracle(self):
        return Oracle(self.model, self.data, **self.roles)


def _draw(part, parameters, states, data, rng):
    """Adds the outcomes to `data`. Those of a regression are its noise so far."""
    count = len(states)
    if part["type"] == "mixed":
        for own, values in zip(part["parts"], parameters["parts"], strict=True):
            _draw(own, values, states, data, rng)
    elif part["type"] == "categorical":
        for name in part["columns"]:
            levels = [own[name] for own in parameters["probabilities"]]
            drawn = np.array([rng.choice(list(own), count, p=list(own.values())) for own in levels], object)
            data[name] = drawn[states, np.arange(count)]
    elif marginals.applies(part):
        data |= marginals.draw(part, parameters, states, data, rng)
    else:
        roots = np.linalg.cholesky(matrices_of(parameters))[states]
        values = np.einsum("nij,nj->ni", roots, rng.normal(size=roots.shape[:2]))
        if "degrees_of_freedom" in parameters:
            freedom = np.array(parameters["degrees_of_freedom"])[states]
            values /= np.sqrt(rng.chisquare(freedom) / freedom)[:, None]
        if "means" in parameters:
            values += np.array(parameters["means"])[states]
        data.update(zip(part.get("columns") or parameters["coefficients"][0], values.T.copy(), strict=True))


def _add_means(model, parameters, states, data):
    if "lags" not in model:
        means = Oracle(model, data).means(parameters)[states, np.arange(len(states))]
        for name, mean in zip(parameters["coefficients"][0], means.T, strict=True):
            data[name] += mean
        return
    for t, state in enumerate(states):
        for term, value in parameters["coefficients"][state]["y"].items():
            data["y"][t] += value * np.prod([data[c][t - lag] ** power for c, lag, power in factors(term)])


@cache
def case(family, regime, gaps=False, rows=600, series=24, seed=0):
    """Ordered data comes as several series, so that an estimated `initial` does not end on a boundary."""
    (model, truth), (switching, own) = (FAMILIES | VARIANTS)[family], REGIMES[regime]
    model, truth = model | {"components": 2, "switching": switching}, own | truth
    rng = np.random.default_rng(seed)
    data, roles = {"g": rng.normal(0.3, 1.2, rows), "x": rng.normal(0.5, 1.2, rows)}, {}
    if series > 1 and ("initial" in truth or "lags" in model):
        data["unit"], roles = np.arange(rows) * series // rows, {"sequence": "unit"}
    steps, states = Oracle({"switching": switching}, data, **roles).steps(truth), [0]
    for step, draw in zip(steps[:, :, 0].tolist(), rng.random(rows).tolist(), strict=True):
        states.append(int(draw > step[states[-1]]))
    data |= responses.inputs(model, rows, rng) | marginals.inputs(model, rows, rng)
    inputs, states = set(data), np.array(states[1:])
    if responses.applies(model):
        data |= responses.draw(Oracle(model, data, **roles), truth, states, rng)
    else:
        _draw(model, truth, states, data, rng)
        if "target" in model:
            _add_means(model, truth, states, data)
    for name in sorted({*data, "x"} - (inputs - {"x"})) if gaps else []:
        data[name][rng.random(rows) < (0.03 if name == "x" else 0.1)] = (
            None if data[name].dtype == object else np.nan
        )
    return Case(model, truth, data, roles)


def markov_path(rng, rows, components, stay):
    """A chain that stays with this probability, and otherwise moves to any other state."""
    moves = (rng.random(rows) > stay) * rng.integers(1, components, rows)
    return (rng.integers(components) + np.cumsum(moves)) % components


def autocorrelated(rng, rows, rho):
    """An AR(1) series of variance 1."""
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=rows + 1000))[1000:]


ARX_MODEL = {
    "type": "regression",
    "components": 4,
    "target": "y",
    "lags": {"y": 2, "u": 2},
    "switching": "markov",
}
ARX_COEFFICIENTS = np.array([[0.0, a, -0.7, 1.0, -0.5] for a in (-1.5, -1.0, -0.5, 0.5)])
ARX_TERMS = ["intercept", "y[-1]", "y[-2]", "u[-1]", "u[-2]"]


def switching_arx(seed, rows=2000, rho=None, offset=0.0):
    """The system of Hartmann et al. (2015). Its input is random and binary, or autocorrelated with `rho`."""
    rng = np.random.default_rng(seed)
    u = rng.choice([-1.0, 1.0], rows) if rho is None else autocorrelated(rng, rows, rho)
    modes, y = markov_path(rng, rows, 4, 0.98), 0.1 * rng.normal(size=rows)
    for t in range(2, rows):
        y[t] += ARX_COEFFICIENTS[modes[t], 1:] @ (y[t - 1], y[t - 2], u[t - 1], u[t - 2])
    return {"y": y, "u": u + offset}


def regression_mixture(seed, rows, terms, components, rho=0.0, noise=0.5):
    """Data, model and true parameters. The predictors are successive lags of one input."""
    rng = np.random.default_rng(seed)
    signal, names = autocorrelated(rng, rows + terms, rho), [f"x{j}" for j in range(terms)]
    design = np.lib.stride_tricks.sliding_window_view(signal, terms)[:rows]
    slopes, labels = rng.normal(size=(components, terms)), rng.integers(components, size=rows)
    y = (design @ slopes.T)[np.arange(rows), labels] + noise * rng.normal(size=rows)
    truth = {
        "weights": [1 / components] * components,
        "coefficients": [
            {"y": {"intercept": 0.0, **dict(zip(names, own, strict=True))}} for own in slopes.tolist()
        ],
        "covariances": [[[noise**2]]] * components,
    }
    model = {"type": "regression", "components": components, "target": "y", "predictors": names}
    return dict(zip(names, design.T, strict=True)) | {"y": y}, model, truth


def blurred(parameters, seed, by):
    """A regression's parameters as a rough start: noise on the coefficients, and wide variances."""
    rng = np.random.default_rng(seed)
    lines = [
        {
            target: {term: value + by * rng.normal() for term, value in own.items()}
            for target, own in line.items()
        }
        for line in parameters["coefficients"]
    ]
    terms = len(next(iter(lines[0].values())))
    return parameters | {
        "coefficients": lines,
        "covariances": (np.array(parameters["covariances"]) + terms * by**2).tolist(),
    }


def clusters(seed, rows, columns, components, spread=3.0, stay=None):
    """rows × columns from correlated normals of unequal weight, or from a chain that stays with `stay`."""
    rng = np.random.default_rng(seed)
    centres = spread * rng.normal(size=(components, columns))
    roots = np.eye(columns) + 0.5 * rng.normal(size=(components, columns, columns)) / np.sqrt(columns)
    if stay is None:
        labels = rng.choice(components, rows, p=rng.dirichlet(np.full(components, 5.0)))
    else:
        labels = markov_path(rng, rows, components, stay)
    values = rng.normal(size=(rows, columns))
    for k in range(components):
        values[labels == k] = values[labels == k] @ roots[k] + centres[k]
    return values


def named(values):
    return {f"x{j}": column for j, column in enumerate(values.T)}
