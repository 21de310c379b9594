"""The compose file's own commands, environment and health checks, run as plain processes."""

import json
import os
import re
import subprocess
from pathlib import Path
from shutil import copy, which

import httpx
import pytest
import redis
import yaml

from tests.support import jobs
from tests.support.processes import EMSERVICE, START_SECONDS, Process, environment, free_port, wait_for
from worker.jobs.settings import Settings

FILE = Path(__file__).parents[2] / "docker-compose.yml"
SERVICES = {
    name.removeprefix("emservice-"): service
    for name, service in yaml.safe_load(FILE.read_text())["services"].items()
}
KEY = "compose-secret"
FILES = "/home/emservice/files"


def test_only_the_api_is_published_and_only_on_loopback():
    assert [name for name, service in SERVICES.items() if "ports" in service] == ["api"]
    assert all(port.startswith("127.0.0.1:") for port in SERVICES["api"]["ports"])
    assert SERVICES["api"]["environment"]["EMSERVICE_API_KEYS"].startswith("${EMSERVICE_API_KEYS:?")
    assert all(service["restart"] == "unless-stopped" for service in SERVICES.values())
    assert SERVICES["redis"]["volumes"] == ["redis-data:/data"]


def test_every_setting_passes_through():
    names = {f"EMSERVICE_{name.upper()}" for name in Settings.model_fields}
    for name in names - {"EMSERVICE_REDIS_URL", "EMSERVICE_API_KEYS", "EMSERVICE_STORAGE_URL"}:
        assert (
            SERVICES["api"]["environment"][name]
            == SERVICES["worker"]["environment"][name]
            == f"${{{name}:-}}"
        )


def test_the_files_lie_on_a_volume_that_every_reader_has():
    assert (
        SERVICES["worker"]["environment"]["EMSERVICE_STORAGE_URL"] == f"${{EMSERVICE_STORAGE_URL:-{FILES}}}"
    )
    for name in ("api", "worker", "dask-worker"):
        assert [own.removesuffix(":ro") for own in SERVICES[name]["volumes"]] == [f"emservice-files:{FILES}"]
    assert [name for name, own in SERVICES.items() if "profiles" in own] == ["dask-scheduler", "dask-worker"]


def make_key(folder):
    (command,) = re.findall(r"^# +(grep .*)", FILE.read_text(), re.MULTILINE)
    subprocess.run(["sh", "-c", command], cwd=folder, check=True)
    return re.findall(r"^EMSERVICE_API_KEYS=(\w{48})$", (folder / ".env").read_text(), re.MULTILINE)


def test_the_key_is_made_once_and_kept(tmp_path):
    (tmp_path / ".env").write_text("PORT=8001")
    assert len(first := make_key(tmp_path)) == 1
    assert make_key(tmp_path) == first


@pytest.fixture
def resolved():
    """What compose itself makes of the files in a folder. That needs no Docker engine."""
    for program in (["docker", "compose"], ["docker-compose"]):
        if which(program[0]) and not subprocess.run([*program, "version"], capture_output=True).returncode:
            command = [*program, "config", "--format", "json"]
            return lambda folder, **variables: json.loads(
                subprocess.check_output(command, cwd=folder, env=environment(**variables))
            )
    pytest.skip("There is no docker compose on PATH.")


def test_compose_passes_settings_and_merges_nothing_with_a_users_services(resolved, tmp_path):
    (tmp_path / "emservice").mkdir()
    copy(FILE, tmp_path / "emservice")
    own = {name: {"image": "alpine"} for name in ("api", "worker", "redis")}
    (tmp_path / "compose.yml").write_text(
        yaml.dump({"include": ["emservice/docker-compose.yml"], "services": own})
    )
    (tmp_path / ".env").write_text("EMSERVICE_CORS_ORIGINS=https://a.example\nOTHER_SECRET=1\n")
    (key,) = make_key(tmp_path)
    services = resolved(tmp_path, max_rows=7)["services"]
    assert len(services) == 6
    assert not any(services[name].get("command") for name in own)
    assert {name: value for name, value in services["emservice-api"]["environment"].items() if value} == {
        "EMSERVICE_API_KEYS": key,
        "EMSERVICE_CORS_ORIGINS": "https://a.example",
        "EMSERVICE_MAX_ROWS": "7",
        "EMSERVICE_REDIS_URL": "redis://emservice-redis:6379/0",
        "EMSERVICE_STORAGE_URL": FILES,
    }
    assert (
        resolved(tmp_path / "emservice", api_keys=KEY)["volumes"]["redis-data"]["name"]
        == "emservice_redis-data"
    )


def test_the_services_fit_a_job(tmp_path):
    ports = {"6379": str(free_port()), "8000": str(free_port())}
    path = f"{Path(EMSERVICE).parent}{os.pathsep}{os.environ['PATH']}"

    def local(text):
        """What compose and its network would make of `text`, on this machine's loopback."""
        text = text.replace("//emservice-redis:", "//127.0.0.1:").replace("0.0.0.0", "127.0.0.1")
        text = re.sub("6379|8000", lambda match: ports[match[0]], text)
        given = {"EMSERVICE_API_KEYS": KEY, "EMSERVICE_STORAGE_URL": str(tmp_path / "files")}
        return re.sub(r"\$\{(\w+)[^}]*}", lambda match: given.get(match[1], ""), text)

    def variables(name):
        return {key: local(value) for key, value in SERVICES[name].get("environment", {}).items()} | {
            "PATH": path
        }

    def healthy(name):
        kind, *words = map(local, SERVICES[name]["healthcheck"]["test"])
        command = ["sh", "-c", *words] if kind == "CMD-SHELL" else words
        return (
            subprocess.run(command, env=environment(**variables(name)), capture_output=True).returncode == 0
        )

    started = []
    try:
        for name in ("redis", "api", "worker"):
            assert not healthy(name)
            address = ["--bind", "127.0.0.1", "--port", ports["6379"]] if name == "redis" else []
            command = [*map(local, SERVICES[name]["command"]), *address]
            started.append(Process(command, tmp_path / name, **variables(name)))
            if name == "worker":  # each of its checks starts an interpreter
                started[-1].wait_until(lambda: "Worker ready" in started[-1].output)
            wait_for(lambda name=name: healthy(name), START_SECONDS, pause=0.5)
        with redis.Redis(port=int(ports["6379"])) as store:
            assert (
                store.config_get("append*").items() >= {"appendonly": "yes", "appendfsync": "always"}.items()
            )
        with httpx.Client(base_url=f"http://127.0.0.1:{ports['8000']}", trust_env=False, timeout=90) as http:
            assert http.get("/v1/jobs").status_code == 401
            http.headers["Authorization"] = f"Bearer {KEY}"
            assert jobs.fitted(http, jobs.small())["summary"]["converged"]
    finally:
        for process in started:
            process.kill()
