"""The disk of the private Redis. That Redis exits when a write fails, so it cannot itself say why."""

import shutil
from pathlib import Path

from redis.connection import parse_url

from worker.jobs.connection import redis_url
from worker.jobs.settings import Settings
from worker.storage.reserve import RESERVE_BYTES, reserve


class DiskFull(Exception):
    """The message names the disk."""


def private_folder(settings: Settings) -> Path | None:
    """The data folder, if the Redis in use is the one that keeps its files there."""
    folder, socket = Path(settings.data_dir).expanduser(), parse_url(redis_url(settings)).get("path")
    try:
        return folder if socket and (folder / "redis.sock").readlink() == Path(socket) else None
    except OSError:
        return None


def shortage(folder: Path | None, *, redis_is_down: bool = False) -> DiskFull | None:
    """The error to give, if `folder` is on a full disk. A Redis that exits takes back its last write."""
    if folder is None:
        return None
    usage = shutil.disk_usage(folder)
    if usage.free >= (RESERVE_BYTES if redis_is_down else reserve(usage.total)):
        return None
    return DiskFull(
        f"The disk of the service's data folder is full ({usage.free:,} bytes are free), so no new work is "
        "accepted. Accepted jobs are kept. Free some space on it."
    )
