"""What `subcomponents` changes in a family's spec."""

from dataclasses import replace
from typing import TYPE_CHECKING, Self

from emcore.data.rows import Rows
from emcore.data.table import Table
from emcore.families.base.emission import Emission
from emcore.families.base.family import NUMBER_BYTES, Family, Footprint, Settings, Taken
from emcore.families.base.law import Law
from emcore.model.nested import WEIGHTS, flattened, nested_quantities
from emcore.model.subcomponents import Submixture
from emcore.parameters.given import Given
from emcore.parameters.states import States

if TYPE_CHECKING:

    class _Next(Family):
        subcomponents: int | None

else:
    _Next = object


class WithSubcomponents(_Next):
    """It comes before the family among a model's bases, and asks it for K·M components."""

    def footprint(self, table: Table, taken: Taken, settings: Settings) -> Footprint:
        size = self.subcomponents or 1
        own = super().footprint(table, taken, replace(settings, components=size * settings.components))  # type: ignore[safe-super]
        if size == 1:
            return own
        return replace(
            own,
            parameters=size * (own.parameters + 1),
            mirrored=size * own.mirrored,
            statistics=size * (own.statistics + 1),
            result_bytes=size * (own.result_bytes + NUMBER_BYTES),
            nanoseconds=size * (1.5 * own.nanoseconds + 1),
            row_numbers_each=size * (own.row_numbers_each + 4),
        )

    def rows_needed(self, components: int) -> int:
        return super().rows_needed(components * (self.subcomponents or 1))

    def emission(self, rows: Rows, settings: Settings) -> tuple[Self, Emission]:
        size = self.subcomponents or 1
        spec, own = super().emission(rows, replace(settings, components=size * settings.components))  # type: ignore[safe-super]
        return spec, own if size == 1 else Submixture.of(own, size)

    def law(self, given: Given, components: int) -> Law:
        if (size := self.subcomponents) is None:
            return super().law(given, components)  # type: ignore[safe-super]
        own = super().law(flattened(given, States.of(components, size)), components * size)  # type: ignore[safe-super]
        return replace(
            own,
            emission=lambda rows: Submixture.of(own.emission(rows), size),
            quantities=lambda: nested_quantities(own.quantities(), size),
            weights=given[WEIGHTS].probabilities(components, size).ravel(),
        )
