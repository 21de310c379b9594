"""What the reader chose, passed over and altered, and where in the file each row stands."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from emcore.arrays import Array

MOST_ALIKE = 50  # notices with one code; a wide table may have one for each column
MOST_LINES = 1000  # listed in one notice
MOST_RUNS = 100_000  # of consecutive lines; past this, errors count rows instead


@dataclass
class Report:
    choices: dict[str, Any] = field(default_factory=dict)
    notices: list[dict[str, Any]] = field(default_factory=list)
    unit: str = "line"  # or "sheet row"
    lines: Array | None = None  # of each row of the table, from 1
    unnamed: bool = False

    def notice(self, code: str, message: str, column: str | None = None, lines: Sequence[int] = ()) -> None:
        message = message if column is None else f"Column {column!r:.80}: {message}"
        listed = [int(line) for line in lines[:MOST_LINES]]
        self.notices.append({"code": code, "message": message, "column": column, "lines": listed})

    def passed_over(self, lines: Any, why: str, first: Sequence[str] = (), remedy: str = "") -> None:
        """Reports `lines`, if there are any. `first` has the cells of the first of them."""
        if not len(lines):
            return
        listed = ", ".join(map(str, lines[:10])) + f" and {len(lines) - 10:,} more" * (len(lines) > 10)
        text = ", ".join(cell.strip() for cell in first if cell.strip())
        shown = f": {text[:80] + '...' * (len(text) > 80)!r}" if text else ""
        message = f"Passed over {self.unit}{'s' * (len(lines) > 1)} {listed} ({why}){shown}. {remedy}"
        self.notice("passed_over", message.strip(), lines=lines)

    def attached(self, table: pa.Table) -> pa.Table:
        """`table` with this report in its metadata. The engine reads the key `emcore` for its errors."""
        place: dict[str, Any] = {"unnamed": self.unnamed}
        if self.lines is not None:
            starts = np.flatnonzero(np.diff(self.lines, prepend=-1) != 1)
            if len(starts) <= MOST_RUNS:
                place |= {"unit": self.unit, "runs": np.column_stack([starts, self.lines[starts]]).tolist()}
        reading = self.choices | {"notices": self._bounded_notices()}
        return table.replace_schema_metadata({"emcore": json.dumps(place), "reading": json.dumps(reading)})

    def _bounded_notices(self) -> list[dict[str, Any]]:
        shown, counts = Report(), Counter[str]()
        for notice in self.notices:
            counts[notice["code"]] += 1
            if counts[notice["code"]] <= MOST_ALIKE:
                shown.notices.append(notice)
        for code, count in counts.items():
            if count > MOST_ALIKE:
                shown.notice(code, f"{count - MOST_ALIKE:,} more columns have a notice of the kind {code}.")
        return shown.notices


def reading_of(table: pa.Table) -> dict[str, Any]:
    """The choices and `notices` of the reader that made `table`."""
    return json.loads(table.schema.metadata[b"reading"])
