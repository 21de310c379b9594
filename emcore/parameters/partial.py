"""Reading parameters of which a user gave only some, as in `fixed` and a partial `init`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from numbers import Real
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.cells import LARGEST, is_missing, label
from emcore.errors import InputError
from emcore.parameters.blocks import Block, Blocks
from emcore.parameters.given import Given, length


@dataclass(frozen=True, eq=False)
class Entries:
    """The entries of one block that a user gave."""

    block: Block
    values: Array  # in the data's units and the shape of the block's axes; NaN where none was given
    parent: tuple[str | int, ...]  # the place of the object that holds the block
    key: str  # under which they were given

    @cached_property
    def mask(self) -> Array:
        return ~np.isnan(self.values)

    def error(self, message: str) -> InputError:
        return Given(None, (*self.parent, self.key)).error(message)

    def written_into(self, array: Array) -> Array:
        """An array in the data's units, with these entries in place of its own."""
        return np.where(self.mask, self.values, array)

    def under(self, other: "Entries | None") -> "Entries":
        """These entries and those of `other`, which prevail."""
        return self if other is None else replace(self, values=other.written_into(self.values))

    def parsed(self, array: Array) -> Array:
        """The stored value of a whole array in the data's units."""
        return self.block.parse(Given(self.block.to_json(array), self.parent))


def read_entries(blocks: Blocks, given: Given, may_be_short: int = 0) -> list[Entries]:
    """The entries of each block of which any is given. Null, NaN and what is absent count as not given.

    Lists of the length `may_be_short` may leave out their last entries.
    """
    shapes = [tuple(map(length, block.axes)) for block in blocks.reported]
    stops = np.cumsum([1, *map(prod, shapes)])
    numbers = [np.arange(a, b).reshape(own) for a, b, own in zip(stops, stops[1:], shapes, strict=False)]
    values, places = np.full(stops[-1], np.nan), dict[int, tuple[str | int, ...]]()

    def read(own: Given, layout: Any) -> None:
        """`layout` is the result's form, with each entry's number in its place, and 0 for a constant 0."""
        if is_missing(own.value):
            return
        if isinstance(layout, Mapping):
            if not isinstance(own.value, Mapping):
                raise own.error("expected an object, as in a result's `parameters`.")
            named = Given({label(key): item for key, item in own.value.items()}, own.place)
            named.only(list(layout))
            for key in named.value:
                read(named[key], layout[key])
        elif isinstance(layout, list):
            for item, inner in zip(
                _items(own, len(layout), len(layout) == may_be_short), layout, strict=False
            ):
                read(item, inner)
        elif not np.isnan(number := _number(own)):
            entry = int(layout)
            if not entry and number:
                raise own.error("this model has a 0 here.")
            if abs(values[entry] - number) > 1e-9 * abs(number):
                raise own.error("it disagrees with the same entry under another key. Give only one.")
            values[entry] = number
            places.setdefault(int(stops.searchsorted(entry, "right")) - 1, own.place)

    read(given, blocks.to_json(numbers))
    found = []
    for index, (block, own) in enumerate(zip(blocks.reported, numbers, strict=True)):
        if place := places.get(index):
            depth = len(given.place) + 2 * (block.part is not None)
            found.append(Entries(block, values[own], place[:depth], str(place[depth])))
    return found


def partial_array(given: Given, shape: tuple[int, ...]) -> Array:
    """An array of this shape, with NaN for each entry, or whole row, that is null."""
    if is_missing(given.value):
        return np.full(shape, np.nan)
    if not shape:
        return np.array(_number(given))
    return np.array([partial_array(item, shape[1:]) for item in _items(given, shape[0], False)]).reshape(
        shape
    )


def _items(given: Given, count: int, may_be_fewer: bool) -> list[Given]:
    """The items of a list of `count`. An error points at the whole array."""
    is_list = isinstance(given.value, list | tuple) or np.ndim(given.value) > 0
    if is_list and (len(given.value) == count or (may_be_fewer and len(given.value) < count)):
        return [Given(item, (*given.place, index)) for index, item in enumerate(given.value)]
    depth = max(i for i, step in enumerate(given.place, 1) if isinstance(step, str))
    inside = "".join(f"[{index}]" for index in given.place[depth:])
    message = (
        f"expected a list of {count} entries{inside and ' at '}{inside}, with null for any that is not given."
    )
    raise Given(None, given.place[:depth]).error(message)


def _number(given: Given) -> float:
    value = given.value
    if isinstance(value, bool) or not isinstance(value, Real) or abs(value) > LARGEST**2:  # type: ignore[operator]
        raise given.error(f"expected a finite number or null, not {value!r:.60}.")
    return float(value)
