"""The distributions of a generalised linear model's target, given linear predictors η (components × slots).

Each has two kernels. One turns η into the log-density, in place. The other writes each row's derivatives
to `out`, as `kernels/glm.py` lays them out: in η and, where there is one, in u = ln(1/θ) or ln(1/shape).
The two have no expected information in common, so that entry is left at 0.

Densities are written as their peak less a deviance, so that large counts and shapes keep their digits.
"""

import math

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel
from emcore.kernels.elementary import exp, log, maximum
from emcore.kernels.simd import STRIP, Vector, aligned, if_less, load_strip, spread_strip, store
from emcore.kernels.stirling import remainder

_MOST_LOG = 200.0
"""Means stop at e to this power, so that their products stay finite."""
_TABLED = 32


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


# Binomial. `data` holds the successes y, the trials n, and ln C(n, y).


@kernel
def binomial_density(data: Array, start: int, predictors: Array) -> None:
    """ln C(n, y) + y·η - n·ln(1 + exp η), which overflows at neither end."""
    for k in range(len(predictors)):
        for r in range(0, predictors.shape[1], STRIP):
            eta = load_strip(predictors, (k, r))
            y, n = load_strip(data, (0, start + r)), load_strip(data, (1, start + r))
            size = maximum(eta, 0.0 - eta)
            unlikely = if_less(eta, 0.0, y, n - y)  # the trials that went against the odds
            value = load_strip(data, (2, start + r)) - unlikely * size
            store(predictors, (k, r), value - n * log(1.0 + exp(0.0 - size, -700.0)))


@kernel
def binomial_derivatives(data: Array, start: int, predictors: Array, out: Array) -> None:
    for k in range(len(predictors)):
        for r in range(0, predictors.shape[1], STRIP):
            eta = load_strip(predictors, (k, r))
            y, n = load_strip(data, (0, start + r)), load_strip(data, (1, start + r))
            odds = exp(0.0 - maximum(eta, 0.0 - eta), -200.0)
            small = odds / (1.0 + odds)  # the lesser of p and 1 - p
            store(out, (0, 0, k, r), if_less(eta, 0.0, y - n * small, y - n + n * small))
            store(out, (0, 1, k, r), n * small * (1.0 - small))


# For the others `data` holds y, and ln y or 0. For counts it also holds the Poisson's ln p(y | μ = y).


@kernel
def poisson_density(data: Array, start: int, predictors: Array) -> None:
    for k in range(len(predictors)):
        for r in range(0, predictors.shape[1], STRIP):
            y = load_strip(data, (0, start + r))
            d = _capped(load_strip(predictors, (k, r)) - load_strip(data, (1, start + r)))
            power = exp(d, -700.0)
            deviance = if_less(0.0, y, y * _gap(d, power), power)
            store(predictors, (k, r), load_strip(data, (2, start + r)) - deviance)


@kernel
def poisson_derivatives(data: Array, start: int, predictors: Array, out: Array) -> None:
    for k in range(len(predictors)):
        for r in range(0, predictors.shape[1], STRIP):
            mean = exp(_capped(load_strip(predictors, (k, r))), -_MOST_LOG)
            store(out, (0, 0, k, r), load_strip(data, (0, start + r)) - mean)
            store(out, (0, 1, k, r), mean)


@kernel
def gamma_density(data: Array, start: int, predictors: Array, shapes: Array) -> None:
    for k in range(len(predictors)):
        peak = 0.5 * math.log(shapes[k] / (2 * math.pi)) - remainder(shapes[k])[0]
        for r in range(0, predictors.shape[1], STRIP):
            logs = load_strip(data, (1, start + r))
            d = _capped(logs - load_strip(predictors, (k, r)))
            store(predictors, (k, r), peak - logs - shapes[k] * _gap(d, exp(d, -700.0)))


@kernel
def gamma_derivatives(data: Array, start: int, predictors: Array, shapes: Array, out: Array) -> None:
    for k in range(len(predictors)):
        a = shapes[k]
        _, slope, curvature = remainder(a)
        for r in range(0, predictors.shape[1], STRIP):
            d = _capped(load_strip(data, (1, start + r)) - load_strip(predictors, (k, r)))
            power = exp(d, -_MOST_LOG)
            gap = _gap(d, power)
            store(out, (0, 0, k, r), a * (gap + d))
            store(out, (0, 1, k, r), a * power)
            store(out, (1, 0, k, r), a * gap + (a * slope - 0.5))
            store(out, (1, 1, k, r), spread_strip(0.0))
            store(out, (1, 2, k, r), a * gap + (a * slope + a * a * curvature))


@kernel
def _small_remainders(counts: Array, theta: float, first: int, out: Array) -> None:
    """out[i] is derivative `first` + i of Stirling's remainder at y + θ where y is small, and else 0."""
    table = np.zeros((3, _TABLED + 1))
    for y in range(_TABLED):
        table[0, y], table[1, y], table[2, y] = remainder(y + theta)
    for i in range(len(out)):
        for r in range(np.uint64(len(counts))):
            out[i, r] = table[np.uint64(first + i), np.uint64(min(counts[r], _TABLED))]


@inline
def _mean(eta: Vector) -> Vector:
    return exp(maximum(_capped(eta), spread_strip(-_MOST_LOG)), -700.0)


@kernel
def negative_binomial_density(data: Array, start: int, predictors: Array, thetas: Array) -> None:
    size = predictors.shape[1]
    small = aligned(1, size)
    for k in range(len(predictors)):
        theta = thetas[k]
        own = remainder(theta)[0]
        _small_remainders(data[0, start : start + size], theta, np.int64(0), small)
        for r in range(0, size, STRIP):
            y, eta = load_strip(data, (0, start + r)), load_strip(predictors, (k, r))
            mean, u = _mean(eta), 1.0 / (y + theta)
            ratio, d, inverse = (mean + theta) * u, (mean - y) * u, 1.0 / mean
            deviance = y * _log_ratio(y * inverse * ratio, -theta * d * inverse) + theta * _log_ratio(
                ratio, d
            )
            series = u * (1 / 12 - u * u * (1 / 360 - u * u * (1 / 1260 - u * u * (1 / 1680))))
            peak = if_less(y, _TABLED, load_strip(small, (0, r)), series) - own + 0.5 * log(theta * u)
            below = y * if_less(eta, -_MOST_LOG, eta + _MOST_LOG, 0.0)
            store(predictors, (k, r), load_strip(data, (2, start + r)) + peak - deviance + below)


@kernel
def negative_binomial_derivatives(
    data: Array, start: int, predictors: Array, thetas: Array, out: Array
) -> None:
    size = predictors.shape[1]
    small = aligned(2, size)
    for k in range(len(predictors)):
        theta = thetas[k]
        _, own_slope, own_curvature = remainder(theta)
        _small_remainders(data[0, start : start + size], theta, np.int64(1), small)
        for r in range(0, size, STRIP):
            y, mean = load_strip(data, (0, start + r)), _mean(load_strip(predictors, (k, r)))
            u, inverse = 1.0 / (y + theta), 1.0 / (mean + theta)
            v, ratio, d = u * u, (y + theta) * inverse, (y - mean) * inverse
            series = v * (v * (1 / 120 - v * (1 / 252 - v * (1 / 240))) - 1 / 12)
            slope = if_less(y, _TABLED, load_strip(small, (0, r)), series) - own_slope
            series = u * v * (1 / 6 - v * (1 / 30 - v * (1 / 42 - v * (1 / 30))))
            curvature = if_less(y, _TABLED, load_strip(small, (1, r)), series) - own_curvature
            gap = if_less(d * d, 1e-8, d * d * (d * (1 / 3 - d * 0.25) - 0.5), _log_ratio(ratio, d) - d)
            first = theta * (gap + slope) + 0.5 * y * u  # θ·∂/∂θ
            second = theta * theta * (d * d * u + curvature) - 0.5 * y * (y + 2 * theta) * v  # θ²·∂²/∂θ²
            store(out, (0, 0, k, r), theta * d)
            store(out, (0, 1, k, r), theta * ratio * mean * inverse)
            store(out, (1, 0, k, r), 0.0 - first)
            store(out, (1, 1, k, r), spread_strip(0.0))
            store(out, (1, 2, k, r), 0.0 - first - second)
