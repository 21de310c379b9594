"""Matching the columns of new data to those that a model was fitted on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from emcore.data.table import Table
from emcore.errors import InputError
from emcore.notes import Note, listing, note


@dataclass(frozen=True)
class FittedColumns:
    table: Sequence[str] | None
    """All those of the fitted table. Results of the first release do not list them."""
    outcomes: Sequence[str]
    inputs: Sequence[str]
    roles: Collection[str]
    outcomes_are_listed: bool
    """Whether the spec lists the outcomes as `columns`, which gives them an order of their own."""

    @cached_property
    def own(self) -> list[str]:
        """The model's columns, in the order that an array without names gives them."""
        names = list(dict.fromkeys([*self.outcomes, *self.inputs]))
        if self.table is None or (self.outcomes_are_listed and not self.inputs):
            return names
        position = {name: j for j, name in enumerate(self.table)}
        return sorted(names, key=lambda name: position.get(name, len(position)))

    @cached_property
    def _wanted(self) -> set[str]:
        return {*self.own, *self.roles}

    def named(self, table: Table, inputs_suffice: bool) -> Table:
        """The table under the fitted names. Columns without names go by their number and order."""
        if not table.layout.unnamed or (self.table is None and all(name in table for name in self.own)):
            return table.spelled(self._wanted)
        if table.names == self.table or (table.names == self.own and len(self.own) != len(self.table or ())):
            return table
        inputs = [name for name in self.own if name not in self.outcomes] if inputs_suffice else []
        choices = [names for names in (self.table, self.own, inputs) if names]
        for names in choices:
            if len(names) == len(table.names):
                return table.renamed(dict(zip(table.names, names, strict=True)))
        widths = {len(names): names for names in reversed(choices)}
        wanted = " or ".join(f"{width} ({listing(names, 6)})" for width, names in widths.items())
        raise InputError(
            f"The data has {len(table.names)} columns without names, and the model takes {wanted}. "
            "Give those in that order, or name the columns.",
            "data",
        )

    def absent(self, table: Table, optional: Collection[str]) -> tuple[list[str], list[Note]]:
        """The model's columns that the table lacks. Only records may lack one that is not `optional`."""
        if table.layout.omitted is None and set(table.names).issuperset(self.own):
            return [], []
        absent = [name for name in self.own if name not in table]
        needed = [name for name in absent if name not in optional]
        if table.layout.omitted is None:
            for name in needed:
                table.require(name, "data")
            return absent, []
        omitted = [name for name in self.own if name in table.layout.omitted and name not in optional]
        if not (needed or omitted):
            return absent, []
        unknown = [
            name for name in table.names if name not in self._wanted and name not in (self.table or ())
        ]
        for name in needed if unknown else []:
            table.require(name, "data")
        for name in omitted:
            sporadic = [other.lower() for other in unknown if other in table.layout.omitted]
            if near := get_close_matches(name.lower(), sporadic, n=1):
                raise InputError(f"Some records lack {name!r}, and some have {near[0]!r}. Misspelt?", "data")
        message = f"Records leave out {listing([*needed, *omitted])}. Those cells count as missing."
        return absent, [note("omitted_field", message)]
