"""Warnings about estimates of a generalised linear model that ran to a limit. All are routine."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.families.regression.newton import RIDGE, Newton
from emcore.families.regression.response import Response
from emcore.families.regression.zeros import Zeros
from emcore.notes import Note, listing, note
from emcore.solvers.problem import OWN
from emcore.solvers.solver import Solver

_UNSETTLED = 0.3
"""At a maximum, Newton's next step is tiny. On the way to a limit it stays longer than this."""
_RARE_LOGIT = -7.0

_ENDLESS = "They stop where the gains die out: trust their signs, not their sizes."
_SEPARATED = f"the terms predict some rows perfectly, so its coefficients have no finite maximum. {_ENDLESS}"
_SEPARATED_ZEROS = (
    "some rows are never or always structural zeros, so the zero model's coefficients have no finite "
    f"maximum. {_ENDLESS}"
)
_POISSON = (
    "the counts vary no more than Poisson counts do, so the dispersion has no finite maximum. "
    "The family 'poisson' fits as well there."
)
_NO_ZEROS = (
    "there are no more zeros than the family itself gives, so the probability of a structural zero has run "
    "to 0. It fits as well there without `zero_inflated`."
)


def limit_notes(
    newton: Newton,
    statistics: Statistics,
    parameters: Parameters,
    response: Response,
    zeros: Zeros | None,
    extremes: Callable[[Array], Array],
) -> list[Note]:
    """`extremes` gives the range over the rows of each component's linear function of the terms."""
    steps = replace(newton, cautious=False).steps(Solver(), statistics, parameters)

    def runs_off(key: str, changes: Array) -> Array:
        """Still moving some row's predictor, or so far gone that no information is left."""
        own = np.arange(len(newton.roles))[span := newton.spans[key]][newton.roles[span] == OWN]
        curvatures = np.abs(np.linalg.eigvalsh(statistics[0][:, own[:, None], own]))
        flat = (curvatures < 100 * RIDGE).any(axis=1) & newton.is_free(key)
        return (np.abs(extremes(changes)).max(axis=0) > _UNSETTLED) | flat

    found = []
    if response.discrete:
        found.append(
            ("separation", _SEPARATED, runs_off("coefficients", steps[:, newton.spans["coefficients"]]))
        )
    if (dispersion := response.dispersion) and dispersion.may_vanish:
        rising = steps[:, newton.spans[dispersion.key].start] < -_UNSETTLED
        risen = rising | (parameters[dispersion.key] > 0.01 * dispersion.most)
        found.append(("poisson_limit", _POISSON, risen & newton.is_free(dispersion.key)))
    if zeros:
        changes = steps[:, newton.spans[zeros.key]]
        unsettled = runs_off(zeros.key, zeros.logits(changes) if zeros.terms else changes)
        highest = extremes(zeros.logits(parameters[zeros.key]))[1]
        gone = (highest < _RARE_LOGIT) & unsettled | (highest < 3 * _RARE_LOGIT) & newton.is_free(zeros.key)
        found += [("no_excess_zeros", _NO_ZEROS, gone), ("separation", _SEPARATED_ZEROS, unsettled & ~gone)]
    return [
        note(code, f"In component {listing(np.flatnonzero(where).tolist())} {text}")
        for code, text, where in found
        if where.any()
    ]
