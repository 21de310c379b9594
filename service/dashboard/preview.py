"""What the form shows of a table before it is fitted. The public functions run in a process of the pool."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

import emcore
from emcore.data.cells import Kind, is_missing, label
from emcore.data.defaults import default_columns
from emcore.errors import InputError
from service.bodies import Data
from service.files.reader import describe
from service.tables import opened
from service.workspace import Workspace
from worker.jobs.dataset_records import Dataset
from worker.jobs.errors import NotFound

SAMPLE_ROWS = 6
LONGEST_CELL = 80
CHECKED_CELLS = 2_000_000
#: Standard errors of a larger table can take long, so the form does not suggest them.
SMALL_CELLS, FEW_COLUMNS = 100_000, 20

_ID_NAME = re.compile(r"(^|[\s_.-])(?i:id|index|no|nr)\.?$|[a-z]I[Dd]$")
_NUMBERING_NAME = re.compile(r"(^|[\s_.-])(?i:number|num|code)$|[a-z](Number|Code)$|#$")


@dataclass(frozen=True)
class Column:
    name: str
    kind: str  # as a dataset names it
    missing: int
    holds: Kind  # as the engine does
    repeats: bool
    is_id: bool
    fault: str | None  # why a column of numbers, or mostly so, cannot be fitted as one
    sample: list[str | None]


@dataclass(frozen=True)
class Preview:
    dataset: Dataset | None
    rows: int
    is_small: bool
    columns: list[Column]


def preview(workspace: Workspace, owner: str, data: Data) -> Preview:
    """The columns are judged by their first rows, with the checks that the engine makes of default ones."""
    store = workspace.store
    dataset = store.datasets.get(owner, data.dataset) if data.dataset else None
    with opened(data, store, owner) as table:
        rows, width = table.rows, len(table.names)
        head = table.read(0, min(rows, CHECKED_CELLS // width))
    described = [own.model_dump() for own in dataset.columns] if dataset else describe(head)
    columns = [_column(emcore.as_table(head.select([own["name"]])), **own) for own in described]
    return Preview(dataset, rows, rows * width <= SMALL_CELLS and width <= FEW_COLUMNS, columns)


def _column(table: "emcore.Table", name: str, kind: str, missing: int) -> Column:
    holds, cells = table.kind(name), table.source(name)
    distinct = len(cells.unique())
    fault = _refusal(partial(default_columns, table, (), (), strict=True))
    if holds == "number":
        fault = _refusal(partial(table.numbers, name))
    is_id = not fault and (
        _refusal(partial(default_columns, table, (), [holds], strict=False)) is not None
        or (kind in ("integer", "text") and _is_named_as_id(table, name, distinct))
    )
    sample = [None if is_missing(cell) else _shown(cell) for cell in cells[:SAMPLE_ROWS].to_pylist()]
    return Column(name, kind, missing, holds, distinct < table.rows, is_id, fault, sample)


def _refusal(check: Callable[[], object]) -> str | None:
    try:
        check()
    except InputError as error:
        return str(error)
    return None


def _is_named_as_id(table: "emcore.Table", name: str, distinct: int) -> bool:
    """This is only a suggestion in plain view, so it may go further than the engine's refusal does.

    A "Customer Number" is large or seldom repeats, unlike a "Sunspot Number".
    """
    if table.kind(name) == "number" and _NUMBERING_NAME.search(name):
        return distinct > 0.9 * table.rows or not (table.numbers(name) < 1000).any()
    return _ID_NAME.search(name) is not None


def _shown(cell: Any) -> str:
    text = label(cell).removesuffix("T00:00:00")
    return text if len(text) <= LONGEST_CELL else f"{text[:LONGEST_CELL]}…"


def data_again(workspace: Workspace, owner: str, job_id: str) -> dict[str, str]:
    """A spec's `data` for the rows of this job. If they came inline, or their upload has since been
    deleted, they are stored as an upload."""
    store = workspace.store
    job = store.get(owner, job_id)
    if job.source:
        return {"path": job.source["path"]}
    try:
        return {"dataset": store.datasets.get(owner, job.dataset or "").id}
    except NotFound:
        data = store.data(job).whole()
    table = data if isinstance(data, pa.Table) else pa.table({name: _array(data[name]) for name in data})
    name = f"data of {(job.name or '').strip()[:100] or job.id}"
    return {"dataset": store.datasets.add(owner, name, table, describe(table)).id}


def _array(cells: list[Any]) -> pa.Array:
    """A column of JSON may mix numbers and text. As text throughout, it has the same levels."""
    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if is_missing(cell) else label(cell) for cell in cells])
