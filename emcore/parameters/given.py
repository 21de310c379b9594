"""Reading parameters that a user gave, in the result's form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.cells import LARGEST
from emcore.errors import InputError, suggestion

Axis = int | Sequence[str] | Mapping[str, Sequence[str]]
"""How an axis of an array appears in JSON: as a list of this length, as an object with these keys, or as
objects within an object, such as the levels of each column."""


def length(axis: Axis) -> int:
    if isinstance(axis, Mapping):
        return sum(map(len, axis.values()))
    return axis if isinstance(axis, int) else len(axis)


@dataclass(frozen=True)
class Given:
    """A piece of the document, which knows its place so that errors can name it."""

    value: Any
    place: tuple[str | int, ...] = ("init",)

    def error(self, message: str) -> InputError:
        return InputError(f"{'.'.join(map(str, self.place))}: {message}", *self.place)

    def __getitem__(self, key: str) -> "Given":
        if not isinstance(self.value, Mapping) or key not in self.value:
            raise self.error(f"expected an object with the key {key!r}, as in a result's `parameters`.")
        return Given(self.value[key], (*self.place, key))

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, Mapping) and key in self.value

    def only(self, keys: Sequence[str]) -> None:
        known = set(keys)
        for key in self.value:
            if key not in known:
                raise self[key].error(f"this model has no such parameter. {suggestion(str(key), keys)}")

    def items(self, count: int) -> list["Given"]:
        if not isinstance(self.value, list | tuple | np.ndarray) or len(self.value) != count:
            raise self.error(f"expected a list of {count} entries.")
        return [Given(item, (*self.place, index)) for index, item in enumerate(self.value)]

    def array(self, *shape: int) -> Array:
        try:
            array = np.array(self.value, dtype=np.float64, order="C")
        except (TypeError, ValueError, OverflowError):
            raise self.error(f"expected numbers in the shape {list(shape)}.") from None
        if array.shape != shape:
            raise self.error(f"expected the shape {list(shape)}, not {list(array.shape)}.")
        if not (np.abs(array) <= LARGEST**2).all():
            raise self.error("every entry must be a finite number.")
        return array

    def labelled(self, *axes: Axis) -> Array:
        """An array whose axes are lists of a length, or objects with exactly some keys."""
        if all(isinstance(axis, int) for axis in axes):
            return self.array(*map(length, axes))
        axis, rest = axes[0], axes[1:]
        if isinstance(axis, int):
            return np.array([item.labelled(*rest) for item in self.items(axis)])
        if isinstance(axis, Mapping):
            return np.concatenate([self[name].labelled(names, *rest) for name, names in axis.items()])
        if rest:
            return np.array([self[name].labelled(*rest) for name in axis])
        entries = self.value if isinstance(self.value, Mapping) else {}
        values = [entries[name] if name in entries else self[name].value for name in axis]
        if len(entries) > len(axis):
            self.only(axis)
        return Given(values, self.place).array(len(axis))

    def probabilities(self, *shape: int) -> Array:
        array = self.array(*shape)
        return self.normalised(array, array.sum(axis=-1, keepdims=True))

    def normalised(self, array: Array, sums: Array) -> Array:
        if (array < 0).any() or (np.abs(sums - 1) > 0.02).any():
            raise self.error("probabilities must be at least 0, and sum to 1.")
        return array / sums

    def positive(self, array: Array) -> Array:
        if (array <= 0).any():
            raise self.error("each must be above 0.")
        return array
