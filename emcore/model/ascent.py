"""An M-step for any family with any entries fixed: L-BFGS on Q(θ) = Σ responsibility · log-density.

It needs only what standard errors need too, but each value of Q costs a pass over the rows. A family that
`holds` its fixed blocks itself is spared this.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.data.rows import Chunk
from emcore.families.base.emission import Emission, Revisit, Step
from emcore.kernels.simd import aligned
from emcore.parameters.blocks import Blocks

_PROBE = 1e-5
_HALVINGS = 12
_NOISE = 1e-14
"""Of Q, by rounding."""


class Point(NamedTuple):
    parameters: Parameters
    vector: Array
    value: float
    score: Array


def _value_and_statistics(parameters: Parameters, emission: Emission) -> Step:
    prepared = emission.prepare(parameters)

    def step(chunk: Chunk, responsibilities: Array) -> Statistics:
        densities = aligned(*responsibilities.shape)
        emission.log_density(prepared, chunk, densities)
        return np.vdot(densities, responsibilities), emission.collect(prepared, chunk, responsibilities)

    return step


@dataclass(frozen=True)
class Ascent:
    emission: Emission
    blocks: Blocks  # those that move
    revisit: Revisit

    def at(self, parameters: Parameters) -> Point:
        value, statistics = self.revisit(partial(_value_and_statistics, parameters))
        vector = self.blocks.pack(parameters)
        score = self.blocks.score(vector, self.emission.gradients(statistics, parameters))
        usable = np.isfinite(value) and np.isfinite(score).all()
        return Point(parameters, vector, float(value) if usable else -np.inf, score)

    def _moved(self, point: Point, step: Array) -> Point:
        return self.at(point.parameters | self.blocks.unpack(point.vector + step))

    def _is_free(self, point: Point) -> Array:
        """Which coordinates can go up their slope. The others rest on a bound."""
        nudge = _PROBE * np.sign(point.score) * np.maximum(np.abs(point.vector), 0.01)
        moved = self.blocks.pack(self.blocks.unpack(point.vector + nudge)) - point.vector
        return np.abs(moved) >= 0.1 * np.abs(nudge)

    def _curvatures(self, point: Point) -> Array:
        """Minus the Hessian's diagonal, by one difference of the score for each block: exact if its entries
        are independent. It is raised so that no coordinate's step exceeds 1, or its own size."""
        curvatures = np.abs(point.score) / np.maximum(np.abs(point.vector), 1.0) + 1e-100
        nudges = _PROBE * np.where(point.score < 0, -1, 1) * np.maximum(np.abs(point.vector), 0.01)
        for _, span in self.blocks.spans:
            if span.start < span.stop:
                step = np.zeros(len(nudges))
                step[span] = nudges[span]
                change = (self._moved(point, step).score - point.score)[span]
                curvatures[span] = np.fmax(curvatures[span], np.abs(change / step[span]))
        return curvatures

    def climb(self, point: Point, most: int, enough: float) -> Point:
        """Up to `most` steps, until one promises less than `enough` times what they have gained."""
        if not (len(point.vector) and np.isfinite(point.value)):
            return point
        first, curvatures, pairs = point.value, self._curvatures(point), list[tuple[Array, Array]]()
        for _ in range(most):
            free = self._is_free(point)
            step = free * _direction(free * point.score, curvatures, pairs)
            step /= max(1.0, (np.abs(step) / np.maximum(np.abs(point.vector), 1.0)).max() / 2)
            if not step @ point.score > enough * (point.value - first) + _NOISE * abs(first):
                break
            trials = (self._moved(point, step * 0.3**halving) for halving in range(_HALVINGS))
            if (better := next((own for own in trials if own.value > point.value), None)) is None:
                break
            moved, turned = better.vector - point.vector, free * (point.score - better.score)
            pairs += [(moved, turned)] * bool(moved @ turned > 0)
            point = better
        return point


def _direction(score: Array, curvatures: Array, pairs: list[tuple[Array, Array]]) -> Array:
    """The two-loop recursion, from pairs of a step and the fall of the score along it."""
    shares = []
    for moved, turned in reversed(pairs):
        shares.append(moved @ score / (moved @ turned))
        score = score - shares[-1] * turned
    step = score / curvatures
    for (moved, turned), share in zip(pairs, reversed(shares), strict=True):
        step = step + (share - turned @ step / (moved @ turned)) * moved
    return step
