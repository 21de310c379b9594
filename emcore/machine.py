"""The CPU and memory that this process may really use, under Linux control groups of either version.

A limit may be set on the process's own group, as by Docker, or on any group above it, as by a
systemd slice or a Kubernetes pod. The lowest one holds.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

PROC = Path("/proc/self")


def cpu_quota(proc: Path = PROC) -> int:
    """The quota in cores, rounded up, or `sys.maxsize` if there is none."""
    cores = sys.maxsize
    for group in _groups("cpu", proc):
        words = _words(group, "cpu.max") or _words(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if words and words[0].isdigit():  # no quota is "max" in version 2, and -1 in version 1
            cores = min(cores, -(-int(words[0]) // int(words[1])))
    return cores


def memory_limit(proc: Path = PROC) -> int:
    """The bytes of the machine's memory, or of the lowest limit if that is less."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _groups("memory", proc):
        words = _words(group, "memory.max", "memory.high", "memory.limit_in_bytes")
        limits += [int(word) for word in words if word.isdigit()]
    return min(limits)


def _groups(controller: str, proc: Path) -> Iterator[Path]:
    """The folders of the process's group and of those above it, as far up as they are mounted."""
    paths = {}
    for line in _text(proc / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _text(proc / "mountinfo").splitlines():
        fields = line.split(" ")
        root, mount, kind, options = fields[3], fields[4], fields[-3], fields[-1]
        if kind in paths and (kind == "cgroup2" or controller in options.split(",")):
            # A container often has only its own group mounted, under the name that the host gives it.
            inside = paths[kind].relative_to(root) if paths[kind].is_relative_to(root) else Path()
            yield from (Path(mount, part) for part in (inside, *inside.parents))


def _words(folder: Path, *names: str) -> list[str]:
    return [word for name in names for word in _text(folder / name).split()]


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
