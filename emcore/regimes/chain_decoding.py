"""What a chain says of new rows. Viterbi's path, the filter and the smoother are each a pass of their own."""

from collections.abc import Callable
from functools import partial

import numpy as np

from emcore import threads
from emcore.arrays import Array
from emcore.data.rows import Chunk, Rows
from emcore.data.slots import interleaving
from emcore.kernels.scratch import scratch
from emcore.kernels.simd import aligned
from emcore.kernels.viterbi import extend_paths, padded_logs, trace_back
from emcore.regimes.decoding import Decoding, Entries
from emcore.regimes.forward_backward import ForwardBackward
from emcore.regimes.passes import LogDensity
from emcore.threads import Relay, cached


class ChainDecoding(Decoding):
    def __init__(
        self, rows: Rows, log_density: LogDensity, transition: Callable[[Chunk], Array], entries: Entries
    ) -> None:
        super().__init__(rows, log_density)
        self._transition, self._components = transition, len(entries.fresh)
        self._densities: dict[Chunk, Array] = {}
        self._initial, self._starts = entries.fresh, None
        if entries.resumed and len(rows.firsts) == 1:
            self._initial = entries.resumed[0]
        elif entries.resumed:  # each series' start goes into the density of its first row
            self._initial = np.full(self._components, 1 / self._components)
            self._starts = entries.written_into(np.tile(entries.fresh[:, None], len(rows.firsts)))

    def _density(self, chunk: Chunk, out: Array, for_terms: bool = False) -> None:
        """Log-densities are kept for the next pass where they take little room, or less than the data."""
        if chunk in self._densities:
            out[:] = self._densities[chunk]
            return
        is_kept = self._components < self.rows.breadth or len(self.rows.chunks) == 1
        self.relative_density(chunk, out, keep_peaks=for_terms or is_kept)
        if self._starts is not None:
            series, slots = self.rows.within(chunk, self.rows.firsts)
            out[:, slots] += np.log(self._starts[:, series] * self._components)
        if is_kept:
            self._densities[chunk] = out.copy()

    def _passes(self, for_terms: bool) -> ForwardBackward:
        density = partial(self._density, for_terms=for_terms)
        return ForwardBackward(self.rows, density, self._transition, self._initial, [])

    def path(self) -> Array:
        """Threads work out densities side by side, and take turns at the recursion."""
        rows, size, scores = self.rows, self._components, np.zeros(self._components)
        predecessors, path = np.empty((rows.count, size), np.uint16), np.empty(rows.count, np.int64)
        relay, opens = Relay() if len(rows.chunks) > 1 else None, rows.opens
        assert opens is not None

        def extend(chunk: Chunk) -> None:
            self._density(chunk, densities := scratch(size, chunk.size)[0])
            steps, slots = padded_logs(self._transition(chunk), self._initial), interleaving(chunk.size).slots
            if relay and chunk.number:
                relay.take(chunk.number - 1)
            extend_paths(densities, steps, slots, opens[chunk.span], scores, predecessors[chunk.span])
            if relay:
                relay.give(chunk.number, None)

        threads.each(extend, rows.chunks, relay)
        trace_back(predecessors, int(scores.argmax()), path)
        return path

    @cached
    def _posterior(self) -> Array:
        rows, posterior = self.rows, np.empty((self._components, self.rows.count))
        self._passes(for_terms=False).smooth(lambda own: rows.unlay(own.chunk, own.posterior, posterior))
        return posterior

    def _filter(self, lines: int) -> tuple[Array, Array]:
        """The filtered probabilities of the first states, all or none, and the row terms."""
        filtered, row_terms = np.empty((lines, self.rows.count)), np.empty(self.rows.count)

        def keep(chunk: Chunk, own: Array, terms: Array) -> None:
            self.rows.unlay(chunk, own[:lines], filtered)
            self._keep_terms(chunk, terms, row_terms)

        self._passes(for_terms=True).filter(keep)
        return filtered, row_terms

    @cached
    def _whole_filter(self) -> tuple[Array, Array]:
        return self._filter(self._components)

    def posterior(self) -> Array:
        return self._posterior

    def filtered(self) -> Array:
        return self._whole_filter[0]

    def row_terms(self) -> Array:
        is_at_hand = "_whole_filter" in vars(self) or len(self.rows.chunks) == 1
        return (self._whole_filter if is_at_hand else self._filter(0))[1]

    def priors(self) -> Array:
        rows, priors = self.rows, np.empty(self.filtered().shape)
        before = rows.lay(np.roll(self.filtered(), 1, axis=1), out=aligned(self._components, rows.width))

        def step(chunk: Chunk) -> None:
            transition, own = self._transition(chunk), before[:, chunk.span]
            stepped = transition.T @ own if transition.ndim == 2 else np.einsum("in,ijn->jn", own, transition)
            rows.unlay(chunk, stepped, priors)

        threads.each(step, rows.chunks)
        priors[:, rows.firsts] = self._initial[:, None] if self._starts is None else self._starts
        return priors
