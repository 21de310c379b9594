"""Tables that wait on disk, and sorting more rows than fit in memory."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from worker.storage.loaded import deserialised, serialised

#: Columns of our own, under names that no file's reader gives: a row's position, and its line in the file.
ROW, LINE = " row", " line"
#: A merge holds up to one part of each sorted run beside its piece.
PARTS_OF_A_RUN = 64


class Spool:
    """A list of tables, in a file that has no name and so ends with this process."""

    def __init__(self, tables: Iterable[pa.Table] = ()) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = [0]
        for table in tables:
            self.append(table)

    def append(self, table: pa.Table) -> None:
        self._ends.append(self._ends[-1] + self._file.write(serialised(table)))
        self._file.flush()

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> pa.Table:
        index = range(len(self))[index]
        start, stop = self._ends[index : index + 2]
        return deserialised(pa.py_buffer(os.pread(self._file.fileno(), stop - start, start)))

    def __iter__(self) -> Iterator[pa.Table]:
        return map(self.__getitem__, range(len(self)))


def regrouped(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """The same rows in tables of this length, but for the last."""
    held: list[pa.Table] = []
    for table in tables:
        held.append(table)
        while sum(map(len, held)) >= rows:
            joined = pa.concat_tables(held)
            yield joined[:rows]
            held = [joined[rows:]] if len(joined) > rows else []
    if sum(map(len, held)):
        yield pa.concat_tables(held)


def in_order(tables: Iterable[pa.Table], keys: Sequence[str], rows: int) -> Iterator[pa.Table]:
    """The rows sorted by `keys`, of which the last is unique, with about `rows` in memory at once.

    Sorted runs go to disk in small parts, which come back in the order of their first rows. So whatever
    sorts before the first row of the latest part is complete.
    """
    order, unique = [(key, "ascending") for key in keys], keys[-1]
    parts, firsts = Spool(), []
    for table in regrouped(tables, rows):
        run, step = table.sort_by(order), max(rows // PARTS_OF_A_RUN, 1)
        starts = range(0, len(run), step)
        firsts.append(run.select(keys).take(list(starts)))
        for start in starts:
            parts.append(run[start : start + step])
    held, fresh = [], 0
    for number in pc.sort_indices(pa.concat_tables(firsts), order).to_pylist():
        held.append(part := parts[number])
        if (fresh := fresh + len(part)) >= rows:
            merged = pa.concat_tables(held).sort_by(order)
            complete = pc.index(merged[unique], part[unique][0]).as_py()
            yield merged[:complete]
            held, fresh = [merged[complete:]], 0
    yield pa.concat_tables(held).sort_by(order)
