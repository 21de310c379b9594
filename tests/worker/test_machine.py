"""Defaults follow the machine's real limits, and a fit keeps to its threads."""

import os
import subprocess
import sys

import pytest

from emcore.machine import cpu_quota, memory_limit
from tests.support.machines import control_groups
from worker.jobs.settings import GIB, MIB, Settings

PHYSICAL = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
V2 = {"all": "/ cgroup2 rw"}
V1 = {"memory": "{0} cgroup rw,memory", "cpu": "{0} cgroup rw,cpu,cpuacct", "set": "/ cgroup rw,cpuset"}


def v1(root):
    return {name: mount.format(root) for name, mount in V1.items()} | {"unified": "/ cgroup2 rw"}


def quota(folder, microseconds):
    return {f"{folder}/cpu.cfs_quota_us": microseconds, f"{folder}/cpu.cfs_period_us": 100_000}


LAYOUTS = {
    "a container": ("0::/", V2, {"all/memory.max": GIB, "all/cpu.max": "50000 100000"}, GIB, 1),
    "no limits": (
        "0::/a",
        V2,
        {"all/a/memory.max": "max", "all/a/cpu.max": "max 100000"},
        PHYSICAL,
        sys.maxsize,
    ),
    "a systemd slice": (
        "0::/a.slice/b:c.service",
        V2,
        {
            "all/a.slice/memory.high": GIB,
            "all/a.slice/cpu.max": "800000 100000",
            "all/a.slice/b:c.service/memory.max": 2 * GIB,
            "all/a.slice/b:c.service/cpu.max": "250000 100000",
            "all/other.slice/memory.max": MIB,
        },
        GIB,
        3,
    ),
    "version 1 in a container": (
        "5:cpuset:/\n4:memory:/docker/x\n3:cpu,cpuacct:/docker/x\n0::/",
        v1("/docker/x"),
        {"memory/memory.limit_in_bytes": GIB} | quota("cpu", 200_000),
        GIB,
        2,
    ),
    "version 1, nested": (
        "4:memory:/pod/x\n3:cpu,cpuacct:/other/x",
        v1("/"),
        {"memory/pod/memory.limit_in_bytes": GIB, "memory/pod/x/memory.limit_in_bytes": 2**63 - 4096}
        | quota("cpu/other", 400_000)
        | quota("cpu/other/x", -1),
        GIB,
        4,
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_lowest_limit_of_any_enclosing_group_holds(tmp_path, name):
    *layout, memory, cores = LAYOUTS[name]
    proc = control_groups(tmp_path, *layout)
    assert (memory_limit(proc), cpu_quota(proc)) == (memory, cores)


def test_without_control_groups_the_machine_is_the_limit(tmp_path):
    assert (memory_limit(tmp_path), cpu_quota(tmp_path)) == (PHYSICAL, sys.maxsize)


@pytest.mark.parametrize("memory", [GIB // 2, 2 * GIB, 16 * GIB, 1024 * GIB])
def test_jobs_and_requests_together_fit_the_machine(memory):
    settings = Settings(memory_bytes=memory)
    assert settings.worker_memory_bytes + settings.max_request_memory_bytes < 0.9 * memory
    assert settings.job_memory_bytes == pytest.approx(settings.max_job_memory_bytes, abs=1)
    assert settings.max_job_memory_bytes <= 8 * GIB
    raised = Settings(memory_bytes=memory, max_job_memory_bytes=2 * memory)
    assert settings.job_memory_bytes < raised.job_memory_bytes < raised.worker_memory_bytes < memory


BLAS = """
import sys, threadpoolctl
from emcore.threads import using
def threads():
    return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}
before = threads()
with using(1):
    assert "scipy" not in sys.modules
    if sys.argv[2] == "during":
        __import__(sys.argv[1])
        assert threads() == {1}, threads()
__import__(sys.argv[1])
with using(1):
    assert threads() == {1}, threads()
assert threads() == before, threads()
"""


@pytest.mark.parametrize(
    "when", [("scipy.linalg", "during"), ("scipy.special", "during"), ("scipy.linalg", "between")]
)
def test_scipys_blas_has_one_thread_during_a_fit_and_its_own_after(when):
    subprocess.run([sys.executable, "-c", BLAS, *when], check=True)
