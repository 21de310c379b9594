"""An uploaded table as a file in Arrow's own format, which is read without being decoded."""

import json
from functools import partial
from itertools import accumulate
from typing import Any

import pyarrow as pa

from worker.jobs.settings import MIB
from worker.storage.place import Place
from worker.storage.table import Loader, StoredTable, overlaps

REMOTE_BATCH_BYTES = 8 * MIB


def write(table: pa.Table, sink: pa.NativeFile, place: Place) -> None:
    """A local file is one batch, so that a column maps as one array. From S3 a batch is fetched whole."""
    rows = None if place.is_local else max(1, REMOTE_BATCH_BYTES * table.num_rows // max(table.nbytes, 1))
    batches = table.to_batches(rows)
    edges = [0, *accumulate(batch.num_rows for batch in batches)]
    with pa.ipc.new_file(sink, table.schema.with_metadata({"edges": json.dumps(edges)})) as writer:
        for batch in batches:
            writer.write_batch(batch)


class ArrowFile(StoredTable):
    def __init__(self, place: Place, name: str, size: int, gappy: list[str], layout: dict[str, Any]) -> None:
        self._place, self._name = place, name
        with place.opened(name) as file:
            schema = pa.ipc.open_file(file).schema
        edges = json.loads(schema.metadata[b"edges"])
        self.rows, self.names, self.size, self.gappy = edges[-1], schema.names, size, gappy
        self.layout = layout
        self.blocks = None if place.is_local and len(edges) == 2 else edges

    def _loader(self, start: int, stop: int, columns: list[str]) -> Loader:
        ranges = list(overlaps(self.blocks or [0, self.rows], start, stop))
        return partial(_read, self._place, self._name, ranges, columns)


def _read(place: Place, name: str, ranges: list[tuple[int, int, int]], columns: list[str]) -> pa.Table:
    with place.opened(name) as file:
        reader = pa.ipc.open_file(file)
        return pa.Table.from_batches(
            [reader.get_batch(batch).select(columns)[start:stop] for batch, start, stop in ranges]
        )
