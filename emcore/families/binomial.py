"""Successes y in n `trials`, with `probabilities` p of shape K×D:

ln p(y) = ln C(n, y) + y·ln p + (n - y)·ln(1 - p)
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from emcore.arrays import Array, Parameters
from emcore.data.rows import Rows
from emcore.data.table import Table
from emcore.data.terms import Variable
from emcore.families.base.binomial_law import BinomialDistribution, checked_trials
from emcore.families.base.distributions import NO_INPUTS, Inputs, Random, of_components
from emcore.families.base.exponential import ExponentialEmission
from emcore.families.base.family import Needs, Place, Taken, require_free
from emcore.families.base.independent import (
    FittedColumns,
    IndependentEmission,
    IndependentFamily,
    family_for,
    no_count,
    updated,
)
from emcore.kernels.counts import log_factorials
from emcore.parameters.blocks import Block
from emcore.parameters.bounded import LEAST_SHARE, MOST_SHARE, share_block, shares
from emcore.parameters.given import Given
from emcore.spec import Count, expecting


class Binomial(IndependentFamily):
    type: Literal["binomial"]
    trials: Annotated[
        Count | str | None,
        expecting("a whole number from 1 up, or the name of a column"),
        Field(description="Of a binomial: the number of trials, or a column of them. Default: 1."),
    ] = None

    title = "Binomial"
    purpose = "successes out of so many trials"
    labels = (("probabilities", "probability"),)
    allowed = "a number of successes is a whole number from 0 up"
    examples = ()  # the Poisson's reach all its kernels

    @property
    def _inputs(self) -> list[str]:
        return [self.trials] if isinstance(self.trials, str) else []

    def named_columns(self) -> list[str]:
        return [*self.names, *self._inputs]

    def likely_columns(self, table: Table, taken: Taken) -> list[str]:
        return super().likely_columns(table, {**taken, **dict.fromkeys(self._inputs, True)})

    def resolved(self, table: Table, taken: Taken, place: Place) -> Self:
        for name in self._inputs:
            require_free(table, name, taken, *place, "trials")
        return super().resolved(table, {**taken, **dict.fromkeys(self._inputs, True)}, place)

    def needs(self) -> Needs:
        return Needs(numbers=self.names, inputs=[Variable(name, 0) for name in self._inputs])

    def outside(self, cells: Array) -> Array:
        return no_count(cells)

    def check(self, table: Table) -> None:
        super().check(table)
        trials = checked_trials(table, self.trials or 1)
        for name in self.names:
            if (wrong := (cells := table.numbers(name)) > trials).any():
                row = wrong.argmax()
                message = (
                    f"{cells[row]:.0f} successes are more than the {trials[row]:.0f} `trials`. "
                    f"Give `trials` as a number or a column. {family_for(cells)}"
                )
                raise table.cell_error(message, name, row)

    def for_fitting(self, rows: Rows) -> IndependentEmission:
        return BinomialEmission(rows, self.values(rows), self.trials or 1)

    def fitted(self, given: Given, shape: tuple[int, int]) -> FittedColumns:
        chances = shares(given["probabilities"].array(*shape), given["probabilities"])
        trials = self.trials or 1
        size = 1 if isinstance(trials, str) else trials
        spreads = np.sqrt(size * chances * (1 - chances))
        return FittedColumns(
            BinomialColumns(self.names, size * chances, spreads, trials, chances), self.for_fitting
        )


@dataclass(frozen=True, eq=False)
class BinomialColumns(BinomialDistribution):
    """Where the trials are a column, its centres and spreads are those of one trial."""

    probabilities: Array

    @property
    def additive(self) -> bool:  # type: ignore[override]
        return not self.input_columns

    @property
    def input_columns(self) -> list[str]:
        return [self.trials] if isinstance(self.trials, str) else []

    @property
    def means(self) -> Array:
        return self.centres * self.additive

    def _failure_chances(self, inputs: Inputs) -> Array:
        return 1 - self.probabilities

    def effect(self, inputs: Inputs) -> Array:
        return inputs.predictor if self.additive else self._trials(inputs) * self.probabilities

    def drawn_effect(self, components: Array, inputs: Inputs) -> Array:
        return self._trials(inputs) * of_components(self.probabilities, components) * (not self.additive)

    def draw(self, components: Array, rng: Random, inputs: Inputs = NO_INPUTS) -> Array:
        chances = of_components(self.probabilities, components)
        return rng.binomial(self._trials(inputs).astype(np.int64), chances).astype(np.float64)


@dataclass(frozen=True, eq=False)
class BinomialEmission(ExponentialEmission):
    """The statistics are the successes and the failures."""

    trials: int | str

    holds = frozenset({"probabilities"})

    def _trials(self) -> Array:
        """Each slot's number of trials, or NaN where that is missing."""
        return self.rows.lay(self.rows.numbers(self.trials) if isinstance(self.trials, str) else self.trials)

    def _outcomes(self) -> tuple[Array, Array]:
        failures = self._trials() - self.matrix.with_gaps()
        return np.where(failures >= 0, self.matrix.values, 0.0), np.where(failures >= 0, failures, 0.0)

    @cached_property
    def _most_trials(self) -> float:
        return float(np.fmax.reduce(self._trials(), initial=1))

    def blocks(self, components: int) -> list[Block]:
        return [share_block("probabilities", self.shape(components), self.margin / self._most_trials)]

    def sufficient(self) -> tuple[list[Array], Array]:
        successes, failures = self._outcomes()
        ways = log_factorials(successes + failures) - log_factorials(successes) - log_factorials(failures)
        return [successes, failures], ways

    def natural(self, parameters: Parameters) -> tuple[list[Array], Array]:
        chances = parameters["probabilities"]
        return [np.log(chances), np.log1p(-chances)], np.zeros(chances.shape)

    def column_means(self, parameters: Parameters) -> Array:
        """The mean of one trial."""
        return parameters["probabilities"]

    def maximize(self, statistics: Array, parameters: Parameters) -> Parameters:
        successes, failures, _ = self.totals(statistics)
        best = np.clip(successes / (successes + failures), LEAST_SHARE, MOST_SHARE)
        return updated({"probabilities": best}, successes + failures, parameters)

    def gradients(self, statistics: Array, parameters: Parameters) -> Parameters:
        (successes, failures, _), chances = self.totals(statistics), parameters["probabilities"]
        return {"probabilities": successes * (1 - chances) - failures * chances}

    def rounding(self, parameters: Parameters) -> float:
        return 1e-14 * (100 + self._most_trials) * len(self.matrix.terms)

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        return {"probabilities": np.full(self.shape(components), 0.5)}

    def stabilised(self) -> Array:
        successes, failures = self._outcomes()
        return np.arctan2(np.sqrt(successes + 0.375), np.sqrt(failures + 0.375))

    def imputed(self, parameters: Parameters, probabilities: Array) -> dict[str, Array]:
        return {
            name: own * self._trials() for name, own in super().imputed(parameters, probabilities).items()
        }

    @property
    def level_counts(self) -> list[int]:
        return [int(self._most_trials) + 1] * len(self.matrix.terms)
