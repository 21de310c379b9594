"""Equal rows as one row with their total weight. Surveys and counts have few distinct rows, however long."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from emcore.arrays import Array
from emcore.data.rows import Rows

_FEWEST_ROWS = 256
"""With fewer, an iteration is mostly Python's cost for each call."""
_MOST_DISTINCT = 8000
"""The search would subsample more, and a subsample needs rows of like weight."""
_FEWEST_DISTINCT = 32
"""Fewer are each cut into equal parts, or a start could leave a component without rows."""
_GLIMPSE = 2000


def _hashes(columns: Sequence[Array], chosen: slice) -> Array:
    """64 bits for each row. The chance that any two of 8,000 distinct rows get the same is 2e-12."""
    hashes = np.zeros(len(columns[0][chosen]), np.uint64)
    for column in columns:
        hashes ^= np.ascontiguousarray(column[chosen], float).view(np.uint64)
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # those of SplitMix64
            hashes ^= hashes >> np.uint64(31)
            hashes *= np.uint64(factor)
    return hashes


def distinct_rows(rows: Rows, columns: Sequence[Array]) -> Rows | None:
    """Of independent rows, on which a model reads only these columns. None where too few repeat."""
    if rows.count < _FEWEST_ROWS:
        return None
    glimpse = _hashes(columns, slice(None, None, -(-rows.count // _GLIMPSE)))
    if len(np.unique(glimpse)) > 0.9 * len(glimpse):
        return None
    hashes = _hashes(columns, slice(None))
    if len(kinds := np.unique(hashes)) > min(rows.count / 2, _MOST_DISTINCT):
        return None
    members, chosen = np.searchsorted(kinds, hashes), np.empty(len(kinds), np.intp)
    chosen[members] = np.arange(rows.count)
    # In the order of their hashes, so that the order of the table has no say in the search.
    copies = -(-_FEWEST_DISTINCT // len(kinds))
    weights = np.bincount(members, rows.row_weights).repeat(copies) / copies
    return replace(
        rows.subset(chosen.repeat(copies)), row_weights=weights, sampled=False, represented=rows.effective
    )
