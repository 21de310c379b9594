"""How near a whole iteration on one core comes to that core's peak rate of fused multiply-adds.

Only the arithmetic that the textbook needs is counted: triangular products, and no exp, log or copying.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit

from benchmarks.problems import Shape
from benchmarks.table import Group, Line, Row
from benchmarks.timing import best_of, our_iteration
from emcore.kernels.simd import LANES, STRIP, load, load_strip, total

ROUNDS = 2_000_000


def three_chains(loader):
    @njit(fastmath={"contract"})
    def run(values, factor):
        a, b, c = loader(values, (0, 0)), loader(values, (1, 0)), loader(values, (2, 0))
        for _ in range(ROUNDS):
            a, b, c = a * factor + factor, b * factor + factor, c * factor + factor
        return total(a + b + c)

    return run


@cache
def peak_rate():
    """Flops a second, with the better of two widths: strips can spill from a narrow processor's registers."""

    def rate(loader, width):
        run, values = three_chains(loader), np.random.default_rng(0).random((3, width))
        return 2 * 3 * width * ROUNDS / best_of(lambda: run(values, 0.5), least=20)[0]

    return max(rate(load, LANES), rate(load_strip, STRIP))


@dataclass(frozen=True)
class Overlapping(Shape):
    """Every row counts for every component, so that no arithmetic can be skipped."""

    distance = 0.5


def flops(shape):
    """For one row and component: its density, and then its share of the moments."""
    size = shape.columns
    if shape.family == "regression":
        return 2 * size + (size + 2) * (size + 4)
    chain = 6 * shape.components if shape.switching == "markov" else 0
    return size * (size + 4) + (size + 1) * (size + 3) + chain


def share_of_peak(shape):
    def measure(scale):
        problem = shape.simulate(scale)
        seconds = our_iteration(problem, 6, threads=1)[0]
        rate = len(problem.values) * shape.components * flops(shape) / seconds
        yield Line(
            f"{rate / 1e9:.1f} Gflop/s", f"peak {peak_rate() / 1e9:.1f} Gflop/s", f"{rate / peak_rate():.0%}"
        )

    return Row(str(shape), measure)


GROUP = Group(
    "Share of one core's peak arithmetic rate, over a whole iteration",
    [
        share_of_peak(Overlapping("gaussian", 1_000_000, 2, 4)),
        share_of_peak(Overlapping("gaussian", 200_000, 10, 8)),
        share_of_peak(Overlapping("gaussian", 50_000, 32, 8)),
        share_of_peak(Overlapping("gaussian", 20_000, 128, 4)),
        share_of_peak(Overlapping("regression", 50_000, 100, 3, solver="em")),
        share_of_peak(Overlapping("gaussian", 50_000, 5, 16, "markov")),
    ],
)
