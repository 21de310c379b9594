"""Sorting a chunk's rows by which outcomes they lack, for the kernels that integrate those out."""

import numpy as np

from emcore.arrays import Array
from emcore.data.matrix import Matrix
from emcore.data.rows import Chunk
from emcore.kernels.gaps import Gaps
from emcore.kernels.simd import BLOCK, aligned


def missing_outcomes(matrix: Matrix, outcomes: int) -> Array | None:
    """Which cells are missing: outcomes × slots. None if all rows that count, in any partition, are whole."""
    first = len(matrix.terms) - outcomes
    if not any(j >= first for j in matrix.missing):
        return None
    missing = np.zeros((outcomes, matrix.rows.width), bool)
    for j, slots in matrix.missing.items():
        if j >= first:
            missing[j - first] = slots
    if matrix.rows.counted is not None:
        missing &= matrix.rows.counted > 0
    elsewhere = matrix.rows.gappy and not matrix.rows.gappy.isdisjoint(matrix.names[first:])
    return missing if elsewhere or missing.any() else None


def sort_by_pattern(values: Array, missing: Array, chunk: Chunk) -> Gaps:
    absent = missing[:, chunk.span]
    patterns = np.packbits(absent, axis=0)
    origin = np.lexsort(patterns)
    patterns = patterns[:, origin]
    opens = np.append(True, (patterns[:, 1:] != patterns[:, :-1]).any(axis=0))
    opens[::BLOCK] = True
    starts = np.flatnonzero(opens)
    stops = np.append(starts[1:], chunk.size)
    incomplete = patterns[:, starts].any(axis=0)
    starts, stops = starts[incomplete], stops[incomplete]
    lacking = absent[:, origin[starts]].T
    return Gaps(
        values=np.take(
            values[:, chunk.span], origin, axis=1, out=aligned(len(values), chunk.size), mode="clip"
        ),
        origin=origin.astype(np.uint32),
        block_runs=np.searchsorted(starts, np.arange(0, chunk.size + BLOCK, BLOCK)),
        run_starts=starts,
        run_stops=stops,
        run_missing=lacking.sum(axis=1),
        run_columns=np.argsort(~lacking, axis=1, kind="stable").astype(np.uint32, order="C"),
    )
