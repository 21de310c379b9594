"""Split-and-merge moves: from a local optimum, take a component from where two share one job, and put it
where one does two (Ueda, Nakano, Ghahramani and Hinton 2000)."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.data.grid import heap_of
from emcore.model.model import Model
from emcore.search.geometry import (
    Random,
    by_unit,
    clusters,
    draw_rows,
    neighbourhood,
    principal_axes,
    slices,
    smoothed_in_time,
)
from emcore.search.starts import Draw, Entry, Start

_FEW_ROWS = 5
_MOST_TAILS = 50


class Moves:
    """Starts that differ from one fit by a split, and perhaps a merge. `degenerate` marks components."""

    def __init__(self, model: Model, parameters: Parameters, degenerate: Array | None = None) -> None:
        self.model, self.parameters = model, parameters
        self.responsibilities, self.row_terms = model.posterior(parameters)
        products = self.responsibilities @ self.responsibilities.T
        norms = np.sqrt(np.diag(products)) + 1e-100
        overlap = products / np.outer(norms, norms) + 0.1 / (1 + np.minimum.outer(norms, norms) ** 2)
        if degenerate is not None:
            for k in np.flatnonzero(degenerate):
                nearest = np.where(np.arange(model.components) == k, -1, overlap[k]).argmax()
                overlap[k, nearest] = overlap[nearest, k] = 2.0
        first, second = np.triu_indices(model.components, 1)
        order = np.argsort(-overlap[first, second], kind="stable")
        self.pairs = list(zip(first[order].tolist(), second[order].tolist(), strict=True))
        """Those that have a degenerate or very small member, or overlap most, first."""
        self._cuts: list[Callable[[Array, int, Random], Array]] = [
            self._widest_axis,
            self._least_normal_axis,
            self._dense_spot,
            self._one_feature,
            self._any_axis,
            self._worst_rows,
            self._core,
            self._by_place,
        ]
        if model.regime.sequential:
            self._cuts.insert(2, self._in_time)

    def _axes(self, own: Array, k: int) -> Array:
        deviations = self.model.emission.deviations(self.parameters, k, own)
        return principal_axes(by_unit(deviations, self.model.rows), own)

    @cached_property
    def _features(self) -> Array:
        return by_unit(self.model.emission.features(), self.model.rows)

    def _widest_axis(self, own: Array, k: int, rng: Random) -> Array:
        return own * (self._axes(own, k)[-1] > 0)

    def _least_normal_axis(self, own: Array, k: int, rng: Random) -> Array:
        """Two groups of like size make some direction flat-topped, and two of unlike size make one skewed."""
        axes = self._axes(own, k)
        weighted = axes * (own * (axes**2).sum(axis=0))
        directions = np.array([np.linalg.eigh(weighted @ axes.T)[1][:, 0], weighted.sum(axis=1)])
        lines = directions @ axes / (np.linalg.norm(directions, axis=1, keepdims=True) + 1e-100)
        squares = lines * lines
        third, fourth = (squares * lines) @ own / own.sum(), (squares * squares) @ own / own.sum()
        return clusters(lines[(fourth - third**2).argmin()][None], own, 2, rng)[0]

    def _any_axis(self, own: Array, k: int, rng: Random) -> Array:
        axes = self._axes(own, k)
        return own * (rng.standard_normal(len(axes)) @ axes > 0)

    def _one_feature(self, own: Array, k: int, rng: Random) -> Array:
        features = self._features
        return clusters(features[[rng.integers(len(features))]], own, 2, rng)[0]

    def _by_place(self, own: Array, k: int, rng: Random) -> Array:
        return clusters(self._features, own, 2, rng)[0]

    def _in_time(self, own: Array, k: int, rng: Random) -> Array:
        axes = self._axes(own, k)
        lines = np.concatenate([axes, np.abs(axes[-1:])]) * own
        return clusters(smoothed_in_time(lines, self.model.rows, int(rng.integers(1, 10))), own, 2, rng)[0]

    def _core(self, own: Array, k: int, rng: Random) -> Array:
        return slices(-self.row_terms, own, rng.uniform(0.3, 0.8, 1))[0]

    def _spot_size(self, own: Array, rng: Random) -> int:
        fewest = 6 + 2 * len(self._features)
        return max(fewest, int(np.count_nonzero(own > 0.2) * 2 ** rng.uniform(-6, -2)))

    def _dense_spot(self, own: Array, k: int, rng: Random) -> Array:
        """Of several neighbourhoods, the one that is most crowded for the density that the fit gives it."""
        features, size = self._features, self._spot_size(own, rng)
        spots = [neighbourhood(features, own, seed, size) for seed in draw_rows(own, 12, rng)]
        expected = [
            len(features) / 2 * np.log(radius + 1e-100) + spot @ self.row_terms / spot.sum()
            for spot, radius in spots
        ]
        return spots[int(np.argmin(expected))][0]

    def _worst_rows(self, own: Array, k: int, rng: Random) -> Array:
        worst = slices(self.row_terms, own, np.array([0.05]))[0]
        seed = draw_rows(worst if worst.any() else own, 1, rng)[0]
        return neighbourhood(self._features, own, seed, self._spot_size(own, rng))[0]

    def _piece(self, own: Array, parent: int, cut: int, rng: Random) -> Array:
        """Part of a line of responsibilities, which comes from the component `parent`."""
        return np.minimum(
            self._cuts[cut % len(self._cuts)](own + 1e-12 * self.model.rows.weights, parent, rng), own
        )

    def _split(self, lines: Array, k: int, parent: int, cut: int, rng: Random) -> Array:
        """With a piece of line k as one more line."""
        lines = np.concatenate([lines, self._piece(lines[k], parent, cut, rng)[None]])
        lines[k] -= lines[-1]
        return lines

    def _start(self, lines: Array, parents: list[int]) -> Start:
        """For a model with a component for each line, each near its parent."""
        return Start(lines, self.model.emission_part(self.parameters, parents))

    def grown(self, k: int, rng: Random) -> Start:
        """With component k split."""
        lines = self._split(self.responsibilities, k, k, int(rng.integers(2)), rng)
        return self._start(lines, [*range(self.model.components), k])

    def halved(self, cut: int) -> Start:
        """With every component split."""
        rng = np.random.default_rng(0)
        pieces = np.array([self._piece(own, k, cut, rng) for k, own in enumerate(self.responsibilities)])
        return self._start(
            np.concatenate([self.responsibilities - pieces, pieces]), 2 * [*range(len(pieces))]
        )

    def merged(self, pair: tuple[int, int]) -> Start:
        lines = self.responsibilities.copy()
        lines[pair[0]] += lines[pair[1]]
        parents = [k for k in range(len(lines)) if k != pair[1]]
        return self._start(lines[parents], parents)

    def _larger_first(self, pair: tuple[int, int]) -> list[int]:
        return sorted(pair, key=lambda member: -self.responsibilities[member].sum())

    def moved(self, pair: tuple[int, int], k: int, cut: int, rng: Random) -> Start:
        """Merge the pair, and split component k, which may be the merged one. The new piece comes last."""
        kept, gone = self._larger_first(pair)
        parents = [other for other in range(self.model.components) if other != gone]
        k = kept if k == gone else k
        lines, strays = self.responsibilities[parents], self.responsibilities[gone]
        outliers = strays.sum() < _FEW_ROWS  # they join after the split, which they would only distort
        lines[parents.index(kept)] += 0 if outliers else strays
        lines = self._split(lines, parents.index(k), k, cut, rng)
        if outliers:
            lines[-1 if k == kept and rng.random() < 0.5 else parents.index(kept)] += strays
        return self._start(lines, [*parents, k])

    def all_at_once(self, splits: Sequence[tuple[int, int]], rng: Random) -> Start:
        """Split each (component, cut), and for each merge another pair, while any is left untouched."""
        lines, parents = self.responsibilities.copy(), list(range(self.model.components))
        touched, pairs = {k for k, _ in splits}, iter(self.pairs)
        for k, cut in splits:
            if pair := next((own for own in pairs if touched.isdisjoint(own)), None):
                touched.update(pair)
                kept, gone = self._larger_first(pair)
                lines[kept] += lines[gone]
                lines[gone], parents[gone] = self._piece(lines[k], k, cut, rng), k
                lines[k] -= lines[gone]
        return self._start(lines, parents)

    @cached_property
    def _strays(self) -> Array:
        """The weights of the rows that fit far worse than the bulk of the badly fitting ones."""
        weights = self.model.rows.weights
        plain = self.row_terms[weights >= min(weights.max(), 1.0)]
        low, middle = np.quantile(plain, [0.02, 0.5])
        return weights * (self.row_terms < low - 1.5 * (middle - low))

    def has_strays(self) -> bool:
        return bool(np.count_nonzero(self._strays) >= 2 * _FEW_ROWS)

    def adopting(self, pair: tuple[int, int], rng: Random) -> Start:
        """Merge the pair, and give the spare component to the largest cluster of strays."""
        groups = clusters(self._features, self._strays, int(rng.integers(1, 4)), rng)
        return self._with_piece(pair, groups[np.count_nonzero(groups, axis=1).argmax()])

    def _with_piece(self, pair: tuple[int, int], piece: Array) -> Start:
        lines = self.responsibilities * (piece == 0)
        lines[pair[0]] += lines[pair[1]]
        lines[pair[1]] = piece
        return self._start(lines, [*range(len(lines))])

    def parted(self, pair: tuple[int, int], cut: int) -> Parameters:
        """With two twins merged and split anew, every component in its old place."""
        kept, gone = self._larger_first(pair)
        last = self.model.components - 1
        order = np.array([last if k == gone else k - (k > gone) for k in range(last + 1)])
        lines, near, _ = self.moved(pair, kept, cut, np.random.default_rng(cut))
        assert near is not None
        return self.model.start(lines[order], self.model.emission_part(near, order))

    def swapped(self, index: int, rng: Random) -> Start:
        """With two components in each other's place, where places differ."""
        order = list(range(self.model.components))
        first, second = self._swaps[index % len(self._swaps)]
        order[first], order[second] = second, first
        if index >= len(self._swaps):
            order = rng.permutation(order).tolist()
        return self._start(self.responsibilities[order], order)._replace(is_placed=True)

    @cached_property
    def _swaps(self) -> list[tuple[int, int]]:
        kinds = self.model.kinds
        return [pair for pair in self.pairs if kinds[pair[0]] != kinds[pair[1]]]

    def shaken(self, rng: Random) -> Start:
        """With some rows given to other components. With few rows for each parameter, a component holds on
        to whichever rows it has, and many optima differ in just those."""
        lines, weights = self.responsibilities, self.model.rows.weights
        draws = rng.random(len(weights))
        if (rows := self.model.rows).grouped:
            draws = rows.lay(draws[rows.members])
        loose = draws < rng.uniform(0.1, 0.6)
        shares = lines.sum(axis=1, keepdims=True) / lines.sum()
        return self._start(np.where(loose, shares * weights, lines), [*range(len(lines))])

    @cached_property
    def _misfits(self) -> Array:
        """The slots that count, from the worst explained up."""
        return np.argsort(np.where(self.model.rows.weights > 0, self.row_terms, np.inf))[
            : self.model.rows.effective
        ]

    def outlying(self, rng: Random) -> Start:
        """Merge a pair, and give the spare component to a badly explained row and its neighbours."""
        weights, features = self.model.rows.weights, self._features
        seed = self._misfits[int((0.02 * len(self._misfits) + 2) ** rng.random() ** 2) - 1]
        piece = neighbourhood(
            features, weights, seed, int((3 + 1.5 * len(features)) * 6 ** rng.random() ** 2)
        )[0]
        return self._with_piece(self.pairs[int(rng.exponential(1.0)) % len(self.pairs)], piece)

    @cached_property
    def _tail_gaps(self) -> list[tuple[int, int, float]]:
        """(feature, side, edge) of the gaps that set rows apart at the ends of a feature, widest first."""
        features, weights = self._features[:_MOST_TAILS], self.model.rows.weights
        ranked = np.sort(features[:, weights > 0], axis=1)
        gaps = []
        for side in (-1, 1):
            tails = (side * ranked)[:, ::-side][:, _FEW_ROWS - 1 : ranked.shape[1] // 10 + _FEW_ROWS]
            # In a smooth tail, gaps shrink as one over the number of rows beyond them.
            widths = -np.diff(tails, axis=1) * np.arange(_FEW_ROWS, tails.shape[1] + _FEW_ROWS - 1)
            for j, own in enumerate(widths if widths.size else []):
                if np.count_nonzero(own) > 2:
                    gaps.append((own.max(), j, side, tails[j, own.argmax()]))
        return [own[1:] for own in sorted(gaps, reverse=True)]

    def tailed(self, index: int, rng: Random) -> Start:
        """Merge a pair, and give the spare component to the rows beyond a gap."""
        if not (gaps := self._tail_gaps):
            return self.shaken(rng)
        j, side, edge = gaps[int(rng.exponential(index**0.5)) % len(gaps)]
        piece = self.model.rows.weights * (side * self._features[j] >= edge)
        return self._with_piece(self.pairs[int(rng.exponential(index)) % len(self.pairs)], piece)

    @cached_property
    def _heaps(self) -> list[tuple[Array, float]]:
        """(feature, value) for each value that is a class of its own."""
        emission, weights = self.model.emission, self.model.rows.weights
        features = emission.features()[:_MOST_TAILS] if emission.has_heap else ()
        return [(own, value) for own in features if (value := heap_of(own, weights)) is not None]

    def heaped(self, index: int, rng: Random) -> Start:
        """Merge a pair, and give the spare component to the rows that share such a value."""
        lap, place = divmod(index, len(self._heaps))
        feature, value = self._heaps[place]
        piece = self.model.rows.weights * (np.abs(feature - value) < 1e-12)
        return self._with_piece(self.pairs[int(rng.exponential(lap)) % len(self.pairs)], piece)

    def _proposed(self, order: Array, index: int, rng: Random) -> Start:
        """First the likeliest merge with each split, in this order; then ever less likely ones."""
        lap, place = divmod(index, len(order))
        pair = 0 if lap < 1 else int(rng.exponential(0.7 * lap)) % len(self.pairs)
        return self.moved(self.pairs[pair], int(order[place]), lap + (index if lap > 1 else 0), rng)

    def entries(self, order: Array, indices: range, heat: int, origin: int) -> list[Entry]:
        """The moves with these places in an endless sequence. Five in eight are splits with a merge."""
        entries, pooling = [], self.model.emission.can_pool
        for index in indices:
            lap, place = divmod(index, 8)
            split = partial(self._proposed, order, 5 * lap + place - (place > 3))
            others: dict[int, Draw] = {3: self.outlying, 6: self.shaken, 7: partial(self.tailed, lap)}
            draw = others.get(place, split)
            entries.append(Entry(self.model.components, draw, heat, origin, pooling and place in (5, 6)))
        for index in range(indices.start // 4, -(-indices.stop // 4)) if self._heaps else ():
            entries.append(Entry(self.model.components, partial(self.heaped, index), heat, origin))
        # Every other move comes with a swap; the later ones, with any new order at all.
        for index in indices[::2] if self._swaps else ():
            entries.append(Entry(self.model.components, partial(self.swapped, index // 2), heat, origin))
        return entries
