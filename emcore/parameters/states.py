"""The map between a model's components and the states that emit its rows.

Mostly they are the same. With `subcomponents`, a state is a component and one member of its mixture. In
Hamilton's form, it is the components of a row and of the `depth` rows before it.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from emcore.arrays import Array

MOST_STATES = 4096


@dataclass(frozen=True)
class States:
    """A state's number has a digit for each row's component, the oldest first, and last the subcomponent."""

    components: int
    subcomponents: int = 1
    depth: int = 0

    @classmethod
    @lru_cache(256)
    def of(cls, components: int, subcomponents: int = 1, depth: int = 0) -> "States":
        """A cached instance, so that its arrays are made once."""
        return cls(components, subcomponents, depth)

    @cached_property
    def count(self) -> int:
        return int(self.components ** (self.depth + 1) * self.subcomponents)

    @cached_property
    def histories(self) -> Array:
        """states × (1 + depth): the component at each lag, from 0 up."""
        places = self.subcomponents * self.components ** np.arange(self.depth + 1)
        return np.arange(self.count)[:, None] // places % self.components

    @cached_property
    def owners(self) -> Array:
        """Each state's component."""
        return self.histories[:, 0].copy()

    @cached_property
    def steady(self) -> Array:
        """For each component, its first state that has been in no other."""
        return np.flatnonzero(np.ptp(self.histories, axis=1) == 0)[:: self.subcomponents]

    @cached_property
    def steps(self) -> Array:
        """states × K²: how often a state's history goes from each component to each."""
        pairs = self.histories[:, 1:] * self.components + self.histories[:, :-1]
        counts = np.zeros((self.count, self.components**2))
        np.add.at(counts, (np.arange(self.count)[:, None], pairs), 1.0)
        return counts

    def can_follow(self) -> Array:
        """states × states: whether the second's history continues that of the first."""
        history = np.arange(self.count) // self.subcomponents
        return history[:, None] % self.components**self.depth == history // self.components

    def by_component(self, values: Array) -> Array:
        """Sums over each component's states, along the first axis."""
        if self.count == self.components:
            return values
        return values.reshape(-1, self.components, self.subcomponents, *values.shape[1:]).sum(axis=(0, 2))

    def of_components(self, components: Array | list[int]) -> Array:
        """The subcomponents of these components."""
        return (np.asarray(components)[:, None] * self.subcomponents + np.arange(self.subcomponents)).ravel()
