"""The basis that a result reports, where the fixed entries leave it open.

Each state is an output without its noise, or what such an output is expected to be some rows later if the
inputs stay at 0. So some rows of the loadings and of the dynamics are rows of I: the *echelon form*.
"""

import numpy as np

from emcore.arrays import Array
from emcore.statespace.system import System, square_root

Pivot = tuple[int, int]
"""How many rows ahead, and which output."""

_WEAK = 0.25
"""An earlier pivot is passed over if it adds less than this share of what the best one would."""


def choose_pivots(system: System, state_covariance: Array, output_spreads: Array) -> list[Pivot]:
    """The first outputs, unless one says little about the state that those before it do not."""
    root, chosen = square_root(state_covariance), list[Pivot]()
    lines = {(0, i): line for i, line in enumerate(system.loadings / output_spreads[:, None])}
    for _ in range(system.states):
        sizes = {pivot: float(np.linalg.norm(line @ root)) for pivot, line in sorted(lines.items())}
        least = _WEAK * max(sizes.values())
        lead, output = pivot = next((pivot for pivot, size in sizes.items() if size >= least), min(sizes))
        chosen.append(pivot)
        line = lines.pop(pivot)
        lines[lead + 1, output] = line @ system.dynamics
        axis = line @ root / (sizes[pivot] + 1e-300)
        root = root - np.outer(root @ axis, axis)
    return sorted(chosen)


def in_echelon_form(system: System, pivots: list[Pivot], shifted: bool) -> System:
    """Unless it is `shifted`, the state keeps its origin, and so the offsets and a drift of 0."""
    basis, shift = np.empty((system.states, system.states)), np.zeros(system.states)
    for j, (lead, output) in enumerate(pivots):
        if lead:
            k = pivots.index((lead - 1, output))
            basis[j], shift[j] = basis[k] @ system.dynamics, shift[k] + basis[k] @ system.drift
        else:
            basis[j], shift[j] = system.loadings[output], system.offsets[output]
    system = system.in_basis(basis, shift * shifted)
    for unit, (lead, output) in zip(np.eye(system.states), pivots, strict=True):  # exactly, without rounding
        if lead:
            k = pivots.index((lead - 1, output))
            system.dynamics[k], system.drift[k] = unit, 0.0
        else:
            system.loadings[output] = unit
            system.offsets[output] *= not shifted
    return system
