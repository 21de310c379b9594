"""Last rows that sum up the table. A label alone proves nothing: a firm may be called Total."""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import chain, islice, takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.files.layout import Row
from service.files.numbers import possible_values

LABEL = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|totale|totaal|average|mean|итого|合计|合計):?", re.IGNORECASE
)
MOST_ROWS = 4

#: In pieces, which need not be in memory together.
Column = Sequence[pa.ChunkedArray]


class Figures(NamedTuple):
    sum: float
    mean: float
    deviation: float
    largest: float  # in size
    nonzero: float


def labelled_rows(tail: Sequence[Row]) -> int:
    """How many of the last rows begin with a word such as Total that no row above them begins with."""
    labels = [next(filter(None, row), "") for row in tail]
    count = 0
    while count < min(len(labels) - 1, MOST_ROWS):
        *above, label = labels[: len(labels) - count]
        if label in above or not LABEL.fullmatch(label):
            break
        count += 1
    return count


def summarises(row: Row, columns: Sequence[Column]) -> bool:
    """Whether each number in `row` is the sum or the mean of its column, to the digits that it shows."""
    pairs = [(possible_values(cell), column) for cell, column in zip(row, columns, strict=True) if cell]
    numbers = [(values, own) for values, column in pairs if values and (own := _figures(column))]
    if not numbers:
        return len(pairs) <= 1  # a label beside formulas that were never computed
    return all(any(_is_sum_or_mean(value, own) for value in values) for values, own in numbers)


def _is_numeric(piece: pa.ChunkedArray) -> bool:
    return pa.types.is_integer(piece.type) or pa.types.is_floating(piece.type)


def _figures(column: Iterable[pa.ChunkedArray]) -> Figures | None:
    """None if it has no number."""
    parts = []
    for piece in takewhile(_is_numeric, column):
        if count := len(piece) - piece.null_count:
            piece = piece.cast(pa.float64(), safe=False)
            own = pc.sum(piece), pc.variance(piece), pc.max(pc.abs(piece)), pc.sum(pc.not_equal(piece, 0))
            parts.append([count, *(figure.as_py() for figure in own)])
    if not parts:
        return None
    counts, sums, variances, largest, nonzero = np.array(parts).T
    with np.errstate(all="ignore"):  # a cell may be infinite
        mean = sums.sum() / counts.sum()
        variance = np.average(variances + (sums / counts - mean) ** 2, weights=counts)
        return Figures(sums.sum(), mean, np.sqrt(variance), largest.max(), nonzero.sum())


def _is_sum_or_mean(value: float, column: Figures) -> bool:
    last_digit = 10.0 ** min(int(Decimal(repr(value)).normalize().as_tuple().exponent), 0)
    rounding = min(0.501 * last_digit, column.deviation / 10)
    # A total may have been taken before the cells above it were rounded.
    is_sum = math.isclose(value, column.sum, rel_tol=1e-3, abs_tol=rounding)
    return is_sum or math.isclose(value, column.mean, abs_tol=rounding)


def ends_in_sums(columns: Sequence[Column]) -> bool:
    """Whether the last row is a total with no label: each of its numbers sums those above, past chance."""
    telling = False
    for column in columns:
        if _is_numeric(end := column[-1]) and (last := end[-1].as_py()) is not None:
            above = _figures(chain(islice(column, len(column) - 1), [end[:-1]])) or Figures(0, 0, 0, 0, 0)
            if not math.isclose(last, above.sum, rel_tol=1e-6):
                return False
            telling |= bool(above.nonzero >= 10 and abs(last) > 2 * above.largest)
    return telling
