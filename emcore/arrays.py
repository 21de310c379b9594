"""Names for the array types that the engine passes around."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
Parameters = dict[str, Array]
"""A model's parameters by name, in standardised units. Axis 0 of each array is the component."""
