"""Extrapolating EM's map x → F(x). Each method only proposes a point; the driver keeps it if it gains.

A method's `memory` is a plain dictionary inside the run's state, so that a checkpoint holds it too.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from emcore.arrays import Array

Memory = dict[str, Any]
Method = Callable[[Memory, Array, Array], Array | None]
_ANDERSON_DEPTH = 10
_BFGS_NUMBERS = 300_000  # that it may remember before it starts afresh
_DAMPING = 0.2


def _two_steps(memory: Memory, current: Array, mapped: Array) -> tuple[Array, Array, Array] | None:
    """x, its step r, and the change v of that step; None on every other call, which takes the first step."""
    origin = memory.pop("origin", None)
    if origin is None:
        memory["origin"] = current
        return None
    return origin, current - origin, mapped - 2 * current + origin


def _within_reach(memory: Memory, length: float) -> float:
    """Bound a step's length. The bound grows while it binds, and `rejected` shrinks it."""
    reach = memory.setdefault("reach", 4.0)
    memory["length"] = min(length, reach)
    if length >= reach:
        memory["reach"] = 4 * reach
    return float(memory["length"])


def squarem(memory: Memory, current: Array, mapped: Array) -> Array | None:
    """x + 2α·r + α²·v, with α = ‖r‖/‖v‖ (Varadhan and Roland 2008). α = 1 is two plain steps."""
    if (steps := _two_steps(memory, current, mapped)) is None:
        return None
    origin, r, v = steps
    length = _within_reach(memory, float(np.sqrt((r @ r) / (v @ v + 1e-300))))
    return origin + 2 * length * r + length**2 * v if length > 1.01 else None


def aitken(memory: Memory, current: Array, mapped: Array) -> Array | None:
    """Aitken's Δ² for vectors: sum the steps as a geometric series, at the rate that the last two show."""
    if (steps := _two_steps(memory, current, mapped)) is None:
        return None
    _, r, v = steps
    length = _within_reach(memory, abs(float(r @ v)) / float(v @ v + 1e-300))
    return current + length * (mapped - current) if length > 1.01 else None


def anderson(memory: Memory, current: Array, mapped: Array) -> Array | None:
    """The combination of recent images F(x) whose steps F(x) - x cancel best."""
    images = memory["images"] = [*memory.get("images", [])[-_ANDERSON_DEPTH:], mapped]
    steps = memory["steps"] = [*memory.get("steps", [])[-_ANDERSON_DEPTH:], mapped - current]
    if len(steps) < 2:
        return None
    mixing = np.linalg.lstsq(np.diff(steps, axis=0).T, steps[-1], rcond=1e-9)[0]
    return mapped - mixing @ np.diff(images, axis=0)


def _correction(terms: Array, vector: Array) -> Array:
    """S·vector, where S = Σ u·vᵀ + v·uᵀ over the pairs (u, v) in `terms`."""
    return (terms @ vector)[:, ::-1].ravel() @ terms.reshape(-1, len(vector))


def quasi_newton(memory: Memory, current: Array, mapped: Array, score: Array) -> Array | None:
    """BFGS that starts from EM, after Jamshidian and Jennrich's QN2.

    EM's step is about A·score, with A the inverse of the complete data's information. Newton's is
    (A + S)·score, and BFGS learns S: the few directions in which EM crawls.
    """
    step, terms = mapped - current, memory.get("terms", np.empty((0, 2, len(current))))
    if "last" in memory:
        before, old_step, old_score, old_direction = memory["last"]
        s, y = current - before, old_score - score
        hy = old_step - step + _correction(terms, y)
        slope, rise = float(s @ old_score), float(old_direction @ old_score)
        if slope > 0 and rise > 0:
            # Powell's damping: where the likelihood is flat or convex, the step grows by a bounded factor.
            lift = max(_DAMPING * slope * slope / rise - float(s @ y), 0.0) / slope
            y, hy = y + lift * old_score, hy + lift * old_direction
            if (curvature := float(s @ y)) > 0:  # as damping ensures, unless the step underflows
                pair = [s / curvature, (1 + float(y @ hy) / curvature) / 2 * s - hy]
                terms = np.concatenate([terms, [pair]])
    direction = step + _correction(terms, score)
    full = len(terms) > min(max(_BFGS_NUMBERS // (2 * len(score)), 10), 500)
    if full or not direction @ score >= 0.1 * (step @ score):
        terms, direction = terms[:0], step
    memory["terms"], memory["last"] = terms, [current, step, score, direction]
    trust = memory.get("trust", 1.0)
    memory["trust"] = min(2 * trust, 1.0)
    trust *= min(1.0, max(1.0, float(np.abs(current).max()) / 2) / (float(np.abs(direction).max()) + 1e-300))
    return mapped + trust * (direction - step) if len(terms) else None


def rejected(memory: Memory) -> None:
    """After a proposal that lost, be more modest."""
    if "trust" in memory:
        memory["trust"] /= 8
    if "length" in memory:
        memory["reach"] = max(2.0, memory["length"] / 4)
    for history in ("images", "steps"):
        if history in memory:
            memory[history] = memory[history][-1:]


METHODS: dict[str, Method] = {"squarem": squarem, "anderson": anderson, "aitken": aitken}
