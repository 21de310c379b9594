"""The service as it is really deployed: restricted, short of room, behind a proxy, and killed."""

import re
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urljoin

import httpx
import psutil
import redis

from benchmarks.hard_cases.measure import Figure, equal, under
from benchmarks.service import serving
from emcore.machine import cpu_quota, memory_limit
from tests.support import jobs
from tests.support.clients import proxy
from tests.support.machines import SmallDiskServer, can_mount, control_groups
from tests.support.processes import EMSERVICE, Redis, environment, wait_for
from worker.jobs.settings import GIB, Settings


def restricted_redis():
    """a Redis 7 user with ~* +@all, and so no channels"""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        server = Redis(Path(folder), "--user", "app", "on", ">secret", "~*", "+@all")
        stack.callback(server.kill)
        variables = environment(redis_url=server.url.replace("//", "//app:secret@"))
        for command in (["api", "--port", "0"], ["worker"], ["serve", "--port", "0"]):
            done = subprocess.run([EMSERVICE, *command], env=variables, capture_output=True, timeout=60)
            yield equal(
                f"{command[0]} refuses, naming the channel", b"&emservice:changes" in done.stderr, True
            )
        yield equal("keys written", server.client.dbsize(), 0)


def power_cut():
    """what the private Redis has acknowledged is on disk (no power is really cut)"""
    with serving() as server:
        client = redis.Redis(unix_socket_path=str((server.folder / "data/redis.sock").resolve()))
        yield equal("appendfsync", client.config_get("appendfsync")["appendfsync"], "always")
        job_id = jobs.submit(server.http, jobs.small())
        server.kill()
        server.start()
        yield equal(
            "a job, all killed just after its 202",
            jobs.ended(server.ready().http, job_id)["status"],
            "succeeded",
        )


def full_disk():
    """the disk of the data folder fills"""
    if not can_mount():
        yield Figure("a small disk of its own", "unshare is not allowed", "mounted", False)
        return
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        server = SmallDiskServer(Path(folder))
        stack.callback(server.kill)
        filler = server.ready().fill_disk()
        for what, reply in [
            ("a submission", server.http.post("/v1/jobs", json=jobs.small())),
            ("/readyz", server.http.get("/readyz")),
        ]:
            yield equal(
                f"{what}: status, and names the disk", (reply.status_code, "disk" in reply.text), (503, True)
            )
        filler.unlink()
        yield equal(
            "a job, once there is room", jobs.fitted(server.ready().http, jobs.small())["status"], "succeeded"
        )


def killed_upload():
    """kill -9 of the API during an upload"""
    with (
        tempfile.TemporaryDirectory() as temporary,
        serving(TMPDIR=temporary) as server,
        socket.create_connection(("127.0.0.1", server.port)) as client,
    ):
        client.sendall(b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100000000\r\n\r\n")
        client.sendall(b"1.5\n" * 10_000_000)
        api = server.child("api")
        wait_for(
            lambda: any(
                str(link.readlink()).startswith(temporary) for link in Path(f"/proc/{api.pid}/fd").iterdir()
            )
        )
        api.kill()
        psutil.wait_procs([api], 5)
        yield equal("files left", [path.name for path in Path(temporary).iterdir() if path.is_file()], [])


def small_container():
    """2 GiB and 1.5 cores, in stand-ins for the files of cgroup v1 and of a systemd slice"""
    docker = (
        "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc",
        {"memory": "/docker/abc cgroup rw,memory", "cpu": "/docker/abc cgroup rw,cpu,cpuacct"},
        {
            "memory/memory.limit_in_bytes": 2 * GIB,
            "cpu/cpu.cfs_quota_us": 150_000,
            "cpu/cpu.cfs_period_us": 100_000,
        },
    )
    systemd = (
        "0::/em.slice/em.service",
        {"all": "/ cgroup2 rw"},
        {"all/em.slice/memory.max": 2 * GIB, "all/em.slice/em.service/cpu.max": "150000 100000"},
    )
    for name, layout in {"cgroup v1": docker, "systemd": systemd}.items():
        with tempfile.TemporaryDirectory() as folder:
            proc = control_groups(Path(folder), *layout)
            yield equal(f"{name}: GiB and cores", (memory_limit(proc) / GIB, cpu_quota(proc)), (2.0, 2))
    yield under(
        "a worker's jobs together, with 2 GiB", Settings(memory_bytes=2 * GIB).worker_memory_bytes, GIB, "MB"
    )
    with serving(memory_bytes="2GiB") as server:
        data = {"dataset": jobs.upload(server.http, jobs.blobs(2_000_000, width=1))}
        chain = {"type": "gaussian", "components": 100, "switching": "markov"}
        reply = server.http.post("/v1/jobs", json={"data": data, "model": chain})
        yield equal("a job of several GB is refused", "MAX_JOB_MEMORY_BYTES" in reply.text, True)


def behind_a_proxy():
    """at /em/, whether or not the proxy strips that"""
    with serving(root_path="/em") as server, httpx.Client(trust_env=False) as http:
        for strips in (True, False):
            with proxy(server, "/em", strips=strips) as origin:
                location = http.post(f"{origin}/em/v1/jobs", json=jobs.small()).headers["Location"]
                links = re.findall(r'(?:src|href)="(.*?)"', http.get(f"{origin}/em/docs").text)
                urls = [urljoin(f"{origin}/em/docs", link) for link in (location, "openapi.json", *links)]
                working = sum(url.startswith(origin) and http.get(url).is_success for url in urls)
                yield equal(f"strips={strips}: Location, schema, files of /docs", working, len(urls))


BLAS = """
import numpy, threadpoolctl, emcore
def look(_):
    import scipy.linalg
    print(max(pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"))
data = numpy.random.default_rng(0).normal(size=(100, 2))
emcore.fit(data, {"type": "student_t", "components": 2}, starts=1, threads=1, on_iteration=look)
"""


def scipy_threads():
    """a fit with threads=1 that imports SciPy"""
    seen = subprocess.check_output([sys.executable, "-c", BLAS]).split()
    yield equal("most threads of any BLAS", max(map(int, seen)), 1)


CASES = (
    restricted_redis,
    power_cut,
    full_disk,
    killed_upload,
    small_container,
    behind_a_proxy,
    scipy_threads,
)
