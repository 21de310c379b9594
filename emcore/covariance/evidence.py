"""The evidence for a normal component, by which optima of one model are ranked.

With few rows for each parameter, the highest likelihood belongs to components that fit their own rows too
closely. Their marginal likelihood, under a prior centred on the pooled covariance, does not reward that.
"""

import numpy as np

from emcore.arrays import Array
from emcore.covariance.structure import Covariance
from emcore.parameters.groups import Groups

_ALLOWANCE = 4.0
"""A component goes free of this many nats, so that ordinary fits are ranked by their likelihood alone."""


def occam(structure: Covariance, covariances: Array, sizes: Array, groups: Groups, own_terms: int) -> Array:
    """For each component, its evidence less its likelihood: at most 0.

    What its parameters cost for their mere number is given back, since all optima have as many. Otherwise one
    that wastes a component on two rows would win as the simpler model.
    """
    outcomes, free = len(structure.scales), structure.free_for_each
    prior_rows = 3 if structure.diagonal else 2 * outcomes + 1
    rows = sizes * (outcomes / free if structure.diagonal else 1)
    terms = structure.occam(covariances, groups.pooled(covariances, sizes), sizes) + free / 2 * np.log1p(
        rows / prior_rows
    )
    # However narrow a component is, chance explains no more of its gain than this.
    most = (own_terms * outcomes + free) * np.log1p(groups.totals(sizes))
    return np.clip(terms + _ALLOWANCE, -most, 0.0)
