"""The compose file's own commands, environment and health checks, run as plain processes."""

import os
import re
import subprocess
from pathlib import Path

import httpx
import yaml

from tests.support import jobs
from tests.support.processes import EMSERVICE, Process, environment, free_port, wait_for

SERVICES = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())["services"]
KEY = "compose-secret"


def test_only_the_api_is_published_and_only_on_loopback():
    assert [name for name, service in SERVICES.items() if "ports" in service] == ["api"]
    assert all(port.startswith("127.0.0.1:") for port in SERVICES["api"]["ports"])
    assert SERVICES["api"]["environment"]["EMSERVICE_API_KEYS"].startswith("${EMSERVICE_API_KEYS:?")
    assert all(service["restart"] == "unless-stopped" for service in SERVICES.values())
    assert SERVICES["redis"]["volumes"] == ["redis-data:/data"]


def test_the_services_fit_a_job(tmp_path):
    ports = {"6379": str(free_port()), "8000": str(free_port())}
    path = f"{Path(EMSERVICE).parent}{os.pathsep}{os.environ['PATH']}"

    def local(text):
        """What compose and its network would make of `text`, on this machine's loopback."""
        text = re.sub(r"\$\{(\w+)[^}]*}", lambda match: KEY if match[1] == "EMSERVICE_API_KEYS" else "", text)
        text = text.replace("//redis:", "//127.0.0.1:").replace("0.0.0.0", "127.0.0.1")
        return re.sub("6379|8000", lambda match: ports[match[0]], text)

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
            wait_for(lambda name=name: healthy(name), pause=1)
        with httpx.Client(base_url=f"http://127.0.0.1:{ports['8000']}", trust_env=False, timeout=90) as http:
            assert http.get("/v1/jobs").status_code == 401
            http.headers["Authorization"] = f"Bearer {KEY}"
            assert jobs.fitted(http, jobs.small())["summary"]["converged"]
    finally:
        for process in started:
            process.kill()
