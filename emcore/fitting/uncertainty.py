"""Standard errors from the observed information of the whole likelihood.

By Fisher's identity the score is the gradient of EM's expected log-likelihood, so one E-step gives it
exactly. The information is its derivative, taken by central differences.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.model.model import Model
from emcore.notes import Note, note

Score = Callable[[Array], Array]

_STEP = 1e-3  # in units of a coordinate's conditional standard error
_DOUBTFUL = 1e-3  # eigenvalues of the scaled information below this are measured again
_FLAT = 1e-9
_SANDWICH_CELLS = 2**22  # rows × parameters held at once


def _leaves(tree: Any) -> list[float]:
    if isinstance(tree, dict):
        tree = list(tree.values())
    if not isinstance(tree, list):
        return [tree]
    return (
        tree if tree and isinstance(tree[0], float) else [leaf for branch in tree for leaf in _leaves(branch)]
    )


def _shaped(tree: Any, leaves: Iterator[float | None]) -> Any:
    if isinstance(tree, dict):
        return {key: _shaped(branch, leaves) for key, branch in tree.items()}
    return [_shaped(branch, leaves) for branch in tree] if isinstance(tree, list) else next(leaves)


def _bend(score: Score, point: Array, step: Array) -> Array:
    """information @ step"""
    return (score(point - step) - score(point + step)) / 2


def _precise_bend(score: Score, point: Array, line: Array) -> Array:
    """information @ line, from two step lengths whose leading errors cancel."""
    return (8 * _bend(score, point, 2 * _STEP * line) - _bend(score, point, 4 * _STEP * line)) / (12 * _STEP)


def _information(score: Score, point: Array, free: Array) -> Array:
    """Each coordinate's step is set by its own curvature, which may differ by many powers of ten."""
    information, length = np.empty((len(free), len(free))), 1e-5
    for position, index in enumerate(free):
        for _ in range(6):
            step = np.zeros(len(point))
            step[index] = length
            information[position] = _bend(score, point, step)[free] / length
            curvature = abs(information[position, position])
            wanted = (
                min(_STEP / np.sqrt(curvature), 1e-3 * max(1, abs(point[index])))
                if curvature >= 0
                else length / 100
            )
            if 0.03 < wanted / length < 30:
                break
            length = float(np.clip(wanted, 1e-14, 1e3))
    return np.nan_to_num(information + information.T, posinf=0, neginf=0) / 2


def _eigh(matrix: Array) -> tuple[Array, Array]:
    """A curvature that overflowed counts as none, which leaves its parameters without a standard error."""
    return np.linalg.eigh(np.where(np.abs(matrix) < 1e100, matrix, 0.0))


def _axes(score: Score, point: Array, free: Array) -> tuple[Array, Array]:
    """Directions (as lines) scaled to one standard error each, and the directions that have none."""
    information = _information(score, point, free)
    diagonal = np.abs(np.diag(information))
    scales = 1 / np.sqrt(np.maximum(diagonal, 1e-6))
    values, vectors = _eigh(
        information * np.outer(scales, scales) * np.outer(diagonal > 1e-6, diagonal > 1e-6)
    )
    directions = np.zeros((len(free), len(point)))
    directions[:, free] = vectors.T * scales
    doubtful = values < _DOUBTFUL
    sure = directions[~doubtful] / np.sqrt(values[~doubtful])[:, None]
    if not doubtful.any():
        return sure, directions[:0]
    # Along a ridge the curvature is 0 only at the very top, so go there by Newton's method and look again.
    for _ in range(3):
        newton = sure @ score(point)
        if np.abs(newton).max(initial=0) < 1:
            point = point + newton @ sure
    suspects = directions[doubtful]
    bends = np.nan_to_num([_precise_bend(score, point, line) for line in suspects])
    coupling = bends @ sure.T
    values, vectors = _eigh((bends @ suspects.T + suspects @ bends.T) / 2 - coupling @ coupling.T)
    suspects, flat = vectors.T @ (suspects - coupling @ sure), values < _FLAT
    return np.concatenate([sure, suspects[~flat] / np.sqrt(values[~flat])[:, None]]), suspects[flat]


def _sandwich_axes(model: Model, point: Array, axes: Array, beat: Callable[[], None]) -> Array:
    """The axes of H⁻¹·(Σ wᵢ²·sᵢ·sᵢᵀ)·H⁻¹, where sᵢ is row i's score and `axes` are those of H⁻¹."""
    middle, size = np.zeros((len(axes), len(axes))), max(4096, _SANDWICH_CELLS // max(len(axes), 1))
    for first in range(0, model.rows.count, size):
        block = model.on(model.rows.subset(np.arange(first, min(first + size, model.rows.count))))
        scores = np.empty((len(axes), block.rows.width))
        for own, axis in zip(scores, axes, strict=True):
            beat()
            length = _STEP / max(1.0, 10 * np.abs(axis).max())
            low, high = (
                block.row_terms(model.space.unpack(point + sign * length * axis)) for sign in (-1, 1)
            )
            own[:] = block.rows.weights * (high - low) / (2 * length)
        middle += scores @ scores.T
    values, vectors = _eigh(middle)
    return (vectors * np.sqrt(np.maximum(values, 0))).T @ axes


def standard_errors(
    model: Model, parameters: Parameters, beat: Callable[[], None], sandwich: bool
) -> tuple[Any, list[Note]]:
    """Shaped like the described parameters, with None where no standard error exists."""
    space, point = model.space, model.space.pack(parameters)

    def score(vector: Array) -> Array:
        beat()
        own = space.unpack(vector)
        return np.nan_to_num(space.score(vector, model.gradients(model.expect(own)[0], own)))

    gradients = model.gradients(model.expect(parameters)[0], parameters)
    edges = {name: part.boundary(parameters[name], gradients[name]) for name, part in space.parts.items()}
    axes, ridges = _axes(score, point, np.flatnonzero(~np.concatenate([held for held, _ in edges.values()])))
    if sandwich:
        axes = _sandwich_axes(model, point, axes, beat)

    whole = model.regime.completed(parameters)
    described = model.describe(whole)
    origin = np.array(_leaves(described))

    def squared_changes(directions: Array) -> Array:
        """`describe` is affine, so it takes the whole change at once, which an offset cannot swamp."""
        sums = np.zeros(len(origin))
        for line in directions:
            beat()
            length = _STEP / max(1.0, 10 * np.abs(line).max())
            low, high = (
                model.regime.completed(space.unpack(point + sign * length * line)) for sign in (-1, 1)
            )
            moved = {name: value + (high[name] - low[name]) / (2 * length) for name, value in whole.items()}
            sums += (np.array(_leaves(model.describe(moved))) - origin) ** 2
        return sums

    errors = np.sqrt(squared_changes(axes))
    marked = whole | {name: np.where(mask, np.nan, parameters[name]) for name, (_, mask) in edges.items()}
    bounded = np.isnan(_leaves(model.describe(marked)))
    unidentified = ~bounded & ~(np.sqrt(squared_changes(ridges)) <= 1e-3 * errors)
    notes = [
        note(
            "no_standard_error", f"{mask.sum()} of the estimates {reason}, so their standard errors are null."
        )
        for mask, reason in (
            (bounded, "lie on a boundary"),
            (unidentified, "are not pinned down by the data"),
        )
        if mask.any()
    ]
    absent = bounded | unidentified | ~np.isfinite(errors)
    return _shaped(
        described, (None if gone else error for gone, error in zip(absent, errors.tolist(), strict=True))
    ), notes
