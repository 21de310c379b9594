"""The evidence for a normal component, by which optima of one model are ranked.

With few rows for each parameter, the highest likelihood belongs to components that fit their own rows too
closely. Their marginal likelihood, under a prior centred on the pooled covariance, does not reward that.
"""

import numpy as np

from emcore.arrays import Array
from emcore.covariance.structure import Covariance
from emcore.parameters.groups import Groups

_ALLOWANCE = 6.0
"""A component goes free of this many nats, so that ordinary fits are ranked by their likelihood alone."""


def occam(structure: Covariance, covariances: Array, sizes: Array, groups: Groups, own_terms: int) -> Array:
    """For each component, its evidence less its likelihood: at most 0.

    What its parameters cost for their mere number is given back, since all optima have as many. Otherwise one
    that wastes a component on two rows would win as the simpler model.
    """
    outcomes, free = len(structure.scales), structure.free_for_each
    prior_rows = 3 if structure.diagonal else 2 * outcomes + 1
    rows = sizes * (outcomes / free if structure.diagonal else 1)
    pooled = groups.pooled(covariances, sizes)
    terms = structure.occam(covariances, pooled, sizes) + free / 2 * np.log1p(rows / prior_rows)
    # The narrower a component, the more means or lines there were to choose it from.
    ratios = structure.variances(covariances) / structure.variances(pooled)
    terms += own_terms / 2 * np.log(np.minimum(ratios, 1)).sum(axis=1)
    # With hardly more rows than fix it, each of those gains more by chance, as in the corrected AIC.
    fixing = own_terms + 1 + (1 if structure.diagonal else outcomes)
    terms -= own_terms * outcomes * fixing / np.maximum(sizes - fixing, 1)
    # However narrow a component is, chance explains no more of its gain than this.
    most = (own_terms * outcomes + free) * np.log1p(groups.totals(sizes))
    return np.clip(terms + _ALLOWANCE, -most, 0.0)
