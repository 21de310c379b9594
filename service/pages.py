"""A job's own predictions, cut into parts and kept in a file, so that a page reads only the parts it shows.

A row of a chain depends on every other row of its series, so the whole answer is worked out once.
Part 0 is a `Header`. Then come the blocks of rows, and last the state of each series.
"""

import dataclasses
import fcntl
import os
import pickle
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import emcore
from worker.storage.column_types import decoded

CELLS_PER_BLOCK = 100_000
#: The file starts with the number of parts, which is written last, and where each begins.
_NUMBER = struct.Struct("<q")


class Parts(NamedTuple):
    length: int
    get: Callable[[int], Any]


class Header(NamedTuple):
    rows: int
    block_rows: int
    state: dict[str, Any] | None  # without its series, if those are parts of their own


class Block(NamedTuple):
    predictions: "emcore.Predictions"
    series: np.ndarray | None  # for each row, the position of its series in the state


def split(whole: "emcore.Predictions", table: "emcore.Table", sequence: str | None) -> Parts:
    ends, positions, state = [], None, whole.state
    if state and sequence and sequence in table:
        ends, state = state["series"], state | {"series": []}
        position = {end["name"]: index for index, end in enumerate(ends)}
        codes, names = table.labels(sequence)
        positions = np.array([position[name] for name in names], np.int32)[codes]
    by_row = {
        field.name: getattr(whole, field.name)
        for field in dataclasses.fields(whole)
        if field.name not in ("state", "warnings")
    }
    header = Header(whole.rows, max(1, CELLS_PER_BLOCK // _width(by_row)), state)
    blocks = _blocks(header)

    def get(index: int) -> Any:
        if index == 0:
            return header
        if index > blocks:
            return ends[index - blocks - 1]
        span = slice((index - 1) * header.block_rows, index * header.block_rows)
        return Block(dataclasses.replace(whole, state=None, **_rows(by_row, span)), _rows(positions, span))

    return Parts(1 + blocks + len(ends), get)


def _blocks(header: Header) -> int:
    return -(-header.rows // header.block_rows)


def _width(values: Any) -> int:
    """The cells in one row."""
    if isinstance(values, dict):
        return sum(map(_width, values.values()))
    return values[:1].size if isinstance(values, np.ndarray) else 1


def _rows(values: Any, span: slice) -> Any:
    if isinstance(values, dict):
        return {name: _rows(column, span) for name, column in values.items()}
    if isinstance(values, pa.ChunkedArray):  # a mere slice would be pickled with all of its column
        return pa.concat_arrays(decoded(values[span]).chunks)
    return values[span] if isinstance(values, np.ndarray | list) else values


def total(parts: Parts) -> int:
    return parts.get(0).rows


def page(parts: Parts, offset: int, limit: int) -> dict[str, Any]:
    """These rows of the whole answer, as JSON. The `state` holds the series that they belong to."""
    header: Header = parts.get(0)
    size, stop = header.block_rows, min(offset + limit, header.rows)
    first = min(offset, header.rows - 1) // size  # a page past the end still has every field, empty
    content: dict[str, Any] = {}
    touched: set[int] = set()
    for number in range(first, max(first, (stop - 1) // size) + 1):
        block: Block = parts.get(1 + number)
        start = max(0, offset - number * size)
        count = max(0, stop - number * size - start)
        piece = block.predictions.to_dict(start, count)
        content = joined(content, piece) if content else piece
        if block.series is not None:
            touched.update(block.series[start : start + count].tolist())
    state = header.state
    if series := parts.length - 1 - _blocks(header):
        ends = [parts.get(1 + _blocks(header) + position) for position in sorted(touched)]
        # These are the fitted rows, so the series that are left out stand where the fit left them.
        state = {**(state or {}), "continues_fit": len(ends) < series, "series": ends}
    return content | {"state": state, "offset": offset, "total": header.rows}


def joined(content: dict[str, Any], piece: dict[str, Any]) -> dict[str, Any]:
    """`content` with the rows, warnings and series of the page that follows it."""
    content["warnings"] = content["warnings"] + [
        own for own in piece["warnings"] if own not in content["warnings"]
    ]
    if piece["state"]:
        content["state"] |= {"series": content["state"]["series"] + piece["state"]["series"]}
    for name in piece.keys() - {"state", "warnings", "offset", "total"}:
        if isinstance(piece[name], dict):
            for column, cells in piece[name].items():
                content[name][column] += cells
        else:
            content[name] += piece[name]
    return content


def kept_in(file: int, make: Callable[[], Parts], max_bytes: int) -> Parts:
    """The parts in `file`. The first process to ask writes them, if there is room, while others wait."""
    fcntl.lockf(file, fcntl.LOCK_EX)
    try:
        if not _number_at(file, 0):
            os.ftruncate(file, 0)  # a writer before may have been killed
            parts = make()
            disk = os.fstatvfs(file)
            if not _write(file, parts, min(max_bytes, disk.f_bavail * disk.f_frsize // 2)):
                os.ftruncate(file, 0)
                return parts
    finally:
        fcntl.lockf(file, fcntl.LOCK_UN)

    def get(index: int) -> Any:
        start, stop = _number_at(file, 1 + index), _number_at(file, 2 + index)
        return pickle.loads(os.pread(file, stop - start, start))

    return Parts(_number_at(file, 0), get)


def _number_at(file: int, index: int) -> int:
    return _NUMBER.unpack(os.pread(file, _NUMBER.size, index * _NUMBER.size).ljust(_NUMBER.size, b"\0"))[0]


def _write(file: int, parts: Parts, max_bytes: int) -> bool:
    starts = [_NUMBER.size * (parts.length + 2)]
    try:
        with open(file, "wb", closefd=False) as stream:
            stream.seek(starts[0])
            for index in range(parts.length):
                content = pickle.dumps(parts.get(index), protocol=5)
                starts.append(starts[-1] + len(content))
                if starts[-1] > max_bytes:
                    return False
                stream.write(content)
            stream.seek(_NUMBER.size)
            stream.write(np.array(starts, "<i8").tobytes())
        os.pwrite(file, _NUMBER.pack(parts.length), 0)
    except OSError:  # the disk has filled meanwhile
        return False
    return True
