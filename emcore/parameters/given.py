"""Reading parameters that a user gave, in the result's form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.cells import LARGEST
from emcore.errors import InputError, suggestion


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

    def named(self, names: Sequence[str]) -> Array:
        """The numbers under exactly these keys."""
        entries = self.value if isinstance(self.value, Mapping) else {}
        values = [entries[name] if name in entries else self[name].value for name in names]
        if len(entries) > len(names):
            self.only(names)
        return Given(values, self.place).array(len(names))

    def probabilities(self, *shape: int) -> Array:
        array = self.array(*shape)
        sums = array.sum(axis=-1, keepdims=True)
        if (array < 0).any() or (np.abs(sums - 1) > 0.02).any():
            raise self.error("probabilities must be at least 0, and sum to 1.")
        return array / sums
