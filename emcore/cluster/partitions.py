"""Passes over a Dask frame: one task for each partition, and their answers combined in a fixed order."""

import pickle
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from operator import attrgetter
from typing import Any
from uuid import uuid4

import cloudpickle
import dask.threaded
import distributed
from dask.task_spec import List, Task, TaskRef
from distributed.system import MEMORY_LIMIT

from emcore import threads
from emcore.cluster.partition import Facts, Partition, Place, Schema
from emcore.errors import InputError

_PULSE_SECONDS = 0.1
_FAN_IN = 64
"""The answers that one task combines."""
_KEPT_SHARE = 0.6
"""Of a worker's memory limit. Beyond it, Dask would begin to spill to disk."""
_IDLE_BYTES = 300e6
"""A worker with the engine loaded."""
_WORKING_COPIES = 4
"""Of a partition, while it is being read."""


Pulse = Callable[[], object]
"""Called while the caller waits, so that it may raise to end the fit. Asking for its threads does that."""


def awaited(
    futures: Collection[distributed.Future], until: str = "ALL_COMPLETED", pulse: Pulse = threads.allowed
) -> set[distributed.Future]:
    """Wait for the futures, and return those that are done."""
    while True:
        pulse()
        with suppress(TimeoutError):
            return distributed.wait(list(futures), _PULSE_SECONDS, until).done


def _workers(client: distributed.Client) -> list[dict[str, Any]]:
    """The scheduler's description of each worker, once there is one."""
    while not (workers := client.scheduler_info(n_workers=-1)["workers"]):
        threads.allowed()
        time.sleep(_PULSE_SECONDS)
    return list(workers.values())


def _answer(job: bytes, place: Place, partition: Partition) -> Any:
    """An error in the data is an answer too, so that the first is reported, whichever task ends first."""
    schema, function = pickle.loads(job)
    try:
        with threads.using(1):
            partition.enter(place, schema)
            return function(partition)
    except InputError as error:
        return error.with_traceback(None)


def _combined(combine: Callable[[list[Any]], Any], answers: list[Any]) -> Any:
    return next((own for own in answers if isinstance(own, InputError)), None) or combine(answers)


class Partitions:
    """A frame's partitions, on the current Dask client or, without one, on this process's threads."""

    def __init__(self, frame: Any, read: Sequence[Any], spelling: Collection[str]) -> None:
        self.schema = Schema([str(name) for name in frame.columns], spelling)
        self.columns_read = len(read)
        self.places: list[Place] = []  # of the partitions that have rows
        self._frame = (frame if len(read) == len(frame.columns) else frame[list(read)]).optimize()
        self._graph, self._sources = dict(self._frame.__dask_graph__()), self._frame.__dask_keys__()
        self._facts: list[Facts] = []
        self._kept: dict[int, distributed.Future] = {}
        self._room = self._threads = 0.0
        try:
            self._client: distributed.Client | None = distributed.get_client()
        except ValueError:
            self._client = None

    def __reduce__(self) -> Any:
        raise TypeError("A function that is sent to the partitions refers to the excerpt.")

    def _read(self, number: int, key: Any) -> Task:
        """A plain read of a file goes inside the task that uses it, so that no worker reads ahead."""
        source = self._graph[self._sources[number]]
        is_plain = isinstance(source, Task) and not source.dependencies
        return Task(key, Partition, source if is_plain else TaskRef(self._sources[number]))

    def load(self) -> None:
        """The first pass. It notes each partition's length and checksum, and keeps those that fit."""
        name = uuid4().hex
        loads = [self._read(i, (f"load-{name}", i)) for i in range(len(self._sources))]
        facts = [Task((f"count-{name}", i), attrgetter("facts"), own.ref()) for i, own in enumerate(loads)]
        last = Task(f"counts-{name}", list, List(*(own.ref() for own in facts)))
        graph = self._graph | {own.key: own for own in (*loads, *facts, last)}
        if self._client is None:
            self._facts = self._computed(graph, last.key)
        else:
            self._facts = self._loaded(self._client, graph, loads, facts)
        firsts = [0, *accumulate(own.rows for own in self._facts)]
        self.places = [Place(i, firsts[i], own.checksum) for i, own in enumerate(self._facts) if own.rows]
        self.schema = replace(self.schema, rows=firsts[-1])
        if not self.places:
            raise InputError("The data has no rows.", "data")

    def _loaded(
        self, client: distributed.Client, graph: dict[Any, Any], loads: list[Task], counts: list[Task]
    ) -> list[Facts]:
        """Sizes show only as the partitions arrive. Once the room is used up, the rest are let go."""
        self._measure_room(client)
        kept, futures = client.get(
            graph, [[own.key for own in tasks] for tasks in (loads, counts)], sync=False
        )
        self._kept, waiting = dict(enumerate(kept)), {own: i for i, own in enumerate(futures)}
        try:
            room = self._room
            while waiting and room > 0:
                done = awaited(waiting, "FIRST_COMPLETED")
                room -= 2 * sum(own.size for own in client.gather(list(done)))
                waiting = {own: i for own, i in waiting.items() if own not in done}
            self._let_go(list(waiting.values()))
            awaited(futures)
            return client.gather(futures)
        finally:
            for own in futures:
                own.release()

    def _measure_room(self, client: distributed.Client) -> None:
        """The memory of a frame that is persisted already counts as room, since its partitions are shared."""
        workers = _workers(client)
        for own in workers:
            limit = own["memory_limit"] or MEMORY_LIMIT / len(workers)
            self._room += _KEPT_SHARE * limit - max(own["metrics"]["memory"], _IDLE_BYTES)
            self._threads += own["nthreads"]
        if persisted := [own.key for own in distributed.futures_of(self._frame) if own.status == "finished"]:
            self._room += sum(client.nbytes(persisted, summary=False).values())

    def keep_within_room(self, row_bytes: float) -> None:
        """Let partitions go until the others fit, with so many more bytes for each row that is prepared."""
        sizes = [own.size + row_bytes * own.rows for own in self._facts]
        largest = max(own.size for own in self._facts)
        reading = self._threads * (max(sizes) + _WORKING_COPIES * largest)
        if len(self._kept) < len(sizes) or sum(sizes) > self._room:
            totals = zip(self._kept, accumulate(sizes[i] for i in self._kept), strict=True)
            self._let_go([i for i, total in totals if total + reading > self._room])

    def _let_go(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            self._kept.pop(number).release()

    def close(self) -> None:
        self._let_go(list(self._kept))

    def reduce(self, function: Callable[[Partition], Any], combine: Callable[[list[Any]], Any]) -> Any:
        """One pass. Which answers are combined with which depends on the partitions alone."""
        name, job, tasks = uuid4().hex, cloudpickle.dumps((self.schema, function)), list[Task]()
        for place in self.places:
            kept = self._kept.get(place.number)
            partition = self._read(place.number, None) if kept is None else TaskRef(kept.key)
            tasks.append(Task((f"pass-{name}", place.number), _answer, job, place, partition))
        graph = {own.key: own for own in tasks}
        while len(tasks) > 1:
            groups = (tasks[first : first + _FAN_IN] for first in range(0, len(tasks), _FAN_IN))
            tasks = [
                Task((f"sum-{name}", len(graph) + i), _combined, combine, List(*map(Task.ref, group)))
                for i, group in enumerate(groups)
            ]
            graph |= {own.key: own for own in tasks}
        if any(place.number not in self._kept for place in self.places):
            graph |= self._graph
        if isinstance(answer := self._computed(graph, tasks[0].key), InputError):
            raise answer
        return answer

    def _computed(self, graph: dict[Any, Any], key: Any) -> Any:
        if self._client is None:
            return dask.threaded.get(graph, key, num_workers=threads.allowed())
        (future,) = self._client.get(graph, [key], sync=False)
        try:
            awaited([future])
            return future.result()
        finally:
            future.release()
