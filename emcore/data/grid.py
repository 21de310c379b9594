"""The grid that a column is rounded to."""

from typing import NamedTuple

import numpy as np

from emcore.arrays import Array
from emcore.data.matrix import Matrix

FEW_VALUES = 3
"""A column with no more values than this is a label in all but its type."""
CLASS_SHARE, FAR_MORE_OFTEN = 0.1, 4
"""A value is a class of its own if it has this share of the rows, and so many times its neighbours' rows."""
_SAMPLE = 4096
_HEAVY_SHARES = (0.6, 0.9)


class Grid(NamedTuple):
    step: float  # in the matrix's units; 0 if the column shows none
    origin: float  # a value on it
    uneven_step: float  # where most rows are tied on no such grid: the widest gap beside a common value
    values: int  # how many distinct ones the column has, or at least
    heaped: bool = False  # whether its commonest value is a class of its own


def grid_of(matrix: Matrix, j: int) -> Grid:
    """The grid on which most of variable j lies. Filled-in means or a few finer readings do not spoil it."""
    for stride in dict.fromkeys([max(1, matrix.rows.width // _SAMPLE) | 1, 1]):
        weights = matrix.rows.weights[::stride]
        if j in matrix.missing:
            weights = weights * ~matrix.missing[j][::stride]
        values, counts = _tallied(matrix.values[j, ::stride][weights > 0], weights[weights > 0])
        if len(values) > 100:
            break
    if len(values) < 2:
        return Grid(0.0, 0.0, 0.0, len(values))
    origin, gaps = float(values[counts.argmax()]), np.diff(values)
    if len(values) == 2:
        pair = values * matrix.scales[j] + matrix.centres[j]
        return Grid(_two_valued_step(pair) / matrix.scales[j], origin, 0.0, 2)
    finest, heaped = _finest_step(gaps), _is_heaped(counts)
    if 3 * len(values) >= 2 * counts.sum():
        return Grid(finest, origin, 0.0, len(values), heaped)
    step = _heavy_step(values, counts, finest) or finest
    common = np.argsort(-counts, kind="stable")[:3]
    beside = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))[common]
    is_uneven = not step and counts[common].min() > 2
    return Grid(step, origin, float(beside.max()) if is_uneven else 0.0, len(values), heaped)


def heap_of(cells: Array, weights: Array) -> float | None:
    """The value that is a class of its own, if there is one."""
    values, counts = _tallied(cells[weights > 0], weights[weights > 0])
    return float(values[counts.argmax()]) if len(values) > 2 and _is_heaped(counts) else None


def _is_heaped(counts: Array) -> bool:
    top = int(counts.argmax())
    beside = max(counts[place] for place in (top - 1, top + 1) if 0 <= place < len(counts))
    return bool(counts[top] >= CLASS_SHARE * counts.sum() and counts[top] > FAR_MORE_OFTEN * beside)


def _tallied(cells: Array, weights: Array) -> tuple[Array, Array]:
    """The distinct values, ascending, and the weight of each."""
    if not len(cells):
        return cells, weights
    if weights.min() == weights.max():
        cells = np.sort(cells)
    else:
        order = np.argsort(cells)
        cells, weights = cells[order], weights[order]
    firsts = np.flatnonzero(np.concatenate([[True], cells[1:] - cells[:-1] > 1e-13]))
    return cells[firsts], np.add.reduceat(weights, firsts)


def _two_valued_step(pair: Array) -> float:
    """Two values show no grid but their last digit: 1 and 10 lie nine steps apart, and 0 and 100 only one."""
    gap = float(pair[1] - pair[0])
    for unit in (10.0 ** (np.floor(np.log10(gap) + 1e-9) - np.arange(3))).tolist():
        if np.abs(pair / unit - np.rint(pair / unit)).max() < 1e-6:
            return unit if gap > 2.5 * unit else gap
    return gap


def _finest_step(gaps: Array) -> float:
    """The least gap, unless a stray value off the grid made that."""
    gaps = np.sort(gaps)
    for step in (float(gaps[0]), float(gaps[len(gaps) // 4])):
        multiples = gaps[: np.searchsorted(gaps, 20 * step)] / step
        on_grid = np.count_nonzero((np.abs(multiples - np.rint(multiples)) < 0.02) & (multiples > 0.5))
        if on_grid == len(gaps) or on_grid >= max(5, 0.7 * len(multiples)):
            return step
    return 0.0


def _heavy_step(values: Array, counts: Array, finest: float) -> float:
    """The step between the commonest values, if they form a coarser grid than `finest` beyond all chance."""
    order = np.argsort(-counts, kind="stable")
    counts = np.minimum(counts, counts[order[1]])  # one heap, such as "off", makes no grid
    total, reached = counts.sum(), counts[order].cumsum()
    for share in _HEAVY_SHARES:
        heavy = np.sort(values[order[: max(2, int(np.searchsorted(reached, share * total)) + 1)]])
        step = float(np.diff(heavy).min())
        if step < 1.5 * finest:
            break
        cells = (values - values[order[0]]) / step
        offsets = np.abs(cells - np.rint(cells))
        on, off = offsets < 1e-3, offsets >= 1e-3
        held = counts[on].sum() / total
        filled_in = off.sum() <= 2 and held >= 0.75
        # Rows that hug the grid are tight clusters. Finer readings are spread all over its cells.
        finer = on.sum() >= 4 and offsets[off] @ counts[off] > 0.15 * counts[off].sum()
        if filled_in or (finer and held >= max(0.6, finest / step + 1.5 / np.sqrt(total))):
            return step
    return 0.0
