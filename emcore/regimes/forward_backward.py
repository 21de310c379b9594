"""Forward-backward over all chunks: each on its own thread from a guess, then mended from its neighbour."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from emcore import threads
from emcore.arrays import Array
from emcore.data.rows import Chunk, Rows
from emcore.kernels import chain
from emcore.kernels.simd import LANES, aligned
from emcore.kernels.sparse_chain import forward_backward_in_logs
from emcore.regimes.base import LogDensity


@dataclass(frozen=True)
class Lattice:
    """One chunk's working arrays, components × slots. `kernels.chain` says what they hold."""

    chunk: Chunk
    links: Array
    openings: Array
    posterior: Array  # log-densities, then backward messages, then weight·smoothed
    filtered: Array
    evidence: Array
    row_terms: Array
    exits: Array

    @classmethod
    def for_rows(cls, rows: Rows, components: int) -> list["Lattice"]:
        assert rows.opens is not None
        links, openings = rows.lay(~rows.opens), rows.lay(rows.opens)
        return [
            cls(
                chunk,
                links[chunk.span],
                openings[chunk.span],
                posterior=aligned(components, chunk.size),
                filtered=aligned(components, chunk.size + LANES),
                evidence=aligned(components, chunk.size),
                row_terms=aligned(1, chunk.size)[0],
                exits=aligned(components, LANES),
            )
            for chunk in rows.chunks
        ]

    def forward(self, transition: Array, initial: Array, entry: Array, again: bool) -> None:
        densities, outputs = self.posterior, (self.filtered, self.evidence, self.row_terms)
        chain.forward(densities, transition, initial, self.links, entry, again, *outputs)

    def backward(self, transition: Array, entry: Array, again: bool) -> None:
        chain.backward(
            transition, self.links, self.filtered, self.evidence, entry, again, self.posterior, self.exits
        )

    def keeps_all_states(self, transition: Array) -> bool:
        """After `forward`: whether each state is so likely before each row that no underflow matters."""
        return bool((transition.T @ self.filtered[:, :-LANES] + (1 - self.links)).min() > 1e-150)

    def smooth(self, weights: Array) -> tuple[float, Array]:
        inputs = (self.links, self.openings, weights[self.chunk.span], self.filtered, self.row_terms)
        return chain.smooth(*inputs, self.evidence, self.posterior)


def forward_backward(
    lattices: Sequence[Lattice],
    log_density: LogDensity,
    transition: Callable[[Chunk], Array],
    initial: Array,
) -> list[Array]:
    """Fills the lattices, ready for `smooth`. Returns each chunk's transitions."""
    ones = np.ones(len(initial))

    def filter_alone(lattice: Lattice) -> Array:
        own = transition(lattice.chunk)
        log_density(lattice.chunk, lattice.posterior)
        lattice.forward(own, initial, ones / len(ones), again=False)
        return own

    transitions = threads.each(filter_alone, lattices)
    for i in range(1, len(lattices)):
        lattices[i].forward(transitions[i], initial, lattices[i - 1].filtered[:, -1].copy(), again=True)
    threads.each(lambda i: lattices[i].backward(transitions[i], ones, again=False), range(len(lattices)))
    for i in reversed(range(len(lattices) - 1)):
        lattices[i].backward(transitions[i], lattices[i + 1].exits[:, 0].copy(), again=True)
    return transitions


def forward_backward_exactly(
    rows: Rows, lattices: Sequence[Lattice], log_density: LogDensity, transition: Array, initial: Array
) -> tuple[Array, Array]:
    """For a chain with impossible steps. Fills the lattices; returns the expected first states and steps."""
    threads.each(lambda lattice: log_density(lattice.chunk, lattice.posterior), lattices)
    densities = np.concatenate([lattice.posterior for lattice in lattices], axis=1)
    smoothed, filtered, row_terms, first, steps = forward_backward_in_logs(
        densities, np.log(transition), np.log(initial), rows.slots, rows.opens
    )
    for lattice in lattices:
        start, stop = lattice.chunk.start, lattice.chunk.stop
        lattice.posterior[:] = smoothed[:, start:stop] * rows.regime_weights[start:stop]
        lattice.filtered[:] = filtered[:, np.r_[start - 1, stop - LANES : stop - 1, start:stop]]
        lattice.row_terms[:] = row_terms[start:stop]
    return first, steps
