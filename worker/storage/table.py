"""A job's data, wherever it lies: read whole, or in ranges of rows."""

import json
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from worker.jobs.settings import MIB
from worker.storage.column_types import decoded

#: Reads some rows when it is called. It can be pickled, and called in another process.
Loader = Callable[[], pa.Table]

PARTITION_BYTES = 64 * MIB
FEWEST_PARTITIONS = 8
SAMPLE_BYTES = 4 * MIB
SAMPLED_RANGES = 8


class StoredTable(ABC):
    rows: int
    names: list[str]
    size: int  # bytes in memory, roughly
    gappy: list[str]  # the columns that may have missing cells
    layout: dict[str, Any]  # where a file's reader found each row, for the engine's errors
    blocks: Sequence[int] | None = None  # the edges of ranges that are cheapest to read whole
    is_in_files = True  # so that a loader is small, and reads its rows where it is called
    is_divisible = True  # whether reading a part saves anything

    @abstractmethod
    def _loader(self, start: int, stop: int, columns: list[str]) -> Loader: ...

    def fetch(self) -> None:  # noqa: B027
        """Get now whatever comes from Redis, so that no later call depends on it."""

    def check(self) -> None:  # noqa: B027
        """Raise `SourceChanged` if the table is no longer what it was when it was opened."""

    def _layout_of(self, start: int, stop: int) -> str:
        runs = self.layout.get("runs") or [[0, 0]]
        firsts = [row for row, _ in runs]
        within = runs[max(bisect_right(firsts, start) - 1, 0) : bisect_left(firsts, stop)]
        return json.dumps(self.layout | {"runs": [[row - start, number] for row, number in within]})

    def loader(self, start: int, stop: int, columns: list[str] | None = None) -> Loader:
        return partial(
            _laid_out, self._loader(start, stop, columns or self.names), self._layout_of(start, stop)
        )

    def read(self, start: int, stop: int, columns: list[str] | None = None) -> pa.Table:
        return self.loader(start, stop, columns)()

    def _stream(self, rows: int, start: int, stop: int) -> Iterator[pa.Table]:
        for first in range(start, stop, rows):
            yield self._loader(first, min(first + rows, stop), self.names)()

    def pieces(self, rows: int, start: int, stop: int) -> Iterator[tuple[int, pa.Table]]:
        """The range in tables of up to `rows` rows, each with the number of its first."""
        for table in self._stream(rows, start, stop):
            yield start, table.replace_schema_metadata({"emcore": self._layout_of(start, start + len(table))})
            start += len(table)

    def whole(self) -> Any:
        """With each column in one array, which the engine uses without a copy."""
        if self.blocks is None or self.size <= PARTITION_BYTES:
            return self.read(0, self.rows).combine_chunks()
        table = pa.concat_tables(self._stream(self.rows_in(PARTITION_BYTES), 0, self.rows))
        for position, field in enumerate(table.schema):  # one at a time, so that no more is held twice
            table = table.set_column(position, field, table.select([position]).combine_chunks().column(0))
            pa.default_memory_pool().release_unused()
        return table.replace_schema_metadata({"emcore": json.dumps(self.layout)})

    def sample(self) -> pa.Table:
        """A few megabytes of rows, from several places."""
        each = self.rows_in(SAMPLE_BYTES // SAMPLED_RANGES)
        spans = self.spans(each)
        chosen = spans[:: -(-len(spans) // SAMPLED_RANGES)]
        heads = (self.read(start, min(start + each, stop)) for start, stop in chosen)
        return pa.concat_tables(head.take(np.arange(head.num_rows)) for head in heads)  # each a copy

    def rows_in(self, size: float, more_for_each: float = 0) -> int:
        """How many rows take `size` bytes, with `more_for_each` bytes beside a row's own."""
        return max(1, int(size / (self.size / self.rows + more_for_each)))

    def spans(self, rows: int, edges: Sequence[int] | None = None) -> list[tuple[int, int]]:
        """Ranges that cover the table, each of up to `rows` rows or else between neighbouring `edges`."""
        edges = edges or self.blocks or range(self.rows + 1)
        cuts = [0]
        while cuts[-1] < self.rows:
            furthest = max(bisect_right(edges, cuts[-1] + rows) - 1, bisect_right(edges, cuts[-1]))
            cuts.append(edges[furthest])
        return list(pairwise(cuts))

    def series_edges(self, sequence: str) -> list[int]:
        """Where the table can be cut with every series on one side. `sequence` is spelled as in a spec."""
        alike = (name for name in self.names if name.casefold() == sequence.casefold())
        if (name := sequence if sequence in self.names else next(alike, None)) is None:
            return [0, self.rows]
        extents = []
        for start, stop in self.spans(self.rows_in(PARTITION_BYTES)):
            series, rows = decoded(self.read(start, stop, [name]).column(0)), np.arange(start, stop)
            extents.append(_extents(pa.table({"series": series, "first": rows, "last": rows})))
        ordered = _extents(pa.concat_tables(extents)).sort_by("first")
        firsts, reach = ordered["first"].to_numpy(), np.maximum.accumulate(ordered["last"].to_numpy())
        return [0, *firsts[1:][reach[:-1] < firsts[1:]].tolist(), self.rows]

    def partitions(self, sequence: str | None) -> list[Loader]:
        """For a cluster. They depend on the data alone.

        Series that are too interleaved to keep together are cut like any rows, and a model that needs them
        whole then refuses them.
        """
        rows = self.rows_in(min(PARTITION_BYTES, max(self.size / FEWEST_PARTITIONS, MIB)))
        most = self.rows_in(4 * PARTITION_BYTES)
        for edges in (self.series_edges(sequence) if sequence else None, self.blocks, range(self.rows + 1)):
            spans = self.spans(rows, edges)
            if all(stop - start <= most for start, stop in spans):
                break
        return [self.loader(*span) for span in spans]


def overlaps(edges: Sequence[int], start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Each block that holds any of these rows: its number, and their range counted from its first."""
    for block in range(bisect_right(edges, start) - 1, bisect_left(edges, stop)):
        yield block, max(start - edges[block], 0), min(stop, edges[block + 1]) - edges[block]


def _laid_out(load: Loader, layout: str) -> pa.Table:
    return load().replace_schema_metadata({"emcore": layout})


def _extents(table: pa.Table) -> pa.Table:
    grouped = table.group_by("series", use_threads=False).aggregate([("first", "min"), ("last", "max")])
    return grouped.rename_columns({"first_min": "first", "last_max": "last"})
