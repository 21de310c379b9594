"""Names for the array types that the engine passes around."""

from collections.abc import Sequence
from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
Parameters = dict[str, Array]
"""A model's parameters by name, in standardised units. Axis 0 of each array is the component."""


def summed(parts: Sequence[Any]) -> Any:
    """The sum of the chunks' parts, always in one order."""
    return sum(parts[1:], parts[0])
