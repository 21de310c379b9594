"""One partition on its worker, with what the passes have made of it so far."""

import pickle
import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.sizeof import sizeof

from emcore.data.rows import Rows
from emcore.data.sources import split_columns
from emcore.data.table import Table
from emcore.errors import InputError


@dataclass(frozen=True)
class Schema:
    """How a piece of the frame becomes a `Table`."""

    names: Sequence[str]  # of all the frame's columns, read or not
    spelling: Collection[str]  # the names that the spec uses
    rows: int = 0  # in all

    def table(self, frame: pd.DataFrame, runs: Sequence[Sequence[int]]) -> Table:
        """A column that was not read is empty. `runs` number the rows as the whole frame does."""
        columns = split_columns(frame)
        unread = dict.fromkeys(self.names, np.broadcast_to(np.nan, len(frame)))
        layout = replace(columns.layout, runs=runs, rows_in_all=self.rows)
        return Table(unread | columns, layout).spelled(self.spelling)


class Facts(NamedTuple):
    rows: int
    checksum: int
    size: int  # in bytes


class Place(NamedTuple):
    """Where a partition stands in the frame, and what it held when it was first read."""

    number: int
    first_row: int
    checksum: int


def _checksum(frame: pd.DataFrame) -> int:
    checksum = len(frame)
    for name, column in split_columns(frame).items():
        if isinstance(column.dtype, np.dtype) and column.dtype != object:
            cells = np.ascontiguousarray(column)
        else:
            try:
                cells = pd.util.hash_array(column.array)
            except TypeError:  # cells such as lists
                cells = pd.util.hash_array(column.astype(str).array)
        checksum = zlib.crc32(cells.view(np.uint8).data, zlib.crc32(name.encode(), checksum))
    return checksum


@lru_cache(maxsize=4)
def _unpickled(pickled: bytes) -> Any:
    """Cached, so that all the partitions of a worker share one copy."""
    return pickle.loads(pickled)


class Partition:
    """Dask keeps this from pass to pass if there is room. If Dask moves it, only the frame goes along."""

    def __init__(self, frame: pd.DataFrame) -> None:
        pa.default_memory_pool().release_unused()  # a reader's buffers would stay, and fill a small worker
        self.frame = frame
        self.facts = Facts(len(frame), _checksum(frame), sizeof(frame))
        self._made: dict[str, tuple[Any, Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Partition, (self.frame,)

    def __sizeof__(self) -> int:
        return self.facts.size

    def enter(self, place: Place, schema: Schema) -> None:
        """Get ready for a pass. A partition that was read again must hold what it held before."""
        if place.checksum != self.facts.checksum:
            raise InputError(
                f"Partition {place.number} changed during the fit. Leave its files alone until the fit ends. "
                "If the frame is shuffled or random, `persist()` it, or write it to Parquet and read that.",
                "data",
            )
        self.place = place
        self.table: Table = self._latest(
            "table", place, lambda: schema.table(self.frame, [(0, place.first_row)])
        )

    def rows(self, recipe: bytes) -> Rows:
        """Its `Rows`, by a pickled `Recipe`."""
        return self._latest("rows", recipe, lambda: _unpickled(recipe).rows(self.table))

    def subject(self, recipe: bytes, subject: bytes) -> Any:
        """A pickled model, put on those rows."""
        return self._latest("subject", (recipe, subject), lambda: _unpickled(subject).on(self.rows(recipe)))

    def _latest(self, slot: str, key: Any, make: Callable[[], Any]) -> Any:
        if slot not in self._made or self._made[slot][0] != key:
            self._made.pop(slot, None)  # first, so that two are never held at once
            self._made[slot] = key, make()
        return self._made[slot][1]
