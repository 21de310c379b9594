"""The room that is kept free on a disk, so that the jobs which have been accepted can end."""

RESERVE_BYTES = 32 * 2**20


def reserve(disk_bytes: int) -> int:
    """A small disk keeps only 1% free."""
    return min(RESERVE_BYTES, disk_bytes // 100)
