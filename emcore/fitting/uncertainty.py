"""Standard errors from the observed information of the whole likelihood.

By Fisher's identity the score is the gradient of EM's expected log-likelihood, so one E-step gives it
exactly. The information is its derivative, taken by central differences.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.model.model import Model
from emcore.notes import Note, note
from emcore.parameters.blocks import Blocks

Score = Callable[[Array], Array]

_STEP = 1e-3  # in units of a coordinate's conditional standard error
_DOUBTFUL = 1e-3  # eigenvalues of the scaled information below this are measured again
_FLAT = 1e-9
_SANDWICH_CELLS = 2**22  # rows × parameters held at once


def _information_times(score: Score, point: Array, step: Array) -> Array:
    """The Hessian-vector product information @ step, by a central difference of the score."""
    return (score(point - step) - score(point + step)) / 2


def _precise_product(score: Score, point: Array, direction: Array) -> Array:
    """information @ direction, from two step lengths whose leading errors cancel."""
    return (
        8 * _information_times(score, point, 2 * _STEP * direction)
        - _information_times(score, point, 4 * _STEP * direction)
    ) / (12 * _STEP)


def _information(score: Score, point: Array, free: Array) -> Array:
    """Minus the Hessian in the `free` coordinates. Each one's step is set by its own curvature, since those
    differ by many powers of ten."""
    information, length = np.empty((len(free), len(free))), 1e-5
    for position, index in enumerate(free):
        for _ in range(6):
            step = np.zeros(len(point))
            step[index] = length
            information[position] = _information_times(score, point, step)[free] / length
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


def error_axes(score: Score, point: Array, free: Array) -> tuple[Array, Array]:
    """Directions scaled to one standard error each, and the directions that have none."""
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
    products = np.nan_to_num([_precise_product(score, point, direction) for direction in suspects])
    coupling = products @ sure.T
    values, vectors = _eigh((products @ suspects.T + suspects @ products.T) / 2 - coupling @ coupling.T)
    suspects, flat = vectors.T @ (suspects - coupling @ sure), values < _FLAT
    return np.concatenate([sure, suspects[~flat] / np.sqrt(values[~flat])[:, None]]), suspects[flat]


def _probe_length(direction: Array) -> float:
    """For a central difference: a small part of the direction, which moves no coordinate by over 1e-4."""
    return _STEP / max(1.0, 10 * np.abs(direction).max())


def _sandwich_axes(model: Model, point: Array, axes: Array, beat: Callable[[], None]) -> Array:
    """The axes of H⁻¹·(Σ wᵢ²·sᵢ·sᵢᵀ)·H⁻¹, where sᵢ is row i's score and `axes` are those of H⁻¹."""
    unpack, lengths = model.blocks.unpack, map(_probe_length, axes)
    probes = [
        (unpack(point - length * axis), unpack(point + length * axis), length)
        for axis, length in zip(axes, lengths, strict=True)
    ]
    beat_here = None if model.rows.whole else beat  # a cluster's workers cannot reach the caller
    values, vectors = _eigh(model.total(lambda own: _score_products(own, probes, beat_here)))
    return (vectors * np.sqrt(np.maximum(values, 0))).T @ axes


def _score_products(
    model: Model, probes: list[tuple[Parameters, Parameters, float]], beat: Callable[[], None] | None
) -> Array:
    """Σ wᵢ²·sᵢ·sᵢᵀ. Each probe gives one entry of the scores: a central difference between two sets of
    parameters, each `length` from the maximum."""
    middle, size = np.zeros((len(probes), len(probes))), max(4096, _SANDWICH_CELLS // max(len(probes), 1))
    for piece in model.rows.pieces(size):
        block = model.on(piece)
        scores = np.empty((len(probes), block.rows.width))
        for own, (low, high, length) in zip(scores, probes, strict=True):
            if beat:
                beat()
            own[:] = piece.regime_weights * (block.row_terms(high) - block.row_terms(low)) / (2 * length)
        if piece.grouped:  # each row has an equal part of its series' score
            scores /= np.sqrt(np.maximum(piece.fractions, 1e-300))
        middle += scores @ scores.T
    return middle


def _spreads(
    blocks: Blocks, parameters: Parameters, directions: Array, beat: Callable[[], None]
) -> list[Array]:
    """The delta method: for each reported block, the root of its summed squared changes along the directions.

    A change of units is affine, so it takes each whole change at once, which an offset cannot swamp.
    """
    point, values = blocks.pack(parameters), [block.value(parameters) for block in blocks.reported]
    origins = [block.to_data(value) for block, value in zip(blocks.reported, values, strict=True)]
    sums = [np.zeros(origin.shape) for origin in origins]
    for direction in directions:
        beat()
        length = _probe_length(direction)
        low, high = (blocks.unpack(point + sign * length * direction) for sign in (-1, 1))
        for block, value, origin, squares in zip(blocks.reported, values, origins, sums, strict=True):
            change = (block.value(high) - block.value(low)) / (2 * length)
            squares += (block.to_data(value + change) - origin) ** 2
    return [np.sqrt(squares) for squares in sums]


def standard_errors(
    model: Model, parameters: Parameters, beat: Callable[[], None], sandwich: bool
) -> tuple[Any, list[Note]]:
    """The errors, shaped like the result's `parameters` with None where there is none; and warnings. `beat`
    is called often, as a sign of life."""
    blocks, point = model.blocks, model.blocks.pack(parameters)

    def score(vector: Array) -> Array:
        beat()
        own = blocks.unpack(vector)
        return np.nan_to_num(blocks.score(vector, model.gradients(model.expect(own)[0], own)))

    gradients = model.gradients(model.expect(parameters)[0], parameters)
    edges = {
        own.name: own.coordinates.boundary(parameters[own.name], gradients[own.name])
        for own, _ in blocks.spans
    }
    axes, ridges = error_axes(
        score, point, np.flatnonzero(~np.concatenate([held for held, _ in edges.values()]))
    )
    if sandwich:
        axes = _sandwich_axes(model, point, axes, beat)

    reported, counts = [], np.zeros(2, int)
    errors, drifts = (_spreads(blocks, parameters, own, beat) for own in (axes, ridges))
    for block, error, drift in zip(blocks.reported, errors, drifts, strict=True):
        on_edge = edges[block.name][1] if block.name in edges else False
        bounded = np.isnan(block.to_data(np.where(on_edge, np.nan, block.value(parameters))))
        unidentified = ~bounded & ~(drift <= 1e-3 * error)
        counts += [bounded.sum(), unidentified.sum()]
        reported.append(np.where(bounded | unidentified | ~np.isfinite(error), None, error))  # type: ignore[call-overload]
    return blocks.to_json(reported), missing_error_notes(*counts)


def missing_error_notes(on_boundary: int, unidentified: int) -> list[Note]:
    reasons = (on_boundary, "lie on a boundary"), (unidentified, "are not pinned down by the data")
    return [
        note("no_standard_error", f"{count} of the estimates {reason}, so their standard errors are null.")
        for count, reason in reasons
        if count
    ]
