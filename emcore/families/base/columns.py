"""Families that describe `columns`, with no inputs. Each of them can be a part of a `mixed` model."""

from typing import Annotated, Self

from pydantic import Field

from emcore.data.defaults import default_columns
from emcore.data.table import Table
from emcore.errors import InputError
from emcore.families.base.family import Family, Needs, Place, Taken, require_all_free
from emcore.spec import SomeNames


class ColumnFamily(Family):
    columns: Annotated[
        SomeNames | None, Field(description="The columns to fit. Default: all that suit the type.")
    ] = None

    def named_columns(self) -> list[str]:
        return self.columns or []

    def chooses_columns(self) -> bool:
        return self.columns is None

    def likely_columns(self, table: Table, taken: Taken) -> list[str]:
        """The columns that `resolved` will give, found without its checks."""
        spare = (name for name in table.names if name not in taken)
        return self.columns or [name for name in spare if table.kind(name) in self.column_kinds]

    def resolved(self, table: Table, taken: Taken, place: Place) -> Self:
        if self.columns is not None:
            require_all_free(table, self.columns, taken, *place, "columns")
            return self
        takes_text = "text" in self.column_kinds
        columns = list(default_columns(table, taken, self.column_kinds, strict=not takes_text))
        if not columns:
            what = "column" if takes_text else "numeric column"
            raise InputError(f"The data has no {what} left to fit.", *place, "columns")
        return self.model_copy(update={"columns": columns})

    def needs(self) -> Needs:
        return Needs(numbers=self.named_columns())
