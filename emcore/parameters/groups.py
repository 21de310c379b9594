"""Several runs side by side. Axis 0 of each parameter then lists the components of one run after another."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from emcore.arrays import Array, Parameters

Item = TypeVar("Item")


class Groups:
    """Which of those components belong to each run."""

    def __init__(self, sizes: Sequence[int]) -> None:
        edges = [0, *accumulate(sizes)]
        self.sizes, self.bounds = sizes, np.array(edges)
        self.spans = list(map(slice, edges, edges[1:]))
        self._owners = np.repeat(np.arange(len(sizes)), sizes)

    @cached_property
    def places(self) -> Array:
        """Each component's place in its run."""
        return np.arange(len(self._owners)) - self.bounds[self._owners]

    def totals(self, values: Array) -> Array:
        """For each component, the sum of the values over its run."""
        return np.add.reduceat(values, self.bounds[:-1])[self._owners]

    def pooled(self, matrices: Array, sizes: Array) -> Array:
        """For each component, the mean of the matrices over its run, weighted by these sizes."""
        return self.totals(matrices * (sizes / self.totals(sizes))[:, None, None])


def joined(runs: Sequence[Parameters], names: Sequence[str]) -> Parameters:
    return {name: np.concatenate([own[name] for own in runs]) for name in names}


def sharing_caches(original: Item, **fields: Any) -> Item:
    """A copy of a frozen dataclass with these fields changed, on which none of its cached values depend."""
    changed = object.__new__(type(original))
    vars(changed).update(vars(original), **fields)
    return changed
