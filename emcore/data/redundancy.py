"""Lines of a matrix that add nothing to those before them, and would make a fit singular."""

from collections.abc import Sequence

import numpy as np

from emcore.arrays import Array
from emcore.data.matrix import Matrix
from emcore.notes import Note, listing, note

_UNEXPLAINED = 1e-12
"""The share of a line's mean square below which the earlier lines explain it."""


def constants(matrix: Matrix, size: int) -> list[int]:
    return np.flatnonzero(matrix.constant[:size]).tolist()


def copies(matrix: Matrix, size: int, intercept: bool) -> list[int]:
    """Constants and rescaled copies among the first `size` lines, found without any size×size matrix."""
    weights = matrix.rows.weights
    probe = np.random.default_rng(0).standard_normal(len(weights)) * (weights > 0)
    marks = np.abs(matrix.values[:size] @ probe)
    found = set(constants(matrix, size) if intercept else np.flatnonzero(marks == 0).tolist())
    order = np.argsort(marks)
    for group in np.split(order, np.flatnonzero(np.diff(marks[order]) > 1e-9) + 1):
        first, *others = sorted(group.tolist())
        for j in others:
            cosine = (matrix.values[first] * weights) @ matrix.values[j] / matrix.rows.observations
            if 1 - cosine**2 < _UNEXPLAINED:
                found.add(j)
    return sorted(found)


def _gram(matrix: Matrix, lines: Array, slots: Array, intercept: bool) -> Array:
    """Mean products of the lines over the slots, about their means if there is an intercept."""
    gram, sums = np.zeros((len(lines), len(lines))), np.zeros(len(lines))
    for start in range(0, len(slots), 4096):
        block = matrix.values[: lines[-1] + 1].take(slots[start : start + 4096], axis=1)
        block = block if len(block) == len(lines) else block[lines]
        gram += block @ block.T
        sums += block.sum(axis=1)
    means = sums / len(slots) * intercept
    return gram / len(slots) - np.outer(means, means)


def _relations(gram: Array) -> dict[int, Array]:
    """For each line that earlier ones explain, its coefficients on them."""
    try:
        if (np.diag(np.linalg.cholesky(gram)) ** 2 > _UNEXPLAINED).all():
            return {}
    except np.linalg.LinAlgError:
        pass
    relations, basis = {}, np.zeros_like(gram)  # basis[i] @ lines are orthonormal
    for j in range(len(gram)):
        coefficients = (basis[:j, :j] @ gram[j, :j]) @ basis[:j, :j]
        residual = np.append(-coefficients, 1.0)
        unexplained = residual @ gram[: j + 1, : j + 1] @ residual
        if unexplained > _UNEXPLAINED:
            basis[j, : j + 1] = residual / np.sqrt(unexplained)
        else:
            relations[j] = coefficients
    return relations


def dependents(matrix: Matrix, lines: Sequence[int], intercept: bool) -> list[int]:
    """Those of the lines that are linear functions of the ones before."""
    found = [j for j in lines if matrix.constant[j]] if intercept else []
    rest = np.array([j for j in lines if j not in found], dtype=np.intp)
    gappy = [j for j in rest.tolist() if j in matrix.missing]
    complete = np.logical_and.reduce([matrix.rows.weights > 0, *(~matrix.missing[j] for j in gappy)])
    slots = np.flatnonzero(complete)
    if len(rest) <= intercept or len(slots) <= len(rest):
        return found
    sample = slots[:: max(1, len(slots) // max(1000, 2 * len(rest)))]
    relations = _relations(_gram(matrix, rest, sample, intercept))
    if relations and len(sample) < len(slots):
        relations = _relations(_gram(matrix, rest, slots, intercept))
    for j, coefficients in relations.items():
        if gappy:  # the relation must hold in the incomplete rows too
            involved = np.append(rest[:j][np.abs(coefficients) > 1e-6], rest[j])
            shared = np.flatnonzero(np.logical_and.reduce([matrix.observed(i) for i in involved]))
            if not _relations(_gram(matrix, involved, shared, intercept)):
                continue
        found.append(int(rest[j]))
    return sorted(found)


def redundancy_notes(names: list[str]) -> list[Note]:
    if not names:
        return []
    message = f"Left out {listing(names)}: constant, or a linear function of earlier columns."
    return [note("redundant_column", message)]
