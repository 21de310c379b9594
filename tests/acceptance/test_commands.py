"""How the commands start, refuse to start, and stop."""

import signal
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import forks, jobs
from tests.support.misbehaving import never_warm
from tests.support.processes import Redis, Server, alive, environment, free_port, wait_for

ROOT = Path(__file__).parents[2]


@pytest.fixture
def refusal(tmp_path):
    """Runs a command that must not start, and returns its one line of error."""

    def run(*words, **settings):
        done = forks.run(words, tmp_path, environment(**{"data_dir": tmp_path / "data"} | settings))
        assert done.returncode == 1 and done.stderr.count("\n") == 1, done.stderr
        return done.stderr

    return run


def test_serve_prints_the_example_restarts_what_dies_and_leaves_nothing_behind(tmp_path):
    for name in ("service.py", "worker.py"):
        (tmp_path / name).write_text("raise SystemExit('the wrong module was imported')")
    server = Server(tmp_path, "--example", "--workers", 1)
    try:
        server.wait_until(lambda: f"ready at {server.url}" in server.output)
        (example,) = server.http.get("/v1/jobs").json()["items"]
        assert f"log-likelihood {example['summary']['log_likelihood']:.2f} (converged)" in server.output

        children = server.family()[0].children()
        (redis,) = [child for child in children if "server" in child.name()]
        assert not redis.net_connections("inet")
        assert stat.S_IMODE((tmp_path / "data/redis.sock").stat().st_mode) == 0o600
        for child in children:
            child.kill()
        wait_for(lambda: not any(map(alive, children)))
        server.ready()
        jobs.fitted(server.http, jobs.small())
        assert jobs.get(server.http, example["id"])["status"] == "succeeded"

        family = server.family()
        assert server.stop(signal.SIGINT) == 0
        wait_for(lambda: not any(map(alive, family)))
    finally:
        server.kill()


def test_serve_stops_at_once_while_the_kernels_compile(launch):
    server = launch(Server, program=never_warm)
    server.wait_until((server.folder / "compiling").exists)
    family, socket = server.family(), (server.folder / "data/redis.sock").resolve()
    assert server.stop(signal.SIGINT) == 0
    assert not any(map(alive, family)) and not socket.parent.exists()


@pytest.mark.parametrize("command", ["serve", "api"])
def test_without_keys_only_loopback_is_served(refusal, command):
    assert "EMSERVICE_API_KEYS" in refusal(command, "--host", "0.0.0.0")


def test_a_taken_port_or_folder(refusal, server):
    assert "--port" in refusal("serve", "--port", server.port)
    assert "Another server" in refusal("serve", "--port", free_port(), "--data-dir", server.folder / "data")


def test_a_missing_redis_server_names_the_command_that_installs_it(refusal, tmp_path):
    assert "install redis-server" in refusal("serve", "--port", free_port(), PATH=tmp_path)


def test_wrong_settings(refusal):
    assert "EMSERVICE_REDIS_URL" in refusal("worker")
    assert "EMSERVICE_MAX_ROWS" in refusal("worker", max_rows="many")
    assert "hush" not in refusal("worker", redis_url="redis://:hush/1@localhost")


def test_serve_never_falls_back_from_the_redis_it_is_given(refusal, launch, tmp_path):
    redis = launch(Redis, "--maxmemory-policy", "allkeys-lru")
    assert "noeviction" in refusal("serve", "--port", free_port(), redis_url=redis.url)
    redis.client.config_set("requirepass", "right")
    message = refusal("serve", "--port", free_port(), redis_url=redis.url.replace("//", "//:hush@"))
    assert "refused" in message and "hush" not in message
    assert not (tmp_path / "data").exists()


def test_help_imports_nothing_heavy():
    code = "import sys, service.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pydantic", "fastapi", "celery", "redis", "httpx"} & set(loaded)


def test_the_wheel_holds_every_file_of_the_packages(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    packed = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    files = [path for package in ("emcore", "service", "worker") for path in (ROOT / package).rglob("*.*")]
    assert {str(path.relative_to(ROOT)) for path in files if "__pycache__" not in path.parts} <= packed
