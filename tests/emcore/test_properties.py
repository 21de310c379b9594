"""Whatever the spec and the data, the answer is a finite result or an `InputError`."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import emcore
from tests.emcore.checks import assert_never_falls, through_json

seeded = settings(
    max_examples=300, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)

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
COVARIANCES = st.sampled_from(["full", "tied", "diag", "spherical", ["full", "diag"]])
NAMES = st.sampled_from([["a"], ["a", "b"], ["b", "a", "c"]])
FAMILIES = st.one_of(
    st.fixed_dictionaries(
        {"type": st.sampled_from(["gaussian", "student_t"]), "columns": NAMES, "covariance": COVARIANCES}
    ),
    st.fixed_dictionaries({"type": st.sampled_from(["poisson", "categorical"]), "columns": NAMES}),
    st.fixed_dictionaries(
        {"type": st.sampled_from(["negative_binomial", "gamma", "lognormal"]), "columns": NAMES},
        optional={"zero_inflated": st.just(True)},
    )
    | st.fixed_dictionaries({"type": st.sampled_from(["beta", "von_mises"]), "columns": NAMES})
    | st.just({"type": "binomial", "columns": ["a"], "trials": "c"})
    | st.just({"type": "gaussian", "columns": ["a", "b", "c"], "covariance": "factor", "factors": [1, 2]}),
    st.just(
        {"type": "nonlinear", "target": "a", "formula": "p*tanh(q*c) + r", "parameters": ["p", "q", "r"]}
    ),
    st.just(
        {
            "type": "mixed",
            "parts": [{"type": "student_t", "columns": ["a"]}, {"type": "categorical", "columns": ["b"]}],
        }
    ),
    st.fixed_dictionaries(
        {
            "type": st.just("regression"),
            "target": st.sampled_from(["a", ["a", "b"]]),
            "predictors": st.just(["c"]),
        },
        optional={
            "lags": st.sampled_from([{"a": 1}, {"a": 2, "c": [3]}]),
            "degree": st.just(2),
            "intercept": st.just(False),
            "shared": st.sampled_from([["c"], ["intercept"], ["c", "intercept"]]),
            "covariance": COVARIANCES,
        },
    ),
)
SWITCHING = st.sampled_from(
    [
        "iid",
        "markov",
        {"type": "markov", "initial": "stationary"},
        {"type": "iid", "predictors": ["g"]},
        {"type": "markov", "predictors": ["g", "a[-1]"]},
    ]
)


@st.composite
def tables(draw):
    rng, rows = np.random.default_rng(draw(st.integers(0, 99))), draw(st.sampled_from([80, 33, 12, 5, 2, 1]))
    kinds = st.sampled_from(["normal", "counts"]) | st.sampled_from(list(COLUMNS))
    data = {name: COLUMNS[draw(kinds)](rng, rows).astype(float) for name in "abcg"}
    for column in data.values():
        column[rng.random(rows) < draw(st.sampled_from([0] * 12 + [0.1] * 4 + [0.5, 0.9, 1]))] = np.nan
    return data | {"unit": rng.integers(4, size=rows), "count": rng.choice([0, 0.5, 1, 1000], rows)}


@st.composite
def specs(draw):
    model = draw(FAMILIES) | {
        "components": draw(st.sampled_from([2, 1, 3, [1, 2]])),
        "switching": draw(SWITCHING),
    }
    spec = {"model": model, "max_iterations": 25, "starts": draw(st.sampled_from([1, 2, 2, "auto"]))}
    spec |= {"acceleration": draw(st.sampled_from(["auto", "squarem", "anderson", "aitken"]))}
    if "target" in model:
        spec["solver"] = draw(st.sampled_from(["auto", "gd-em", "do-em", "aa-do-em"]))
    extras = [
        {},
        {"standard_errors": model["type"] != "categorical"},
        {"sequence": "unit"},
        {"weights": "count"},
    ]
    return spec | draw(st.sampled_from(extras))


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
@seeded
@given(tables(), specs())
def test_odd_data(data, spec):
    assert_sound_or_refused(data, spec)


CELLS = (
    st.none()
    | st.booleans()
    | st.integers(-2, 6)
    | st.floats()
    | st.sampled_from(["", "a", "auto", "1", 10**30])
)
JUNK = st.recursive(
    CELLS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "type", ""]), inner),
    max_leaves=4,
)
PLAIN = dict(zip("abcg", np.random.default_rng(0).poisson(4, (4, 40)), strict=True))


@seeded
@given(specs(), st.data())
def test_junk_in_any_field(spec, choices):
    spec = spec | {"model": dict(spec["model"])}
    fields = [(spec, name) for name in emcore.Options.model_fields] + [
        (spec["model"], name) for name in spec["model"]
    ]
    holder, name = choices.draw(st.sampled_from(fields))
    holder[name] = choices.draw(JUNK)
    assert_sound_or_refused(PLAIN, spec)


@seeded
@given(
    st.lists(CELLS | JUNK, min_size=1, max_size=6),
    st.sampled_from(["gaussian", "poisson", "categorical", "mixed"]),
)
def test_junk_in_any_cell(cells, family):
    data = {"a": [*cells, *PLAIN["a"][len(cells) :].tolist()], "b": PLAIN["b"]}
    assert_sound_or_refused(
        data, {"model": {"type": family, "components": 2}, "starts": 1, "max_iterations": 5}
    )
