"""Varied starts. Each kind gives responsibilities, components × slots, and suits another shape of data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from emcore.arrays import Array
from emcore.model.model import Model
from emcore.search.geometry import (
    Random,
    clusters,
    draw_rows,
    members,
    neighbourhood,
    principal_axes,
    slices,
    smoothed_in_time,
    winsorised,
)


@dataclass(frozen=True)
class Starts:
    model: Model
    tamed: bool = False
    """Whether extreme values are pulled in first. Otherwise most kinds give an outlier its own component."""

    @property
    def count(self) -> int:
        return self.model.components

    @property
    def weights(self) -> Array:
        return self.model.rows.weights

    @cached_property
    def _features(self) -> Array:
        features = self.model.emission.features()
        return winsorised(features, self.weights) if self.tamed else features

    @cached_property
    def _deviations(self) -> Array:
        """How rows depart from a single component, whitened."""
        whole, emission = replace(self.model, components=1), self.model.emission
        single = emission.start(self.weights[None], whole.emission.blank(1, np.random.default_rng(0)))
        lines = emission.deviations(single, 0, self.weights)
        return principal_axes(winsorised(lines, self.weights) if self.tamed else lines, self.weights)

    @cached_property
    def _fewest(self) -> int:
        """Rows that pin one component down."""
        return 3 + 2 * len(self._features)

    def _edges(self, rng: Random) -> Array:
        return rng.dirichlet(np.full(self.count, 2.5)).cumsum()[:-1]

    def kmeans(self, rng: Random) -> Array:
        return clusters(self._features, self.weights, self.count, rng)

    def whitened_kmeans(self, rng: Random) -> Array:
        """For long, thin clusters side by side, and for lines of different slope."""
        return clusters(self._deviations, self.weights, self.count, rng)

    def few_columns(self, rng: Random) -> Array:
        """For structure in some columns and noise in the rest."""
        features = self._features
        chosen = rng.permutation(len(features))[: 1 + int(rng.random() ** 2 * len(features) * 0.6)]
        return clusters(features[chosen], self.weights, self.count, rng)

    def projection(self, rng: Random) -> Array:
        """By rank, so that an outlier cannot claim a component."""
        direction = rng.standard_normal(len(self._deviations))
        return slices(direction @ self._deviations, self.weights, self._edges(rng))

    def shells(self, rng: Random) -> Array:
        """For components that differ in spread."""
        sizes = (self._deviations**2).sum(axis=0, keepdims=True)
        if self.model.regime.sequential:
            sizes = smoothed_in_time(np.sqrt(sizes), self.model.rows, int(rng.integers(1, 8)))
        return slices(sizes[0], self.weights, self._edges(rng))

    def neighbourhoods(self, rng: Random) -> Array:
        """For small dense clusters, and for pieces of a piecewise law."""
        features, share = self._features, rng.uniform(0.1, 0.6) / self.count
        size = max(self._fewest, int(share * self.model.rows.count))
        seeds = clusters(features, self.weights, self.count, rng, rounds=0)
        return np.array(
            [neighbourhood(features, self.weights, draw_rows(own, 1, rng)[0], size)[0] for own in seeds]
        )

    def few_rows(self, rng: Random) -> Array:
        """Each component from a handful of rows, which with luck all belong together."""
        chosen = np.zeros((self.count, len(self.weights)))
        for line in chosen:
            line[draw_rows(self.weights, self._fewest, rng)] = 1.0
        return chosen

    def random(self, rng: Random) -> Array:
        return members(rng.integers(self.count, size=len(self.weights)), self.weights, self.count)

    def smoothed_kmeans(self, rng: Random) -> Array:
        """For modes that last: what one row hides, its neighbours in time show."""
        smooth = smoothed_in_time(self._deviations, self.model.rows, int(2 ** rng.uniform(0.5, 3.5)))
        return clusters(smooth, self.weights, self.count, rng)

    def stretches(self, rng: Random) -> Array:
        """Each component from one stretch of time."""
        rows, chosen = self.model.rows, np.zeros((self.count, len(self.weights)))
        for line in chosen:
            length = min(int(self._fewest * 2 ** rng.uniform(0, 3)), max(rows.count // self.count, 1))
            first = rng.integers(rows.count - length + 1)
            line[np.arange(rows.width)[rows.slots][first : first + length]] = 1.0
        return chosen * self.weights

    @cached_property
    def _cycle(self) -> Sequence[Callable[[Random], Array]]:
        emission, chain = self.model.emission, self.model.regime.sequential
        if emission.has_inputs:
            kinds = [self.random, self.kmeans, self.projection, self.few_rows, self.neighbourhoods]
            kinds += [self.few_columns, self.shells, self.whitened_kmeans, self.neighbourhoods]
        else:
            kinds = [self.kmeans, self.projection, self.whitened_kmeans, self.few_columns, self.kmeans]
            kinds += [self.neighbourhoods, self.shells, self.few_rows, self.kmeans]
        if chain:
            kinds[1:1], kinds[5:5] = [self.smoothed_kmeans], [self.stretches]
        return kinds

    def draw(self, index: int, rng: Random) -> Array:
        return self.weights[None].copy() if self.count == 1 else self._cycle[index % len(self._cycle)](rng)
