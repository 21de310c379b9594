"""Costly requests are bounded in number, time and memory, and the rest of the API does not wait for them."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from service.pool.lane import Lane
from tests.support import jobs
from tests.support.clients import send_only
from tests.support.jobs import refusal
from tests.support.misbehaving import GROWS, STUCK, TAKES_250_MB
from tests.support.processes import MISBEHAVING, Redis, Server, Worker, alive, wait_for

CHAIN = {"type": "gaussian", "components": 2, "switching": "markov"}
LIMITS = {"max_request_memory_bytes": 400e6, "max_request_seconds": 5, "max_slow_requests": 2}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pool")
    with ExitStack() as stack:
        redis = Redis(folder / "redis")
        stack.callback(redis.kill)
        stack.callback(Worker(folder / "worker", redis_url=redis.url).kill)
        limits = {name: int(limit) for name, limit in LIMITS.items()}
        server = Server(folder / "api", role="api", program=MISBEHAVING, redis_url=redis.url, **limits)
        stack.callback(server.kill)
        server.wait_until(lambda: server.http.get("/readyz").is_success)
        yield server


@pytest.fixture(scope="module")
def path(api):
    return f"/v1/jobs/{jobs.fitted(api.http, jobs.small(model=CHAIN))['id']}"


def processes(api):
    return [process for process in api.family()[2:] if alive(process)]


def forecast(api, path, steps):
    return api.http.post(f"{path}/forecast", json={"steps": steps})


def test_requests_that_are_stuck_hold_up_no_other_and_end_with_their_clients(api, path):
    clients = [send_only(api, f"{path}/forecast", {"steps": STUCK}) for _ in range(45)]
    for route in ("/readyz", "/v1/jobs", path):
        assert api.http.get(route).status_code == 200
    for client in clients[2:]:
        client.close()
    assert api.http.post(f"{path}/predict", json={"data": {"rows": [[0, 1]]}}).status_code == 200
    jobs.fitted(api.http, jobs.small())
    with_stuck = processes(api)
    for client in clients[:2]:
        client.close()
    wait_for(lambda: sum(not alive(process) for process in with_stuck) >= 2, 2)  # before their time is up
    assert forecast(api, path, 3).status_code == 200


def test_requests_past_the_time_or_the_number_are_refused(api, path):
    with ThreadPoolExecutor(12) as clients:  # more than the quick lane and the owner's slow requests together
        replies = list(clients.map(lambda _: forecast(api, path, STUCK), range(12)))
    named = {
        (reply.status_code, reply.json()["detail"].rpartition("EMSERVICE_")[2].rstrip(")."))
        for reply in replies
    }
    assert named >= {(422, "MAX_REQUEST_SECONDS"), (429, "MAX_SLOW_REQUESTS")}
    assert all(reply.headers["Retry-After"] for reply in replies if reply.status_code == 429)


def test_requests_that_fit_only_one_at_a_time_take_turns_and_one_that_never_fits_is_refused(api, path):
    with ThreadPoolExecutor(2) as clients:
        replies = list(clients.map(lambda _: forecast(api, path, TAKES_250_MB), range(2)))
    assert [reply.status_code for reply in replies] == [200, 200]
    assert "EMSERVICE_MAX_REQUEST_MEMORY_BYTES" in refusal(forecast(api, path, GROWS), 422)["detail"]


def test_long_replies_arrive_whole(api):
    columns = jobs.blobs(150_000, width=1) | {"id": [row // 2 for row in range(150_000)]}
    spec = {"data": {"dataset": jobs.upload(api.http, columns)}, "model": CHAIN, "sequence": "id"}
    job = jobs.fitted(api.http, spec | {"starts": 1, "max_iterations": 2})
    assert len(job["result"]["state"]["series"]) == 75_000
    assert api.http.get(f"/v1/jobs/{job['id']}/result").json() == job["result"]
    table = f"/v1/jobs/{job['id']}/predictions?format=csv"
    for _ in range(8):  # more than one owner's downloads: a client that leaves frees its place
        with send_only(api, table) as client:
            assert client.recv(12) == b"HTTP/1.1 200"
    reply = api.http.get(table)
    assert reply.headers["Transfer-Encoding"] == "chunked"
    assert len(reply.text.splitlines()) == 150_001


def test_the_pool_recovers_when_all_its_processes_are_killed(api, path):
    children = api.family()[1:]
    for process in children:
        process.kill()
    wait_for(lambda: not any(map(alive, children)))
    assert forecast(api, path, 3).status_code == 200


def test_groups_take_turns_and_none_fills_a_lane():
    async def check():
        lane, order = Lane(1, for_one_group=1), ""
        places = [lane.join(group) for group in "aaaabbc"]
        while places:
            (held,) = [place for place in places if place.granted.done()]
            order += held.group
            lane.leave(held)
            places.remove(held)
        assert order == "aabcaba"
        lane = Lane(3, for_one_group=2)
        assert [lane.join(group).granted.done() for group in "aaabb"] == [True, True, False, True, False]

    asyncio.run(check())
