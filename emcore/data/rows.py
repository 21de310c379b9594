"""The rows that a model sees, and the slots where kernels find them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from emcore import threads
from emcore.arrays import Array, Statistics, added
from emcore.data.series import Series
from emcore.data.slots import interleaving, slots_for
from emcore.data.table import Table
from emcore.data.whole import Whole
from emcore.kernels.simd import STRIP, aligned
from emcore.threads import Relay, cached

MOST_CHUNK_ROWS = 24576
UNKNOWN = -1
"""The component of a row that has no label."""


class Chunk(NamedTuple):
    """The slots that one thread takes at a time. They depend on the data alone, never on the threads."""

    number: int
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def span(self) -> slice:
        return slice(self.start, self.stop)


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of a table that a model sees. The arrays given here have an entry for each, in time order.

    Kernels see them laid out in `width` slots: padded to whole vectors and, for a chain, with each chunk's
    stretches interleaved. `lay` goes from rows to slots, and `by_row` back.
    """

    table: Table
    series: Series
    breadth: int  # numbers in a row, roughly: it sets the size of a chunk
    positions: Array | None = None  # in `series`; None for all
    opens: Array | None = None  # for a chain: whether the row starts a series
    row_weights: Array | None = None
    skipped: Array | None = None  # rows that add nothing to the likelihood
    sampled: bool = False
    emphasis: Array | None = (
        None  # in a subsample: the factor in `row_weights` that undoes a row's better odds
    )
    represented: int | None = None  # where equal rows have become one: how many counted before
    known: Array | None = None  # with `labels`: the row's component, or UNKNOWN
    grouped: bool = False  # whether each series is one unit with one component, as in a panel
    components: int = 1  # of the smallest candidate: with many, chunks are shorter, to stay in the cache
    whole: Whole | None = None
    """The table of which these rows are an excerpt. `total`, and the counts of rows, then speak of that."""
    gappy: frozenset[str] | None = None
    """In a partition or an excerpt: the outcomes that have a missing cell in any partition. Each treats them
    as if it had one too, so that all give statistics of one shape."""

    @cached
    def count(self) -> int:
        return self.table.rows if self.positions is None else len(self.positions)

    @cached
    def width(self) -> int:
        return slots_for(self.count)

    @cached
    def chunks(self) -> list[Chunk]:
        cached_rows = min(2**17 // self.breadth, max(2**18 // self.components, 8192), MOST_CHUNK_ROWS)
        most = max(cached_rows, 2048, 8 * self.breadth)
        if (number := -(-self.width // most)) == 1:
            return [Chunk(0, 0, self.width)]
        number += number % 2
        edges = [self.width // STRIP * i // number * STRIP for i in range(number + 1)]
        return [Chunk(i, edges[i], edges[i + 1]) for i in range(number)]

    def reduce(self, step: Callable[[Chunk], Statistics], relay: Relay | None = None) -> Statistics:
        """One pass over the rows: the sum of `step(chunk)` over the chunks.

        The parts are added in the chunks' order, whichever thread ends first, and each as soon as it can be.
        """
        if len(self.chunks) == 1:
            return step(self.chunks[0])
        waiting: dict[int, Statistics] = {}
        lock, total, due = Lock(), None, 0

        def take(chunk: Chunk) -> None:
            nonlocal total, due
            part = step(chunk)
            with lock:
                waiting[chunk.number] = part
                while due in waiting:
                    total = waiting.pop(due) if total is None else added(total, waiting.pop(due))
                    due += 1

        threads.each(take, self.chunks, relay)
        return total

    def total(self, function: Callable[["Rows"], Statistics]) -> Statistics:
        """`function(self)` or, for an excerpt, its sum over the partitions of the whole."""
        return function(self) if self.whole is None else self.whole.total(function)

    def changed(self, change: Callable[["Rows"], "Rows"]) -> "Rows":
        """`change(self)`. For an excerpt, the partitions of the whole change likewise."""
        return replace(change(self), whole=self.whole and self.whole.changed(change))

    @cached
    def slots(self) -> Array | slice:
        """Each row's slot."""
        if self.opens is None:
            return slice(0, self.count)
        return np.concatenate([own.start + interleaving(own.size).slots for own in self.chunks])[: self.count]

    @cached
    def padding(self) -> Array | slice:
        """The slots that have no row. All are in the last chunk."""
        if self.opens is None:
            return slice(self.count, self.width)
        last = self.chunks[-1]
        return last.start + interleaving(last.size).slots[self.count - last.start :]

    def lay(self, values: Array | float, padding: float = 0.0, out: Array | None = None) -> Array:
        """From rows to slots, along the last axis. Values of several lines need an `out`."""
        out = aligned(1, self.width)[0] if out is None else out
        if self.opens is None or not isinstance(values, np.ndarray):
            out[..., : self.count if self.opens is None else self.width] = values
        elif self.count:
            for _, start, stop in self.chunks:
                order = interleaving(stop - start).rows
                out[..., start:stop] = values[..., start:stop].take(order, -1, mode="clip")
        out[..., self.padding] = padding
        return out

    def unlay(self, chunk: Chunk, by_slot: Array, out: Array) -> None:
        """From the slots of a chunk to its place in `out`, which is by row along the last axis."""
        count = min(chunk.stop, self.count) - chunk.start
        out[..., chunk.span] = (
            by_slot[..., :count]
            if self.opens is None
            else by_slot.take(interleaving(chunk.size).slots[:count], -1, mode="clip")
        )

    def by_row(self, by_slot: Array) -> Array:
        """From all the slots to rows, along the last axis."""
        if self.opens is None:
            return by_slot[..., : self.count]
        out = np.empty((*by_slot.shape[:-1], self.count), by_slot.dtype)
        threads.each(lambda chunk: self.unlay(chunk, by_slot[..., chunk.span], out), self.chunks)
        return out

    def pick(self, column: Array, lag: int = 0) -> Array:
        """A table column's value `lag` rows before each row."""
        if self.positions is None:
            return column if self.series.order is None else column[self.series.order]
        return column[self.series.table_rows(self.positions - lag)]

    def in_table_order(self, by_row: Array, unanswered: Array | None = None) -> Array:
        """The reverse of `pick`, along the last axis. A row with no answer gets -1, NaN or None."""
        blank: Any = {"i": -1, "f": np.nan}.get(by_row.dtype.kind)
        if unanswered is not None:
            by_row = np.where(unanswered, blank, by_row)
        if self.positions is None and self.series.order is None:
            return by_row
        whole = np.full((*by_row.shape[:-1], self.table.rows), blank, by_row.dtype)
        whole[..., self.pick(np.arange(self.table.rows))] = by_row
        return whole

    def numbers(self, name: str, lag: int = 0) -> Array:
        return self.pick(self.table.numbers(name), lag)

    def lacking(self, variables: Iterable[tuple[str, int]]) -> Array | None:
        """Which rows lack one of these (column, lag) pairs. None if no column has a gap."""
        gaps = [
            self.pick(gap, lag) for name, lag in variables if (gap := self.table.missing(name)) is not None
        ]
        return np.logical_or.reduce(gaps) if gaps else None

    @cached
    def counted(self) -> Array | None:
        """By slot, 0 for a skipped row and 1 elsewhere. None if no row is skipped."""
        return None if self.skipped is None else self.lay(~self.skipped)

    @cached
    def weights(self) -> Array:
        """By slot; 0 for padding and for skipped rows."""
        weights = self.lay(1.0 if self.row_weights is None else self.row_weights)
        return weights if self.counted is None else np.multiply(weights, self.counted, out=weights)

    @cached
    def observations(self) -> float:
        return self.whole.census.observations if self.whole else float(self.weights.sum())

    @cached
    def effective(self) -> int:
        """How many rows have any weight."""
        return self.whole.census.effective if self.whole else int(np.count_nonzero(self.weights))

    @property
    def skipped_count(self) -> int:
        if self.whole:
            return self.whole.census.skipped
        return 0 if self.skipped is None else int(self.skipped.sum())

    # Series, where there are `opens`.

    @cached
    def members(self) -> Array:
        """For each row, the number of its series."""
        assert self.opens is not None
        return self.opens.cumsum() - 1

    @cached
    def firsts(self) -> Array:
        """The index of each series' first row."""
        assert self.opens is not None
        return self.opens.nonzero()[0]

    @cached
    def lasts(self) -> Array:
        """The index of each series' last row."""
        return np.concatenate((self.firsts, (self.count,)))[1:] - 1

    def within(self, chunk: Chunk, indices: Array) -> tuple[slice, Array]:
        """Which of some ascending indices of rows lie in a chunk of a chain, and their slots in it."""
        own = slice(*indices.searchsorted((chunk.start, chunk.stop)))
        return own, interleaving(chunk.size).slots[indices[own] - chunk.start]

    @cached
    def marks(self) -> list[tuple[Array, Array]]:
        """For each chunk, by slot: 1 where a row follows the one before it, and 1 where it opens a series.

        The chunks in which a series just goes on share theirs, so that those stay in cache.
        """
        most = max(chunk.size for chunk in self.chunks)
        following, no_opening, marks = np.ones(most), np.zeros(most), []
        for chunk in self.chunks:
            links, openings = following[: chunk.size], no_opening[: chunk.size]
            if len(firsts := self.within(chunk, self.firsts)[1]) or chunk.stop > self.count:
                openings = openings.copy()
                openings[firsts] = 1.0
                links = links - openings
                links[interleaving(chunk.size).slots[self.count - chunk.start :]] = 0.0
            marks.append((links, openings))
        return marks

    @cached
    def fractions(self) -> Array:
        """By slot: 1 over the number of rows that count in its series, or 0 if it does not count itself."""
        counts = self.regime_weights[self.slots] > 0
        return self.lay(counts / np.maximum(np.bincount(self.members, counts), 1)[self.members])

    @property
    def repeats(self) -> Array | None:
        """The rows whose weight is not that of another unit: skipped ones, or a panel's after the first."""
        return ~self.opens if self.grouped and self.opens is not None else self.skipped

    @cached
    def units(self) -> float:
        """The weight of the independent units, which BIC counts: the series of a panel, or else the rows."""
        if not self.grouped:
            return self.observations
        return float(self.total(lambda own: own.regime_weights @ own.fractions))

    @cached
    def effective_units(self) -> int:
        if self.whole:
            return self.whole.census.effective_units
        return round(self.fractions.sum()) if self.grouped else self.represented or self.effective

    # Known components.

    @cached
    def known_slots(self) -> Array:
        return self.lay(
            UNKNOWN if self.known is None else self.known, UNKNOWN, np.empty(self.width, np.int32)
        )

    @cached
    def levels(self) -> int:
        """How many of the first components have labels."""
        return 0 if self.known is None else int(self.known.max()) + 1

    @cached
    def all_labelled(self) -> bool:
        return self.known is not None and not self.weights[self.known_slots == UNKNOWN].any()

    @cached
    def regime_weights(self) -> Array:
        """`weights`, and those of labelled rows that are skipped: a label alone tells of the switching."""
        if self.known is None or self.skipped is None:
            return self.weights
        telling = ~self.skipped | (self.known != UNKNOWN)
        return self.lay(telling * (1.0 if self.row_weights is None else self.row_weights))

    def with_labels(self, responsibilities: Array) -> Array:
        """A copy in which each labelled row belongs to its own component alone."""
        own = (self.known_slots == np.arange(len(responsibilities))[:, None]) * self.weights
        return np.where(self.known_slots == UNKNOWN, responsibilities, own)

    def pieces(self, size: int) -> Iterator["Rows"]:
        """Of about so many rows, one after another. None cuts a series of a panel."""
        firsts = np.arange(0, self.count, size)
        if self.grouped:
            firsts = np.unique(self.members.searchsorted(self.members[firsts]))
        return (self.subset(np.arange(*span)) for span in pairwise([*firsts, self.count]))

    def subset(self, chosen: Array, emphasis: Array | None = None) -> "Rows":
        """The rows at the indices `chosen`. For a chain they ascend, and it starts anew after each gap."""
        own = None if self.row_weights is None else self.row_weights[chosen]
        return replace(
            self,
            positions=chosen if self.positions is None else self.positions[chosen],
            opens=None if self.opens is None else self.opens[chosen] | (np.diff(chosen, prepend=-2) != 1),
            row_weights=own if emphasis is None else emphasis * (1.0 if own is None else own),
            sampled=True,
            emphasis=emphasis,
            skipped=None if self.skipped is None else self.skipped[chosen],
            known=None if self.known is None else self.known[chosen],
            whole=None,
        )
