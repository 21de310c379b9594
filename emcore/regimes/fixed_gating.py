"""Newton's step for a logit in which some coefficients are fixed."""

from collections.abc import Mapping

import numpy as np

from emcore.arrays import Statistics
from emcore.parameters.held import Held, HeldCoefficients


def along_free_gating(held: Mapping[str, Held], statistics: Statistics) -> Statistics:
    """A logit's gradient g and information H, changed so that its step is the best that moves nothing fixed.

    With P the projection onto the free directions, these are P·g and P·H·P + (I - P).
    """
    if not isinstance(own := held.get("gating"), HeldCoefficients):
        return statistics
    gradient, information = statistics
    sources, size, _ = information.shape
    directions = own.directions[:, 1:].reshape(sources, size, own.size)
    projection, free = directions @ np.linalg.pinv(directions), np.zeros_like(gradient)
    free[:, 1:] = (projection @ gradient[:, 1:].reshape(sources, size, 1)).reshape(free[:, 1:].shape)
    return free, projection @ information @ projection + (np.eye(size) - projection)
