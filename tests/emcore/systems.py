"""Linear Gaussian systems, their simulation, and statsmodels' Kalman smoother as the oracle."""

import json
from pathlib import Path

import numpy as np
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

import emcore
from tests.support.reference import FOLDER

_CASES = json.loads(Path(FOLDER, "models.json").read_text()) if FOLDER else []
REFERENCE_CASES = [own for own in _CASES if own["spec"]["model"]["type"] == "state_space"]


def random_system(seed, states, inputs, outputs, covariance="diag"):
    rng = np.random.default_rng(seed)
    q, r = rng.normal(size=(states, states)), rng.normal(size=(outputs, outputs))
    noises = {"full": r @ r.T / outputs, "diag": np.diag(rng.uniform(0, 1, outputs)), "spherical": 0}
    return {
        "dynamics": 0.85 * np.linalg.qr(rng.normal(size=(states, states)))[0],
        "input_effects": rng.normal(size=(states, inputs)),
        "drift": rng.normal(size=states),
        "state_covariance": q @ q.T / states + 0.3 * np.eye(states),
        "loadings": rng.normal(size=(outputs, states)),
        "offsets": 5 * rng.normal(size=outputs),
        "noise_covariance": noises[covariance] + 0.3 * np.eye(outputs),
        "initial_state": rng.normal(size=states),
    }


def driven_system(outputs=2):
    """Two states and one input, with the poles 0.8 ± 0.3i."""
    return {
        "dynamics": np.array([[0.8, 0.3], [-0.3, 0.8]]),
        "input_effects": np.array([[1.0], [0.5]]),
        "drift": np.zeros(2),
        "state_covariance": 0.1 * np.eye(2),
        "loadings": np.array([[1.0, 0.0], [0.4, 1.0]])[:outputs],
        "offsets": np.array([3.0, -1.0])[:outputs],
        "noise_covariance": 0.3 * np.eye(outputs),
        "initial_state": np.zeros(2),
    }


def simulate(system, rows, seed=0, missing=0.0):
    """The columns y0, y1, ... and u0, u1, ..."""
    rng, x = np.random.default_rng([seed, 1]), system["initial_state"]
    inputs, states = rng.normal(size=(rows, system["input_effects"].shape[1])), []
    shocks = rng.multivariate_normal(system["drift"], system["state_covariance"], rows)
    for push in shocks + inputs @ system["input_effects"].T:
        states.append(x := system["dynamics"] @ x + push)
    outputs = rng.multivariate_normal(system["offsets"], system["noise_covariance"], rows)
    outputs += states @ system["loadings"].T
    outputs[rng.random(outputs.shape) < missing] = np.nan
    columns = {f"y{i}": own for i, own in enumerate(outputs.T)}
    return columns | {f"u{j}": own for j, own in enumerate(inputs.T)}


def model_for(data, states, **fields):
    names = {key: [name for name in data if name[0] == key] for key in "yu"}
    return {"type": "state_space", "states": states, "columns": names["y"], "predictors": names["u"]} | fields


def fitted(data, states, covariance="diag", **options):
    return emcore.fit(data, model_for(data, states, covariance=covariance), **options)


def oracle(parameters, data):
    """statsmodels' smoother on one series."""
    own = {name: np.array(value, float) for name, value in parameters.items()}
    outputs, inputs = ([data[name] for name in data if name[0] == key] for key in "yu")
    outputs = np.column_stack(outputs)
    pushes = own["input_effects"] @ np.reshape(inputs, (-1, len(outputs))) + own["drift"][:, None]
    smoother = KalmanSmoother(outputs.shape[1], len(pushes), tolerance=0)
    smoother.bind(outputs)
    smoother["design"], smoother["obs_intercept"] = own["loadings"], own["offsets"]
    smoother["transition"], smoother["state_intercept"] = own["dynamics"], np.roll(pushes, -1, axis=1)
    smoother["obs_cov"], smoother["state_cov"] = own["noise_covariance"], own["state_covariance"]
    smoother["selection"] = np.eye(len(pushes))
    smoother.initialize_known(own["dynamics"] @ own["initial_state"] + pushes[:, 0], own["state_covariance"])
    return smoother.smooth()


def poles(parameters):
    return np.sort_complex(np.linalg.eigvals(parameters["dynamics"]))
