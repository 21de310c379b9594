"""Every reply has a type in the schema, and real replies of every kind of model keep to it."""

import jsonschema_rs
import numpy as np
import pytest

from tests.support import jobs

KINDS = {
    "mixed": {
        "model": {"type": "mixed", "components": 2},
        "labels": "known",
        "keep": ["site"],
    },
    "chain": {
        "model": {
            "type": "regression",
            "components": [1, 2],
            "target": "x0",
            "lags": {"x0": 1},
            "switching": {"type": "markov", "predictors": ["x1"]},
        },
        "criterion": "cv",
        "folds": 2,
    },
    "levels": {"model": {"type": "categorical", "components": 2, "columns": ["kind"], "switching": "markov"}},
    "state space": {
        "model": {"type": "state_space", "states": 2, "columns": ["x0", "x1"]},
        "sequence": "site",
    },
}


@pytest.fixture(scope="module")
def schema(server):
    return server.http.get("/openapi.json").json()


def test_every_json_reply_lists_its_fields(schema):
    replies = [
        (f"{method} {path}", status, reply)
        for path, methods in schema["paths"].items()
        for method, operation in methods.items()
        for status, reply in operation["responses"].items()
        if status != "204"
    ]
    assert len(replies) > 50
    for route, _, reply in replies:
        assert reply["content"], route
        for content in (own for media, own in reply["content"].items() if media.endswith("json")):
            name = content["schema"].get("$ref", "").rpartition("/")[2]
            assert schema["components"]["schemas"].get(name, {}).get("properties"), route
    assert "JobEnded" in str(schema["webhooks"])


@pytest.mark.parametrize("kind", KINDS)
def test_real_replies_have_those_fields_and_no_others(server, schema, kind):
    closed = {
        name: {"additionalProperties": False} | own if "properties" in own else own
        for name, own in schema["components"]["schemas"].items()
    }

    def checked(method, route, body=None, **parts):
        reply = server.http.request(method, route.format(**parts), json=body, headers=jobs.WAIT)
        described = schema["paths"][route][method]["responses"][str(reply.raise_for_status().status_code)]
        own = described["content"]["application/json"]["schema"]
        jsonschema_rs.validate(own | {"components": {"schemas": closed}}, reply.json())
        return reply.json()

    columns = jobs.blobs(120) | {
        "kind": np.resize(["a", "b", "c", None, "a"], 120),
        "known": np.resize(["one", *[None] * 9], 120),
        "site": ["north"] * 120,
    }
    data = jobs.inline(columns)
    data["columns"]["x0"][50] = None
    spec = KINDS[kind] | {"data": data, "starts": 2, "max_iterations": 10, "standard_errors": True}
    job_id = checked("post", "/v1/jobs", spec)["id"]
    for part in ("", "/result", "/predictions", "/progress", "/estimates"):
        checked("get", "/v1/jobs/{id}" + part, id=job_id)
    checked("put", "/v1/models/{name}", {"job": job_id}, name=kind)
    bodies = {"predict": {"data": data}, "evaluate": {"data": data}, "forecast": {"steps": 2, "data": data}}
    for route, body in list(bodies.items())[: 2 if kind == "mixed" else 3]:
        checked("post", "/v1/jobs/{id}/" + route, body, id=job_id)
        checked("post", "/v1/models/{name}/" + route, body, name=kind)
    for route in ("/v1/models", "/v1/jobs", "/v1/datasets", "/healthz", "/readyz"):
        checked("get", route)
