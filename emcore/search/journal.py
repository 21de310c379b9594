"""The state of a whole fit as one value, and the progress that it reports.

A fit is ordinary code that asks for one climb after another, and depends on nothing but its input and their
outcomes. So its state is just the list of those outcomes. Resuming runs the code again, and hands back the
recorded ones without iterating.
"""

import base64
import json
import zlib
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from emcore.arrays import Parameters
from emcore.driver.em import Driver, Problem, Rule, Run
from emcore.driver.progress import Progress
from emcore.errors import InputError


@dataclass(frozen=True)
class Label:
    """How a climb shows in the progress."""

    phase: str
    run: int
    components: int | None
    scale: float = 1.0  # from a subsample's log-likelihood to that of all the rows
    describe: Callable[[Any], Any] = lambda parameters: parameters


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"shape": value.shape, "float64": base64.b64encode(value.astype("<f8").tobytes()).decode()}
    return value.item()


def _decode(value: dict[str, Any]) -> Any:
    if "float64" not in value:
        return value
    return np.frombuffer(base64.b64decode(value["float64"]), "<f8").reshape(value["shape"]).astype(np.float64)


def _fingerprint(parameters: Parameters, rule: Rule) -> int:
    mark = rule.max_iterations
    for value in parameters.values():
        mark = zlib.crc32(value.tobytes(), mark)
    return mark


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
        self._identity = cache(identity)
        self._on_iteration = on_iteration
        self._entries: list[dict[str, Any]] = []
        self._encoded: list[str] = []
        self._recorded: list[dict[str, Any]] = []
        self._runs = 0
        if resume is not None:
            self._recorded = self._read(resume)[::-1]

    def _read(self, checkpoint: bytes) -> list[dict[str, Any]]:
        try:
            stored = json.loads(checkpoint, object_hook=_decode)
            identity, entries = stored["identity"], stored["entries"]
        except (ValueError, TypeError, KeyError):
            raise InputError("`resume` is not a checkpoint of this version of emcore.", "resume") from None
        if identity != self._identity():
            message = "This checkpoint is of other data or options. To start from an earlier fit, use `init`."
            raise InputError(message, "resume")
        return entries

    def new_run(self) -> int:
        self._runs += 1
        return self._runs - 1

    def checkpoint(self) -> bytes:
        def encoded(entry: dict[str, Any]) -> str:
            return json.dumps(entry | {"run": vars(entry["run"])}, default=_encode)

        self._encoded += map(encoded, self._entries[len(self._encoded) : -1])
        entries = ",".join([*self._encoded, *map(encoded, self._entries[-1:])])
        return f'{{"identity": "{self._identity()}", "entries": [{entries}]}}'.encode()

    def climb(
        self, problem: Problem, rule: Rule, start: Run, label: Label, report_from: int | None = None
    ) -> Run:
        """`start` taken on as far as the rule says. Its iterations after `report_from` are reported anew."""
        run = _copied(start)
        entry: dict[str, Any] = {"reported": max(run.iterations, 0) if report_from is None else report_from}
        if self._recorded or self._on_iteration:
            entry["mark"] = _fingerprint(start.parameters, rule)
        if self._recorded and self._recorded[-1]["mark"] == entry["mark"]:
            entry = self._recorded.pop()
            run = Run(**entry["run"])
        else:
            self._recorded = []  # another build or processor took another path, so go on from here
        entry["run"] = run
        if self._on_iteration:
            self._entries.append(entry)
        report = self._reporter(entry, run, label)
        report()
        if not run.trace or not (run.ended or run.iterations >= rule.max_iterations):
            Driver(problem, rule, run).climb(report)
        run.memory = run.memory and {}  # hundreds of paused runs must not each hold an accelerator's history
        return run

    def _reporter(self, entry: dict[str, Any], run: Run, label: Label) -> Callable[[], None]:
        def report() -> None:
            while self._on_iteration and entry["reported"] < run.iterations:
                iteration = entry["reported"] = entry["reported"] + 1
                value = run.trace[iteration] * label.scale
                progress = Progress(
                    label.phase, label.run, label.components, iteration, value, self.checkpoint, latest
                )
                self._on_iteration(progress)

        def latest() -> Any:
            return label.describe(run.parameters)

        return report

    def beat(self, components: int) -> None:
        """A sign of life, so that long work between climbs can be cancelled."""
        if self._on_iteration and not self._recorded:
            self._on_iteration(Progress("final", self._runs - 1, components, 0, None, self.checkpoint))
