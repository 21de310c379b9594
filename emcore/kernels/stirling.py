"""ln Γ and its derivatives, less the large terms that would cancel, and what rests on them.

Stirling's remainder is δ(x) = ln Γ(x) - ((x - ½)·ln x - x + ½·ln 2π).
"""

import math

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel

_MOST_NEWTON_STEPS = 60
_SERIES_FROM = 12.0
_SERIES = (-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)  # of x⁻¹¹, x⁻⁹, ... x⁻¹


@inline
def remainder(x: float) -> tuple[float, float, float]:
    """δ(x), δ'(x) and δ''(x). A small x is first raised by Γ(x + 1) = x·Γ(x)."""
    z, product, inverses, squares = x, 1.0, 0.0, 0.0
    while z < _SERIES_FROM and z > 0:
        product, inverses, squares, z = product * z, inverses + 1 / z, squares + 1 / (z * z), z + 1
    u, power, value, slope, curvature = 1 / z, 11.0, 0.0, 0.0, 0.0
    for coefficient in _SERIES:
        value = value * u * u + coefficient
        slope = slope * u * u - power * coefficient
        curvature = curvature * u * u + power * (power + 1) * coefficient
        power -= 2
    value, slope, curvature = value * u, slope * u * u, curvature * u * u * u
    if z == x:
        return value, slope, curvature
    ratio, v = math.log(z / x), 1 / x
    return (
        value + (x - 0.5) * ratio + (z - x) * (math.log(z) - 1) - math.log(product),
        slope + ratio - inverses + 0.5 * (v - u),
        curvature + squares + (u - v) + 0.5 * (u * u - v * v),
    )


@inline
def _slopes(a: float) -> tuple[float, float]:
    """ln a - ψ(a), and ψ'(a) - 1/a"""
    _, slope, curvature = remainder(a)
    return 0.5 / a - slope, 0.5 / (a * a) + curvature


@kernel
def log_gamma_terms(shapes: Array) -> Array:
    """3 × the shape of a matrix: N(a) = a·ln a - a - ln Γ(a), N'(a) = ln a - ψ(a), and -N''(a)."""
    out = np.empty((3, shapes.shape[0], shapes.shape[1]))
    for k in range(shapes.shape[0]):
        for j in range(shapes.shape[1]):
            a = shapes[k, j]
            out[0, k, j] = 0.5 * math.log(a / (2 * math.pi)) - remainder(a)[0]
            out[1, k, j], out[2, k, j] = _slopes(a)
    return out


@kernel
def beta_estimates(first: Array, second: Array, least: float, most: Array) -> tuple[Array, Array]:
    """The mean μ and precision φ of a beta whose mean ln y is `first`, and whose mean ln(1 - y) is `second`.

    Newton's method starts from the solution for large shapes. It steps in 1/φ, and then in the logit of μ.
    """
    means, precisions = np.empty(first.shape), np.empty(first.shape)
    for k in range(first.shape[0]):
        for j in range(first.shape[1]):
            low, high = math.exp(first[k, j]), math.exp(second[k, j])
            gap = max(-math.expm1(max(first[k, j], second[k, j])) - min(low, high), 0.25 / most[j])
            mean, rest = (low + gap) / (low + high + 2 * gap), (high + gap) / (low + high + 2 * gap)
            phi = min(1 + (low + high) / (2 * gap), most[j])
            for _ in range(_MOST_NEWTON_STEPS):
                (a_slope, a_bend), (b_slope, b_bend) = _slopes(mean * phi), _slopes(rest * phi)
                slope, bend = _slopes(phi)
                of_a = first[k, j] - (math.log(mean) if mean < 0.5 else math.log1p(-rest)) + a_slope
                of_b = second[k, j] - (math.log(rest) if rest < 0.5 else math.log1p(-mean)) + b_slope
                own, coupling = 1 / (mean * rest) + phi * (a_bend + b_bend), mean * a_bend - rest * b_bend
                score = mean * of_a + rest * of_b - slope - phi * coupling * (of_a - of_b) / own
                information = mean**2 * a_bend + rest**2 * b_bend - bend - phi * coupling**2 / own
                stepped = min(max(phi / min(max(1 - score / (information * phi), 0.25), 4.0), least), most[j])
                logit = min(max((of_a - of_b - coupling * (stepped - phi)) / (own * mean * rest), -1.0), 1.0)
                moved, odds = abs(logit) + abs(stepped / phi - 1), mean * math.exp(logit)
                mean, rest, phi = odds / (odds + rest), rest / (odds + rest), stepped
                if not moved > 1e-6:
                    break
            means[k, j], precisions[k, j] = mean, phi
    return means, precisions


@inline
def _log_ratio(ratio: float, less_one: float) -> float:
    """Of a ratio whose distance from 1 is known more exactly than the ratio itself."""
    return math.log1p(less_one) if ratio > 0.5 else math.log(ratio)


@kernel
def negative_binomial_table(counts: Array, edges: Array, means: Array, thetas: Array, out: Array) -> None:
    """out[i, k] = ln p(counts[i]) in component k. Column j has the counts from edges[j] to edges[j + 1]."""
    for j in range(len(edges) - 1):
        for i in range(edges[j], edges[j + 1]):
            y = counts[i]
            out[i, 0] = -0.5 * math.log(2 * math.pi * y) - remainder(y)[0] if y > 0 else 0.0
        for k in range(len(means) - 1, -1, -1):  # the first last, since it holds the part common to all
            mean, theta = means[k, j], thetas[k, j]
            own = remainder(theta)[0]
            for i in range(edges[j], edges[j + 1]):
                y = counts[i]
                ratio, d = (y + theta) / (mean + theta), (y - mean) / (mean + theta)
                value = theta * _log_ratio(ratio, d)
                if y > 0:
                    value += y * _log_ratio(ratio * mean / y, -theta * d / y) - 0.5 * math.log1p(y / theta)
                    value += remainder(y + theta)[0] - own
                out[i, k] = out[i, 0] + value


@kernel
def negative_binomial_sums(counts: Array, edges: Array, means: Array, thetas: Array, weights: Array) -> Array:
    """4 × components × columns: the weighted sums of 1, y, θ·∂/∂θ ln p and θ²·∂²/∂θ² ln p."""
    out = np.zeros((4, means.shape[0], means.shape[1]))
    for k in range(len(means)):
        for j in range(len(edges) - 1):
            mean, theta = means[k, j], thetas[k, j]
            _, own_slope, own_curvature = remainder(theta)
            for i in range(edges[j], edges[j + 1]):
                y, weight = counts[i], weights[k, i]
                z, d = y + theta, (y - mean) / (mean + theta)
                _, slope, curvature = remainder(z)
                gap = _log_ratio(z / (mean + theta), d) - d
                if abs(d) < 1e-4:
                    gap = d * d * (d * (1 / 3 - d / 4) - 0.5)
                out[0, k, j] += weight
                out[1, k, j] += weight * y
                out[2, k, j] += weight * (theta * (gap + slope - own_slope) + 0.5 * y / z)
                out[3, k, j] += weight * (
                    theta * theta * (d * d / z + curvature - own_curvature) - 0.5 * y * (z + theta) / (z * z)
                )
    return out
