"""Varied starts. Each kind gives responsibilities, components × slots, and suits another shape of data."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.data.rows import UNKNOWN
from emcore.model.model import Model
from emcore.search.geometry import (
    Random,
    by_unit,
    clusters,
    draw_rows,
    least_normal_axes,
    members,
    neighbourhood,
    principal_axes,
    slices,
    smoothed_in_time,
    winsorised,
)

_LED_BY_LABELS = 7
"""Two starts in so many come from the labelled rows, one with pooling and one without."""


class Start(NamedTuple):
    responsibilities: Array
    near: Parameters | None = None  # the emission's parameters to begin its M-step from
    is_placed: bool = False  # whether its order stands. If not, `slots` may find one that suits better.


Draw = Callable[[Random], Start]


@dataclass(frozen=True)
class Entry:
    """A start that is still to be drawn."""

    components: int
    draw: Draw
    heat: int  # a run is compared only with those of its heat
    origin: int | None = None  # for a move, the start that its parent came from
    pooled: bool = False  # whether it begins with covariances drawn towards a common one


Kind = Callable[["Starts", int, Random], Array]


@dataclass(frozen=True)
class Starts:
    model: Model  # with any number of components
    tamed: bool = False
    """Whether extreme values are pulled in first. Otherwise most kinds give an outlier its own component."""

    @property
    def weights(self) -> Array:
        return self.model.rows.weights

    @cached_property
    def _features(self) -> Array:
        features = self.model.emission.features()
        return by_unit(winsorised(features, self.weights) if self.tamed else features, self.model.rows)

    @cached_property
    def _deviations(self) -> Array:
        return by_unit(self._row_deviations, self.model.rows)

    @cached_property
    def _row_deviations(self) -> Array:
        """How rows depart from a single component, whitened."""
        emission = self.model.unfixed.emission
        single = emission.start(self.weights[None], emission.blank(1, np.random.default_rng(0)))
        lines = emission.deviations(single, 0, self.weights)
        return principal_axes(winsorised(lines, self.weights) if self.tamed else lines, self.weights)

    @cached_property
    def _fewest(self) -> int:
        """Rows that pin one component down."""
        return 3 + 2 * len(self._features)

    def _edges(self, count: int, rng: Random) -> Array:
        return rng.dirichlet(np.full(count, 2.5)).cumsum()[:-1]

    def kmeans(self, count: int, rng: Random) -> Array:
        return clusters(self._features, self.weights, count, rng)

    def whitened_kmeans(self, count: int, rng: Random) -> Array:
        """For long, thin clusters side by side, and for lines of different slope."""
        return clusters(self._deviations, self.weights, count, rng)

    def few_columns(self, count: int, rng: Random) -> Array:
        """For structure in some columns and noise in the rest."""
        features = self._features
        chosen = rng.permutation(len(features))[: 1 + int(rng.random() ** 2 * len(features) * 0.6)]
        return clusters(features[chosen], self.weights, count, rng)

    def projection(self, count: int, rng: Random) -> Array:
        """By rank, so that an outlier cannot claim a component."""
        direction = rng.standard_normal(len(self._deviations))
        return slices(direction @ self._deviations, self.weights, self._edges(count, rng))

    def shells(self, count: int, rng: Random) -> Array:
        """For components that differ in spread."""
        sizes = (self._row_deviations**2).sum(axis=0, keepdims=True)
        if self.model.regime.sequential:
            sizes = smoothed_in_time(np.sqrt(sizes), self.model.rows, int(rng.integers(1, 8)))
        return slices(sizes[0], self.weights, self._edges(count, rng))

    def neighbourhoods(self, count: int, rng: Random) -> Array:
        """For small dense clusters, and for pieces of a piecewise law."""
        features, share = self._features, rng.uniform(0.1, 0.6) / count
        size = max(self._fewest, int(share * self.model.rows.count))
        seeds = clusters(features, self.weights, count, rng, rounds=0)
        return np.array(
            [neighbourhood(features, self.weights, draw_rows(own, 1, rng)[0], size)[0] for own in seeds]
        )

    def few_rows(self, count: int, rng: Random) -> Array:
        """Each component from a handful of rows, which with luck all belong together."""
        chosen = np.zeros((count, len(self.weights)))
        for line in chosen:
            line[draw_rows(self.weights, self._fewest, rng)] = 1.0
        return chosen

    def random(self, count: int, rng: Random) -> Array:
        return members(rng.integers(count, size=len(self.weights)), self.weights, count)

    def tilted(self, count: int, rng: Random) -> Array:
        """Soft shares by a random logit: what random parameters would give."""
        features = self._features
        logits = (
            rng.standard_normal((count, len(features)))
            @ features
            * (rng.uniform(1, 4) / len(features) ** 0.5)
        )
        odds = np.exp(logits - logits.max(axis=0))
        return odds * (self.weights / odds.sum(axis=0))

    @cached_property
    def _least_normal(self) -> Array:
        return least_normal_axes(self._deviations, self.weights)

    def pursuit(self, count: int, rng: Random) -> Array:
        """For groups that differ along a few directions, hidden among many of equal spread."""
        return clusters(
            self._least_normal[: 1 + int(rng.random() ** 2 * min(count - 1, 3))], self.weights, count, rng
        )

    def smoothed_kmeans(self, count: int, rng: Random) -> Array:
        """For modes that last: what one row hides, its neighbours in time show."""
        smooth = smoothed_in_time(self._deviations, self.model.rows, int(2 ** rng.uniform(0.5, 3.5)))
        return clusters(smooth, self.weights, count, rng)

    def stretches(self, count: int, rng: Random) -> Array:
        """Each component from one stretch of time."""
        rows, chosen = self.model.rows, np.zeros((count, len(self.weights)))
        for line in chosen:
            length = min(int(self._fewest * 2 ** rng.uniform(0, 3)), max(rows.count // count, 1))
            first = rng.integers(rows.count - length + 1)
            line[np.arange(rows.width)[rows.slots][first : first + length]] = 1.0
        return chosen * self.weights

    def in_turn(self, count: int, rng: Random) -> Array:
        """For a chain that runs from left to right: each series is cut into a stretch for each state."""
        rows = self.model.rows
        assert rows.opens is not None
        firsts, series = np.flatnonzero(rows.opens), rows.opens.cumsum() - 1
        ages = (np.arange(rows.count) - firsts[series]) / np.diff(firsts, append=rows.count)[series]
        return slices(rows.lay(ages), self.weights, self._edges(count, rng))

    @cached_property
    def _cycle(self) -> Sequence[Kind]:
        """Of odd length, so that each kind has its turn both with pooling and without."""
        emission, s = self.model.emission, Starts
        if emission.has_inputs:
            kinds = [s.random, s.kmeans, s.projection, s.few_rows, s.neighbourhoods, s.few_columns]
            kinds += [s.shells, s.whitened_kmeans, s.neighbourhoods, s.tilted, s.few_rows]
        elif emission.level_counts is not None:
            kinds = [s.kmeans, s.tilted, s.random, s.tilted, s.few_rows, s.tilted, s.few_columns]
        else:
            kinds = [s.kmeans, s.kmeans, s.pursuit, s.whitened_kmeans, s.few_columns, s.projection, s.kmeans]
            kinds += [s.neighbourhoods, s.shells, s.few_rows, s.tilted]
        if self.model.regime.sequential:
            kinds[1:1], kinds[5:5] = [s.smoothed_kmeans], [s.stretches]
        if "transition" in self.model.regime.held:
            kinds[1:1], kinds[7:7] = [s.in_turn], [s.in_turn]
        return kinds

    @cached_property
    def _tamed(self) -> "Starts":
        return Starts(self.model, tamed=True)

    def _draw(self, count: int, index: int, rng: Random) -> Start:
        if count == 1:
            return Start(self.weights[None].copy())
        lap, place = divmod(index, len(self._cycle))
        lines = self._cycle[place](self._tamed if lap % 3 else self, count, rng)
        if self.model.rows.grouped:
            lines = self._by_series(lines, rng)
        if self.model.rows.levels and index % _LED_BY_LABELS < 2:
            return self._led_by_labels(lines)
        return Start(lines)

    def _by_series(self, lines: Array, rng: Random) -> Array:
        """Each series goes whole to the component that has most of its rows, if any has some."""
        shares = by_unit(lines, self.model.rows)
        ahead = (shares * rng.uniform(0.999, 1, (len(lines), 1))).argmax(axis=0)
        whole = members(ahead, self.weights * shares.any(axis=0), len(lines))
        return np.where(whole.any(axis=1, keepdims=True), whole, shares)

    def _led_by_labels(self, lines: Array) -> Start:
        """Each labelled component from its labelled rows, with just enough of the others to pin it down.
        Further components get the clusters that have the fewest labels."""
        rows = self.model.rows
        labelled = lines @ (rows.known_slots != UNKNOWN) / (lines.sum(axis=1) + 1e-100)
        lines = lines[np.argsort(-labelled, kind="stable")]
        lines[: rows.levels] = self.weights * min(1 / rows.observations, 1 / len(lines))
        return Start(lines, is_placed=True)

    def entries(self, components: int, indices: Iterable[int], heat: int) -> list[Entry]:
        """The starts with these places in an endless sequence."""
        pooling = components > 1 and self.model.emission.can_pool
        return [
            Entry(components, partial(self._draw, components, index), heat, pooled=pooling and index % 2 == 1)
            for index in indices
        ]
