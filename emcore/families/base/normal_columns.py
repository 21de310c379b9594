"""What normal components have in common, whatever holds their covariances."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from emcore.arrays import Array
from emcore.covariance.spread import Spread
from emcore.notes import Note, listing, note


def normal_sort_key(means: Array, variances: Array, shares: Array) -> Array:
    """The first column's mean or, where the means barely differ, as with returns, its variance."""
    alike = np.ptp(means) < 0.5 * np.sqrt(shares @ variances)
    return variances if alike and np.ptp(variances) > 0 else means


def discrete_notes(spread: Spread, columns: Sequence[str]) -> list[Note]:
    if not (names := list(compress(columns, spread.discrete & (spread.steps > 0)))):
        return []
    message = (
        f"Column {listing(names)} has only two or three values, which no bell curve describes. "
        "The type 'mixed' can fit it as a 'categorical' part."
    )
    return [note("discrete_column", message)]


def uneven_notes(spread: Spread, columns: Sequence[str]) -> list[Note]:
    """The warning for a fit with the `coarsened` spread. Empty if that is no coarser."""
    if not (names := list(compress(columns, spread.uneven_steps))):
        return []
    message = (
        f"Column {listing(names)} has tied values at uneven steps, on which components collapsed. "
        "No component was therefore allowed to be narrower than half of such a step."
    )
    return [note("discrete_column", message)]
