"""How much of a normal component's likelihood comes from fitting its own rows too closely."""

from math import lgamma

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import kernel


@kernel
def occam_terms(size: int, sizes: Array, own: Array, prior: Array, posterior: Array) -> Array:
    """For each component: the log of its rows' inverse-Wishart marginal likelihood, less their
    highest log-likelihood. The prior on the covariance is worth `size` rows, one for each outcome.

    `sizes` are the weights of rows. The last three are log-determinants: of the component's covariance, of
    the prior's scale matrix, and of that plus the component's scatter.
    """
    terms, freedom = np.empty(len(sizes)), 2.0 * size + 1
    for k in range(len(sizes)):
        rows = sizes[k]
        term = 0.5 * (freedom * prior[k] - (freedom + rows) * posterior[k] + rows * own[k])
        term += 0.5 * size * rows * (np.log(2.0) + 1)
        for j in range(size):
            term += lgamma(0.5 * (freedom + rows - j)) - lgamma(0.5 * (freedom - j))
        terms[k] = term
    return terms
