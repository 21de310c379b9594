"""Forward-backward over a chain's chunks, of which only a few are held at a time, and so stay in cache.

A thread filters a chunk from a guess, and mends that from the end of the chunk before. It then runs
backward from a guess too. A chain forgets, so the message that leaves the chunk is already right, and the
chunk before can be finished with it. Two rare kinds of chain are found out on the way, and take longer:
one that does not forget within a chunk, and one with impossible steps that all but loses a state.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from emcore.arrays import Array, Statistics, added
from emcore.data.rows import Chunk, Rows
from emcore.kernels import chain
from emcore.kernels.products import cross
from emcore.kernels.simd import LANES, aligned
from emcore.kernels.sparse_chain import filter_in_logs, possible_steps, smooth_from_logs
from emcore.regimes.passes import LogDensity, Visit, all_densities, visit_chunks
from emcore.threads import Relay


class Smoothed(NamedTuple):
    """A chunk's answers, which are valid during its visit."""

    chunk: Chunk
    posterior: Array  # components × slots, times the rows' weights
    row_terms: Array
    log_likelihood: float
    first: Array  # the expected number of series that begin in each component
    steps: Callable[[], Array]  # the expected steps: K×K, or K×K×slots where the transitions vary


class _LongMemory(Exception):
    """The message out of a chunk depends on the message into it."""


class _LostState(Exception):
    """A state is so unlikely before some row that underflow may matter."""


class Lattice:
    """Working arrays for one chunk after another, components × slots. `kernels.chain` says what they hold."""

    chunk: Chunk
    transition: Array
    links: Array
    openings: Array

    def __init__(self, components: int, most_slots: int) -> None:
        self.components, self.exits = components, np.empty((components, LANES))
        self._memory, self._size = aligned(4, components * (most_slots + LANES)), 0

    def begin(self, rows: Rows, chunk: Chunk, transition: Array) -> None:
        self.chunk, self.transition = chunk, transition
        self.links, self.openings = rows.marks[chunk.number]
        if (size := chunk.size) != self._size:
            lines, memory, self._size = self.components, self._memory, size
            self.posterior = memory[0, : lines * size].reshape(lines, size)  # log-densities at first
            self.evidence = memory[1, : lines * size].reshape(lines, size)
            self.filtered = memory[2, : lines * (size + LANES)].reshape(lines, -1)
            self.row_terms = memory[3, :size]

    def forward(self, initial: Array, entry: Array, again: bool) -> None:
        outputs = self.filtered, self.evidence, self.row_terms
        chain.forward(self.posterior, self.transition, initial, self.links, entry, again, *outputs)

    def keeps_all_states(self) -> bool:
        return bool((self.transition.T @ self.filtered[:, :-LANES] + (1 - self.links)).min() > 1e-150)

    def backward(self, entry: Array, again: bool) -> Array:
        """Returns the message to the chunk before."""
        inputs = self.transition, self.links, self.filtered, self.evidence
        chain.backward(*inputs, entry, again, self.posterior, self.exits)
        return self.exits[:, 0].copy()

    def smoothed(self, weights: Array) -> Smoothed:
        inputs = self.links, self.openings, weights[self.chunk.span], self.filtered, self.row_terms
        log_likelihood, first = chain.smooth(*inputs, self.evidence, self.posterior)
        return Smoothed(self.chunk, self.posterior, self.row_terms, log_likelihood, first, self._steps)

    def _steps(self) -> Array:
        if self.transition.ndim == 2:
            return self.transition * cross(self.filtered, self.evidence, 0, self._size)
        self.transition *= self.evidence
        self.transition *= self.filtered[:, None, : self._size]
        return self.transition


@dataclass
class ForwardBackward:
    """`filter` and `smooth` return the sum of what their visits do. A chunk may be visited again, and only
    its last visit counts."""

    rows: Rows
    log_density: LogDensity
    transition: Callable[[Chunk], Array]  # K×K, or K×K×slots for the step into each row
    initial: Array
    spare: list[Lattice]  # from earlier passes over these rows

    def filter(self, visit: Visit) -> Statistics:
        """Visits get the filtered probabilities, with no weights."""
        with suppress(_LostState):
            return self._filter(visit)
        return self._in_logs().filter(visit)

    def smooth(self, visit: Callable[[Smoothed], Statistics]) -> Statistics:
        with suppress(_LostState):
            if len(self.rows.chunks) == 1:
                return self._smooth_from_last(visit, {})
            with suppress(_LongMemory):
                return self._smooth_from_first(visit)
            ends: dict[int, Array] = {}
            self._filter(lambda chunk, own, _: ends.update({chunk.number: own[:, -1].copy()}))
            return self._smooth_from_last(visit, ends)
        return self._in_logs().smooth(visit)

    def _guessed(self, chunk: Chunk) -> Lattice:
        """Filtered from a guess of the row before the chunk."""
        try:
            lattice = self.spare.pop()
        except IndexError:
            lattice = None
        if lattice is None or lattice.components != len(self.initial):
            lattice = Lattice(len(self.initial), max(own.size for own in self.rows.chunks))
        lattice.begin(self.rows, chunk, self.transition(chunk))
        self.log_density(chunk, lattice.posterior)
        lattice.forward(self.initial, _ones(len(self.initial)) / len(self.initial), again=False)
        return lattice

    def _mended(self, lattice: Lattice, entry: Array | None, relay: Relay | None = None) -> Lattice:
        """With the true `entry`, which the first chunk does not need. The `relay` gets the true end."""
        if entry is not None:
            lattice.forward(self.initial, entry, again=True)
        if relay:
            relay.give(lattice.chunk.number, lattice.filtered[:, -1].copy())
        if lattice.transition.ndim == 2 and not (lattice.transition.all() or lattice.keeps_all_states()):
            raise _LostState
        return lattice

    def _filtered(self, chunk: Chunk, relay: Relay | None) -> Lattice:
        lattice = self._guessed(chunk)
        return self._mended(lattice, relay.take(chunk.number - 1) if relay and chunk.number else None, relay)

    def _filter(self, visit: Visit) -> Statistics:
        relay = Relay() if len(self.rows.chunks) > 1 else None

        def step(chunk: Chunk) -> Statistics:
            lattice = self._filtered(chunk, relay)
            visited = visit(chunk, lattice.filtered[:, LANES:], lattice.row_terms)
            self.spare.append(lattice)
            return visited

        return self.rows.reduce(step, relay)

    def _finished(self, lattice: Lattice, visit: Callable[[Smoothed], Statistics]) -> Statistics:
        visited = visit(lattice.smoothed(self.rows.regime_weights))
        self.spare.append(lattice)
        return visited

    def _smooth_from_first(self, visit: Callable[[Smoothed], Statistics]) -> Statistics:
        """The task of each chunk finishes the chunk before it."""
        relay, last, ones = Relay(), len(self.rows.chunks) - 1, _ones(len(self.initial))

        def step(chunk: Chunk) -> Statistics:
            lattice = self._filtered(chunk, relay)
            message = lattice.backward(ones, again=False)
            relay.give(("unfinished", chunk.number), (lattice, message))
            if not chunk.number:
                return None
            before, passed_on = relay.take(("unfinished", chunk.number - 1))
            mended = before.backward(message, again=True)
            if chunk.number > 1 and not (abs(mended - passed_on) <= 1e-12 * passed_on + 1e-280).all():
                raise _LongMemory
            visited = self._finished(before, visit)
            return added(visited, self._finished(lattice, visit)) if chunk.number == last else visited

        return self.rows.reduce(step, relay)

    def _smooth_from_last(
        self, visit: Callable[[Smoothed], Statistics], ends: dict[int, Array]
    ) -> Statistics:
        """On one thread, given the filtered probabilities at the end of each chunk that another follows."""
        message, total = _ones(len(self.initial)), None
        for chunk in reversed(self.rows.chunks):
            lattice = self._mended(self._guessed(chunk), ends.get(chunk.number - 1))
            message = lattice.backward(message, again=False)
            visited = self._finished(lattice, visit)
            total = visited if total is None else added(total, visited)
        return total

    def _in_logs(self) -> "InLogs":
        densities = all_densities(self.rows, len(self.initial), self.log_density)
        return InLogs(self.rows, densities, self.transition(self.rows.chunks[0]), self.initial)


@lru_cache(64)
def _ones(size: int) -> Array:
    """Shared, so nobody may write to it."""
    return np.ones(size)


class InLogs:
    """The same passes for constant transitions, on one thread, but with no underflow. Each serves once."""

    def __init__(self, rows: Rows, densities: Array, transition: Array, initial: Array) -> None:
        self._rows, self._steps = rows, possible_steps(transition)
        self._logs, self._row_terms = filter_in_logs(
            densities, self._steps, np.log(initial), rows.slots, rows.opens
        )

    def _visited(self, probabilities: Array, visit: Visit) -> Statistics:
        """With probabilities of rows × components."""
        rows = self._rows
        by_slot = rows.lay(probabilities.T, out=aligned(probabilities.shape[1], rows.width))
        return visit_chunks(rows, by_slot, rows.lay(self._row_terms), visit)

    def filter(self, visit: Visit) -> Statistics:
        return self._visited(np.exp(self._logs, out=self._logs), visit)

    def smooth(self, visit: Callable[[Smoothed], Statistics]) -> Statistics:
        """The first chunk reports the expected first components and steps of all."""
        steps = smooth_from_logs(self._logs, self._steps, self._rows.opens)
        first = self._logs[self._rows.firsts].sum(axis=0)

        def step(chunk: Chunk, own: Array, terms: Array) -> Statistics:
            weights, share = self._rows.regime_weights[chunk.span], float(not chunk.number)
            counts = share * first, lambda: share * steps
            return visit(Smoothed(chunk, own * weights, terms, float(terms @ weights), *counts))

        return self._visited(self._logs, step)
