"""What folds and replicates cost, and so how they share the threads."""

from dataclasses import replace

import numpy as np

from emcore.data.table import Table
from emcore.data.weights import weight_kind
from emcore.errors import InputError
from emcore.fitting import tasks
from emcore.fitting.kinds import kind_of
from emcore.fitting.validation.bootstrap import REPLICATES
from emcore.fitting.validation.folds import FOLDS
from emcore.fitting.workload import LEAST_BYTES, Workload
from emcore.options import Options
from emcore.threads import available_cores

MOST_COUNTED_ROWS = 10_000_000
"""A replicate has a row for each that the weights count."""
_FEWEST_CELLS = 3000
"""A fit of fewer is mostly Python, which runs on one thread at a time."""
_SMALL_BYTES = 40e6
"""A larger fit keeps all threads busy by itself."""
_THREAD_BYTES = 5e6
_COPIES = {"cv": 3, "bootstrap": 4}
"""Of one fit's memory: the selection's own, a task's table, its fit, and what replicates are drawn from."""
_SHARE_OF_A_FIT = {"cv": 0.5, "bootstrap": 0.1}
"""Of a fold's search, and of a replicate's."""


def _counted_rows(table: Table, options: Options) -> int:
    """How many rows a replicate has, if its weights are counts."""
    if options.criterion != "bootstrap" or options.weights is None or options.weights not in table:
        return 0
    is_count = weight_kind(table, options.weights, options.weight_kind) == "counts"
    return int(np.ceil(table.numbers(options.weights)).sum()) if is_count else 0


def check_replicates(table: Table, options: Options) -> None:
    if (rows := _counted_rows(table, options)) > MOST_COUNTED_ROWS:
        raise InputError(
            f"The weights count {rows:,} rows, and a bootstrap replicate may have {MOST_COUNTED_ROWS:,}. Use "
            "another criterion or, for survey weights, set `weight_kind` to 'relative'.",
            "weights",
        )


def _task_bytes(plain: Workload, table: Table, counted: float) -> float:
    return max(plain.memory_bytes - LEAST_BYTES, 0) + 8 * min(counted, MOST_COUNTED_ROWS) * (
        3 * len(table.names) + 8
    )


def _go_side_by_side(task_bytes: float, table: Table, rows: int) -> bool:
    return rows * len(table.names) >= _FEWEST_CELLS and task_bytes <= _SMALL_BYTES


def local_mapper(table: Table, options: Options) -> tasks.Mapper:
    plain = kind_of(options.model.type).workload(table, options, table.rows)
    each = _task_bytes(plain, table, _counted_rows(table, options))
    return tasks.side_by_side if _go_side_by_side(each, table, table.rows) else tasks.in_turn


def with_validation(plain: Workload, table: Table, options: Options, rows: int) -> Workload:
    """The `plain` workload with folds or replicates added. The table may be a sample of `rows` rows."""
    criterion, counted = options.criterion, _counted_rows(table, options) * rows / table.rows
    each = _task_bytes(plain, table, counted)
    memory = LEAST_BYTES + _COPIES[criterion] * each
    if _go_side_by_side(each, table, rows):
        memory += available_cores() * (2 * each + _THREAD_BYTES)
    fits = (options.folds or FOLDS) if criterion == "cv" else (options.replicates or REPLICATES)
    seconds = plain.seconds * (2 + fits * _SHARE_OF_A_FIT[criterion]) + fits * counted * 1e-6
    return replace(plain, memory_bytes=int(memory), seconds=seconds)
