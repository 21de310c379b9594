"""From a regression's spec to a generalised linear model: its emission, its fitted law and its size."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np

from emcore.covariance.diagonal import Diagonal
from emcore.covariance.spread import Spread
from emcore.data import redundancy
from emcore.data.matrix import Matrix
from emcore.data.rows import MOST_CHUNK_ROWS, Rows
from emcore.data.terms import Term, plain_terms, term_name
from emcore.families.base.distributions import Distribution
from emcore.families.base.emission import Emission
from emcore.families.base.family import Footprint, Settings
from emcore.families.base.inflated_law import InflatedDistribution
from emcore.families.base.law import Law, Predictor
from emcore.families.regression.coefficients import Coefficients
from emcore.families.regression.glm_search import GeneralisedRegression
from emcore.families.regression.response import Response
from emcore.families.regression.terms import LinearTerms
from emcore.families.regression.zeros import Zeros
from emcore.parameters.given import Given
from emcore.parameters.quantities import COMPONENT, Quantity, by_term
from emcore.solvers.solver import Solver
from emcore.threads import available_cores


class GeneralisedTerms(LinearTerms):
    def _generalised(self, rows: Rows, settings: Settings, response: Response) -> tuple[Self, Emission]:
        rows.total(lambda own: response.check(own.table, bool(self.zero_inflated)))
        response = response.bounded_by(rows.table)
        target = Matrix.standardised(rows, plain_terms(self.targets))
        if not self._side_columns():  # beside an offset or trials, a constant count still says something
            self._check_targets(target)
        zero_terms, zeros_dropped = _independent(rows, self._zero_terms())
        shared = self._shared_terms(terms := self._terms())
        matrix = Matrix.standardised(rows, terms, self._centred(terms, shared))
        dropped = redundancy.dependents(matrix, range(len(terms)), self.intercept)
        names = dict.fromkeys([*(matrix.names[j] for j in dropped), *zeros_dropped])
        matrix = self._without(matrix, len(terms), dropped)
        kept = matrix.terms
        if len(whole := list(dict.fromkeys([*kept, *zero_terms]))) > len(kept):
            del matrix
            matrix = Matrix.standardised(
                rows, whole, self._centred(kept, shared) + [True] * (len(whole) - len(kept))
            )
        emission = GeneralisedRegression(
            *(rows, matrix, Coefficients(self.targets, kept, self.intercept, shared), response, self.offset),
            Zeros.among(zero_terms, whole) if self.zero_inflated else None,
            Solver.named(settings.solver, settings.inner_steps),
            floors=None if response.discrete else Diagonal(Spread.measured(target, 1)),
            notes=redundancy.redundancy_notes(list(names)),
        )
        return self._narrowed(kept, zero_terms) if names else self, emission

    def _generalised_law(
        self, given: Given, components: int, coefficients: Coefficients, response: Response
    ) -> Law:
        zero_terms = [
            term
            for term in self._zero_terms()
            if term_name(term) in given["zero_coefficients"].items(components)[0]
        ]
        whole, dispersion = list(dict.fromkeys([*coefficients.terms, *zero_terms])), response.dispersion
        zeros = Zeros.among(zero_terms, whole) if self.zero_inflated else None

        def emission(rows: Rows) -> Emission:
            response.check(rows.table, zeros is not None)
            matrix = Matrix.raw(rows, whole)
            return GeneralisedRegression(
                rows, matrix, coefficients, response, self.offset, zeros, Solver(), fitting=False
            )

        def quantities() -> Iterator[Quantity]:
            estimates = list(by_term(self.targets, coefficients.names))
            yield from estimates
            yield from [Quantity(dispersion.label, (dispersion.key, COMPONENT))] if dispersion else ()
            for label, path, _ in estimates[self.intercept :]:
                yield Quantity(f"{response.ratio} {label}", path, "ratio")
            yield from zeros.quantities() if zeros else ()

        def distributions() -> list[Distribution]:
            base = response.distribution(
                dispersion.block(components).parse(given) if dispersion else np.ones(components)
            )
            # The predictor gives the logit of a zero, even a constant one.
            return [InflatedDistribution.of(base, np.zeros((components, 1))) if zeros else base]

        def predictor() -> Predictor:
            logit = (zero_terms, zeros.fitted(given, components)) if zeros else None
            return coefficients.predictor(coefficients.fitted(given, components), self.offset, logit)

        return Law(emission, quantities, distributions, predictor)


def generalised_footprint(linear: Footprint, response: Response, zero_terms: int, rows: int) -> Footprint:
    """The size of a GLM, from that of a linear model with the terms of both the mean and the zeros."""
    predictors = 1 + bool(response.dispersion) + bool(zero_terms)
    in_chunks = min(MOST_CHUNK_ROWS * available_cores() / rows, 1.0)  # each thread has a chunk's derivatives
    return replace(
        linear,
        row_numbers=linear.row_numbers + 10 + 3 * bool(zero_terms),
        row_numbers_each=(predictors * (predictors + 1) + 1) * in_chunks,
        statistics=linear.statistics * (7 if zero_terms > 1 else 2),
        nanoseconds=linear.nanoseconds + response.nanoseconds + 4 * bool(zero_terms),
    )


def _independent(rows: Rows, terms: list[Term]) -> tuple[list[Term], list[str]]:
    """The terms that add something to an intercept and those before them, and the names of the others."""
    if not terms:
        return [], []
    matrix = Matrix.standardised(rows, terms)
    dropped = redundancy.dependents(matrix, range(len(terms)), intercept=True)
    return [own for j, own in enumerate(terms) if j not in dropped], [matrix.names[j] for j in dropped]
