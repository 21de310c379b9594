"""How a result shows subcomponents: each parameter has an axis for them, after the component's."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.parameters.blocks import Block
from emcore.parameters.given import Given
from emcore.parameters.quantities import COMPONENT, Quantity
from emcore.parameters.states import States

WEIGHTS = "subcomponent_weights"


def flattened(given: Given, states: States) -> Given:
    """Parameters with K·M entries in place of K lists of M, as the family reads them. What has another shape
    is left for the family to refuse."""

    def has(value: Any, count: int) -> bool:
        return (isinstance(value, list | tuple) or np.ndim(value) > 0) and len(value) == count

    def flat(key: str, value: Any) -> Any:
        if key == "parts" and isinstance(value, list | tuple):
            return [flattened(Given(part), states).value for part in value]
        is_nested = has(value, states.components) and all(has(own, states.subcomponents) for own in value)
        return [item for own in value for item in own] if is_nested else value

    if not isinstance(given.value, Mapping):
        return given
    return Given({key: flat(key, value) for key, value in given.value.items()}, given.place)


@dataclass(frozen=True, eq=False, kw_only=True)
class NestedBlock(Block):
    """A block that a result shows as K×M×…. It is stored like the family's `own`, with K·M components."""

    own: Block
    states: States

    @classmethod
    def of(cls, own: Block, states: States) -> "NestedBlock":
        return cls(**{each.name: vars(own)[each.name] for each in fields(Block)}, own=own, states=states)

    def reordered(self, value: Array, order: Array) -> Array:
        return self.own.reordered(value, self.states.of_components(order))

    def to_json(self, array: Array) -> dict[str, Any]:
        size = self.states.subcomponents
        return {
            key: [lines[first : first + size] for first in range(0, len(lines), size)]
            for key, lines in self.own.to_json(array).items()
        }

    def parse(self, given: Given) -> Array:
        return self.own.parse(flattened(given, self.states))


def nested_quantities(quantities: Iterable[Quantity], size: int) -> Iterator[Quantity]:
    for m in range(size):
        yield Quantity(f"weight of sub {m}", (WEIGHTS, COMPONENT, m), "probability")
    for label, path, form in quantities:
        after = path.index(COMPONENT) + 1 if COMPONENT in path else len(path)
        yield from (
            Quantity(f"{label}, sub {m}", (*path[:after], m, *path[after:]), form) for m in range(size)
        )
