"""Webhooks, from a real API to a receiver on loopback. The tests play the worker's part."""

import asyncio
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
from standardwebhooks import Webhook

from emcore.errors import InputError
from service.webhooks import AT_ONCE, allowed_receiver
from tests.support import jobs
from tests.support.processes import Redis, Server, wait_for
from tests.support.store import claim, end_grace
from tests.worker.test_store import REPORT, SUCCESS
from worker.jobs.errors import StartupError
from worker.jobs.records import Failure
from worker.jobs.settings import Settings, load_settings
from worker.jobs.store import Store, Submission
from worker.jobs.sweeper import sweep

SECRET = "whsec_" + "c2VjcmV0" * 4


class Receiver(ThreadingHTTPServer):
    """Keeps each request by its path. A path's `statuses` come before its 204, and `hanging` ones wait."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.statuses, self.hanging = {}, {}, {}

    def events(self, path, count=1):
        wait_for(lambda: len(self.requests.get(path, ())) >= count)
        return [Webhook(SECRET).verify(body, headers) for body, headers in self.requests[path]]

    def handle_error(self, *_):
        """A sender that was killed has hung up."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.setdefault(self.path, []).append((body, dict(self.headers)))
        if self.path in self.server.hanging:
            self.server.hanging[self.path].wait()
        if status := next(self.server.statuses.get(self.path, iter(())), 204):  # or else it hangs up
            self.send_response_only(status)
            self.send_header("Location", "/hooks/redirected")
            self.end_headers()

    do_GET = do_POST


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def api(launch_shared, receiver):
    redis = launch_shared(Redis)
    allowed = {"webhook_urls": f"{receiver.url}/hooks,{receiver.url}/slow", "webhook_secret": SECRET}
    server = launch_shared(Server, role="api", redis_url=redis.url, **allowed)
    server.store = Store(Settings(redis_url=redis.url, lease_seconds=0.5, max_attempts=1, **allowed))
    return server.ready()


def canceled(store, url):
    """Without the API, which may be down."""
    receiver = str(allowed_receiver(url, store.settings))
    job_id = store.submit(Submission("default", {"webhook": url}, {}, "short", {"y": [1]}, receiver=receiver))
    store.cancel("default", job_id)
    return job_id


def all_settled(store):
    wait_for(lambda: not store.redis.keys(store.key("webhook*")) + store.redis.keys(store.key("receivers")))


def test_every_way_to_end_is_told_with_the_job(api, receiver):
    store, http = api.store, api.http
    failure = Failure(code="fit_failed", message="No fit.")
    endings = {
        "succeeded": lambda id: claim(store, id).succeed(*SUCCESS, REPORT),
        "failed": lambda id: claim(store, id).fail(failure, REPORT),
        "failed-by-sweeper": lambda id: (
            claim(store, id) and wait_for(lambda: sweep(store) or jobs.get(http, id)["error"], pause=0.1)
        ),
        "canceled-queued": lambda id: http.post(f"/v1/jobs/{id}/cancel"),
        "canceled-running": lambda id: claim(store, id) and http.post(f"/v1/jobs/{id}/cancel"),
    }
    end_grace(store)
    for name, end in endings.items():
        end(job_id := jobs.submit(http, jobs.small(webhook=f"{receiver.url}/hooks/{name}?a=1", name="é")))
        job, status = jobs.get(http, job_id), name.partition("-")[0]
        del job["result"]
        assert job["status"] == status
        event = {"type": f"job.{status}", "timestamp": job["finished_at"], "data": job}
        assert receiver.events(f"/hooks/{name}?a=1")[0] == event
        http.delete(f"/v1/jobs/{job_id}")
    http.delete(f"/v1/jobs/{jobs.submit(http, jobs.small(webhook=f'{receiver.url}/hooks/deleted'))}")
    assert receiver.events("/hooks/deleted")[0]["type"] == "job.canceled"
    all_settled(store)
    assert store.census().stored_bytes == 0


def test_it_is_tried_until_the_receiver_takes_it_and_follows_no_redirect(api, receiver):
    receiver.statuses |= {"/hooks/outage": iter([None, 503, 307]), "/hooks/gone": iter([410])}
    job_id = canceled(api.store, f"{receiver.url}/hooks/outage")
    canceled(api.store, f"{receiver.url}/hooks/gone")
    api.store.delete("default", job_id)
    assert [event["data"]["id"] for event in receiver.events("/hooks/outage", 4)[:4]] == [job_id] * 4
    assert len({headers["webhook-id"] for _, headers in receiver.requests["/hooks/outage"]}) == 1
    all_settled(api.store)
    assert "/hooks/redirected" not in receiver.requests
    assert jobs.metric(api.http, "webhooks_total", outcome="abandoned") == 1


def test_a_slow_receiver_holds_up_no_other_and_a_killed_sender_loses_nothing(api, receiver):
    receiver.hanging["/slow"] = answers = threading.Event()
    try:
        ids = {canceled(api.store, f"{receiver.url}/slow") for _ in range(AT_ONCE + 3)}
        receiver.events("/slow", AT_ONCE)
        quick = canceled(api.store, f"{receiver.url}/hooks/quick")
        assert receiver.events("/hooks/quick")[0]["data"]["id"] == quick
        api.kill()
    finally:
        answers.set()
    ids.add(canceled(api.store, f"{receiver.url}/slow"))
    receiver.requests["/slow"] = []
    api.start()
    api.ready()
    all_settled(api.store)
    assert {event["data"]["id"] for event in receiver.events("/slow")} == ids


def test_the_manuals_receiver_takes_a_real_webhook_and_no_other(api, receiver, monkeypatch, capsys):
    job_id = canceled(api.store, f"{receiver.url}/hooks/fits")
    receiver.events("/hooks/fits")
    page = (Path(__file__).parents[2] / "docs/integration.md").read_text()
    exec("import os\n" + re.search(r"```python\n(from fastapi.*?)```", page, re.S)[1], names := {})
    monkeypatch.setenv("EMSERVICE_WEBHOOK_SECRET", SECRET)
    (body, headers), *_ = receiver.requests["/hooks/fits"]
    client = httpx.AsyncClient(transport=httpx.ASGITransport(names["receiver"]), base_url=receiver.url)
    for content, status in [(body, 200), (json.dumps(json.loads(body)), 401)]:
        assert asyncio.run(client.post("/hooks/fits", content=content, headers=headers)).status_code == status
    assert capsys.readouterr().out == f"{job_id} canceled\n"


# No request is sent from here on: these go no further than the check.

LISTED = "https://ci.example/hooks, http://reports.example:8080/, https://ci.example/b/"
OUTSIDE = [
    *(
        "http://ci.example/hooks",
        "https://ci.example:8443/hooks",
        "http://reports.example/",
        "ftp://ci.example",
    ),
    *("https://ci.example.other.example/hooks", "https://xci.example/hooks", "https://ci.example./hooks"),
    *("https://ci.example@other.example/hooks", "https://me@ci.example/hooks", "https://ci%2Eexample/hooks"),
    *(
        "https://other.example\\@ci.example/hooks",
        "https://other.example#@ci.example/hooks",
        "//ci.example/hooks",
    ),
    *("https://ci。example/hooks", "https://ci.example:443x/hooks", "https://ci.example:65979/hooks", ""),
    *(
        " https://ci.example/hooks",
        "https://ci.example/hooks\n",
        "https://ci.example",
        "https://ci.example/b",
    ),
]
OUTSIDE_PATHS = [
    *("2", ";x", "%2Fa", "/..", "/../a", "/a/../../b", "/%2e%2E/a", "/.%2e/a", "/%252e%252e/a", "/..;/a"),
    *(
        "/..%2fa",
        "/a%5c..%5c..",
        "\\..\\a",
        "/%c0%ae%c0%ae/a",
        "/%ef%bc%8e%ef%bc%8e/a",
        "/..%20/a",
        "/.\t./a",
    ),
    *("/%00", "/%0d%0aHost:a", "/%zz", "#a"),
]


def test_only_urls_under_an_entry_pass_the_check():
    settings = Settings(webhook_urls=LISTED, webhook_secret=SECRET)
    for url in ("https://ci.example/hooks", "HTTPS://CI.example:443/hooks/a%20b/.c?next=/../x"):
        assert str(allowed_receiver(url, settings)) == "https://ci.example:443/hooks"
    assert allowed_receiver("http://reports.example:8080?a", settings).port == 8080
    for url in [*OUTSIDE, *(f"https://ci.example/hooks{path}" for path in OUTSIDE_PATHS)]:
        with pytest.raises(InputError):
            allowed_receiver(url, settings)


def test_the_api_refuses_the_job(api, receiver, server):
    before = api.http.get("/v1/jobs").json()
    for path in OUTSIDE_PATHS:
        reply = api.http.post("/v1/jobs", json=jobs.small(webhook=f"{receiver.url}/hooks{path}"))
        assert jobs.refusal(reply, 422)["errors"][0]["pointer"] == "/webhook"
    assert api.http.get("/v1/jobs").json() == before
    by_default = server.http.post("/v1/jobs", json=jobs.small(webhook=f"{receiver.url}/hooks"))
    assert "EMSERVICE_WEBHOOK_URLS is empty" in jobs.refusal(by_default, 422)["detail"]


@pytest.mark.parametrize(
    ("urls", "secret", "message"),
    [
        (LISTED, "", "WEBHOOK_SECRET: webhooks need a secret"),
        (LISTED, "whsec_a", "WEBHOOK_SECRET: webhooks need a secret"),
        ("ci.example", SECRET, "WEBHOOK_URLS: entry 1"),
        ("https://ci.example/?key=1", SECRET, "has a query"),
    ],
)
def test_bad_settings_stop_the_start(monkeypatch, urls, secret, message):
    monkeypatch.setenv("EMSERVICE_WEBHOOK_URLS", urls)
    monkeypatch.setenv("EMSERVICE_WEBHOOK_SECRET", secret)
    with pytest.raises(StartupError, match=message):
        load_settings()
