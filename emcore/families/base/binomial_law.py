"""What binomial columns and logistic regressions share: their `trials`, and the fitted distribution."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import scipy

from emcore.arrays import Array
from emcore.data.table import Table
from emcore.errors import InputError
from emcore.families.base.distributions import Inputs, Numeric
from emcore.families.base.independent import no_count

_MOST_TRIALS = 1e9


def _no_trials(cells: Array) -> Array:
    return no_count(cells) | (cells > _MOST_TRIALS)


def trials_in(table: Table, trials: int | str) -> Array:
    """Each row's trials, from a number or a column's name."""
    return table.numbers(trials) if isinstance(trials, str) else np.full(table.rows, float(trials))


def checked_trials(table: Table, trials: int | str) -> Array:
    cells = trials_in(table, trials)
    if (wrong := _no_trials(cells)).any():
        message = f"trials are a whole number from 0 to 1e9, not {cells[wrong.argmax()]:.15g}."
        raise table.cell_error(message, str(trials), wrong.argmax())
    return cells


@dataclass(frozen=True, eq=False)
class BinomialDistribution(Numeric):
    trials: int | str

    discrete = True

    @abstractmethod
    def _failure_chances(self, inputs: Inputs) -> Array: ...

    def _trials(self, inputs: Inputs) -> Array:
        trials = inputs.columns[self.trials] if isinstance(self.trials, str) else np.array(float(self.trials))
        if _no_trials(trials).any():
            raise InputError(f"The trials in {self.trials!r} must be whole numbers from 0 to 1e9.", "data")
        return trials

    def cdf(self, x: Array, inputs: Inputs) -> Array:
        trials, count = self._trials(inputs), np.floor(x)
        failures, successes = np.maximum(trials - count, 1), np.maximum(count, 0) + 1
        below = scipy.special.betainc(failures, successes, self._failure_chances(inputs))
        return np.where(count >= trials, 1.0, np.where(count < 0, 0.0, below))

    def bracket(self, levels: Array, inputs: Inputs) -> tuple[Array, Array]:
        return np.zeros(()), self._trials(inputs)
