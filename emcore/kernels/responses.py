"""The distributions of a generalised linear model's target, given linear predictors η (components × slots).

Each kernel turns η into the log-density, in place. Unless `out` is empty, it also writes each row's
derivatives there, as `kernels/glm.py` lays them out: in η and, if it has one, in ln(1/θ) or ln(1/shape).
The two have no expected information in common, so that entry is left at 0.

Densities are written as their peak less a deviance, so that large counts and shapes keep their digits.
"""

import math
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel
from emcore.kernels.elementary import exp, log, maximum
from emcore.kernels.simd import (
    BLOCK,
    TILE,
    Vector,
    aligned,
    any_less,
    if_less,
    load_tile,
    spread_tile,
    store,
)
from emcore.kernels.stirling import remainder

_MOST_LOG = 200.0
"""Means stop at e to this power, so that their products stay finite."""
_TABLED = 32
_HUGE_COUNT = 1000.0


@inline
def _capped(logs: Vector) -> Vector:
    return if_less(_MOST_LOG, logs, _MOST_LOG, logs)


@inline
def _gap(d: Vector, power: Vector) -> Vector:
    """eᵈ - 1 - d, given eᵈ."""
    series = d * d * (1 / 2 + d * (1 / 6 + d * (1 / 24 + d * (1 / 120 + d * (1 / 720)))))
    return if_less(d * d, 1e-4, series, power - 1.0 - d)


@inline
def _log_ratio(ratio: Vector, less_one: Vector) -> Vector:
    """Of a ratio whose distance from 1 is known more exactly than the ratio itself."""
    return log(ratio) + if_less(less_one * less_one, 0.01, less_one - (ratio - 1.0), 0.0)


@kernel
def binomial(data: Array, start: int, predictors: Array, out: Array) -> None:
    """ln C(n, y) + y·η - n·ln(1 + exp η). `data` holds the successes y, the trials n, and ln C(n, y)."""
    for k in range(len(predictors)):
        for r in range(0, predictors.shape[1], TILE):
            eta = load_tile(predictors, (k, r))
            y, n = load_tile(data, (0, start + r)), load_tile(data, (1, start + r))
            size = maximum(eta, 0.0 - eta)
            odds = exp(0.0 - size, -_MOST_LOG)
            unlikely = if_less(eta, 0.0, y, n - y)  # the trials that went against the odds
            store(predictors, (k, r), load_tile(data, (2, start + r)) - unlikely * size - n * log(1.0 + odds))
            if len(out):
                small = odds / (1.0 + odds)  # the lesser of p and 1 - p
                store(out, (0, 0, k, r), if_less(eta, 0.0, y - n * small, y - n + n * small))
                store(out, (0, 1, k, r), n * small * (1.0 - small))


# For the others `data` holds y, and ln y or 0. For counts it also holds the Poisson's ln p(y | μ = y).


@kernel
def poisson(data: Array, start: int, predictors: Array, out: Array) -> None:
    for k in range(len(predictors)):
        for r in range(0, predictors.shape[1], TILE):
            y = load_tile(data, (0, start + r))
            d = _capped(load_tile(predictors, (k, r)) - load_tile(data, (1, start + r)))
            power = exp(d, -_MOST_LOG)
            deviance = if_less(0.0, y, y * _gap(d, power), power)
            store(predictors, (k, r), load_tile(data, (2, start + r)) - deviance)
            if len(out):
                store(out, (0, 0, k, r), 0.0 - deviance - y * d)  # y - μ
                store(out, (0, 1, k, r), if_less(0.0, y, y * power, power))


@kernel
def gamma(data: Array, start: int, predictors: Array, shapes: Array, out: Array) -> None:
    for k in range(len(predictors)):
        a = shapes[k]
        value, slope, curvature = remainder(a)
        peak = 0.5 * math.log(a / (2 * math.pi)) - value
        for r in range(0, predictors.shape[1], TILE):
            logs = load_tile(data, (1, start + r))
            d = _capped(logs - load_tile(predictors, (k, r)))
            power = exp(d, -_MOST_LOG)
            deviance = a * _gap(d, power)
            store(predictors, (k, r), peak - logs - deviance)
            if len(out):
                store(out, (0, 0, k, r), deviance + a * d)
                store(out, (0, 1, k, r), a * power)
                store(out, (1, 0, k, r), deviance + (a * slope - 0.5))
                store(out, (1, 1, k, r), spread_tile(0.0))
                store(out, (1, 2, k, r), deviance + (a * slope + a * a * curvature))


@inline
def _peak_terms(y: Any, theta: float, u: Any, slope: Any, curvature: Any) -> tuple[Any, Any]:
    """θ·∂/∂θ and θ²·∂²/∂θ² of the negative binomial's peak, for numbers or vectors.

    Beyond the Poisson's it has δ(y + θ) - δ(θ) - ½·ln(1 + y/θ), where δ is Stirling's remainder. `slope` and
    `curvature` are those of that difference of remainders, and u is 1 / (y + θ).
    """
    return theta * slope + 0.5 * y * u, theta * theta * curvature - 0.5 * y * (y + 2 * theta) * u * u


@kernel
def negative_binomial(data: Array, start: int, predictors: Array, thetas: Array, out: Array) -> None:
    """The peak comes from a table for small counts, and from Stirling's series for large ones."""
    size, table, small = predictors.shape[1], np.empty((3, _TABLED + 1)), aligned(3, BLOCK)
    for k in range(len(predictors)):
        theta = thetas[k]
        own = remainder(theta)
        for count in range(_TABLED + 1):
            at = remainder(count + theta)
            table[0, count] = at[0] - own[0] - 0.5 * math.log1p(count / theta)
            table[1, count], table[2, count] = _peak_terms(
                float(count), theta, 1 / (count + theta), at[1] - own[1], at[2] - own[2]
            )
        for r in range(0, size, TILE):
            lane = r % BLOCK
            if lane == 0:
                for i in range(np.uint64(min(BLOCK, size - r))):
                    place = np.uint32(min(data[0, np.uint64(start + r) + i], float(_TABLED)))
                    small[0, i], small[1, i], small[2, i] = table[0, place], table[1, place], table[2, place]
            y, eta = load_tile(data, (0, start + r)), _capped(load_tile(predictors, (k, r)))
            peak, first, second = (
                load_tile(small, (0, lane)),
                load_tile(small, (1, lane)),
                load_tile(small, (2, lane)),
            )
            mean, u = exp(eta, -_MOST_LOG), 1.0 / (y + theta)
            inverse = 1.0 / (mean + theta)
            ratio, d = (y + theta) * inverse, (y - mean) * inverse
            logarithm = _log_ratio(ratio, d)
            pull = logarithm + eta - load_tile(data, (1, start + r))  # ln(ratio·μ/y)
            if any_less(_TABLED, y):
                v = u * u
                value = u * (1 / 12 - v * (1 / 360 - v * (1 / 1260 - v * (1 / 1680)))) - own[0]
                slope = v * (v * (1 / 120 - v * (1 / 252 - v * (1 / 240))) - 1 / 12) - own[1]
                curvature = u * v * (1 / 6 - v * (1 / 30 - v * (1 / 42 - v * (1 / 30)))) - own[2]
                large = _peak_terms(y, theta, u, slope, curvature)
                peak = if_less(_TABLED, y, value + 0.5 * log(theta * u), peak)
                first, second = if_less(_TABLED, y, large[0], first), if_less(_TABLED, y, large[1], second)
            if any_less(_HUGE_COUNT, y):  # it would magnify the rounding of a sum of logarithms
                less_one = (0.0 - theta) * d / y
                pull = if_less(less_one * less_one, 0.01, _log_ratio(1.0 + less_one, less_one), pull)
            store(predictors, (k, r), load_tile(data, (2, start + r)) + peak + y * pull + theta * logarithm)
            if len(out):
                gap = if_less(d * d, 1e-8, d * d * (d * (1 / 3 - d * 0.25) - 0.5), logarithm - d)
                score = 0.0 - first - theta * gap
                store(out, (0, 0, k, r), theta * d)
                store(out, (0, 1, k, r), theta * ratio * mean * inverse)
                store(out, (1, 0, k, r), score)
                store(out, (1, 1, k, r), spread_tile(0.0))
                store(out, (1, 2, k, r), score - second - theta * theta * d * d * u)
