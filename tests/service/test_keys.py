"""Who may see and do what, with keys and without."""

import pytest

from tests.support import jobs
from tests.support.jobs import refusal
from tests.support.processes import Server

DASHBOARD = "https://dashboard.example"


@pytest.fixture(scope="module")
def keyed(launch_shared):
    keys = "ann:ann-secret,ann:ann-rotated,ann:ann-viewer:read,bob:bob-secret"
    process = launch_shared(Server, api_keys=keys, cors_origins=DASHBOARD, log_level="debug")
    yield process.ready()
    process.stop()
    assert "-secret" not in process.output


def test_every_route_needs_a_key_but_the_open_ones(keyed):
    for path in ("/healthz", "/readyz", "/docs", "/openapi.json", "/"):
        assert keyed.http.get(path).status_code == 200
    paths = keyed.http.get("/openapi.json").json()["paths"]
    for path in paths.keys() - {"/healthz", "/readyz"}:
        for method in paths[path]:
            for http in (keyed.http, keyed.client("wrong-secret")):
                reply = http.request(method, path.format(id="a", name="a"))
                refusal(reply, 401)
                assert reply.headers["WWW-Authenticate"] == "Bearer"


def test_an_owner_sees_only_its_own(keyed):
    ann, bob = keyed.client("ann-secret"), keyed.client("bob-secret")
    dataset = jobs.upload(ann, jobs.blobs())
    path = f"/v1/jobs/{(job := jobs.fitted(ann, jobs.small()))['id']}"
    for route in ("", "/result", "/progress", "/events", "/predictions"):
        refusal(bob.get(path + route), 404)
    for route in ("/cancel", "/predict", "/forecast"):
        refusal(bob.post(path + route, json={}), 404)
    refusal(bob.delete(path), 404)
    refusal(bob.get(f"/v1/datasets/{dataset}"), 404)
    refusal(bob.delete(f"/v1/datasets/{dataset}"), 404)
    refusal(bob.post("/v1/jobs", json=jobs.small(data={"dataset": dataset})), 422)
    refusal(bob.post("/v1/jobs", json=jobs.small(init={"job": job["id"]})), 422)
    assert bob.get("/v1/jobs").json()["items"] == bob.get("/v1/datasets").json()["items"] == []
    assert jobs.upload(bob, jobs.blobs()) != dataset
    assert keyed.client("ann-rotated").get(path).json() == job
    retries = [
        http.post("/v1/jobs", json=jobs.small(), headers={"Idempotency-Key": "k"}) for http in (ann, bob)
    ]
    assert retries[0].json()["id"] != retries[1].json()["id"]


def test_a_read_only_key_reads_and_predicts_but_changes_nothing(keyed):
    viewer = keyed.client("ann-viewer")
    path = f"/v1/jobs/{jobs.fitted(keyed.client('ann-secret'), jobs.small())['id']}"
    assert viewer.get(f"{path}/result").status_code == 200
    assert viewer.post(f"{path}/predict", json={"data": {"rows": [[0, 0]]}}).status_code == 200
    for method, target in [
        ("POST", "/v1/jobs"),
        ("POST", f"{path}/cancel"),
        ("DELETE", path),
        ("POST", "/v1/datasets"),
        ("DELETE", "/v1/datasets/a"),
    ]:
        refusal(viewer.request(method, target), 403)


def test_only_listed_origins_get_cors_headers(keyed):
    def allowed(origin):
        asking = {
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization,prefer",
        }
        reply = keyed.http.options("/v1/jobs", headers={"Origin": origin} | asking)
        return reply.is_success and reply.headers["Access-Control-Allow-Origin"] == origin

    assert allowed(DASHBOARD) and not allowed("https://other.example")


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "other.example"},
        {"Host": "localhost.other.example:8000", "Origin": "http://localhost.other.example:8000"},
    ],
)
def test_without_keys_another_sites_page_can_neither_submit_nor_read(server, headers):
    refusal(server.http.post("/v1/jobs", json=jobs.small(), headers=headers), 403)
    refusal(server.http.get("/v1/jobs", headers=headers), 403)


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1", "[::1]:8000"])
def test_without_keys_the_services_own_page_is_served(server, host):
    assert server.http.get("/v1/jobs", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200
