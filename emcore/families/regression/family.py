"""The spec of a regression: its terms, and the distribution of its targets around them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from emcore.covariance.diagonal import Diagonal
from emcore.covariance.spread import Spread
from emcore.data import redundancy
from emcore.data.matrix import Matrix
from emcore.data.rows import MOST_CHUNK_ROWS, Rows
from emcore.data.table import Table
from emcore.data.terms import INTERCEPT, Term, plain_terms, term_name
from emcore.errors import InputError
from emcore.families.base.distributions import Distribution
from emcore.families.base.emission import Emission
from emcore.families.base.family import NUMBER_BYTES, Footprint, Place, Settings, Taken
from emcore.families.base.inflated_law import InflatedDistribution
from emcore.families.base.law import Law, Predictor
from emcore.families.base.missing import missing_outcomes
from emcore.families.base.normal import normal_footprint
from emcore.families.base.tails import FREEDOM, StudentDistribution
from emcore.families.base.targets import MOST_FEATURES
from emcore.families.regression.binomial import Binomial
from emcore.families.regression.coefficients import Coefficients
from emcore.families.regression.glm_search import GeneralisedRegression
from emcore.families.regression.linear import LinearRegression
from emcore.families.regression.log_link import Gamma, NegativeBinomial, Poisson
from emcore.families.regression.matrix_free import MATRIX_FREE_TERMS, MatrixFreeRegression
from emcore.families.regression.mean_form import MeanRegression, MeanTerms
from emcore.families.regression.mean_spec import check_mean_form, mean_footprint, mean_law
from emcore.families.regression.response import Response
from emcore.families.regression.student import StudentRegression
from emcore.families.regression.terms import LinearTerms
from emcore.families.regression.zeros import Zeros
from emcore.parameters.given import Given
from emcore.parameters.quantities import COMPONENT, Quantity, by_term
from emcore.solvers.choice import quickest
from emcore.solvers.solver import Solver
from emcore.threads import available_cores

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


class Regression(LinearTerms):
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
            return _generalised_footprint(own, response, zeros, table.rows)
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

    def _centred(self, terms: Sequence[Term], shared: set[str]) -> list[bool]:
        """Centring moves the intercept, so it needs one, and a shared one allows it for shared terms only."""
        return [self.intercept and (INTERCEPT not in shared or term_name(term) in shared) for term in terms]

    def _check_targets(self, matrix: Matrix) -> None:
        """They are its last lines."""
        last = range(len(matrix.terms) - len(self.targets), len(matrix.terms))
        for j in redundancy.dependents(matrix, last, intercept=True):
            reason = "never varies" if matrix.constant[j] else "is a linear function of the other targets"
            less = ", less its offset," * bool(self.offset)
            raise InputError(f"The target {matrix.names[j]!r}{less} {reason}.", "model", "target")

    def _without(self, matrix: Matrix, terms: int, dropped: Sequence[int]) -> Matrix:
        if terms and len(dropped) == terms and not self.intercept:
            raise InputError(
                "Every term is 0 in all rows, and the model has no intercept.", "model", "intercept"
            )
        return matrix.without(dropped)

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

    def _generalised(self, rows: Rows, settings: Settings, response: Response) -> tuple[Self, Emission]:
        rows.total(lambda own: response.check(own.table, bool(self.zero_inflated)))
        response, target = (
            response.bounded_by(rows.table),
            Matrix.standardised(rows, plain_terms(self.targets)),
        )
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
            centres, scales = (
                np.zeros((components, len(self.targets))),
                noise.parse(given, "scales", components),
            )
            freedom = given["degrees_of_freedom"].array(components)
            return [StudentDistribution.of(self.targets, centres, noise, scales, freedom)]

        return Law(
            emission,
            quantities,
            distributions,
            lambda: coefficients.predictor(coefficients.fitted(given, components), self.offset),
        )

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


def _generalised_footprint(linear: Footprint, response: Response, zero_terms: int, rows: int) -> Footprint:
    """From that of a linear model with the terms of both the mean and the zeros."""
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
