"""The service behind a proxy, as a restricted Redis user, and with a disk that is full."""

import re
from importlib.resources import files

import httpx
import pytest
from playwright.sync_api import expect

from tests.support import jobs
from tests.support.browsing import chromium
from tests.support.clients import proxy
from tests.support.jobs import refusal
from tests.support.machines import SmallDiskServer, can_mount
from tests.support.processes import EMSERVICE, Redis, Server, wait_for
from worker.jobs.errors import StartupError
from worker.jobs.settings import Settings
from worker.jobs.store import Store

KEYS_AND_CHANNELS = ["~emservice:*", "&emservice:*"]


def checked_commands():
    source = files("worker.jobs").joinpath("steps/rights.lua").read_text()
    names = " ".join(re.findall(r"(?:gmatch|need)\('([A-Z ]+)'", source)).split()
    return [f"+{name.lower()}" for name in [*names, "EVALSHA", "SCRIPT|LOAD", "INFO"]]


def grant(redis, *rules):
    """The URL of a user with these rights alone."""
    redis.client.execute_command("ACL", "SETUSER", "app", "reset", "on", ">secret", *rules)
    return redis.url.replace("//", "//app:secret@")


@pytest.fixture(scope="module")
def deployed(launch_shared):
    """A service under /em, whose Redis user has the rights that start-up checks and no others."""
    redis = launch_shared(Redis)
    url = grant(redis, *KEYS_AND_CHANNELS, *checked_commands())
    return launch_shared(Server, "--workers", 1, redis_url=url, root_path="/em/").ready(), redis


def test_the_rights_that_are_checked_are_enough(deployed):
    server, redis = deployed
    http = server.http
    dataset = jobs.upload(http, jobs.blobs())
    spec = jobs.small(data={"dataset": dataset}, name="a")
    job = http.post("/v1/jobs", json=spec, headers=jobs.WAIT | {"Idempotency-Key": "k"}).json()
    for route in ("", "/progress", "/events", "/predictions", "?name=a"):
        assert http.get(f"/v1/jobs/{job['id']}{route}").status_code == 200
    for path in (f"/v1/datasets/{dataset}", f"/v1/jobs/{job['id']}"):
        assert http.get(path.rpartition("/")[0]).status_code == 200
        assert http.delete(path).status_code == 204
    denied = {entry["object"] for entry in redis.client.acl_log()}
    assert {name for name in denied if not name.startswith("client")} == set()  # the client's own greeting


def test_start_up_names_any_right_that_is_missing(launch):
    redis = launch(Redis)
    if int(redis.client.info()["redis_version"].split(".")[0]) < 7:
        pytest.skip("Redis 6 cannot be asked for a user's rights.")
    cases = [(["~*", "+@all"], "&emservice:changes"), (["~other:*", "&*", "+@all"], "~emservice:*")]
    cases += [([*KEYS_AND_CHANNELS, "+@all", f"-{name[1:]}"], name[1:]) for name in checked_commands()]
    for rules, named in cases:
        with pytest.raises(StartupError, match=re.escape(named)):
            Store(Settings(redis_url=grant(redis, *rules))).check()


def test_a_right_that_is_taken_away_is_named_and_nothing_is_half_written(deployed):
    server, redis = deployed
    redis.client.execute_command("ACL", "SETUSER", "app", "resetchannels")
    try:
        before = set(redis.client.keys("emservice:job*"))
        for reply in (server.http.post("/v1/jobs", json=jobs.small()), server.http.get("/readyz")):
            assert "&emservice:changes" in refusal(reply, 503)["detail"]
        assert set(redis.client.keys("emservice:job*")) == before
    finally:
        redis.client.execute_command("ACL", "SETUSER", "app", "&emservice:*")
    jobs.fitted(server.ready().http, jobs.small())


@pytest.mark.parametrize("strips", [True, False])
def test_addresses_keep_the_proxys_prefix(deployed, strips):
    with (
        proxy(deployed[0], "/em", strips=strips) as origin,
        httpx.Client(base_url=origin, trust_env=False, timeout=90) as http,
    ):
        job = http.post("/em/v1/jobs", json=jobs.small())
        dataset = http.post("/em/v1/datasets", content=b"y\n1\n2\n")
        for reply in (job, dataset):
            assert http.get(reply.headers["Location"]).json()["id"] == reply.json()["id"]
        assert "items" in http.get("/em/v1/jobs/", follow_redirects=True).json()
        assert http.get("/em/openapi.json").json()["servers"] == [{"url": "/em"}]


def test_the_reference_works_behind_the_proxy_with_nothing_from_another_host(deployed):
    with proxy(deployed[0], "/em", strips=True) as origin, chromium() as browser:
        page, faults = browser.new_page(), []
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith(f"{origin}/em/") or faults.append(request.url)
        )
        page.goto(f"{origin}/em/docs")
        page.get_by_text("/healthz", exact=True).click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text('"status": "ok"')
        assert faults == []


def assert_names_the_disk(http):
    uploaded = http.post("/v1/datasets", content=b"y\n3\n4\n")
    for reply in (http.post("/v1/jobs", json=jobs.small()), uploaded, http.get("/readyz")):
        detail = refusal(reply, 503)["detail"]
        assert "disk" in detail and "unavailable" not in detail


def test_a_redis_that_cannot_save_names_its_disk(deployed):
    server, redis = deployed
    (obstacle := redis.folder / "dump.rdb").mkdir()
    redis.client.config_set("save", "3600 1")
    redis.client.bgsave()
    try:
        wait_for(lambda: redis.client.info()["rdb_last_bgsave_status"] == "err")
        assert_names_the_disk(server.http)
    finally:
        obstacle.rmdir()
        redis.client.config_set("save", "")
    jobs.fitted(server.ready().http, jobs.small())


@pytest.mark.skipif(not can_mount(), reason="A disk that can fill needs `unshare`.")
def test_a_full_data_folder_is_named_even_once_the_private_redis_has_exited(launch):
    server = launch(SmallDiskServer, program=EMSERVICE).ready()
    job = jobs.fitted(server.http, jobs.small())
    filler = server.fill_disk()
    assert_names_the_disk(server.http)
    server.wait_until(lambda: "The Redis process ended" in server.output)
    assert_names_the_disk(server.http)
    filler.unlink()
    assert jobs.get(server.ready().http, job["id"]) == job
