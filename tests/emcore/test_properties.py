"""Whatever the spec and the data, the answer is a finite result or an `InputError`.

Each case is drawn from its own seed, so every run tries the same ones, and a failure names the seed.
"""

from random import Random

import numpy as np
import pytest

import emcore
from tests.emcore.checks import assert_never_falls, through_json


def seeds(routine):
    """CI tries so many, and `make test-all` five times as many."""
    cases = [pytest.param(n, marks=[pytest.mark.thorough] * (n >= routine)) for n in range(5 * routine)]
    return pytest.mark.parametrize("seed", cases)


COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "clusters": lambda rng, n: rng.normal(size=n) + 1e4 * rng.integers(2, size=n),
    "counts": lambda rng, n: rng.poisson(3, n),
    "large counts": lambda rng, n: rng.poisson(1e12, n),
    "binary": lambda rng, n: rng.integers(2, size=n),
    "constant": lambda rng, n: np.full(n, 7),
    "one odd value": lambda rng, n: np.arange(n) == n // 2,
    "duplicates": lambda rng, n: rng.choice(rng.normal(size=3), n),
    "tiny": lambda rng, n: rng.normal(size=n) * 1e-140,
    "huge": lambda rng, n: rng.normal(size=n) * 1e90,
    "too huge": lambda rng, n: rng.normal(size=n) * 1e300,
    "last digits": lambda rng, n: 1e15 + rng.integers(3, size=n),
    "outlier": lambda rng, n: np.append(rng.normal(size=n - 1), 1e12),
    "heavy tails": lambda rng, n: rng.standard_t(0.3, n),
    "ramp": lambda rng, n: np.arange(n) / 2,
}
COVARIANCES = ["full", "tied", "diag", "spherical", ["full", "diag"]]
SWITCHINGS = [
    "iid",
    "markov",
    {"type": "markov", "initial": "stationary"},
    {"type": "iid", "predictors": ["g"]},
    {"type": "markov", "predictors": ["g", "a[-1]"]},
]


def any_family(pick):
    columns = {"columns": pick([["a"], ["a", "b"], ["b", "a", "c"]])}
    regression = {"type": "regression", "target": pick(["a", ["a", "b"]]), "predictors": ["c"]}
    for name, values in {
        "lags": [{"a": 1}, {"a": 2, "c": [3]}],
        "degree": [2],
        "intercept": [False],
        "shared": [["c"], ["intercept"], ["c", "intercept"]],
        "covariance": COVARIANCES,
    }.items():
        regression |= pick([{}, {name: pick(values)}])
    parts = [{"type": "student_t", "columns": ["a"]}, {"type": "categorical", "columns": ["b"]}]
    return pick(
        [
            {"type": pick(["gaussian", "student_t"]), "covariance": pick(COVARIANCES)} | columns,
            {"type": pick(["poisson", "categorical"])} | columns,
            {"type": pick(["negative_binomial", "gamma", "lognormal"]), "zero_inflated": pick([None, True])}
            | columns,
            {"type": pick(["beta", "von_mises"])} | columns,
            {"type": "binomial", "columns": ["a"], "trials": "c"},
            {"type": "gaussian", "columns": ["a", "b", "c"], "covariance": "factor", "factors": [1, 2]},
            {"type": "nonlinear", "target": "a", "formula": "p*tanh(q*c) + r", "parameters": ["p", "q", "r"]},
            {"type": "mixed", "parts": parts},
            regression,
            regression,
        ]
    )


def any_table(pick):
    rng, rows = np.random.default_rng(pick(range(100))), pick([80, 80, 33, 33, 12, 5, 2, 1])
    kinds = {name: pick([pick(["normal", "counts"]), pick(list(COLUMNS))]) for name in "abcg"}
    data = {name: COLUMNS[kind](rng, rows).astype(float) for name, kind in kinds.items()}
    for column in data.values():
        column[rng.random(rows) < pick([0] * 12 + [0.1] * 4 + [0.5, 0.9, 1])] = np.nan
    return data | {"unit": rng.integers(4, size=rows), "count": rng.choice([0, 0.5, 1, 1000], rows)}


def any_spec(pick):
    model = any_family(pick) | {"components": pick([2, 1, 3, [1, 2]]), "switching": pick(SWITCHINGS)}
    # The whole search takes seconds with a formula, three components or predictors of the switching.
    is_quick = isinstance(model["switching"], str) and model["components"] != 3 and "formula" not in model
    spec = {"model": model, "max_iterations": 25, "starts": pick([1, 1, 2, 2, 2, "auto" if is_quick else 1])}
    spec["acceleration"] = pick(["auto", "squarem", "anderson", "aitken"])
    if "target" in model:
        spec["solver"] = pick(["auto", "gd-em", "do-em", "aa-do-em"])
    errors = {"standard_errors": model["type"] != "categorical"}
    return spec | pick([{}, errors, {"sequence": "unit"}, {"weights": "count"}])


def assert_sound_or_refused(data, spec):
    try:
        result = emcore.fit(data, **spec).to_dict()
    except emcore.InputError as error:
        assert error.pointer.startswith("/")
        return
    fit = emcore.Fit.from_dict(through_json(result))
    assert_never_falls(fit)
    assert sum(fit.shares) == pytest.approx(1)
    answers = through_json(fit.predict(data, "initial").to_dict())
    assert all(sum(line) == pytest.approx(1) for line in answers["probabilities"] if line)
    assert sum(term is not None for term in answers["log_likelihood"]) >= (
        1 if "weights" in spec else fit.observations
    )


@pytest.mark.filterwarnings("error::RuntimeWarning")
@seeds(250)
def test_odd_data(seed):
    pick = Random(seed).choice
    assert_sound_or_refused(any_table(pick), any_spec(pick))


FLOATS = [0.0, -0.0, 0.5, -1.5, 3.0, 5e-324, 1e-200, 1e18, 1e200, -1.7e308, np.inf, -np.inf, np.nan]
PLAIN = dict(zip("abcg", np.random.default_rng(0).poisson(4, (4, 40)), strict=True))


def junk(pick, depth=2):
    if depth and (kind := pick([None, None, list, dict])):
        items = [junk(pick, depth - 1) for _ in range(pick(range(4)))]
        return items if kind is list else {pick(["a", "type", ""]): own for own in items}
    return pick(pick([[None], [False, True], range(-2, 7), FLOATS, ["", "a", "all", "1", 10**30]]))


@seeds(250)
def test_junk_in_any_field(seed):
    spec = any_spec(pick := Random(seed).choice)
    holder, names = pick([(spec, emcore.Options.model_fields), (spec["model"], spec["model"])])
    holder[pick(sorted(names))] = junk(pick)
    assert_sound_or_refused(PLAIN, spec)


@seeds(200)
def test_junk_in_any_cell(seed):
    pick = Random(seed).choice
    cells = [junk(pick, pick([0, 0, 2])) for _ in range(pick([1, 1, 2, 6]))]
    data = {"a": [*cells, *PLAIN["a"][len(cells) :].tolist()], "b": PLAIN["b"]}
    model = {"type": pick(["gaussian", "poisson", "categorical", "mixed"]), "components": 2}
    assert_sound_or_refused(data, {"model": model, "starts": 1, "max_iterations": 5})
