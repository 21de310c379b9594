"""The count of free parameters is the number that the likelihood really depends on."""

import numpy as np
import pytest

import emcore
from tests.emcore.checks import at, codes
from tests.emcore.derivatives import flat, free_directions, shaped
from tests.emcore.oracles import Oracle

RNG = np.random.default_rng(0)
DATA = {
    "x": RNG.normal(size=120),
    "side": 1.0 * RNG.integers(2, size=120),
    "y": 1.0 * RNG.poisson(6, 120) * (RNG.random(120) < 0.7),
    "w": 1.0 * RNG.poisson(3, 120) * (RNG.random(120) < 0.7),
}
WEIGHTS = {"weights": [0.2, 0.3, 0.5]}
LINES = {"coefficients": [{"y": {"intercept": a, "x": a - 1}} for a in (0.5, 1.4, 2.1)]}
REGRESSION = {"type": "regression", "family": "poisson", "target": "y", "predictors": ["x"]}
SHARES = {"zero_probabilities": [0.1, 0.4, 0.25]}
COLUMN = {"type": "poisson", "columns": ["y"], "zero_inflated": True}
RATES = {"rates": [[2.0], [5.0], [9.0]], "zero_probabilities": [[0.1], [0.4], [0.25]]}
TWO_COLUMNS = {
    "rates": [[2, 1.0], [5, 6.0], [9, 3.0]],
    "zero_probabilities": [[0.1, 0.3], [0.4, 0.2], [0.2, 0.5]],
}
CHAIN = {"type": "markov", "initial": "stationary"}
STEPS = {"initial": [1 / 3] * 3, "transition": [[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.3, 0.2, 0.5]]}


def logit(name):
    lines = [{"intercept": a, name: b} for a, b in ((-1.0, 0.5), (0.2, -0.9), (-0.4, 1.3))]
    return REGRESSION | {"zero_inflated": {"predictors": [name]}}, WEIGHTS | LINES | {
        "zero_coefficients": lines
    }


CASES = {
    "regression": (REGRESSION | {"zero_inflated": True}, WEIGHTS | LINES | SHARES, 2),
    "logit of two values": (*logit("side"), 2),
    "logit of many values": (*logit("x"), 0),
    "chain": (REGRESSION | {"zero_inflated": True, "switching": CHAIN}, STEPS | LINES | SHARES, 0),
    "one column": (COLUMN, WEIGHTS | RATES, 2),
    "two columns": (COLUMN | {"columns": ["y", "w"]}, WEIGHTS | TWO_COLUMNS, 0),
    "one part": ({"type": "mixed", "parts": [COLUMN]}, WEIGHTS | {"parts": [RATES]}, 2),
    "two parts": (
        {"type": "mixed", "parts": [COLUMN, {"type": "poisson", "columns": ["w"]}]},
        WEIGHTS | {"parts": [RATES, {"rates": [[1.0], [6.0], [3.0]]}]},
        0,
    ),
}


def rank(model, parameters):
    """Of the Jacobian of the oracle's log-likelihoods of the rows."""
    oracle, point = Oracle(model, DATA), np.array(list(flat(parameters).values()))

    def terms(vector):
        return oracle.infer(shaped(parameters, iter(vector.tolist()))).row_terms

    steps = 1e-5 * free_directions(model, parameters)
    return np.linalg.matrix_rank([terms(point + own) - terms(point - own) for own in steps], tol=1e-11)


@pytest.mark.parametrize("name", CASES)
def test_structural_zeros_count_only_where_they_tell_of_their_component(name):
    model, parameters, spare = CASES[name]
    fit = at(parameters, DATA, model=model | {"components": 3})
    assert fit.free_parameters == rank(model, parameters) == len(free_directions(model, parameters)) - spare
    assert fit.bic == pytest.approx(fit.free_parameters * np.log(120) - 2 * fit.log_likelihood)
    assert ("not_identified" in codes(fit)) == bool(spare)


def test_fixed_weights_and_labels_tell_the_zeros_apart_and_subcomponents_do_not():
    def free(data=DATA, fields=None, **options):
        model = COLUMN | {"components": 3} | (fields or {})
        return emcore.fit(data, model, starts=1, max_iterations=0, **options).free_parameters

    assert free(fixed=WEIGHTS) == 6
    assert free(DATA | {"known": [*"abc" * 10, *[None] * 90]}, labels="known") == 8
    assert free(fields={"components": 2, "subcomponents": 2, "switching": CHAIN}) == 2 + 2 * 4


def test_such_a_mixture_can_win_a_selection():
    rng = np.random.default_rng(0)
    y = rng.poisson(rng.choice([4, 30], 300)) * (rng.random(300) < 0.7)
    assert emcore.fit({"y": y}, COLUMN | {"components": [1, 2]}).model["components"] == 2
