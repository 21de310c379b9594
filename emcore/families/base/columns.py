"""Checking the columns that a spec names, and choosing those that it does not."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from emcore.data.cells import Kind
from emcore.data.defaults import default_columns
from emcore.data.table import Table
from emcore.errors import InputError

Place = tuple[str | int, ...]
Taken = Mapping[str, bool]
"""Columns that have a role, which defaults pass over. True if a spec may not name them either."""


def require_free(table: Table, name: str, taken: Taken, *place: str | int) -> None:
    table.require(name, *place)
    if taken.get(name):
        raise InputError(
            f"Column {name!r} has another role in the spec, so it cannot be fitted here.", *place
        )


def require_all_free(table: Table, names: Sequence[str], taken: Taken, *place: str | int) -> None:
    for index, name in enumerate(names):
        require_free(table, name, taken, *place, index)


def with_columns(spec: Any, table: Table, taken: Taken, place: Place, wanted: Collection[Kind]) -> Any:
    if spec.columns is not None:
        require_all_free(table, spec.columns, taken, *place, "columns")
        return spec
    columns = list(default_columns(table, taken, wanted, strict="text" not in wanted))
    if not columns:
        what = "column" if "text" in wanted else "numeric column"
        raise InputError(f"The data has no {what} left to fit.", *place, "columns")
    return spec.model_copy(update={"columns": columns})
