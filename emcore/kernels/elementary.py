"""exp and log on vectors, to within a few units in the last place. Numba's own do not vectorise.

Both pass NaN on, which work on a float's bits would otherwise turn into some number.
"""

import math

from emcore.kernels.compile import inline
from emcore.kernels.simd import Vector, add_to_exponent, exponent, if_less

_ROUNDER = 1.5 * 2.0**52  # adding it rounds to an integer, and leaves that integer in the last bits
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32  # short, so that its multiples are exact
_LN2_LOW = 1.9082149292705877e-10
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(10, -1, -1))
_EXP_TOP = (1 / math.factorial(12), 1 / math.factorial(11))
_ATANH_SERIES = tuple(2 / n for n in range(17, 0, -2))


@inline
def maximum(a: Vector, b: Vector) -> Vector:
    return if_less(b, a, a, b)


@inline
def exp(x: Vector, least: float) -> Vector:
    """eˣ for x < 709, and 0 where x < `least`, itself at least -708. eˣ = 2ⁿ·eʳ with |r| ≤ ln 2 / 2."""
    rounded = x * (1 / math.log(2.0)) + _ROUNDER
    n = rounded - _ROUNDER
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    series = r * _EXP_TOP[0] + _EXP_TOP[1]
    for coefficient in _EXP_SERIES:
        series = series * r + coefficient
    return if_less(x, least, 0.0, series * add_to_exponent(1.0, rounded))


@inline
def log(x: Vector) -> Vector:
    """ln x of positive, normal floats: n·ln 2 + 2·atanh((m - 1) / (m + 1)), with m = x / 2ⁿ near 1."""
    n = exponent(x * math.sqrt(2.0))
    mantissa = add_to_exponent(x, _ROUNDER - n)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    square = s * s
    series = square * (2 / 21) + 2 / 19
    for coefficient in _ATANH_SERIES:
        series = series * square + coefficient
    return series * s + (n * math.log(2.0) + 0.0 * x)
