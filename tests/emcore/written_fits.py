"""Small fits that are written down by hand, for tests of forecasts and samples."""

import numpy as np
from scipy import stats

import emcore

TRANSITION = np.array([[0.9, 0.1], [0.25, 0.75]])
FILTERED = [0.3, 0.7]
GAUSSIAN = {"means": [[0, 5], [4, -1]], "covariances": [[[1, 0.6], [0.6, 2]], [[0.25, -0.2], [-0.2, 1]]]}
LEVELS = {"probabilities": [{"c": {"1": 0.8, "2": 0.15, "5": 0.05}}, {"c": {"1": 0.1, "2": 0.3, "5": 0.6}}]}
ARX = [
    {"intercept": 0.5, "y[-1]": 0.8, "y[-2]": -0.3, "u[-1]": 1.0},
    {"intercept": -1.0, "y[-1]": -0.4, "y[-2]": 0.2, "u[-1]": 0.5},
]
NOISE = [0.3, 0.8]
GATED = {"type": "markov", "predictors": ["y[-1]"]}
GATING = [[{"intercept": 0, "y[-1]": 0}, {"intercept": a, "y[-1]": b}] for a, b in ((-2, 1.0), (1, -0.5))]
FAMILIES = {
    "gaussian": (GAUSSIAN, [stats.norm(0, 1), stats.norm(4, 0.5)]),
    "student_t": (
        {"means": GAUSSIAN["means"], "scales": GAUSSIAN["covariances"], "degrees_of_freedom": [3, 12]},
        [stats.t(3, 0, 1), stats.t(12, 4, 0.5)],
    ),
    "poisson": ({"rates": [[0.5, 3], [40, 9]]}, [stats.poisson(0.5), stats.poisson(40)]),
}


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
