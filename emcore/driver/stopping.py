"""When a run is near enough to the top. A small last step alone does not show that."""

from collections.abc import Sequence
from math import log

_WINDOW = 6


def rounding_noise(log_likelihood: float) -> float:
    return 1e-14 * abs(log_likelihood) + 1e-13


def _gains(trace: Sequence[float], count: int) -> list[float]:
    return [trace[i] - trace[i - 1] for i in range(-count, 0)]


def is_still(trace: Sequence[float], tolerance: float) -> bool:
    """Whether a plain step gained nothing that could ever add up."""
    return trace[-1] - trace[-2] <= max(rounding_noise(trace[-1]), 1e-6 * min(tolerance, 1e-3))


def plain_steps_settled(trace: Sequence[float], tolerance: float) -> bool:
    """Whether the last three plain steps show a geometric series whose rest is below the tolerance.

    Gains also shrink on the way to a saddle, with a ratio that keeps rising. So the ratio must have
    settled, and the last gain must be so small that no slow climb can hide beneath it.
    """
    if trace[-1] - trace[-2] > tolerance / 100:
        return False
    earlier, before, last = _gains(trace, 3)
    if not earlier > before > last:
        return False
    ratio, rise = last / before, last / before - before / earlier
    return rise < (1 - ratio) / 2 and last * ratio / (1 - ratio) < tolerance / 4


def accelerated_steps_settled(trace: Sequence[float], tolerance: float) -> bool:
    """Extrapolated gains form no series. Several cycles that together gain next to nothing take its place."""
    return len(trace) > _WINDOW and trace[-1] - trace[-1 - _WINDOW] < tolerance / 20


def is_slow(trace: Sequence[float], tolerance: float) -> bool:
    """Whether plain EM has so far to go that extrapolation, which can waste E-steps, will pay."""
    if len(trace) < 6:
        return False
    earlier, before, last = _gains(trace, 3)
    if min(earlier, before, last) <= 0 or min(before / earlier, last / before) < 0.5:
        return False
    if last >= before:
        return len(trace) > 12
    return log(max(tolerance, 1e-9) / 100 / last) / log(last / before) > 20
