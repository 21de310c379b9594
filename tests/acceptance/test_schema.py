"""Generated requests, valid and not, find no 500 and no hang."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support import jobs
from tests.support.processes import EMSERVICE, Server

#: Sends the requests for a job's parts to a job that exists.
REAL_JOB = """
[[operations]]
include-path-regex = "^/v1/jobs/.id./"
parameters = { "path.id" = "%s" }
"""
GENERATED = settings(
    max_examples=200, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)


@pytest.fixture(scope="module")
def scratch(launch_shared):
    """A server of its own, as generated requests cancel and delete what they find."""
    return launch_shared(Server).ready()


def examples(server, path):
    operation = server.http.get("/openapi.json").json()["paths"][path]["post"]
    content = operation["requestBody"]["content"]["application/json"]
    return {name: example["value"] for name, example in content["examples"].items()}


def test_the_schemas_examples_work(server):
    ids = {name: jobs.fitted(server.http, spec)["id"] for name, spec in examples(server, "/v1/jobs").items()}
    for route, job in [("predict", "A Gaussian mixture"), ("forecast", "A hidden Markov model")]:
        (body,) = examples(server, f"/v1/jobs/{{id}}/{route}").values()
        assert server.http.post(f"/v1/jobs/{ids[job]}/{route}", json=body).status_code == 200


@pytest.mark.parametrize("phases", ["examples,fuzzing", pytest.param("coverage", marks=pytest.mark.thorough)])
def test_schemathesis(scratch, tmp_path, phases):
    job = jobs.fitted(scratch.http, examples(scratch, "/v1/jobs")["A hidden Markov model"])
    (tmp_path / "schemathesis.toml").write_text(REAL_JOB % job["id"])
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = f"--checks {checks} --phases {phases} -n 15 --request-timeout 60 --seed 1"
    options += " --suppress-health-check too_slow"
    command = [
        Path(EMSERVICE).with_name("schemathesis"),
        "run",
        f"{scratch.url}/openapi.json",
        *options.split(),
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:]


_random = np.random.default_rng(0)
COLUMNS = {
    "y": _random.normal(size=40).round(3).tolist(),
    "u": [None, *_random.normal(size=39).round(3).tolist()],
    "n": _random.poisson(3, 40).tolist(),
    "kind": ["a", "b", None, "c"] * 10,
    "series": ["p"] * 39 + ["q"],
    "flat": [1] * 40,
}
names = st.sampled_from([*COLUMNS, "y", "u", "n", "absent"])
some_names = st.lists(names, min_size=1, max_size=2, unique=True)
cells = st.one_of(st.none(), st.floats(), st.integers(), st.booleans(), st.text(max_size=3), st.just([]))
formulas = st.recursive(
    st.sampled_from(
        ["a", "b", "a*u", "y[-1]", "u[-2]", "y", "2", "1e308", 'col("n")', "kind", "u[1]", "a.b", ""]
    ),
    lambda inner: (
        st.builds("({}){}({})".format, inner, st.sampled_from(["+", "-", "*", "/", "**", "<"]), inner)
        | st.builds(
            "{}({})".format, st.sampled_from(["exp", "log", "sqrt", "tanh", "abs", "-", "open"]), inner
        )
    ),
    max_leaves=5,
)


def family(kinds, required=(), **optional):
    switching = st.sampled_from(
        ["iid", "markov", "panel", {"type": "markov", "initial": "stationary"}]
    ) | st.fixed_dictionaries(
        {
            "type": st.sampled_from(["iid", "markov", "panel"]),
            "predictors": st.lists(names | st.just("y[-1]"), max_size=1),
        }
    )
    components = st.integers(1, 3) | st.just([1, 2])
    always = {"type": st.sampled_from(kinds), "components": components, "switching": switching}
    return st.fixed_dictionaries(always | dict(required), optional=optional | {"subcomponents": st.just(2)})


covariances = st.sampled_from(["full", "tied", "diag", "spherical"])
models = st.one_of(
    family(["gaussian", "student_t"], {"columns": some_names}, covariance=covariances),
    family(
        ["gaussian"], {"columns": some_names, "covariance": st.sampled_from(["VEI", "EVE", "VEV", "factor"])}
    ),
    family(["poisson", "categorical", "binomial", "beta", "von_mises"], {"columns": some_names}),
    family(["negative_binomial", "gamma", "lognormal"], {"columns": some_names}, zero_inflated=st.booleans()),
    family(["mixed"]),
    family(
        ["regression"],
        {"target": names | some_names, "predictors": st.lists(names, max_size=2, unique=True)},
        lags=st.dictionaries(names, st.integers(0, 3) | st.just(50), max_size=2),
        degree=st.integers(1, 2),
        family=st.sampled_from(["student_t", "poisson", "negative_binomial", "binomial", "gamma"]),
        intercept=st.booleans(),
        shared=st.lists(names | st.just("intercept"), max_size=1),
    ),
    family(
        ["regression"],
        {"target": names, "lags": st.just({"y": 2}), "form": st.just("mean"), "switching": st.just("markov")},
        predictors=st.lists(names, max_size=1),
        shared=st.just("lags"),
    ),
    family(
        ["nonlinear"],
        {
            "target": st.just("y"),
            "formula": formulas.map("a + b*({})".format) | st.text(max_size=8),
            "parameters": st.just(["a", "b"]),
        },
    ),
    st.fixed_dictionaries(
        {"type": st.just("state_space"), "states": st.sampled_from([1, 2, [1, 2]]), "columns": some_names},
        optional={"covariance": covariances, "lags": st.dictionaries(names, st.integers(0, 3), max_size=1)},
    ),
)
extras = st.lists(
    st.sampled_from(
        [
            *({role: name} for role in ("weights", "sequence", "time", "labels") for name in ("n", "series")),
            *({"solver": solver} for solver in ("em", "gd-em", "do-em", "aa-do-em")),
            *({"acceleration": kind} for kind in ("squarem", "anderson", "aitken")),
            *({"criterion": "cv", "folds": 2}, {"criterion": "bootstrap", "replicates": 19}),
            *({"keep": ["kind"]}, {"standard_errors": True}, {"init": {}}, {"max_iterations": 0}),
        ]
    ),
    max_size=2,
)


@GENERATED
@given(models, extras, st.lists(st.tuples(st.sampled_from(list(COLUMNS)), cells), max_size=1))
def test_any_spec_is_refused_or_ends_with_an_answer(scratch, model, extras, edits):
    columns = COLUMNS | {name: [*COLUMNS[name][:-1], cell] for name, cell in edits}
    spec = {"data": {"columns": columns}, "model": model, "starts": 2, "max_iterations": 20}
    spec |= {name: value for extra in extras for name, value in extra.items()}
    reply = scratch.http.post("/v1/jobs", content=json.dumps(spec), headers=jobs.WAIT)
    assert reply.status_code in (200, 422), reply.text
    if reply.status_code == 422:
        return
    job, path = reply.json(), reply.headers["Location"]
    assert job["status"] == "succeeded" or job["error"]["code"] == "fit_failed", job["error"]
    if job["status"] == "succeeded":
        assert scratch.http.get(f"{path}/predictions").status_code == 200
        assert scratch.http.post(f"{path}/forecast", json={"steps": 2}).status_code in (200, 422)


anything = st.recursive(
    cells | st.sampled_from([0, 1, -1, 0.5]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=2),
    max_leaves=4,
)
SERIES_MODELS = [
    {"type": "regression", "target": "y", "lags": {"y": 2}, "switching": "markov"},
    {"type": "mixed", "switching": {"type": "markov", "predictors": ["n"]}},
    {"type": "student_t", "columns": ["y", "u"], "switching": "markov"},
]


@pytest.fixture(scope="module")
def series_jobs(scratch):
    base = {"data": {"columns": COLUMNS}, "sequence": "series", "starts": 1, "max_iterations": 10}
    specs = [base | {"model": model | {"components": 2}} for model in SERIES_MODELS]
    return [(spec, jobs.fitted(scratch.http, spec)) for spec in specs]


def altered(draw, value):
    """`value` with one part, at any depth, replaced by anything."""
    if not isinstance(value, dict | list) or not value or draw(st.integers(0, 5)) == 5:
        return draw(anything)
    part = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy = value.copy()
    copy[part] = altered(draw, value[part])
    return copy


@GENERATED
@given(st.data())
def test_any_altered_init_state_or_new_data_gets_an_answer(scratch, series_jobs, data):
    spec, job = series_jobs[data.draw(st.integers(0, len(series_jobs) - 1))]
    path, result = f"/v1/jobs/{job['id']}", job["result"]
    new = {
        "data": {"columns": {name: cells[:3] for name, cells in COLUMNS.items()}},
        "state": result["state"],
    }
    route, fixed, body = [
        ("/v1/jobs", spec, {"init": result["parameters"]}),
        (f"{path}/predict", {}, new),
        (f"{path}/forecast", {"steps": 3}, new | {"series": "p"}),
    ][data.draw(st.integers(0, 2))]
    field = data.draw(st.sampled_from(list(body)))
    content = json.dumps(fixed | body | {field: altered(data.draw, body[field])})
    reply = scratch.http.post(route, content=content, headers=jobs.WAIT)
    assert reply.status_code in (200, 422), content
    assert (reply.json().get("error") or {}).get("code") in (None, "fit_failed"), content
