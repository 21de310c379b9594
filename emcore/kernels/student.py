"""The part of a Student t log-density that depends on the squared distance q and the observed count d."""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import kernel
from emcore.kernels.elementary import log
from emcore.kernels.simd import STRIP, load_strip, spread_strip, store, total


@kernel
def add_tails(distances: Array, observed: Array, freedom: Array, out: Array) -> None:
    """out -= ½·(ν + d)·ln(1 + q/ν)"""
    for k in range(len(out)):
        for r in range(0, out.shape[1], STRIP):
            tail = log(load_strip(distances, (k, r)) * (1 / freedom[k]) + 1.0)
            store(
                out, (k, r), load_strip(out, (k, r)) - 0.5 * (load_strip(observed, (r,)) + freedom[k]) * tail
            )


@kernel
def tail_statistics(distances: Array, observed: Array, freedom: Array, responsibilities: Array) -> Array:
    """K×3: the mass, and the weighted sums of that term's first and second derivatives in ν.

    In place, `distances` become the robust weights, responsibility·(ν + d) / (ν + q).
    """
    out = np.empty((len(freedom), 3))
    for k in range(len(freedom)):
        nu = freedom[k]
        mass = slope = curvature = spread_strip(0.0)
        for r in range(0, distances.shape[1], STRIP):
            q, weight = load_strip(distances, (k, r)), load_strip(responsibilities, (k, r))
            half, inverse = 0.5 * (load_strip(observed, (r,)) + nu), 1.0 / (q + nu)
            tail, share = log(q * (1 / nu) + 1.0), q * inverse
            mass += weight
            slope += weight * (half * share * (1 / nu) - 0.5 * tail)
            curvature += weight * share * (1 / nu - half * (2.0 - share) * (1 / nu**2))
            store(distances, (k, r), 2.0 * weight * half * inverse)
        out[k, 0], out[k, 1], out[k, 2] = total(mass), total(slope), total(curvature)
    return out
