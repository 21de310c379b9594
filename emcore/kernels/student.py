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
def tail_sums(distances: Array, observed: Array, freedom: Array, responsibilities: Array) -> Array:
    """3×K: the weighted sum of that term, and its first and second derivatives in ν."""
    out = np.empty((3, len(freedom)))
    for k in range(len(freedom)):
        nu = freedom[k]
        value = slope = curvature = spread_strip(0.0)
        for r in range(0, distances.shape[1], STRIP):
            q, weight = load_strip(distances, (k, r)), load_strip(responsibilities, (k, r))
            half = 0.5 * (load_strip(observed, (r,)) + nu)
            tail, share = log(q * (1 / nu) + 1.0), q / (q + nu)
            value -= weight * half * tail
            slope += weight * (half * share * (1 / nu) - 0.5 * tail)
            curvature += weight * share * (1 / nu - half * (2.0 - share) * (1 / nu**2))
        out[0, k], out[1, k], out[2, k] = total(value), total(slope), total(curvature)
    return out


@kernel
def robust_weights(distances: Array, observed: Array, freedom: Array, responsibilities: Array) -> Array:
    """responsibility·(ν + d) / (ν + q)"""
    out: Array = np.empty(distances.shape)
    for k in range(len(out)):
        for r in range(0, out.shape[1], STRIP):
            factor = (load_strip(observed, (r,)) + freedom[k]) / (load_strip(distances, (k, r)) + freedom[k])
            store(out, (k, r), factor * load_strip(responsibilities, (k, r)))
    return out
