"""Row weights: counts of identical rows, or relative weights such as a survey's."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from emcore.arrays import Array
from emcore.data.table import Table
from emcore.notes import Note, note

WeightKind = Literal["counts", "relative"]

_LARGEST_COUNT = 1e15
_LARGE_COUNT = 50


def weight_kind(table: Table, name: str, stated: WeightKind | None) -> WeightKind:
    """Whole numbers are counts, unless stated otherwise. This also checks the column."""
    weights = table.numbers(name)
    if not (valid := weights >= 0).all():
        row = valid.argmin()
        raise table.cell_error(f"a weight is a number from 0 up, not {weights[row]}.", name, row)
    whole = (np.abs(weights - np.rint(weights)) <= 1e-12 * weights).all()
    kind = stated or ("counts" if whole else "relative")
    if kind == "counts" and weights.max() > _LARGEST_COUNT:
        message = f"a weight that counts rows is at most 1e15, not {weights.max()}. See `weight_kind`."
        raise table.cell_error(message, name, weights.argmax())
    return kind


def scaled(weights: Array, kind: WeightKind, skipped: Array | None) -> Array:
    """Relative weights are made to sum to the effective sample size (Σw)²/Σw², over the rows that count."""
    counted = weights if skipped is None else weights[~skipped]
    if kind == "counts" or not counted.any():
        return weights
    shares = counted / counted.max()
    return weights / counted.max() * (shares.sum() / (shares @ shares))


def weight_sums(counted: Array) -> tuple[float, float, float]:
    """The largest of a partition's weights, and with s = weight / largest, Σ s and Σ s²."""
    largest = counted.max(initial=0.0)
    shares = counted / (largest or 1.0)
    return largest, shares.sum(), float(shares @ shares)


def common_factor(sums: Sequence[tuple[float, float, float]], kind: WeightKind) -> float:
    """The factor by which `scaled` would multiply all the partitions' weights, from their `weight_sums`."""
    largest, plain, squared = np.transpose(sums)
    if kind == "counts" or not largest.any():
        return 1.0
    ratios = largest / largest.max()
    return float(ratios @ plain / (ratios**2 @ squared) / largest.max())


def guess_notes(weights: Array, name: str, kind: WeightKind, observations: float) -> list[Note]:
    """Warnings about the kind of the weights, for when it was guessed and not stated."""
    if kind == "relative":
        message = (
            f"The weights in {name!r} are not whole numbers, so they count as relative, and are scaled to an "
            f"effective sample size of {observations:.6g}. Shares or a histogram's densities hold no sample "
            "size: pass the counts instead. To use the weights unscaled, set `weight_kind` to 'counts'."
        )
        return [note("relative_weights", message)]
    if weights[weights > 0].min() < _LARGE_COUNT:
        return []
    message = (
        f"Every weight in {name!r} is large, and they count as {observations:,.0f} rows. If they are survey "
        "weights, set `weight_kind` to 'relative': as counts they overstate the evidence."
    )
    return [note("large_weights", message)]
