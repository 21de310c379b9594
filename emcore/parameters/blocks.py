"""Parameters as named blocks. Counting, packing, reordering, parsing and the JSON follow from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.parameters.coordinates import Coordinates, Simplex
from emcore.parameters.given import Axis, Given


@dataclass(frozen=True, eq=False)
class Block:
    """One array of a model's parameters, such as the means."""

    key: str
    """Its name in the result's `parameters`."""
    axes: tuple[Axis, ...]
    """Its shape there."""
    coordinates: Coordinates
    _: KW_ONLY
    stored_as: str | None = None
    """Its name in `Parameters`, if that differs."""
    to_data: Callable[[Array], Array] = lambda value: value
    """From the stored value to the data's units and the shape of `axes`: an affine change of units."""
    from_data: Callable[[Array, Given], Array] = lambda array, given: array
    """The way back. It raises `given.error(...)` for a value that is out of range."""
    component_axes: int = 1
    """How many of the stored value's first axes run over the components."""
    derive: Callable[[Parameters], Array] | None = None
    """For a block that is only reported, since it follows from the others."""
    part: int | None = None
    """In a model of several parts, which it belongs to."""
    zero_patterns: int | None = None
    """For the probability that a row's only outcome is a structural zero: how many different values it can
    take in one component. It is 1 without predictors. `fitting/identification.py` says why that matters."""

    @cached_property
    def name(self) -> str:
        own = self.stored_as or self.key
        return own if self.part is None else f"{self.part}.{own}"

    def in_part(self, part: int) -> Self:
        return replace(self, part=part)

    def value(self, parameters: Parameters) -> Array:
        return self.derive(parameters) if self.derive else parameters[self.name]

    def reordered(self, value: Array, order: Array) -> Array:
        return np.ascontiguousarray(value[np.ix_(*[order] * self.component_axes)])

    def to_json(self, array: Array) -> dict[str, Any]:
        """The block's entry in a result, from estimates or standard errors in the data's units."""
        return {self.key: _labelled(array.tolist(), self.axes)}

    def parse(self, given: Given) -> Array:
        return self.from_data(given[self.key].labelled(*self.axes), given[self.key])


def _labelled(values: list[Any], axes: Sequence[Axis]) -> Any:
    if all(isinstance(axis, int) for axis in axes):
        return values
    axis, items = axes[0], (_labelled(own, axes[1:]) for own in values) if axes[1:] else iter(values)
    if isinstance(axis, Mapping):
        return {
            name: dict(zip(names, islice(items, len(names)), strict=True)) for name, names in axis.items()
        }
    return list(items) if isinstance(axis, int) else dict(zip(axis, items, strict=True))


def probability_block(key: str, *axes: Axis, least: float = 0.0, **more: Any) -> Block:
    """Probabilities that sum to 1 along the last axis or, if that has groups, in each group."""
    coordinates = Simplex.along(axes)

    def from_data(array: Array, given: Given) -> Array:
        return np.maximum(given.normalised(array, coordinates.sums(array)), least)

    return Block(key, axes, coordinates, from_data=from_data, **more)


@dataclass(frozen=True, eq=False)
class Blocks:
    """All the blocks of a model. Their coordinates, end to end, are one unconstrained vector."""

    reported: Sequence[Block]

    @cached_property
    def spans(self) -> list[tuple[Block, slice]]:
        """The blocks that are stored, each with its place in the vector."""
        spans, start = [], 0
        for block in self.reported:
            if not block.derive:
                spans.append((block, slice(start, start := start + block.coordinates.size)))
        return spans

    @property
    def size(self) -> int:
        return self.spans[-1][1].stop

    @cached_property
    def free(self) -> int:
        return sum(block.coordinates.free for block, _ in self.spans)

    def pack(self, parameters: Parameters) -> Array:
        return np.concatenate([block.coordinates.pack(parameters[block.name]) for block, _ in self.spans])

    def unpack(self, vector: Array) -> Parameters:
        return {block.name: block.coordinates.unpack(vector[span]) for block, span in self.spans}

    def score(self, vector: Array, gradients: Parameters) -> Array:
        scores = [block.coordinates.score(vector[span], gradients[block.name]) for block, span in self.spans]
        return np.concatenate(scores)

    def reordered(self, parameters: Parameters, order: Array) -> Parameters:
        return {block.name: block.reordered(parameters[block.name], order) for block, _ in self.spans}

    def describe(self, parameters: Parameters) -> dict[str, Any]:
        """The result's `parameters`."""
        return self.to_json([block.to_data(block.value(parameters)) for block in self.reported])

    def to_json(self, arrays: Sequence[Array]) -> dict[str, Any]:
        """The form of a result's `parameters`, from an array in the data's units for each reported block."""
        whole: dict[str, Any] = {}
        for block, array in zip(self.reported, arrays, strict=True):
            if block.part is not None and block.part == len(whole.setdefault("parts", [])):
                whole["parts"].append({})
            (whole if block.part is None else whole["parts"][block.part]).update(block.to_json(array))
        return whole

    def parse(self, given: Given) -> Parameters:
        count = len({block.part for block in self.reported} - {None})
        parts = given["parts"].items(count) if count else []
        return {
            block.name: block.parse(given if block.part is None else parts[block.part])
            for block, _ in self.spans
        }
