"""Several families side by side, independent within a component. It is only the sum of its parts."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from emcore.arrays import Array, Parameters, Statistics
from emcore.data.cells import Kind
from emcore.data.defaults import LABELS, NUMERIC, default_columns
from emcore.data.rows import Chunk, Rows
from emcore.data.table import Table
from emcore.errors import InputError
from emcore.families.base.columns import ColumnFamily
from emcore.families.base.emission import Emission, Review, Revisit
from emcore.families.base.family import Family, Footprint, Needs, Place, Settings, Taken, require_free
from emcore.families.base.law import Law
from emcore.families.categorical import Categorical, CategoricalEmission
from emcore.families.gaussian import Gaussian
from emcore.families.registry import column_families
from emcore.notes import Note
from emcore.parameters.blocks import Block
from emcore.parameters.given import Given
from emcore.parameters.groups import Groups, sharing_caches
from emcore.parameters.held import Held
from emcore.parameters.quantities import Quantity
from emcore.spec import one_of

if TYPE_CHECKING:
    Part = ColumnFamily
else:
    Part = one_of(column_families())


def _default_parts(kinds: dict[str, Kind]) -> list[ColumnFamily]:
    numbers = [name for name, kind in kinds.items() if kind in NUMERIC and kind not in LABELS]
    labels = [name for name, kind in kinds.items() if kind in LABELS]
    parts: list[ColumnFamily] = [Gaussian(type="gaussian", columns=numbers)] if numbers else []
    return parts + ([Categorical(type="categorical", columns=labels)] if labels else [])


def _in_turn(parts: list[ColumnFamily]) -> list[int]:
    """The order in which parts choose columns: first those that name them, and last one that takes text."""
    return sorted(
        range(len(parts)), key=lambda i: (parts[i].chooses_columns(), "text" in parts[i].column_kinds)
    )


def _with_inputs(taken: Taken, parts: list[ColumnFamily]) -> dict[str, bool]:
    """`taken`, and the parts' inputs, such as trials, so that no part fits one of them by default."""
    return {name: False for part in parts for name, _ in part.needs().inputs} | dict(taken)


def _nth(statistics: Callable[[], Statistics], index: int) -> Statistics:
    return statistics()[index]


class Mixed(Family):
    type: Literal["mixed"]
    parts: Annotated[list[Part], Field(min_length=1)] | None = None

    title = "Mixed-type"
    purpose = "numbers and text"
    column_kinds = (*NUMERIC, *LABELS)
    examples = ()  # its parts' examples reach all its kernels

    @model_validator(mode="after")
    def _one_structure_each(self) -> Self:
        for index, part in enumerate(self._parts):
            if len(part.covariances()) > 1:
                raise InputError(
                    "A part has one covariance structure and one number of `factors`, not a list or 'auto'.",
                    "parts",
                    index,
                    "covariance",
                )
        return self

    @property
    def _parts(self) -> list[ColumnFamily]:
        return self.parts or []

    def named_columns(self) -> list[str]:
        return [name for part in self._parts for name in part.named_columns()]

    def chooses_columns(self) -> bool:
        return self.parts is None or any(part.chooses_columns() for part in self.parts)

    def footprint(self, table: Table, taken: Taken, settings: Settings) -> Footprint:
        parts = self.parts or _default_parts(
            {name: table.kind(name) for name in table.names if name not in taken}
        )
        footprints, taken = [Footprint(0, 0, 0, 0, 0, 0, 0)], _with_inputs(taken, parts)
        for index in _in_turn(parts):
            footprints.append(parts[index].footprint(table, taken, settings))
            taken |= dict.fromkeys(parts[index].likely_columns(table, taken), True)
        return reduce(add, footprints)

    def resolved(self, table: Table, taken: Taken, place: Place) -> Self:
        parts = list(
            self.parts or _default_parts(default_columns(table, taken, self.column_kinds, strict=True))
        )
        if not parts:
            raise InputError("The data has no column left to fit.", *place, "parts")
        taken = _with_inputs(taken, parts)
        for index in _in_turn(parts):
            part = parts[index].with_covariance(parts[index].covariances()[0])
            parts[index] = part.resolved(table, taken, (*place, "parts", index))
            taken |= dict.fromkeys(parts[index].columns or [], True)
        for index, part in enumerate(parts):
            for name, _ in part.needs().inputs:
                require_free(table, name, taken, *place, "parts", index)
        return self.model_copy(update={"parts": parts})

    def needs(self) -> Needs:
        needs = [part.needs() for part in self._parts]
        return Needs(
            [name for own in needs for name in own.numbers],
            [name for own in needs for name in own.labels],
            list(dict.fromkeys(variable for own in needs for variable in own.inputs)),
        )

    def rows_needed(self, components: int) -> int:
        return max(part.rows_needed(components) for part in self._parts)

    def emission(self, rows: Rows, settings: Settings) -> tuple[Self, Emission]:
        specs, emissions = zip(*(part.emission(rows, settings) for part in self._parts), strict=True)
        return self.model_copy(update={"parts": list(specs)}), MixedEmission.of(rows, emissions)

    def law(self, given: Given, components: int) -> Law:
        pairs = zip(self._parts, given["parts"].items(len(self._parts)), strict=True)
        laws = [part.law(own, components) for part, own in pairs]

        def quantities() -> Iterator[Quantity]:
            for index, law in enumerate(laws):
                yield from (own._replace(path=("parts", index, *own.path)) for own in law.quantities())

        return Law(
            lambda rows: MixedEmission.of(rows, [law.emission(rows) for law in laws]),
            quantities,
            lambda: [own for law in laws for own in law.distributions],
        )


@dataclass(frozen=True, eq=False)
class MixedEmission(Emission):
    parts: Sequence[Emission]

    @classmethod
    def of(cls, rows: Rows, parts: Sequence[Emission]) -> Self:
        return cls(rows, parts, notes=[note for part in parts for note in part.notes])

    def on(self, rows: Rows) -> Self:
        return replace(self, rows=rows, parts=[part.on(rows) for part in self.parts])

    def holding(self, held: Mapping[str, Held]) -> Self:
        parts = [
            part.holding({own: held[whole] for own, whole in names.items() if whole in held})
            for part, names in zip(self.parts, self._names, strict=True)
        ]
        return sharing_caches(self, held=held, parts=parts)

    @property
    def holds(self) -> frozenset[str]:  # type: ignore[override]
        return frozenset(
            names[own] for part, names in zip(self.parts, self._names, strict=True) for own in part.holds
        )

    def blocks(self, components: int) -> list[Block]:
        blocks = [own.in_part(i) for i, part in enumerate(self.parts) for own in part.blocks(components)]
        # Beside another part's outcomes, a row with a structural zero still tells of its component.
        return blocks if len(self.parts) == 1 else [replace(own, zero_patterns=None) for own in blocks]

    @cached_property
    def _names(self) -> list[dict[str, str]]:
        """For each part, from the name of a block within it to its name in the whole."""
        return [
            {own.name: own.in_part(index).name for own in part.blocks(1)}
            for index, part in enumerate(self.parts)
        ]

    def _split(self, parameters: Parameters) -> Iterator[tuple[Emission, Parameters]]:
        for part, names in zip(self.parts, self._names, strict=True):
            yield part, {own: parameters[whole] for own, whole in names.items()}

    def _joined(self, parts: Iterable[Parameters]) -> Parameters:
        pairs = zip(self._names, parts, strict=True)
        return {names[own]: value for names, part in pairs for own, value in part.items()}

    def _each(
        self, statistics: Statistics, parameters: Parameters
    ) -> Iterator[tuple[Emission, Statistics, Parameters]]:
        return (
            (part, sums, own) for (part, own), sums in zip(self._split(parameters), statistics, strict=True)
        )

    def prepare(self, parameters: Parameters) -> list[Any]:
        return [part.prepare(own) for part, own in self._split(parameters)]

    def log_density(self, prepared: list[Any], chunk: Chunk, out: Array) -> None:
        self.parts[0].log_density(prepared[0], chunk, out)
        term = np.empty_like(out)
        for part, own in zip(self.parts[1:], prepared[1:], strict=True):
            part.log_density(own, chunk, term)
            out += term

    def collect(self, prepared: list[Any], chunk: Chunk, responsibilities: Array) -> Statistics:
        pairs = zip(self.parts, prepared, strict=True)
        return tuple(part.collect(own, chunk, responsibilities) for part, own in pairs)

    def maximize(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        return self._joined(part.maximize(*own) for part, *own in self._each(statistics, parameters))

    def gradients(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        return self._joined(part.gradients(*own) for part, *own in self._each(statistics, parameters))

    @property
    def may_overshoot(self) -> bool:  # type: ignore[override]
        return any(part.may_overshoot for part in self.parts)

    def retry(
        self, statistics: Statistics, parameters: Parameters, share: float, revisit: Revisit
    ) -> Parameters:
        return self._joined(
            part.retry(sums, own, share, revisit) for part, sums, own in self._each(statistics, parameters)
        )

    def slack(self, statistics: Statistics, parameters: Parameters, revisit: Revisit) -> float:
        return sum(part.slack(sums, own, revisit) for part, sums, own in self._each(statistics, parameters))

    def rounding(self, parameters: Parameters) -> float:
        return sum(part.rounding(own) for part, own in self._split(parameters))

    @property
    def cost(self) -> float:
        return sum(part.cost for part in self.parts)

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        return self._joined(part.blank(components, rng) for part in self.parts)

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        return self._joined(part.start(responsibilities, own) for part, own in self._split(near))

    @cached_property
    def _features(self) -> Array:
        return np.concatenate([part.features() for part in self.parts])

    def features(self) -> Array:
        return self._features

    def stacked(self, groups: Groups, prior_rows: float = 0.0) -> Self | None:
        parts = [own for part in self.parts if (own := part.stacked(groups, prior_rows))]
        return sharing_caches(self, parts=parts) if len(parts) == len(self.parts) else None

    def coarsened(self) -> Self | None:
        parts = [part.coarsened() for part in self.parts]
        notes = [note for own in parts if own for note in own.notes]
        parts_now = [new or old for new, old in zip(parts, self.parts, strict=True)]
        return replace(self, parts=parts_now, notes=notes) if notes else None

    @property
    def is_concave(self) -> bool:
        return all(part.is_concave for part in self.parts)

    @property
    def can_pool(self) -> bool:
        return any(part.can_pool for part in self.parts)

    @property
    def has_heap(self) -> bool:
        return any(part.has_heap for part in self.parts)

    @property
    def has_evidence(self) -> bool:
        return any(part.has_evidence for part in self.parts)

    def review(self, parameters: Parameters, sizes: Array, groups: Groups) -> Review:
        health, excess, occam = zip(
            *(part.review(own, sizes, groups) for part, own in self._split(parameters)), strict=True
        )
        return Review(np.max(health, axis=0), np.sum(excess, axis=0), np.sum(occam, axis=0))

    def warnings(self, parameters: Parameters, statistics: Callable[[], Statistics]) -> list[Note]:
        pairs = enumerate(self._split(parameters))
        return [each for i, (part, own) in pairs for each in part.warnings(own, partial(_nth, statistics, i))]

    def sort_key(self, parameters: Parameters, shares: Array) -> Array:
        """The key of the first part that holds numbers, if there is one."""
        part, own = min(self._split(parameters), key=lambda pair: isinstance(pair[0], CategoricalEmission))
        return part.sort_key(own, shares)

    @property
    def level_counts(self) -> list[int] | None:
        counts = [part.level_counts for part in self.parts]
        return None if None in counts else [count for own in counts for count in own or []]

    def imputed(self, parameters: Parameters, probabilities: Array) -> dict[str, Array]:
        filled = [part.imputed(own, probabilities) for part, own in self._split(parameters)]
        return {name: values for own in filled for name, values in own.items()}

    def unseen(self) -> Array | None:
        counts = [own for part in self.parts if (own := part.unseen()) is not None]
        return np.sum(counts, axis=0) if counts else None
