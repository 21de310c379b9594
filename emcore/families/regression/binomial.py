"""Logistic regression: y successes in n trials, with ln p(y) = ln C(n, y) + y·η - n·ln(1 + exp η)."""

from dataclasses import dataclass

import numpy as np
import scipy

from emcore.arrays import Array
from emcore.data.rows import Rows
from emcore.data.table import Table
from emcore.errors import InputError
from emcore.families.base.distributions import NO_INPUTS, Inputs, Numeric, Random
from emcore.families.regression.response import Response
from emcore.kernels import responses
from emcore.kernels.simd import aligned

_MOST_TRIALS = 1e9


@dataclass(frozen=True)
class Binomial(Response):
    title = "logistic"
    ratio = "odds ratio"
    nanoseconds = 2.5
    fields = ("trials",)
    softening = 0.1  # the rows of one start may well be separable

    def _trials(self, table: Table) -> Array:
        return (
            table.numbers(self.trials)
            if isinstance(self.trials, str)
            else np.full(table.rows, float(self.trials))
        )

    def check(self, table: Table, inflated: bool) -> None:
        successes, trials = table.numbers(self.target), self._trials(table)
        if (wrong := (trials < 0) | (trials > np.floor(trials)) | (trials > _MOST_TRIALS)).any():
            message = f"trials are a whole number from 0 to 1e9, not {trials[wrong.argmax()]:g}."
            raise table.cell_error(message, str(self.trials), wrong.argmax())
        if (wrong := (successes < 0) | (successes > np.floor(successes)) | (successes > trials)).any():
            row = wrong.argmax()
            raise table.cell_error(
                f"a binomial target is a whole number from 0 to its `trials`, here {trials[row]:g}, not "
                f"{successes[row]:g}. Give the `trials`, or take the family 'poisson' for any count, "
                "or 'gaussian' for any number.",
                *(self.target, row),
            )

    def laid_out(self, rows: Rows) -> Array:
        """The successes, the trials, and ln C(n, y)."""
        data, gammaln = aligned(3, rows.width), scipy.special.gammaln
        trials = rows.lay(np.nan_to_num(rows.pick(self._trials(rows.table))), out=data[1])
        successes = np.minimum(rows.lay(np.nan_to_num(rows.numbers(self.target))), trials, out=data[0])
        data[2] = gammaln(trials + 1) - gammaln(successes + 1) - gammaln(trials - successes + 1)
        return data

    def linked(self, data: Array) -> Array:
        return np.log((data[0] + 0.5) / (data[1] - data[0] + 0.5))

    def log_density(self, data: Array, start: int, predictors: Array, dispersions: Array, out: Array) -> None:
        responses.binomial(data, start, predictors, out)

    def means(self, data: Array, predictors: Array) -> Array:
        return data[1] * scipy.special.expit(predictors)

    def outcomes(self, data: Array) -> Array:
        return data[1] + 1

    def distribution(self, dispersions: Array) -> Numeric:
        return BinomialDistribution(*self._unit(len(dispersions)), self.trials)


@dataclass(frozen=True, eq=False)
class BinomialDistribution(Numeric):
    trials: int | str

    additive = False
    discrete = True

    def _trials(self, inputs: Inputs) -> Array:
        trials = inputs.columns[self.trials] if isinstance(self.trials, str) else np.array(float(self.trials))
        if ((trials < 0) | (trials > np.floor(trials)) | (trials > _MOST_TRIALS)).any():
            raise InputError(f"The trials in {self.trials!r} must be whole numbers from 0 to 1e9.", "data")
        return trials

    def effect(self, inputs: Inputs) -> Array:
        return self._trials(inputs) * scipy.special.expit(inputs.predictor)

    def draw(self, components: Array, rng: Random, inputs: Inputs = NO_INPUTS) -> Array:
        chances = scipy.special.expit(np.nan_to_num(inputs.predictor))
        return rng.binomial(self._trials(inputs).astype(np.int64), chances).astype(np.float64)

    def cdf(self, x: Array, inputs: Inputs) -> Array:
        trials, count = self._trials(inputs), np.floor(x)
        below = scipy.special.betainc(
            np.maximum(trials - count, 1), np.maximum(count, 0) + 1, scipy.special.expit(-inputs.predictor)
        )
        return np.where(count >= trials, 1.0, np.where(count < 0, 0.0, below))

    def bracket(self, levels: Array, inputs: Inputs) -> tuple[Array, Array]:
        return np.zeros(()), self._trials(inputs)
