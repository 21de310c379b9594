"""The progress that a fit reports, and the checkpoints from which it resumes.

A fit is a nest of loops, each of which turns one small state into the next, with single climbs inside. A
checkpoint holds just the present state at each depth. Resuming takes those states up, and silently repeats
whatever was done since each was reached. So a checkpoint does not grow with the work behind it.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeVar

from emcore.driver.em import Driver, Problem, Rule, Run
from emcore.driver.progress import Progress
from emcore.errors import InputError
from emcore.search.checkpoint import array_bytes, decoded, encoded, stored

State = TypeVar("State")

_MOST_MEMORY_BYTES = 2**22
"""While an accelerator remembers more than this, a checkpoint holds its run as it was before."""


@dataclass(frozen=True)
class Label:
    """How a run shows in the progress."""

    phase: str
    run: int
    components: int
    scale: float  # from a subsample's log-likelihood to that of all the rows
    describe: Callable[[Any], Any]


@stored
@dataclass(frozen=True)
class Frame:
    """The state of a loop or a climb, with the journal's counts from when it was reached."""

    ordinal: int  # among the loops and climbs in the present step of its parent
    reports: int
    runs: int
    state: Any


def _copied(run: Run) -> Run:
    return replace(run, trace=list(run.trace), memory=copy(run.memory))


class Journal:
    """`identity` gives a hash of the data and the options. It is asked only for a checkpoint or to resume."""

    def __init__(
        self,
        on_iteration: Callable[[Progress], object] | None,
        identity: Callable[[], str],
        resume: bytes | None,
    ) -> None:
        self._on_iteration, self._identity = on_iteration, cache(identity)
        self._frames: list[Frame] = []
        self._children = [0]  # at each depth, how many loops and climbs the present step has begun
        self._reports = self._runs = self._already_reported = 0
        self._awaited: dict[int, Frame] = {}  # the checkpoint's frames that are not yet taken up, by depth
        if resume is not None:
            identity_then, self._already_reported, frames = decoded(resume)
            if identity_then != self._identity():
                message = (
                    "This checkpoint is of other data or options. To start from an earlier fit, use `init`."
                )
                raise InputError(message, "resume")
            self._awaited = dict(enumerate(frames))

    def checkpoint(self) -> bytes:
        return encoded((self._identity(), self._reports, self._frames))

    def new_run(self) -> int:
        self._runs += 1
        return self._runs - 1

    def _enter(self, state: State) -> State:
        """Begin a loop or a climb with this state, or with the checkpoint's if it has one for it."""
        depth, ordinal = len(self._children) - 1, self._children[-1]
        self._children[-1] += 1
        frame = Frame(ordinal, self._reports, self._runs, state)
        if depth == min(self._awaited, default=None) and self._awaited[depth].ordinal == ordinal:
            frame = self._awaited.pop(depth)
            self._reports, self._runs = frame.reports, frame.runs
        self._frames[depth:] = [frame]
        return frame.state

    def loop(self, state: State, step: Callable[[State], State | None]) -> State:
        """Apply `step` until it gives None. States must not change once made, and must be `stored` types."""
        state, depth = self._enter(state), len(self._children) - 1
        self._children.append(0)
        try:
            while (following := step(state)) is not None:
                state, self._children[-1] = following, 0
                self._frames[depth:] = [Frame(self._frames[depth].ordinal, self._reports, self._runs, state)]
        finally:
            self._children.pop()
        return state

    def climb(self, problem: Problem, rule: Rule, start: Run, label: Label, reported: int) -> Run:
        """`start` taken on as far as the rule says. It reports the iterations after the first `reported`."""
        run = _copied(self._enter(start))
        frame = self._frames[-1]

        def report() -> None:
            nonlocal reported
            if self._on_iteration and array_bytes(run.memory) <= _MOST_MEMORY_BYTES:
                self._frames[-1] = Frame(frame.ordinal, frame.reports, frame.runs, _copied(run))
            self.report(label, run, reported)
            reported = max(run.iterations, 0)

        report()
        if not run.trace or not (run.ended or run.iterations >= rule.max_iterations):
            Driver(problem, rule, run).climb(report)
        return replace(run, memory=run.memory and {})

    def report(self, label: Label, run: Run, reported: int) -> None:
        """Tell the caller of a run's iterations after the first `reported`."""
        if self._on_iteration is None:
            self._reports += max(run.iterations - reported, 0)
            return
        for iteration in range(reported + 1, run.iterations + 1):
            self._reports += 1
            if self._reports > self._already_reported:
                value, latest = run.trace[iteration] * label.scale, lambda: label.describe(run.parameters)
                self._on_iteration(
                    Progress(
                        label.phase, label.run, label.components, iteration, value, self.checkpoint, latest
                    )
                )

    def count(self, phase: str, components: int, number: int, total: int, value: float | None) -> None:
        """Tell the caller that this fold or replicate is done or, with no `value`, still under way."""
        done = value is not None
        self._reports += done
        if self._on_iteration and (self._reports > self._already_reported or not done):
            self._on_iteration(
                Progress(phase, number, components, number + done, value, self.checkpoint, total=total)
            )

    def beat(self, components: int) -> None:
        """A sign of life, so that long work after the search can be cancelled."""
        if self._on_iteration:
            self._on_iteration(Progress("final", self._runs - 1, components, 0, None, self.checkpoint))
