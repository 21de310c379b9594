import json

import pytest

from emcore.errors import InputError
from service.cli.fit_spec import job_spec


@pytest.mark.parametrize(
    ("flags", "model"),
    [
        ({}, {"type": "gaussian"}),
        ({"components": "1-3, 5"}, {"type": "gaussian", "components": [1, 2, 3, 5]}),
        ({"columns": ['a, "b,c"', "d e"]}, {"type": "gaussian", "columns": ["a", "b,c", "d e"]}),
        ({"covariance": ["full,diag"]}, {"type": "gaussian", "covariance": ["full", "diag"]}),
        ({"trials": "12"}, {"type": "binomial", "trials": 12}),
        (
            {"covariance": ["factor"], "factors": ["1-3"]},
            {"type": "gaussian", "covariance": "factor", "factors": [1, 2, 3]},
        ),
        ({"target": ["y"], "predictors": [""]}, {"type": "regression", "target": "y", "predictors": []}),
        (
            {"lags": ["y=2,u=0-2,v=1+4,w=0"]},
            {"type": "regression", "lags": {"y": 2, "u": [0, 1, 2], "v": [1, 4], "w": [0]}},
        ),
        (
            {"formula": "a*x", "parameters": ["a=2"]},
            {"type": "nonlinear", "formula": "a*x", "parameters": {"a": 2}},
        ),
        (
            {"switching": "markov", "switching_predictors": ["y[-1]"]},
            {"type": "gaussian", "switching": {"type": "markov", "predictors": ["y[-1]"]}},
        ),
        (
            {"switching_predictors": ["u"]},
            {"type": "gaussian", "switching": {"type": "iid", "predictors": ["u"]}},
        ),
        (
            {"initial": "stationary"},
            {"type": "gaussian", "switching": {"type": "markov", "initial": "stationary"}},
        ),
    ],
)
def test_flags_become_a_model(flags, model):
    assert job_spec({"components": "2"} | flags) == {"model": {"components": 2} | model}


def test_flags_override_a_spec_file(tmp_path):
    model = {"type": "poisson", "components": 2, "switching": "markov"}
    path = tmp_path / "spec.json"
    path.write_text(
        json.dumps({"data": {"dataset": "x"}, "model": model, "seed": 4, "starts": 3}), "utf-8-sig"
    )
    assert job_spec({"spec": path, "components": "3", "initial": "stationary", "seed": 0}) == {
        "model": model | {"components": 3, "switching": {"type": "markov", "initial": "stationary"}},
        "seed": 0,
        "starts": 3,
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"components": None}, "how many components"),
        ({"components": "6-1"}, "--components 3"),
        ({"lags": ["y"]}, "--lags y=2"),
        ({"lags": ["2"]}, "--lags y=2"),
        ({"parameters": ["a=1,b"]}, "a guess for each"),
    ],
)
def test_a_wrong_flag_shows_the_right_form(flags, message):
    with pytest.raises(InputError, match=message):
        job_spec({"components": "2"} | flags)
