"""A job's log-likelihood, iteration by iteration: collected by its worker, read by the API."""

import time
from collections import deque
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, NamedTuple

from pydantic_core import from_json

from worker.jobs.connection import Connection, encoded
from worker.jobs.records import Summary


class Step(NamedTuple):
    """`number` counts the job's iterations over all runs. A fit is repeatable, so attempts agree on it."""

    number: int
    time: float
    phase: str
    run: int
    components: int
    iteration: int
    log_likelihood: float | None

    def item(self) -> dict[str, Any]:
        """The fields of a `ProgressItem`."""
        fields = self._asdict() | {"time": datetime.fromtimestamp(self.time, UTC)}
        del fields["number"]
        return fields


class Recorder:
    """The fitting thread calls `add`; another takes what is `unsent`, and says when it was `sent`.

    Every iteration is kept up to half of `max_items`. From there the gaps grow in proportion to
    the count, so that the other half lasts for e^25 times as many iterations.
    """

    def __init__(self, max_items: int, count: int, recorded: int) -> None:
        self.count = count
        self._dense = max_items // 2
        self._recorded = recorded
        self._due = self._after(recorded)
        self._kept: deque[tuple[Any, ...]] = deque()
        self._latest: tuple[Any, ...] | None = None

    def _after(self, number: int) -> int:
        return number + 1 + max(0, number - self._dense) * 32 // self._dense

    def add(self, state: Any) -> None:
        self.count = number = self.count + 1
        if number <= self._recorded:
            return  # an earlier attempt got further than its checkpoint
        self._latest = (
            number,
            round(time.time(), 3),
            state.phase,
            state.run,
            state.components,
            state.iteration,
            state.log_likelihood,
        )
        if number >= self._due:
            self._kept.append(self._latest)
            self._due = self._after(number)

    def unsent(self, *, last: bool = False) -> dict[str, Any]:
        """The arguments of `record_progress` in the Lua steps. The `last` iteration is always kept."""
        batch, latest = list(self._kept), self._latest
        if latest is None:
            return {}
        if last and (not batch or batch[-1][0] < latest[0]):
            batch.append(latest)
        news = {"batch": encoded(batch), "recorded": batch[-1][0]} if batch else {}
        return news | {"progress": encoded(Step(*latest).item())}

    def sent(self, arguments: dict[str, Any]) -> None:
        while self._kept and self._kept[0][0] <= arguments.get("recorded", 0):
            self._kept.popleft()


def read(connection: Connection, job_id: str, after: int, limit: int) -> list[Step]:
    """The first `limit` steps whose number is above `after`."""
    steps: list[Step] = []
    while len(steps) < limit:
        batches = connection.redis.xrange(connection.key("progress", job_id), f"{after + 1}-0", count=200)
        for _, fields in batches:
            # Batches overlap when one was stored but its worker never heard so.
            steps += [Step(*row) for row in from_json(fields[b"items"]) if row[0] > after]
            after = steps[-1].number
        if len(batches) < 200:
            break
    return steps[:limit]


def best_run(steps: list[Step], summary: Summary | None) -> list[Step]:
    """One rising curve: the winner's last run or, until there is a winner, the highest so far."""

    def run_of(step: Step) -> tuple[str, int, int]:
        return step.phase, step.run, step.components

    def merit(run: list[Step]) -> tuple[bool, bool, float]:
        end = run[-1]
        if end.log_likelihood is None:
            return False, False, float("-inf")
        if summary is None:
            return True, end.phase == "final", end.log_likelihood
        gap = abs(end.log_likelihood - summary.log_likelihood)
        return end.components == summary.components, end.phase == "final", -gap

    climbing = (step for step in steps if step.phase in ("search", "final"))  # others count whole fits
    runs = [list(run) for _, run in groupby(sorted(climbing, key=run_of), run_of)]
    return max(runs, key=merit, default=[])
