"""Several families side by side, independent within a component. It is only the sum of its parts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.data.defaults import LABELS, NUMERIC, default_columns
from emcore.data.rows import Chunk, Rows
from emcore.data.table import Table
from emcore.errors import InputError
from emcore.families.base.columns import Place, Taken
from emcore.families.base.emission import Emission, Needs, Pieces
from emcore.families.registry import family
from emcore.options import DiscretePart, EllipticalPart, Options
from emcore.parameters.coordinates import Coordinates
from emcore.parameters.given import Given

Value = TypeVar("Value")


def _joined(parts: Iterator[dict[str, Value]]) -> dict[str, Value]:
    return {f"{index}.{name}": value for index, part in enumerate(parts) for name, value in part.items()}


def _default_parts(table: Table, taken: Taken, place: Place) -> list[Any]:
    kinds = default_columns(table, taken, [*NUMERIC, *LABELS], strict=True)
    if not kinds:
        raise InputError("The data has no column left to fit.", *place, "parts")
    numbers = [name for name, kind in kinds.items() if kind not in LABELS]
    texts = [name for name, kind in kinds.items() if kind in LABELS]
    parts: list[Any] = [EllipticalPart(type="gaussian", columns=numbers)] if numbers else []
    return parts + ([DiscretePart(type="categorical", columns=texts)] if texts else [])


@dataclass(frozen=True, eq=False)
class Mixed(Emission):
    """Part i's parameters are named `i.name`."""

    parts: Sequence[Emission]

    @classmethod
    def resolve(cls, spec: Any, table: Table, taken: Taken, place: Place) -> Any:
        parts, taken = list(spec.parts or _default_parts(table, taken, place)), dict(taken)
        # Parts that name their columns choose first, and a categorical default takes what is left.
        for index in sorted(
            range(len(parts)), key=lambda i: (not parts[i].columns, parts[i].type == "categorical")
        ):
            parts[index] = family(parts[index].type).resolve(
                parts[index], table, taken, (*place, "parts", index)
            )
            taken |= dict.fromkeys(parts[index].columns, True)
        return spec.model_copy(update={"parts": parts})

    @classmethod
    def needs(cls, spec: Any) -> Needs:
        needs = [family(part.type).needs(part) for part in spec.parts]
        return Needs(
            [name for own in needs for name in own.numbers], [name for own in needs for name in own.labels]
        )

    @classmethod
    def rows_needed(cls, spec: Any, components: int) -> int:
        return max(family(part.type).rows_needed(part, components) for part in spec.parts)

    @classmethod
    def _of(cls, spec: Any, rows: Rows, parts: list[Emission]) -> Self:
        spec = spec.model_copy(update={"parts": [part.spec for part in parts]})
        return cls(spec, rows, parts, notes=[note for part in parts for note in part.notes])

    @classmethod
    def for_fitting(cls, spec: Any, rows: Rows, options: Options) -> Self:
        return cls._of(
            spec, rows, [family(part.type).for_fitting(part, rows, options) for part in spec.parts]
        )

    @classmethod
    def for_predicting(cls, spec: Any, rows: Rows, given: Given) -> Self:
        pairs = zip(spec.parts, given["parts"].items(len(spec.parts)), strict=True)
        return cls._of(spec, rows, [family(part.type).for_predicting(part, rows, own) for part, own in pairs])

    def on(self, rows: Rows) -> Self:
        return replace(self, rows=rows, parts=[part.on(rows) for part in self.parts])

    def _split(self, parameters: Parameters) -> Iterator[tuple[Emission, Parameters]]:
        for index, part in enumerate(self.parts):
            prefix = f"{index}."
            yield (
                part,
                {name[len(prefix) :]: value for name, value in parameters.items() if name.startswith(prefix)},
            )

    def _each_step(
        self, step: Callable[..., Parameters], pieces: Pieces, parameters: Parameters
    ) -> Parameters:
        pairs = zip(self._split(parameters), zip(*pieces, strict=True), strict=True)
        return _joined(step(part, own_pieces, own) for (part, own), own_pieces in pairs)

    @property
    def cost(self) -> float:
        return sum(part.cost for part in self.parts)

    def prepare(self, parameters: Parameters) -> list[Any]:
        return [part.prepare(own) for part, own in self._split(parameters)]

    def log_density(self, prepared: list[Any], chunk: Chunk, out: Array) -> None:
        self.parts[0].log_density(prepared[0], chunk, out)
        term = np.empty_like(out)
        for part, own in zip(self.parts[1:], prepared[1:], strict=True):
            part.log_density(own, chunk, term)
            out += term

    def collect(self, prepared: list[Any], chunk: Chunk, responsibilities: Array) -> list[Any]:
        return [
            part.collect(own, chunk, responsibilities) for part, own in zip(self.parts, prepared, strict=True)
        ]

    def maximize(self, pieces: Pieces, parameters: Parameters) -> Parameters:
        return self._each_step(lambda part, *own: part.maximize(*own), pieces, parameters)

    def gradients(self, pieces: Pieces, parameters: Parameters) -> Parameters:
        return self._each_step(lambda part, *own: part.gradients(*own), pieces, parameters)

    def rounding(self, parameters: Parameters) -> float:
        return sum(part.rounding(own) for part, own in self._split(parameters))

    @property
    def level_counts(self) -> list[int] | None:
        counts = [part.level_counts for part in self.parts]
        return None if None in counts else [count for own in counts for count in own or []]

    def coordinates(self, components: int) -> dict[str, Coordinates]:
        return _joined(part.coordinates(components) for part in self.parts)

    def describe(self, parameters: Parameters) -> dict[str, Any]:
        return {"parts": [part.describe(own) for part, own in self._split(parameters)]}

    def parse(self, given: Given, components: int) -> Parameters:
        pairs = zip(self.parts, given["parts"].items(len(self.parts)), strict=True)
        return _joined(part.parse(own, components) for part, own in pairs)

    def sort_key(self, parameters: Parameters, shares: Array) -> Array:
        part, own = min(self._split(parameters), key=lambda pair: pair[0].spec.type == "categorical")
        return part.sort_key(own, shares)

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        return _joined(part.blank(components, rng) for part in self.parts)

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        return _joined(part.start(responsibilities, own) for part, own in self._split(near))

    @cached_property
    def _features(self) -> Array:
        return np.concatenate([part.features() for part in self.parts])

    def features(self) -> Array:
        return self._features

    def health(self, parameters: Parameters, sizes: Array) -> Array:
        return np.max([part.health(own, sizes) for part, own in self._split(parameters)], axis=0)

    def imputed(self, parameters: Parameters, probabilities: Array) -> dict[str, Array]:
        filled = [part.imputed(own, probabilities) for part, own in self._split(parameters)]
        return {name: values for own in filled for name, values in own.items()}

    def unseen(self) -> Array | None:
        counts = [own for part in self.parts if (own := part.unseen()) is not None]
        return np.sum(counts, axis=0) if counts else None
