"""Costly requests are bounded in number, time and memory, and the rest of the API does not wait for them."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPResponse
from multiprocessing import connection

import pytest

from service.pool.download import STALL_SECONDS
from service.pool.lane import Lane
from service.pool.scheduler import DOWNLOADS
from tests.support import jobs
from tests.support.clients import send_only
from tests.support.jobs import refusal
from tests.support.misbehaving import GROWS, STUCK, TAKES_250_MB, misbehaving, stuck
from tests.support.processes import Redis, Server, Worker, alive, wait_for

CHAIN = {"type": "gaussian", "components": 2, "switching": "markov"}
LIMITS = {"max_request_memory_bytes": "400MB", "max_slow_requests": 2}


@pytest.fixture(scope="module")
def service(launch_shared):
    """What an API is started with, to have a Redis and a worker."""
    redis = launch_shared(Redis)
    launch_shared(Worker, redis_url=redis.url)
    return {"role": "api", "program": misbehaving, "redis_url": redis.url}


@pytest.fixture(scope="module")
def api(launch_shared, service):
    server = launch_shared(Server, **service, **LIMITS)
    server.wait_until(lambda: server.http.get("/readyz").is_success)
    return server


@pytest.fixture(scope="module")
def path(api):
    return f"/v1/jobs/{jobs.fitted(api.http, jobs.small(model=CHAIN))['id']}"


def forecast(api, path, steps):
    return api.http.post(f"{path}/forecast", json={"steps": steps})


def send_stuck(api, path, count, clients):
    return [clients.enter_context(send_only(api, f"{path}/forecast", {"steps": STUCK})) for _ in range(count)]


def test_requests_that_are_stuck_hold_up_no_other_and_end_with_their_clients(api, path):
    with ExitStack() as first_clients:
        send_stuck(api, path, 2, first_clients)
        wait_for(lambda: len(stuck(api)) == 2)
        first = set(stuck(api))
        with ExitStack() as others:
            send_stuck(api, path, 43, others)
            for route in ("/readyz", "/v1/jobs", path):
                assert api.http.get(route).status_code == 200
        assert api.http.post(f"{path}/predict", json={"data": {"rows": [[0, 1]]}}).status_code == 200
        jobs.fitted(api.http, jobs.small())
        assert first <= set(stuck(api))
    wait_for(lambda: not stuck(api))  # long before their time is up
    assert forecast(api, path, 3).status_code == 200


def test_slow_requests_past_their_number_are_refused(api, path):
    with ExitStack() as stack:
        clients = send_stuck(api, path, 12, stack)  # more than the quick lane and the owner's slow requests
        answered, *_ = connection.wait(clients, 60)
        reply = stack.enter_context(HTTPResponse(answered))
        reply.begin()
        assert reply.status == 429 and reply.headers["Retry-After"]
        assert b"EMSERVICE_MAX_SLOW_REQUESTS" in reply.read()
    wait_for(lambda: not stuck(api))


def test_a_request_past_its_time_is_refused_and_its_process_ends(launch, service, path):
    api = launch(Server, **service, max_request_seconds=0.5).ready()
    while (reply := forecast(api, path, STUCK)).status_code == 429:  # the wait has the same limit
        assert "waited too many seconds" in reply.text and reply.headers["Retry-After"]
    assert "EMSERVICE_MAX_REQUEST_SECONDS" in refusal(reply, 422)["detail"]
    wait_for(lambda: not stuck(api))


def test_requests_that_fit_only_one_at_a_time_take_turns_and_one_that_never_fits_is_refused(api, path):
    with ThreadPoolExecutor(2) as clients:
        replies = list(clients.map(lambda _: forecast(api, path, TAKES_250_MB), range(2)))
    assert [reply.status_code for reply in replies] == [200, 200]
    assert "EMSERVICE_MAX_REQUEST_MEMORY_BYTES" in refusal(forecast(api, path, GROWS), 422)["detail"]


def test_long_replies_arrive_whole(api):
    columns = jobs.blobs(20_000, width=1) | {"id": [f"{row // 2:01200}" for row in range(20_000)]}
    spec = {"data": {"dataset": jobs.upload(api.http, columns)}, "model": CHAIN, "sequence": "id"}
    job = jobs.fitted(api.http, spec | {"starts": 1, "max_iterations": 2})
    assert len(job["result"]["state"]["series"]) == 10_000
    path = f"/v1/jobs/{job['id']}"
    for _ in range(DOWNLOADS):  # more than one owner's: a client that leaves frees its place
        with send_only(api, f"{path}/result") as client:
            client.settimeout(STALL_SECONDS / 2)
            assert client.recv(12) == b"HTTP/1.1 200"
    result, reply = (api.http.get(f"{path}/{part}") for part in ("result", "predictions?format=csv"))
    assert result.headers["Transfer-Encoding"] == reply.headers["Transfer-Encoding"] == "chunked"
    assert result.json() == job["result"]
    assert len(reply.text.splitlines()) == 20_001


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
