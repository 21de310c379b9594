"""What `evaluate` returns, and the running sums that it comes from."""

from collections.abc import Iterable, Sequence
from math import isfinite
from typing import Any, NotRequired

import numpy as np
import scipy
from typing_extensions import TypedDict  # pydantic reads only this one before Python 3.12

from emcore.arrays import Array
from emcore.errors import InputError
from emcore.notes import Note

TAIL = 0.05
"""On each side of an interval."""


class Accuracy(TypedDict):
    """By target. A figure is null if no cell could be scored, and `rmse` also if there is no finite mean."""

    rmse: dict[str, float | None]
    coverage: dict[str, float | None]


class Evaluation(Accuracy):
    """`rmse` and `coverage` (of 90% intervals) are one step ahead. `free_run` needs lags or a state space."""

    log_likelihood: float | None
    observations: int | float
    free_run: NotRequired[Accuracy]
    warnings: list[dict[str, str]]


def _figure(value: float) -> float | None:
    return float(value) if isfinite(value) else None


class Tally:
    """For each target, the weighted sums of its cells, of their squared errors, and of those covered."""

    def __init__(self, targets: Iterable[str]) -> None:
        self._sums = {name: np.zeros(3) for name in targets}

    def add(
        self, name: str, values: Array, errors: Array, covered: Array, weights: Array | float = 1.0
    ) -> None:
        """An entry for each row. Those whose value is NaN are passed over."""
        weights = np.where(np.isnan(values), 0.0, weights)
        own = weights > 0
        self._sums[name] += weights.sum(), weights[own] @ errors[own] ** 2, weights[own] @ covered[own]

    def add_normal(
        self, name: str, values: Array, means: Array, variances: Array, weights: Array | float = 1.0
    ) -> None:
        errors = values - means
        self.add(name, values, errors, errors**2 <= scipy.special.ndtri(TAIL) ** 2 * variances, weights)

    def accuracy(self) -> Accuracy:
        means = {name: own[1:] / (own[0] or np.nan) for name, own in self._sums.items()}
        return {
            "rmse": {name: _figure(np.sqrt(own[0])) for name, own in means.items()},
            "coverage": {name: _figure(min(own[1], 1.0)) for name, own in means.items()},
        }


def evaluation(
    log_likelihood: float,
    observations: float,
    one_step: Tally,
    free_run: Tally | None,
    warnings: Sequence[Note],
) -> Evaluation:
    if not observations:
        raise InputError(
            "No row can be scored: each lacks its outcomes or an input, has weight 0, or only supplies lags.",
            "data",
        )
    found: Any = {
        "log_likelihood": _figure(log_likelihood),
        "observations": int(observations) if float(observations).is_integer() else float(observations),
        **one_step.accuracy(),
    }
    return found | ({"free_run": free_run.accuracy()} if free_run else {}) | {"warnings": list(warnings)}
