"""Variables that add nothing to those before them in a `Matrix`, and would make a fit singular."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from emcore.arrays import Array
from emcore.data.matrix import Matrix
from emcore.notes import Note, listing, note

_UNEXPLAINED = 1e-12
"""The share of a variable's mean square below which the earlier variables explain it."""


def constants(matrix: Matrix, size: int) -> list[int]:
    return np.flatnonzero(matrix.constant[:size]).tolist()


def copies(matrix: Matrix, size: int, intercept: bool) -> list[int]:
    """Constants and rescaled copies among the first `size` variables, found without a size×size matrix."""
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


def _complete(matrix: Matrix, variables: Array) -> Array:
    """The slots that count, and have a cell in each of the variables."""
    gaps = (matrix.missing[j] for j in variables.tolist() if j in matrix.missing)
    return np.flatnonzero(np.logical_and.reduce([matrix.rows.weights > 0, *(~own for own in gaps)]))


def _products(matrix: Matrix, variables: Array, slots: Array | None = None) -> tuple[Array, Array, int]:
    """Σ x·xᵀ, Σ x and the number of slots summed over. By default those are all the complete ones."""
    slots = _complete(matrix, variables) if slots is None else slots
    gram, sums = np.zeros((len(variables), len(variables))), np.zeros(len(variables))
    for start in range(0, len(slots), 4096):
        block = matrix.values[: variables[-1] + 1].take(slots[start : start + 4096], axis=1)
        block = block if len(block) == len(variables) else block[variables]
        gram += block @ block.T
        sums += block.sum(axis=1)
    return gram, sums, len(slots)


def _gram(products: tuple[Array, Array, int], intercept: bool) -> Array:
    """Mean products, about the means if there is an intercept."""
    gram, sums, count = products
    means = sums / count * intercept
    return gram / count - np.outer(means, means)


def _relations(gram: Array) -> dict[int, Array]:
    """For each variable that earlier ones explain, its coefficients on them."""
    try:
        if (np.diag(np.linalg.cholesky(gram)) ** 2 > _UNEXPLAINED).all():
            return {}
    except np.linalg.LinAlgError:
        pass
    relations, basis = {}, np.zeros_like(gram)  # basis[i] @ variables are orthonormal
    for j in range(len(gram)):
        coefficients = (basis[:j, :j] @ gram[j, :j]) @ basis[:j, :j]
        residual = np.append(-coefficients, 1.0)
        unexplained = residual @ gram[: j + 1, : j + 1] @ residual
        if unexplained > _UNEXPLAINED:
            basis[j, : j + 1] = residual / np.sqrt(unexplained)
        else:
            relations[j] = coefficients
    return relations


def dependents(matrix: Matrix, variables: Sequence[int], intercept: bool) -> list[int]:
    """Those of the variables that are linear functions of the ones before."""
    found = [j for j in variables if matrix.constant[j]] if intercept else []
    rest = np.array([j for j in variables if j not in found], dtype=np.intp)
    gappy, slots = any(j in matrix.missing for j in rest.tolist()), _complete(matrix, rest)
    if len(rest) <= intercept or len(slots) <= len(rest):
        return found

    def relations_in_all(among: Array) -> dict[int, Array]:
        return _relations(_gram(matrix.total(partial(_products, variables=among)), intercept))

    sample = slots[:: max(1, len(slots) // max(1000, 2 * len(rest)))]
    relations = _relations(_gram(_products(matrix, rest, sample), intercept))
    if relations and (len(sample) < len(slots) or matrix.rows.whole):
        relations = relations_in_all(rest)
    for j, coefficients in relations.items():
        involved = np.append(rest[:j][np.abs(coefficients) > 1e-6], rest[j])
        if not gappy or relations_in_all(involved):  # the relation must hold in the incomplete rows too
            found.append(int(rest[j]))
    return sorted(found)


def redundancy_notes(names: list[str]) -> list[Note]:
    if not names:
        return []
    message = f"Left out {listing(names)}: constant, or a linear function of earlier columns."
    return [note("redundant_column", message)]
