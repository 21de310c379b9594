"""Last rows that sum up the table. A label alone proves nothing: a firm may be called Total."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from service.files.layout import Row
from service.files.numbers import possible_values

LABEL = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|totale|totaal|average|mean|итого|合计|合計):?", re.IGNORECASE
)
MOST_ROWS = 4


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


def summarises(row: Row, columns: Sequence[pa.ChunkedArray]) -> bool:
    """Whether each number in `row` is the sum or the mean of its column, to the digits that it shows."""
    pairs = [(possible_values(cell), column) for cell, column in zip(row, columns, strict=True) if cell]
    numbers = [(values, column) for values, column in pairs if values and _has_numbers(column)]
    if not numbers:
        return len(pairs) <= 1  # a label beside formulas that were never computed
    return all(any(_is_sum_or_mean(value, column) for value in values) for values, column in numbers)


def _has_numbers(column: pa.ChunkedArray) -> bool:
    numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    return numeric and column.null_count < len(column)


def _is_sum_or_mean(value: float, column: pa.ChunkedArray) -> bool:
    column = column.cast(pa.float64(), safe=False)
    last_digit = 10.0 ** min(int(Decimal(repr(value)).normalize().as_tuple().exponent), 0)
    rounding = min(0.501 * last_digit, pc.stddev(column).as_py() / 10)
    # A total may have been taken before the cells above it were rounded.
    is_sum = math.isclose(value, pc.sum(column).as_py(), rel_tol=1e-3, abs_tol=rounding)
    return is_sum or math.isclose(value, pc.mean(column).as_py(), abs_tol=rounding)


def ends_in_sums(columns: Sequence[pa.ChunkedArray]) -> bool:
    """Whether the last row is a total with no label: each of its numbers sums those above, past chance."""
    telling = False
    for column in filter(_has_numbers, columns):
        if (last := column[-1].as_py()) is not None:
            above = column[:-1].cast(pa.float64(), safe=False)
            if not math.isclose(last, pc.sum(above, min_count=0).as_py(), rel_tol=1e-6):
                return False
            many = pc.sum(pc.not_equal(above, 0), min_count=0).as_py() >= 10
            telling |= many and abs(last) > 2 * pc.max(pc.abs(above)).as_py()
    return telling
