"""A wrong request gets a 422 that names the place, and makes no job."""

import json

import pytest

from tests.support import jobs
from tests.support.jobs import refusal

Y = [0.1, 0.5, 0.2, 3.1, 3.7, 3.3, 0.4, 3.9, 0.8, 3.0]
MODEL = {"type": "gaussian", "components": 2}


def columns(**cells):
    return {"data": {"columns": cells}}


WRONG = {
    "ragged columns": (columns(y=Y, x=Y[1:]), "/data/columns/x"),
    "text among numbers": (columns(y=[*Y, "n/a?"]), "/data/columns/y/10"),
    "an infinity": (columns(y=[*Y, float("inf")]), "/data/columns/y/10"),
    "a list in a cell": (columns(y=[*Y, [1]]), "/data/columns/y/10"),
    "a column that is no list": (columns(y=3), "/data/columns/y"),
    "no rows": (columns(y=[]), "/data"),
    "no columns": (columns(), "/data"),
    "text in a row": ({"data": {"rows": [[y] for y in [*Y, "x"]]}}, "/data/rows/10/0"),
    "text in a named row": ({"data": {"rows": [{"a/b": y} for y in [*Y, "x"]]}}, "/data/rows/10/a~1b"),
    "a ragged row": ({"data": {"rows": [[1, 2], [3]]}}, "/data/rows/1"),
    "rows of two kinds": ({"data": {"rows": [[1], {"y": 2}]}}, "/data/rows/1"),
    "a repeated name": ({"data": {"rows": [[1, 2]], "names": ["a", "a"]}}, "/data/names"),
    "two forms of data": ({"data": {"columns": {"y": Y}, "dataset": "a"}}, "/data"),
    "an unknown dataset": ({"data": {"dataset": "nothing"}}, "/data/dataset"),
    "more components than rows": ({"model": MODEL | {"components": 11}}, "/model/components"),
    "no components": ({"model": {"type": "gaussian"}}, "/model/components"),
    "an unknown family": ({"model": MODEL | {"type": "gauss"}}, "/model/type"),
    "an unknown column": ({"model": MODEL | {"columns": ["z"]}}, "/model/columns"),
    "an unknown field": ({"tolerence": 1}, "/tolerence"),
    "a timeout of zero": ({"timeout_seconds": 0}, "/timeout_seconds"),
    "init from no job": ({"init": {"job": "nothing"}}, "/init/job"),
    "init of the wrong shape": ({"init": {"weights": [1]}}, "/init"),
}


@pytest.mark.parametrize(("fields", "pointer"), WRONG.values(), ids=WRONG)
def test_a_wrong_spec(server, fields, pointer):
    body = json.dumps(columns(y=Y) | {"model": MODEL, "name": "wrong"} | fields)
    problem = refusal(server.http.post("/v1/jobs", content=body), 422)
    assert problem["errors"][0]["pointer"].startswith(pointer), problem
    assert server.http.get("/v1/jobs?name=wrong").json()["items"] == []


def test_bare_records_are_shown_the_forms_of_data(server):
    reply = server.http.post("/v1/jobs", json=jobs.small(data=[{"y": 1}]))
    assert refusal(reply, 422)["detail"].startswith('/data: Give the data as one of {"rows": [...]}')


def test_an_unknown_field_suggests_the_nearest(server):
    reply = server.http.post("/v1/jobs", json=jobs.small(max_iteration=5))
    assert "Did you mean 'max_iterations'?" in refusal(reply, 422)["detail"]


@pytest.mark.parametrize(
    "body", [b"", b"x,y\n1,2", b"[]", b"\xff\xfe", b'{"name": "\\ud800"}', b"[" * 100_000], ids=len
)
def test_a_body_that_is_no_json_object(server, body):
    assert "JSON" in refusal(server.http.post("/v1/jobs", content=body), 422)["detail"]


def test_other_errors_are_problems_too(server):
    assert "'limit'" in refusal(server.http.get("/v1/jobs?limit=0"), 422)["detail"]
    refusal(server.http.get("/v1/nothing"), 404)
    refusal(server.http.put("/v1/jobs"), 405)
