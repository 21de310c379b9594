"""Names for the array types that the engine passes around."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
Parameters = dict[str, Array]
"""A model's parameters by name, in standardised units. Axis 0 of each array is the component."""


Statistics = Any
"""What a pass takes from some rows: a number, an array, None, or a tuple of those. They add up."""


def added(one: Statistics, other: Statistics) -> Statistics:
    if isinstance(one, tuple):
        return tuple(map(added, one, other))
    return None if one is None else one + other
