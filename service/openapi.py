"""What the schema cannot learn from signatures: the bodies that routes read themselves, and errors."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from service import bodies, example
from service.errors import MEDIA_TYPE, Problem

_REFERENCE = "#/components/schemas/{model}"
_LEVELS = [1.1, 0.8, 1.3, 0.9, 1.0, 1.2, 0.7, 1.1, 5.2, 4.7, 5.1, 5.4, 4.9, 5.0, 4.6, 5.3, 0.9, 1.4, 1.0, 0.6]
_LINES = [[x, round((2 * x if x % 2 else 40 - x) + (x * 7 % 5 - 2) / 4, 2)] for x in range(1, 25)]

JOB_EXAMPLES = {
    "A Gaussian mixture": example.job(rows=40),
    "Choosing the number of components": {
        "data": {"columns": example.geyser(rows=60)},
        "model": {"type": "gaussian", "components": [1, 2, 3]},
    },
    "A hidden Markov model": {
        "data": {"columns": {"level": _LEVELS}},
        "model": {"type": "gaussian", "components": 2, "switching": "markov"},
    },
    "Two regression lines": {
        "data": {"rows": _LINES, "names": ["x", "y"]},
        "model": {"type": "regression", "components": 2, "target": "y", "predictors": ["x"]},
    },
}
PREDICT_EXAMPLES = {"For the Gaussian mixture": {"data": {"rows": [{"duration": 2.1, "wait": 54}]}}}
FORECAST_EXAMPLES = {"For the hidden Markov model": {"steps": 5, "level": 0.9}}

_BINARY = {"type": "string", "format": "binary"}
FILE_BODY = {
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {
                "schema": {"type": "object", "properties": {"file": _BINARY}, "required": ["file"]}
            },
            "text/csv": {"schema": {"type": "string"}, "example": "duration,wait\n2.1,54\n4.4,81\n3.9,77\n"},
            "application/octet-stream": {"schema": _BINARY},
        },
    }
}

#: For every route. It also keeps FastAPI from describing its own form of 422, which is never sent.
PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {
        "description": description,
        "content": {MEDIA_TYPE: {"schema": {"$ref": _REFERENCE.format(model="Problem")}}},
    }
    for status, description in {
        "4XX": "The request is wrong, not allowed or past a limit. `errors` names each place.",
        "503": "Redis is down, it or a disk is full, or no worker is up. Try again after `Retry-After`.",
    }.items()
}


def json_body(model: type[BaseModel], examples: dict[str, Any]) -> dict[str, Any]:
    content = {
        "schema": {"$ref": _REFERENCE.format(model=model.__name__)},
        "examples": {summary: {"value": value} for summary, value in examples.items()},
    }
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


def complete(app: FastAPI) -> None:
    """Build the app's schema, which it keeps, and add the models that the routes refer to."""
    models = (bodies.JobSpec, bodies.PredictSpec, bodies.EvaluateSpec, bodies.ForecastSpec, Problem)
    _, schemas = models_json_schema([(model, "validation") for model in models], ref_template=_REFERENCE)
    app.openapi()["components"]["schemas"].update(schemas["$defs"])
