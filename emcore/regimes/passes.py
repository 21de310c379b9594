"""What a regime's pass over the rows reads and calls, a chunk at a time."""

from collections.abc import Callable

import numpy as np

from emcore import threads
from emcore.arrays import Array, Statistics
from emcore.data.rows import Chunk, Rows
from emcore.kernels.scratch import scratch
from emcore.kernels.simd import aligned

LogDensity = Callable[[Chunk, Array], None]
"""Fills components × slots for a chunk."""
Visit = Callable[[Chunk, Array, Array], Statistics]
"""Gets a chunk's weight·posterior (components × slots) and row log-likelihoods, valid during the call."""


def all_densities(rows: Rows, lines: int, log_density: LogDensity) -> Array:
    """lines × all the slots, for a pass that cannot go by chunks."""
    whole = aligned(lines, rows.width)

    def fill(chunk: Chunk) -> None:
        log_density(chunk, own := scratch(lines, chunk.size)[0])
        whole[:, chunk.span] = own

    if len(rows.chunks) == 1:
        log_density(rows.chunks[0], whole)
    else:
        threads.each(fill, rows.chunks)
    return whole


def visit_chunks(rows: Rows, posterior: Array, row_terms: Array, visit: Visit) -> Statistics:
    """With the answers of such a pass."""
    return rows.reduce(
        lambda chunk: visit(chunk, np.ascontiguousarray(posterior[:, chunk.span]), row_terms[chunk.span])
    )


def keeping(posterior: Array, row_terms: Array) -> Visit:
    """A visit that copies each chunk's answers into these arrays of all the slots."""

    def keep(chunk: Chunk, own: Array, terms: Array) -> None:
        posterior[:, chunk.span], row_terms[chunk.span] = own, terms

    return keep
