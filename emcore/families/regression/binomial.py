"""Logistic regression: y successes in n trials, with ln p(y) = ln C(n, y) + y·η - n·ln(1 + exp η)."""

from dataclasses import dataclass

import numpy as np
import scipy

from emcore.arrays import Array
from emcore.data.rows import Rows
from emcore.data.table import Table
from emcore.families.base.binomial_law import BinomialDistribution, checked_trials, trials_in
from emcore.families.base.distributions import NO_INPUTS, Inputs, Numeric, Random
from emcore.families.base.independent import no_count
from emcore.families.regression.response import Response
from emcore.kernels import responses
from emcore.kernels.simd import aligned


@dataclass(frozen=True)
class Binomial(Response):
    title = "logistic"
    ratio = "odds ratio"
    nanoseconds = 2.5
    fields = ("trials",)
    softening = 0.1  # the rows of one start may well be separable

    def check(self, table: Table, inflated: bool) -> None:
        successes, trials = table.numbers(self.target), checked_trials(table, self.trials)
        if (wrong := no_count(successes) | (successes > trials)).any():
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
        trials = rows.lay(np.nan_to_num(rows.pick(trials_in(rows.table, self.trials))), out=data[1])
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
        return LogitDistribution(*self._unit(len(dispersions)), self.trials)


@dataclass(frozen=True, eq=False)
class LogitDistribution(BinomialDistribution):
    additive = False

    def _failure_chances(self, inputs: Inputs) -> Array:
        return scipy.special.expit(-inputs.predictor)

    def effect(self, inputs: Inputs) -> Array:
        return self._trials(inputs) * scipy.special.expit(inputs.predictor)

    def draw(self, components: Array, rng: Random, inputs: Inputs = NO_INPUTS) -> Array:
        chances = scipy.special.expit(np.nan_to_num(inputs.predictor))
        return rng.binomial(self._trials(inputs).astype(np.int64), chances).astype(np.float64)
