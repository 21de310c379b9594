"""The parameters that a user gave, as `fixed` and as `init`, read for one model."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.data.rows import Chunk
from emcore.errors import InputError
from emcore.model.constrained import constrained
from emcore.model.model import BARRED, Model
from emcore.options import Options
from emcore.parameters.fixing import check_values, trial_vectors, written_in
from emcore.parameters.given import Given
from emcore.parameters.partial import Entries, read_entries


class Known(NamedTuple):
    model: Model  # with its fixed entries
    fixed: Sequence[Entries] = ()
    init: Parameters | None = None  # if it is whole
    partial_init: Sequence[Entries] = ()


def read_known(model: Model, options: Options) -> Known:
    """Read `fixed` and `init`. Where `components` is a list, `fixed` may name only the first components."""
    short = model.components if isinstance(options.mixture.components, list) else 0
    entries = read_entries(model.blocks, Given(options.fixed, ("fixed",)), short) if options.fixed else []
    fixed = {own.block.name: own for own in entries}
    init, partial = (None, []) if options.init is None else _read_init(model, options.init)
    for zeros in _zeros(model, init, partial):
        fixed[zeros.block.name] = zeros.under(fixed.get(zeros.block.name))
    model = constrained(model, list(fixed.values()))
    _check_labels_are_possible(model)
    return Known(model, list(fixed.values()), init and model.imposed(init), partial)


def _read_init(model: Model, given: Mapping[str, object]) -> tuple[Parameters | None, list[Entries]]:
    """A whole `init`, or else the entries of a partial one. A whole one may hold more than this model needs.
    In a partial one, an unknown key is a mistake."""
    try:
        return model.blocks.parse(Given(given)), []
    except InputError:
        entries = [own for own in read_entries(model.blocks, Given(given)) if not own.block.derive]
        if len(entries) == len(model.blocks.spans) and all(own.mask.all() for own in entries):
            raise
    for own in entries:
        check_values(own)
    return None, entries


def _zeros(model: Model, init: Parameters | None, partial: Sequence[Entries]) -> list[Entries]:
    found, given = [], {own.block.name: own for own in partial}
    for block, _ in model.blocks.spans:
        if block.name in model.regime.lasting_zeros and (init or block.name in given):
            any_value = block.coordinates.unpack(trial_vectors(block.coordinates.size)[0])
            value = init[block.name] if init else written_in(given[block.name], any_value)
            if not value.all():
                found.append(Entries(block, np.where(value == 0, 0.0, np.nan), ("init",), block.key))
    return found


def _check_labels_are_possible(model: Model) -> None:
    """Refuse labels that need a step which is fixed at 0, by a pass in which the labels are all the data."""
    if not (model.rows.levels and model.regime.sequential and model.regime.held):
        return
    model.total(partial(_check_labels_at, model.blocks.unpack(trial_vectors(model.blocks.size)[0])))


def _check_labels_at(parameters: Parameters, model: Model) -> None:
    rows, row_terms = model.rows, np.empty(model.rows.width)

    def labels_alone(chunk: Chunk, out: Array) -> None:
        out[:] = 0.0
        model.bar(chunk, out)

    model.regime.infer(
        parameters,
        model.components,
        labels_alone,
        lambda chunk, _, own: np.copyto(row_terms[chunk.span], own),
    )
    if (impossible := row_terms[rows.slots] < BARRED / 2).any():
        where = rows.table.layout.place(int(rows.pick(np.arange(rows.table.rows))[impossible.argmax()]))
        raise InputError(
            f"The label in {where} cannot be reached: each path to it has a step that is fixed at 0.",
            "labels",
        )
