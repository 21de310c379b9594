"""One live line on the terminal while a command works."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from emcore.notes import printable
from emcore.report.progress import in_words


class Progress:
    """The latest news. An iteration only stores its `step`; the display reads it at its own pace."""

    def __init__(self) -> None:
        self.step: Any = None
        self.canceled = False
        self.stop: Callable[[], None] = lambda: None
        self._stage, self._began = "", time.monotonic()

    def stage(self, text: str) -> None:
        self._stage, self.step = printable(text), None

    def line(self) -> str:
        text = self._stage if (step := self.step) is None else in_words(step)
        return f"{time.monotonic() - self._began:.0f}s  {text}"


@contextmanager
def progress_display() -> Iterator[Progress]:
    progress = Progress()
    if not sys.stderr.isatty():
        yield progress
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots" if "utf" in sys.stderr.encoding.lower() else "line", style="blue")

    def current() -> Spinner:
        spinner.update(text=Text(progress.line()))
        return spinner

    with Live(
        console=Console(stderr=True),
        get_renderable=current,
        refresh_per_second=8,
        transient=True,
        redirect_stdout=False,
    ) as live:
        progress.stop = live.stop
        yield progress
