"""A table that lies elsewhere in partitions, of which this process holds only an excerpt."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from emcore.arrays import Statistics


class Census(NamedTuple):
    """What `Rows` tells of its own rows, summed over all the partitions."""

    observations: float
    effective: int
    effective_units: int
    skipped: int


class Whole(Protocol):
    """All the rows, as one design sees them.

    A `subject` is whatever can be put `on` other rows, such as a model. It is sent to each partition, and so
    are the functions, so none of them may refer to the excerpt: put the subject on `few_rows` first.
    """

    @property
    def census(self) -> Census: ...

    @property
    def checksum(self) -> str: ...

    @property
    def few_rows(self) -> Any:
        """`Rows` that are light enough to send."""

    def total(self, function: Callable[[Any], Statistics], subject: Any = None) -> Statistics:
        """The function of each partition's rows, or of the subject on them, summed in their order."""

    def changed(self, change: Callable[[Any], Any]) -> "Whole":
        """With `change(rows)` in place of each partition's rows."""

    def subsample(
        self, size: int, rng: np.random.Generator, subject: Any, row_terms: Callable[[Any], Any] | None
    ) -> Any:
        """`Rows` in this process, as `Regime.subsample` would draw them if it had them all."""
