"""From the entries that a user fixed to a block that holds them.

No family is asked which coordinates those entries are. That is found by trying values, and then checked, so
a pattern that is no set of coordinates is refused, and never fitted wrongly.
"""

from dataclasses import replace

import numpy as np

from emcore.arrays import Array
from emcore.parameters.blocks import Block
from emcore.parameters.coordinates import Free, Simplex
from emcore.parameters.held import Held, HeldCoefficients, HeldProbabilities, Pinned
from emcore.parameters.partial import Entries

_FAR = 2.0**100
"""Coordinates so large that the offset of a change of units is lost in rounding."""
_SUM_ROUNDING = 1e-6
_ONLY_TOGETHER = "this model ties these entries to each other, so they can only be fixed all together."


def trial_vectors(size: int) -> Array:
    """Two points that are ordinary for all coordinates, and alike in none."""
    return np.random.default_rng(size).uniform([[0.2], [0.5]], [[0.4], [0.7]], (2, size))


def fixed_block(entries: Entries) -> Block:
    """The block with these entries held. It reports them exactly as they were given."""
    block, entries = entries.block, _with_implied(entries)
    if _are_probabilities(entries):
        held = _held_probabilities(entries)
    else:
        held = _held_coefficients(entries) if isinstance(block.coordinates, Free) else _pinned(entries)
        _verify(entries, held)
    return replace(block, coordinates=held, to_data=lambda value: entries.written_into(block.to_data(value)))


def written_in(entries: Entries, value: Array) -> Array:
    """A stored value with these entries, or with the nearest that the model allows, as for an `init`."""
    array, whole = entries.block.to_data(value), entries.block.coordinates
    if isinstance(whole, Simplex) and _are_probabilities(entries):
        free, rest = (array + 1e-30) * ~entries.mask, 1 - whole.sums(np.nan_to_num(entries.values))
        return entries.parsed(entries.written_into(free / whole.sums(free) * np.maximum(rest, 0)))
    if _has_part_of_a_matrix(entries := _with_implied(entries)):  # the old correlations may not suit it
        array = np.where(entries.mask.any(axis=(1, 2), keepdims=True), array * np.eye(array.shape[1]), array)
    return entries.parsed(entries.written_into(array))


def check_values(entries: Entries) -> None:
    """Raise an error for entries that are out of range, whatever the others may be."""
    whole = entries.block.coordinates
    if not isinstance(whole, Free) and not _has_part_of_a_matrix(_with_implied(entries)):
        written_in(entries, whole.unpack(trial_vectors(whole.size)[0]))


def _are_probabilities(entries: Entries) -> bool:
    return isinstance(own := entries.block.coordinates, Simplex) and own.shape == entries.values.shape


def _reported(block: Block, vector: Array) -> Array:
    return block.to_data(block.coordinates.unpack(vector))


def _with_implied(entries: Entries) -> Entries:
    """The entries, and those that follow from them: the last probability of a group, and entries that are one
    parameter, as in a tied or symmetric matrix, or a shared term."""
    block, values, mask = entries.block, entries.values, entries.mask
    if _are_probabilities(entries):
        assert isinstance(block.coordinates, Simplex)
        rest, free = 1 - block.coordinates.sums(np.nan_to_num(values)), block.coordinates.sums(1.0 * ~mask)
        implied = np.where(rest < 1e-12, 0.0, np.where(free == 1, rest, np.nan))
        return replace(entries, values=entries.written_into(implied))
    scale = _FAR if isinstance(block.coordinates, Free) else 1.0
    trials = np.array(
        [_reported(block, scale * own).ravel() for own in trial_vectors(block.coordinates.size)]
    )
    order, kinds = np.argsort(trials[0]), np.empty(values.size, np.intp)
    differs = ~np.isclose(trials[:, order[1:]], trials[:, order[:-1]], rtol=1e-13, atol=0).all(axis=0)
    kinds[order] = np.append(0, differs.cumsum())
    implied = np.full(values.size, np.nan)
    implied[kinds[mask.ravel()]] = values[mask]
    return replace(entries, values=entries.written_into(implied[kinds].reshape(values.shape)))


def _held_probabilities(entries: Entries) -> Held:
    whole, given = entries.block.coordinates, np.nan_to_num(entries.values)
    assert isinstance(whole, Simplex)
    rest, free = 1 - whole.sums(given), whole.sums(1.0 * ~entries.mask)
    if (given < 0).any() or (rest < -_SUM_ROUNDING).any() or (rest[free == 0] > _SUM_ROUNDING).any():
        raise entries.error("probabilities must be at least 0, and sum to 1. Leave one null to get the rest.")
    values = entries.parsed(entries.written_into(rest / np.maximum(free, 1)))
    return HeldProbabilities(entries.mask, values, whole)


def _pinned(entries: Entries) -> Held:
    """Holds the coordinates that are the same however the free entries are filled in."""
    block, whole = entries.block, entries.block.coordinates
    trials = [whole.unpack(own) for own in trial_vectors(whole.size)]
    if _has_part_of_a_matrix(entries):
        raise entries.error(
            "part of a covariance matrix cannot be fixed. Give a component's whole matrix, or take the "
            "covariance 'diag', any of whose `variances` can be fixed."
        )
    first, second = (whole.pack(entries.parsed(entries.written_into(block.to_data(own)))) for own in trials)
    kept = np.flatnonzero(differs := ~np.isclose(first, second, rtol=1e-11, atol=1e-11))
    if len(kept) and (whole.free < whole.size or (whole.pack(trials[0]) == whole.pack(trials[1])).any()):
        raise entries.error(_ONLY_TOGETHER)
    values = whole.unpack(first)
    return Pinned(values == whole.unpack(np.where(differs, second, first)), values, whole, kept, first)


def _has_part_of_a_matrix(entries: Entries) -> bool:
    mask = entries.mask
    if mask.ndim != 3 or mask.shape[1] != mask.shape[2]:
        return False
    trial = _reported(entries.block, trial_vectors(entries.block.coordinates.size)[0])
    return np.allclose(trial, trial.transpose(0, 2, 1)) and (mask.any((1, 2)) != mask.all((1, 2))).any()


def _held_coefficients(entries: Entries) -> Held:
    """Each entry is affine in the coordinates. Most depend on one alone, and the rest are eliminated."""
    block, whole, given = entries.block, entries.block.coordinates, entries.mask
    assert isinstance(whole, Free)
    size, trials = whole.size, trial_vectors(whole.size)
    origin = _reported(block, np.zeros(size))[given]

    def change(vector: Array) -> Array:
        return (_reported(block, _FAR * vector)[given] - origin) / _FAR

    wanted, slopes, base = entries.values[given] - origin, change(np.ones(size)), np.zeros(size)
    index = np.rint(np.nan_to_num(change(np.arange(size)) / slopes)).clip(0, size - 1).astype(np.intp)
    varies = change(trials[0]) != 0
    simple = varies & np.isclose(
        change(trials[0]), slopes * np.append(trials[0], 0)[index], rtol=1e-14, atol=0
    )
    base[index[simple]] = (wanted / slopes)[simple]
    loose = np.setdiff1d(np.arange(size), index[simple])
    if not (tied := varies & ~simple).any():
        equations = np.empty((0, len(loose) + 1))
    else:
        columns = [change(1.0 * (np.arange(size) == j))[tied] for j in loose]
        equations = np.column_stack([*columns, (wanted - change(base))[tied]])
    solved, pivots = _eliminated(equations)
    base[loose[pivots]] = solved[:, -1]
    links, mask = -np.delete(solved[:, :-1], pivots, axis=1), ~np.isin(whole.index, loose)
    return HeldCoefficients(
        mask, whole.unpack(base), whole, np.delete(loose, pivots), base, loose[pivots], links
    )


def _eliminated(equations: Array) -> tuple[Array, Array]:
    """Gauss-Jordan on [A | b]: the independent rows, each solved for its largest term, and those terms."""
    sizes, pivots = np.abs(equations[:, :-1]).max(axis=1, initial=0), {}
    for i, row in enumerate(equations):
        if np.abs(row[:-1]).max(initial=0) > 1e-13 * sizes[i]:
            pivots[i] = pivot = np.abs(row[:-1]).argmax()
            row /= row[pivot]
            equations -= np.outer(equations[:, pivot] * (np.arange(len(equations)) != i), row)
    return equations[list(pivots)], np.array(list(pivots.values()), np.intp)


def _verify(entries: Entries, held: Held) -> None:
    """Wherever the free coordinates go, the entries must stay. And writing them into any value must give one
    that the model allows."""
    block, wanted = entries.block, entries.values
    trial = block.coordinates.unpack(trial_vectors(block.coordinates.size)[0])
    imposed = held.imposed(trial)
    got = block.to_data(held.unpack(held.pack(imposed)))
    noise = np.abs(block.to_data(trial)) + (wanted == 0) * np.abs(got).max()
    if (wrong := ~(np.abs(got - wanted) <= 1e-6 * np.abs(wanted) + 1e-12 * noise) & entries.mask).any():
        raise entries.error(
            f"the model cannot hold {wanted[wrong][0]:.10g} here, and would make it {got[wrong][0]:.10g}. "
            "Entries that it ties together must agree, the first component's gating is 0, loadings have one "
            "rotation, and no spread can be less than its column's rounding gives."
        )
    far = block.to_data(held.unpack(-9 * trial_vectors(held.size)[0]))
    stays = (np.abs(far - got) <= 1e-6 * np.abs(got) + 1e-10 * noise)[entries.mask].all()
    if not (stays and np.allclose(held.unpack(held.pack(imposed)), imposed, rtol=1e-6, atol=1e-9)):
        raise entries.error(_ONLY_TOGETHER)
