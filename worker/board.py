"""What the processes of one worker tell each other, in shared memory and without locks."""

import mmap

from worker.jobs.records import LANES, Lane


class Board:
    """Made before the fork. Each byte has one writer, so a killed process can leave nothing locked."""

    def __init__(self, concurrency: int, cores: int) -> None:
        self.concurrency = concurrency
        self._cores = cores
        self._stopping = mmap.mmap(-1, 1)
        self._ready = mmap.mmap(-1, len(LANES))
        self._busy = mmap.mmap(-1, len(LANES) * concurrency)

    @property
    def stopping(self) -> bool:
        return bool(self._stopping[0])

    def stop(self) -> None:
        self._stopping[0] = True

    @property
    def ready(self) -> bool:
        """Whether every lane takes jobs."""
        return all(self._ready[:]) and not self.stopping

    def set_ready(self, lane: Lane) -> None:
        self._ready[LANES.index(lane)] = True

    def set_busy(self, lane: Lane, index: int, busy: bool) -> None:
        self._busy[LANES.index(lane) * self.concurrency + index] = busy

    def threads(self) -> int:
        """A running job's share of the cores: all of them when it is alone."""
        return max(1, self._cores // max(1, self._busy[:].count(1)))
