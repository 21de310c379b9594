"""A fit's progress for a person: in words, and as a bar on a terminal or in a notebook."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from emcore.driver.progress import Progress

QUIET_SECONDS = 2.0
"""A fit that ends sooner shows no bar."""
_REDRAW_SECONDS = 0.2
_CELLS, _RUNNER = 16, 3


def in_words(step: Any) -> str:
    """One line about a `Progress`, or about a job's latest progress item."""
    if step.phase == "cv":
        return f"Cross-validating: K={step.components}, {step.iteration} fits done"
    if step.phase == "bootstrap":
        return f"Testing K={step.components}: {step.iteration} replicates done"
    if step.log_likelihood is None:
        return "Computing standard errors"
    doing = f"Searching, start {step.run + 1}" if step.phase == "search" else "Refining"
    return (
        f"{doing}: K={step.components}, iteration {step.iteration}, log-likelihood {step.log_likelihood:,.3f}"
    )


def is_watched() -> bool:
    """Whether standard error is a terminal or a notebook's cell."""
    stream = sys.stderr
    return stream is not None and (type(stream).__module__.startswith("ipykernel") or stream.isatty())


class _Bar:
    """One line, drawn over itself. A search has no known end, so its bar only shows that it goes on."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._due, self._drawn, self._width = self._began + QUIET_SECONDS, 0, 0

    def update(self, step: Progress) -> None:
        if (now := time.monotonic()) < self._due:
            return
        if step.total:
            cells = "#" * (_CELLS * step.iteration // step.total)
        else:
            cells = "." * (self._drawn % (_CELLS - _RUNNER + 1)) + "#" * _RUNNER
        self._due, self._drawn = now + _REDRAW_SECONDS, self._drawn + 1
        self._draw(f"[{cells:.<{_CELLS}}] {now - self._began:.0f}s  {in_words(step)}")

    def _draw(self, line: str, end: str = "") -> None:
        line = line[: shutil.get_terminal_size((110, 24)).columns - 1]
        print(f"\r{line:<{self._width}}", end=end, file=sys.stderr, flush=True)
        self._width = len(line)

    def clear(self) -> None:
        if self._drawn:
            self._draw("", end="\r")


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None]]:
    """Gives a fit's `on_iteration`. The bar goes when the block ends."""
    bar = _Bar()
    try:
        yield bar.update
    finally:
        bar.clear()
