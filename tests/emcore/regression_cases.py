"""A spec and a simulated table for each `family` of regression."""

import numpy as np
from scipy.special import expit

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
