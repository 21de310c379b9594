"""The binomial distribution under a logit link. `data` holds successes y, trials n, and ln C(n, y)."""

from emcore.arrays import Array
from emcore.kernels.compile import kernel
from emcore.kernels.elementary import exp, log, maximum
from emcore.kernels.simd import STRIP, aligned, if_less, load_strip, store


@kernel
def log_density(data: Array, start: int, predictors: Array) -> None:
    """In place, from each η to ln C(n, y) + y·η - n·ln(1 + exp η), which overflows at neither end."""
    for k in range(len(predictors)):
        for r in range(0, predictors.shape[1], STRIP):
            eta, y, n = (
                load_strip(predictors, (k, r)),
                load_strip(data, (0, start + r)),
                load_strip(data, (1, start + r)),
            )
            size = maximum(eta, 0.0 - eta)
            unlikely = if_less(eta, 0.0, y, n - y)  # the trials that went against the odds
            value = (
                load_strip(data, (2, start + r)) - unlikely * size - n * log(1.0 + exp(0.0 - size, -700.0))
            )
            store(predictors, (k, r), value)


@kernel
def derivatives(data: Array, start: int, predictors: Array, weights: Array) -> Array:
    """In place, from each η to weight·(y - n·p). Returns weight·n·p·(1 - p)."""
    out = aligned(len(predictors), predictors.shape[1])
    for k in range(len(predictors)):
        for r in range(0, predictors.shape[1], STRIP):
            eta, y, n = (
                load_strip(predictors, (k, r)),
                load_strip(data, (0, start + r)),
                load_strip(data, (1, start + r)),
            )
            weight, odds = load_strip(weights, (k, r)), exp(0.0 - maximum(eta, 0.0 - eta), -200.0)
            small = odds / (1.0 + odds)  # the lesser of p and 1 - p
            store(predictors, (k, r), weight * if_less(eta, 0.0, y - n * small, y - n + n * small))
            store(out, (k, r), weight * n * small * (1.0 - small))
    return out
