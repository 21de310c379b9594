"""Poisson, negative binomial and gamma regression: the target's mean μ is exp η."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from emcore.arrays import Array
from emcore.data.rows import Rows
from emcore.data.table import Table
from emcore.families.base.dispersion import LEAST_DISPERSION, LEAST_SHAPE, MOST_SHAPE, POISSON_LIMIT
from emcore.families.base.distributions import Numeric
from emcore.families.base.independent import no_count
from emcore.families.base.skewed_laws import (
    MOST_COUNT,
    GammaDistribution,
    NegativeBinomialDistribution,
    PoissonDistribution,
)
from emcore.families.regression.response import Response
from emcore.families.regression.scalars import Dispersion
from emcore.kernels import responses
from emcore.kernels.simd import aligned
from emcore.kernels.stirling import log_gamma_terms

_THETA = Dispersion(
    "dispersions", "dispersion", LEAST_DISPERSION, POISSON_LIMIT * MOST_COUNT, may_vanish=True
)
_SHAPE = Dispersion("shapes", "shape", LEAST_SHAPE, MOST_SHAPE, may_vanish=False)
_ANY_NUMBER = "The families 'gaussian' and 'student_t' take any number."
_NO_COUNT = (
    "The family 'gamma' takes any number above 0, and 0 with `zero_inflated`. "
    "For a rate, give the count, and the log of its exposure as `offset`."
)


@dataclass(frozen=True)
class _LogLink(Response):
    fields = ("zero_inflated",)

    def _logged(self, rows: Rows, variables: int) -> Array:
        """An array of variables × slots, with the first two filled: y, and ln y (or 0 where y is 0)."""
        data = aligned(variables, rows.width)
        values = rows.lay(np.fmax(rows.numbers(self.target), 0.0), out=data[0])
        np.log(values + (values == 0), out=data[1])
        return data

    def means(self, data: Array, predictors: Array) -> Array:
        return np.exp(np.minimum(predictors, 700.0))


@dataclass(frozen=True)
class Poisson(_LogLink):
    title = "Poisson"
    ratio = "rate ratio"
    nanoseconds = 2.5

    def check(self, table: Table, inflated: bool) -> None:
        cells = table.numbers(self.target)
        if (wrong := no_count(cells)).any():
            cell = cells[row := wrong.argmax()]
            other = _ANY_NUMBER if (cells < 0).any() else _NO_COUNT
            message = f"a {self.title} target is a whole number from 0 to 2⁵³, not {cell:.15g}. {other}"
            raise table.cell_error(message, self.target, row)

    def laid_out(self, rows: Rows) -> Array:
        counts, logs, peaks = data = self._logged(rows, 3)
        if (most := counts.max()) < rows.width:  # each count's once
            peaks[:] = log_gamma_terms(np.arange(most + 1)[None])[0, 0, counts.astype(np.intp)]
        else:
            peaks[:] = log_gamma_terms(data[:1])[0, 0]
        peaks[:] = np.where(counts > 0, peaks - logs, 0.0)
        return data

    def linked(self, data: Array) -> Array:
        return np.log(data[0] + 0.3)

    def log_density(self, data: Array, start: int, predictors: Array, dispersions: Array, out: Array) -> None:
        responses.poisson(data, start, predictors, out)

    def distribution(self, dispersions: Array) -> Numeric:
        return PoissonDistribution(*self._unit(len(dispersions)), linked=True)


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """The variance is μ + μ²/θ."""

    title = "negative binomial"
    nanoseconds = 6.0
    dispersion: Dispersion = _THETA

    def bounded_by(self, table: Table) -> Self:
        most = POISSON_LIMIT * float(np.nanmax(table.numbers(self.target), initial=1.0))
        return replace(self, dispersion=replace(self.dispersion, most=most))

    def log_density(self, data: Array, start: int, predictors: Array, dispersions: Array, out: Array) -> None:
        responses.negative_binomial(data, start, predictors, dispersions, out)

    def rough_dispersions(self, data: Array, predictors: Array, weights: Array) -> Array:
        means = np.exp(np.minimum(predictors, np.log(data[0].max() + 1)))
        excess = (weights * ((data[0] - means) ** 2 - means) / (1 + means) ** 2).sum(axis=1)
        sizes = (weights * (means / (1 + means)) ** 2).sum(axis=1) + 1e-100
        return 1 / np.clip(excess / sizes, 0.01 / (1 + data[0].mean()), 3.0)

    def distribution(self, dispersions: Array) -> Numeric:
        return NegativeBinomialDistribution(*self._unit(len(dispersions)), dispersions[:, None], linked=True)


@dataclass(frozen=True)
class Gamma(_LogLink):
    """The variance is μ² / shape."""

    title = "gamma"
    ratio = "mean ratio"
    nanoseconds = 3.0
    dispersion: Dispersion = _SHAPE
    discrete = False

    def check(self, table: Table, inflated: bool) -> None:
        cells = table.numbers(self.target)
        if (wrong := cells < 0).any():
            other = _ANY_NUMBER
        elif not inflated and (wrong := cells == 0).any():
            other = "With `zero_inflated` it takes 0 too, and 'negative_binomial' takes counts."
        else:
            return
        message = f"a gamma target is above 0, not {cells[wrong.argmax()]:g}. {other}"
        raise table.cell_error(message, self.target, wrong.argmax())

    def laid_out(self, rows: Rows) -> Array:
        """A row without a positive value gets a typical logarithm, which keeps its unused density tame."""
        values, logs = data = self._logged(rows, 2)
        logs[values == 0] = logs.sum() / max(np.count_nonzero(values), 1)
        return data

    def linked(self, data: Array) -> Array:
        return data[1]

    def log_density(self, data: Array, start: int, predictors: Array, dispersions: Array, out: Array) -> None:
        responses.gamma(data, start, predictors, dispersions, out)

    def rough_dispersions(self, data: Array, predictors: Array, weights: Array) -> Array:
        """ln y has the variance ψ'(shape), which is about 1/shape + 1/shape²."""
        variances = (weights * (data[1] - predictors) ** 2).sum(axis=1) / (weights.sum(axis=1) + 1e-100)
        variances = np.clip(variances, 1 / MOST_SHAPE, 1e6)
        return np.minimum((1 + np.sqrt(1 + 4 * variances)) / (2 * variances), MOST_SHAPE)

    def distribution(self, dispersions: Array) -> Numeric:
        return GammaDistribution(*self._unit(len(dispersions)), dispersions[:, None], linked=True)
