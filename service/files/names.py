"""The names of a table's columns, and the row index that pandas or R saved among them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from service.files.report import Report

SAVED_INDEX = re.compile(r"Unnamed: 0|__index_level_\d+__")


def _saved_indexes(header: Sequence[str]) -> set[int]:
    header = [name.strip() for name in header]
    found = {n for n, name in enumerate(header) if SAVED_INDEX.fullmatch(name) or (n == 0 and not name)}
    return found if any(name for n, name in enumerate(header) if n not in found) else set()


def column_names(header: Sequence[str]) -> list[str]:
    """Tidy, distinct names: `x0`, `x1` where there is none, and `y_1`, `y_2` for two called `y`."""
    indexes = _saved_indexes(header)
    names = [" ".join(unicodedata.normalize("NFC", name).split()) for name in header]
    own = [name or f"x{n}" for n, name in enumerate(name for n, name in enumerate(names) if n not in indexes)]
    counts, taken = Counter(own), set(own)
    last: Counter[str] = Counter()

    def numbered(name: str) -> str:
        while True:
            last[name] += 1
            if (candidate := f"{name}_{last[name]}") not in taken:
                taken.add(candidate)
                return candidate

    own = [numbered(name) if counts[name] > 1 else name for name in own]
    for position in sorted(indexes):
        own.insert(position, numbered("index") if "index" in taken else "index")
        taken.add("index")
    return own


def named_table(columns: dict[str, pa.ChunkedArray], header: Sequence[str], report: Report) -> pa.Table:
    """`header` has the file's own name of each column. A saved index stays only if it is dates or text."""
    indexes, kept = _saved_indexes(header), {}
    for position, ((name, column), given) in enumerate(zip(columns.items(), header, strict=True)):
        if position in indexes and (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            report.notice("left_out", "left out as a saved row index. `text` keeps it.", name)
            continue
        if name != given and not report.unnamed:
            was = f"the file calls it {given!r:.80}" if given.strip() else "it has no name in the file"
            report.notice("renamed", f"{was}.", name)
        kept[name] = column
    return pa.table(kept)
