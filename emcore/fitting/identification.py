"""Whether the data can determine a model's parameters at all."""

from functools import cache
from math import prod

import numpy as np

from emcore.model.model import Model
from emcore.model.nested import WEIGHTS
from emcore.notes import Note, note

_MOST_CELLS, _MOST_PARAMETERS = 4096, 500
"""Of a table whose rank is worked out. Larger ones go by the count of parameters alone."""


def free_parameters(model: Model) -> int:
    """Those that the criteria charge for."""
    return model.blocks.free - _spare_zero_parameters(model)


def _spare_zero_parameters(model: Model) -> int:
    """If a row has one outcome, a structural zero is the same row in every component of a mixture.

    The likelihood then depends on the K weights w and the K probabilities π of a zero only through the K
    products w·(1 - π), so K - 1 of those parameters change nothing. The same holds among each component's
    subcomponents. Labels, fixed values, a chain or predictors of the weights tell the zeros apart.
    """
    zeros = next((own for own in model.blocks.reported if own.zero_patterns), None)
    if zeros is None or zeros.zero_patterns is None:
        return 0
    size = model.emission.subcomponents
    if size == 1 and not model.regime.identical_rows:
        return 0
    weights = next(own for own in model.blocks.reported if own.key == (WEIGHTS if size > 1 else "weights"))
    determined = model.components * size * zeros.zero_patterns + model.rows.levels * (size == 1)
    return max(weights.coordinates.free + zeros.coordinates.free - determined, 0)


def zero_notes(model: Model) -> list[Note]:
    if not (spare := _spare_zero_parameters(model)):
        return []
    message = (
        "A structural zero does not show which component it came from, so other weights and probabilities of "
        f"a zero fit just as well. `free_parameters` is {spare} lower for that. The other estimates hold."
    )
    return [note("not_identified", message)]


def why_unidentified(model: Model) -> str | None:
    """The reason, if a smaller model would fit any data of this kind as well."""
    free, rows = model.blocks.free, model.rows
    if free > (values := max(rows.observations, rows.effective) * rows.breadth):
        return f"The model has {free:,} parameters, and the data only {values:,.0f} values."
    levels = model.emission.level_counts
    if levels is None or model.components == 1 or not model.regime.identical_rows or rows.levels:
        return None
    dimension = latent_class_dimension(
        tuple(sorted(count for count in levels if count > 1)), model.components
    )
    if dimension >= free:
        return None
    return (
        f"With {model.components} components the model has {free:,} parameters, and these columns can "
        f"determine only {dimension:,} of them."
    )


@cache
def latent_class_dimension(levels: tuple[int, ...], classes: int) -> int:
    """How many parameters the table of joint probabilities determines: the rank of its Jacobian.

    The count of cells is only a bound. Three classes on four binary items have 14 parameters and 15 free
    cells, yet the rank is 13 (Goodman 1974).
    """
    cells, free = prod(levels), classes * (1 + sum(levels) - len(levels)) - 1
    if len(levels) <= 2:  # a matrix of this rank
        first, second = (1, 1, *levels)[-2:]
        rank = min(classes, first)
        return rank * (first + second - rank) - 1
    if cells > _MOST_CELLS or free > _MOST_PARAMETERS:
        return min(free, cells - 1)
    rng, patterns = np.random.default_rng(0), np.indices(levels).reshape(len(levels), -1)
    indicators = np.concatenate([np.eye(count)[:, own] for count, own in zip(levels, patterns, strict=True)])
    factors = [
        rng.uniform(0.3, 1.7, (classes, count))[:, own] for count, own in zip(levels, patterns, strict=True)
    ]
    jacobian = (np.prod(factors, axis=0)[:, None] * indicators).reshape(-1, cells)  # in the factors' logs
    return int(np.linalg.matrix_rank(jacobian / np.linalg.norm(jacobian, axis=0))) - 1
