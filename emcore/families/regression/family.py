"""The spec of a regression: its terms, and the distribution of its targets around them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from emcore.covariance.spread import Spread
from emcore.data import redundancy
from emcore.data.matrix import Matrix
from emcore.data.rows import Rows
from emcore.data.table import Table
from emcore.data.terms import INTERCEPT, plain_terms, term_name
from emcore.errors import InputError
from emcore.families.base.distributions import Distribution
from emcore.families.base.emission import Emission
from emcore.families.base.family import NUMBER_BYTES, Footprint, Place, Settings, Taken
from emcore.families.base.law import Law
from emcore.families.base.missing import missing_outcomes
from emcore.families.base.normal import normal_footprint
from emcore.families.base.tails import FREEDOM, StudentDistribution
from emcore.families.base.targets import MOST_FEATURES
from emcore.families.regression.binomial import Binomial
from emcore.families.regression.coefficients import Coefficients
from emcore.families.regression.generalised import GeneralisedTerms, generalised_footprint
from emcore.families.regression.linear import LinearRegression
from emcore.families.regression.log_link import Gamma, NegativeBinomial, Poisson
from emcore.families.regression.matrix_free import MATRIX_FREE_TERMS, MatrixFreeRegression
from emcore.families.regression.mean_form import MeanRegression, MeanTerms
from emcore.families.regression.mean_spec import check_mean_form, mean_footprint, mean_law
from emcore.families.regression.response import Response
from emcore.families.regression.student import StudentRegression
from emcore.parameters.given import Given
from emcore.parameters.quantities import Quantity, by_term
from emcore.solvers.choice import quickest
from emcore.solvers.solver import Solver

LINEAR: dict[str, type[LinearRegression]] = {"gaussian": LinearRegression, "student_t": StudentRegression}
"""The families in which noise is added to the linear predictor."""
RESPONSES: dict[str, type[Response]] = {
    "poisson": Poisson,
    "negative_binomial": NegativeBinomial,
    "binomial": Binomial,
    "gamma": Gamma,
}
"""Those of a generalised linear model."""

if TYPE_CHECKING:
    FamilyName = str
else:
    FamilyName = Literal[*LINEAR, *RESPONSES]


class Regression(GeneralisedTerms):
    type: Literal["regression"]
    family: Annotated[FamilyName, Field(description="The distribution of a regression's target.")] = (
        "gaussian"
    )

    title = "Regression"
    purpose = "a target explained by predictors or lags"
    examples = (
        {"target": "y", "lags": {"y": 1}, "solver": "gd-em"},
        {"target": "y", "lags": {"y": 1}, "solver": "do-em"},
        {"target": "y", "lags": {"u": MATRIX_FREE_TERMS}, "solver": "do-em", "components": 1},
        {"target": "y", "lags": {"y": 1}, "form": "mean", "switching": "markov"},
        {"target": "count", "predictors": ["u"], "family": "binomial", "trials": 30},
        {"target": "count", "predictors": ["u"], "family": "poisson", "zero_inflated": True},
        {"target": "count", "predictors": ["u"], "family": "negative_binomial"},
        {"target": "positive", "predictors": ["u"], "family": "gamma"},
    )

    @model_validator(mode="after")
    def _fields_apply(self) -> Self:
        response = RESPONSES.get(self.family)
        for field, given in (("trials", self.trials), ("zero_inflated", self.zero_inflated)):
            if given and not (response and field in response.fields):
                others = ", ".join(repr(name) for name, own in RESPONSES.items() if field in own.fields)
                raise InputError(
                    f"A {self.family!r} regression takes no `{field}`. It is for {others}.", field
                )
        if response and self.covariance is not None:
            raise InputError(f"A {self.family!r} regression takes no `covariance`.", "covariance")
        if response and len(self.targets) > 1:
            raise InputError(f"A {self.family!r} regression has one target.", "target")
        if self.form == "mean":
            check_mean_form(self, self.family)
        return self

    @property
    def _response(self) -> Response | None:
        kind = RESPONSES.get(self.family)
        return None if kind is None else kind(self.targets[0], self.trials or 1)

    @property
    def _is_robust(self) -> bool:
        return self.family == "student_t"

    def _noun(self) -> str:
        if self.form == "mean":
            return "autoregression in Hamilton's form"
        kind = f"{self._response.title} " if self._response else "Student-t " * self._is_robust
        return f"{'zero-inflated ' * bool(self.zero_inflated)}{kind}regression"

    def covariances(self) -> Sequence[str | None]:
        return [None] if self._response else self._structures()

    def resolved(self, table: Table, taken: Taken, place: Place) -> Self:
        covariance = None if self._response else self.covariance or "full"
        return super().resolved(table, taken, place).model_copy(update={"covariance": covariance})

    def footprint(self, table: Table, taken: Taken, settings: Settings) -> Footprint:
        defaults = self.predictors is None and not self.lags
        levels, response = self._levels_in(table), self._response
        terms, zeros = self._term_counts(levels, defaults * len({*table.names} - self._roles(taken)))
        own = normal_footprint(table, self.targets, terms + zeros, self._structures())
        names = [
            *table.names,
            INTERCEPT,
            *(name + max(each, key=len, default="") for name, each in levels.items()),
        ]
        longest = self.degree * (max(len(name.encode()) for name in names) + 10)
        lags = [own if isinstance(own, int) else max(own, default=0) for own in self.lags.values()]
        lags += [variable.lag for variable in self._zero_variables() if variable.lag]
        own = replace(
            own,
            features=min(own.features, 2 * MOST_FEATURES),
            row_numbers=own.row_numbers + 2 * len(levels) + 2 * self._is_robust,
            lagged=len(lags) * max(lags, default=0) * (1 + bool(levels) * longest // NUMBER_BYTES),
            result_bytes=own.result_bytes + (len(self.targets) * terms + zeros) * longest,
            nanoseconds=own.nanoseconds + 2 * self._is_robust,
            terms=terms,
        )
        if response:
            return generalised_footprint(own, response, zeros, table.rows)
        if self.form == "mean":
            return mean_footprint(own, self._mean_lags, settings.components)
        gappy = len(self.targets) > 1 and any(table.may_lack(name) for name in self.targets if name in table)
        if (
            Solver(settings.solver).decomposes
            and terms > MATRIX_FREE_TERMS
            and not (self._is_robust or gappy)
        ):
            return replace(
                own,
                statistics=own.parameters,
                row_numbers_each=4 * (1 + len(self.targets)),
                nanoseconds=1.5 * terms,
            )
        return own

    def rows_needed(self, components: int) -> int:
        (terms, zeros), response = self._term_counts(self.levels or {}), self._response
        shared = len(self._shared_terms(self._terms())) if self.shared else 0
        own = terms - (not self.intercept) - shared + zeros
        noise = components * bool(response.dispersion) if response else self._noise_rows(components)
        return components * own + shared + noise

    # Fitting.

    @property
    def _less(self) -> dict[str, str]:
        """A linear model takes its offset from the targets."""
        return dict.fromkeys(self.targets, self.offset) if self.offset else {}

    def emission(self, rows: Rows, settings: Settings) -> tuple[Self, Emission]:
        if response := self._response:
            return self._generalised(rows, settings, response)
        terms, outcomes, name = self._terms(), len(self.targets), settings.solver
        shared = self._shared_terms(terms)
        centred = self._centred(terms, shared) + [self.intercept] * outcomes
        matrix = Matrix.standardised(rows, terms + plain_terms(self.targets), centred, self._less)
        self._check_targets(matrix)
        if self.form == "mean":
            return self._in_mean_form(rows, matrix, Solver.named(name, settings.inner_steps))
        if name == "auto" and not self._is_robust:
            name = quickest(matrix, len(terms), settings.components)
        method, kind = Solver.named(name, settings.inner_steps), LINEAR[self.family]
        complete = not self._is_robust and missing_outcomes(matrix, outcomes) is None
        if complete and method.decomposes and len(terms) >= MATRIX_FREE_TERMS and rows.whole is None:
            kind, dropped = MatrixFreeRegression, redundancy.copies(matrix, len(terms), self.intercept)
        else:
            dropped = redundancy.dependents(matrix, range(len(terms)), self.intercept)
        notes = redundancy.redundancy_notes([matrix.names[j] for j in dropped])
        matrix = self._without(matrix, len(terms), dropped)
        kept, noise = matrix.terms[:-outcomes], self._noise(Spread.measured(matrix, outcomes))
        coefficients = Coefficients(self.targets, kept, self.intercept, shared)
        spec = self._narrowed(kept, []) if dropped else self
        return spec, kind(rows, matrix, noise, coefficients, method, notes=notes)

    def _in_mean_form(self, rows: Rows, matrix: Matrix, method: Solver) -> tuple[Self, Emission]:
        terms = matrix.terms[:-1]
        dropped = redundancy.dependents(matrix, range(len(terms)), self.intercept)
        if any(terms[j][0].column in self.targets for j in dropped):
            raise InputError("A lag of the target is a linear function of the other terms.", "model", "lags")
        notes = redundancy.redundancy_notes([matrix.names[j] for j in dropped])
        matrix, shared = matrix.without(dropped), self._shared_terms(terms)
        form, noise = MeanTerms(self.targets[0], matrix.terms[:-1]), self._noise(Spread.measured(matrix, 1))
        coefficients = Coefficients(self.targets, form.terms, self.intercept, shared)
        spec = self._narrowed(form.terms, []) if dropped else self
        return spec, MeanRegression(rows, form.matrix(matrix), noise, coefficients, method, form, notes=notes)

    # The fitted model.

    def law(self, given: Given, components: int) -> Law:
        fitted = given["coefficients"].items(components)[0][self.targets[0]]
        terms = [term for term in self._terms() if term_name(term) in fitted]
        coefficients = Coefficients(self.targets, terms, self.intercept, self._shared_terms(terms))
        if response := self._response:
            return self._generalised_law(given, components, coefficients, response)
        noise = self._noise()
        if self.form == "mean":
            return mean_law(given, components, coefficients, noise, lambda: self._noise_quantities(given))

        def emission(rows: Rows) -> Emission:
            matrix = Matrix.raw(rows, terms + plain_terms(self.targets), less=self._less)
            return LINEAR[self.family](rows, matrix, noise, coefficients, Solver())

        def quantities() -> Iterator[Quantity]:
            yield from by_term(self.targets, coefficients.names)
            if self._is_robust:
                yield from (
                    *noise.quantities(given, "scales", self.targets, "noise scale", "co-scale"),
                    FREEDOM,
                )
            else:
                yield from self._noise_quantities(given)

        def distributions() -> list[Distribution]:
            if not self._is_robust:
                return [self._noise_distribution(given, components)]
            centres = np.zeros((components, len(self.targets)))
            scales = noise.parse(given, "scales", components)
            freedom = given["degrees_of_freedom"].array(components)
            return [StudentDistribution.of(self.targets, centres, noise, scales, freedom)]

        return Law(
            emission,
            quantities,
            distributions,
            lambda: coefficients.predictor(coefficients.fitted(given, components), self.offset),
        )
