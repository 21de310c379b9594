"""What a fit tells its caller after each iteration."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class Progress:
    """What `on_iteration` gets. `log_likelihood` is None for a sign of life between iterations."""

    phase: str
    run: int
    components: int | None
    iteration: int
    log_likelihood: float | None
    checkpoint: Callable[[], bytes] = field(repr=False)
    """Called during the callback, it gives the bytes that `fit(resume=...)` goes on from."""
    parameters: Callable[[], Any] = field(repr=False, default=lambda: None)
    """Called during the callback, it gives the run's latest parameters, in the result's form."""
    total: int | None = None
    """In the phases `cv` and `bootstrap`, `iteration` counts the finished fits, of at most this many."""
