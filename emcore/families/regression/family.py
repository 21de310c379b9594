"""The spec of a regression: its terms, and the distribution of its targets."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import comb
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from emcore.covariance.spread import Spread
from emcore.data import redundancy
from emcore.data.defaults import NUMERIC, default_columns
from emcore.data.matrix import Matrix
from emcore.data.rows import Rows
from emcore.data.table import Table
from emcore.data.terms import INTERCEPT, Term, Variable, lagged_variables, plain_terms, polynomial, term_name
from emcore.errors import InputError, suggestion
from emcore.families.base.distributions import Distribution
from emcore.families.base.emission import Emission
from emcore.families.base.family import (
    Footprint,
    Needs,
    Place,
    Settings,
    Taken,
    require_all_free,
    require_free,
)
from emcore.families.base.law import Law
from emcore.families.base.missing import missing_outcomes
from emcore.families.base.normal import normal_footprint
from emcore.families.base.targets import MOST_FEATURES, TargetFamily
from emcore.families.regression.binomial import Binomial
from emcore.families.regression.coefficients import Coefficients
from emcore.families.regression.glm import GeneralisedRegression, Response
from emcore.families.regression.linear import LinearRegression
from emcore.families.regression.matrix_free import MATRIX_FREE_TERMS, MatrixFreeRegression
from emcore.parameters.given import Given
from emcore.parameters.quantities import Quantity, by_term
from emcore.solvers.choice import quickest
from emcore.solvers.solver import Solver
from emcore.spec import Count, Lag, Names, distinct, expecting

RESPONSES: dict[str, type[Response]] = {"binomial": Binomial}
"""The families of a generalised linear model. `gaussian` is the linear model itself."""

if TYPE_CHECKING:
    FamilyName = str
else:
    FamilyName = Literal["gaussian", *RESPONSES]

_Lags = Annotated[
    Lag | Annotated[list[Lag], AfterValidator(distinct)],
    expecting("a number of lags up to 100000, or a list of lags without repeats"),
]
_Trials = Annotated[Count | str, expecting("a whole number from 1 up, or a column's name")]


class Regression(TargetFamily):
    type: Literal["regression"]
    predictors: Annotated[
        Names | None, Field(description="A regression's inputs. Default: all other numbers.")
    ] = None
    lags: dict[str, _Lags] = Field({}, description="Earlier values of columns, as inputs.")
    intercept: Annotated[bool, Field(description="Whether a regression has a constant term.")] = True
    degree: Annotated[Count, Field(le=20, description="Adds products of the inputs up to this degree.")] = 1
    shared: Names = Field([], description="Terms with one coefficient for all components.")
    family: Annotated[FamilyName, Field(description="The distribution of a regression's target.")] = (
        "gaussian"
    )
    trials: Annotated[
        _Trials | None, Field(description="Of a binomial target: a number or a column. Default: 1.")
    ] = None
    offset: Annotated[str | None, Field(description="A column that is added to the linear predictor.")] = None

    title = "Regression"
    purpose = "a target explained by predictors or lags"
    examples = (
        {"target": "y", "lags": {"y": 1}, "solver": "gd-em"},
        {"target": "y", "lags": {"y": 1}, "solver": "do-em"},
        {"target": "y", "lags": {"u": MATRIX_FREE_TERMS}, "solver": "do-em", "components": 1},
        {"target": "count", "predictors": ["u"], "family": "binomial", "trials": 30},
    )

    @model_validator(mode="after")
    def _fields_apply(self) -> Self:
        response = RESPONSES.get(self.family)
        refused = {
            "trials": self.trials is not None and not (response and response.has_trials),
            "offset": self.offset is not None and not response,
            "covariance": self.covariance is not None and response,
        }
        for field in (field for field, wrong in refused.items() if wrong):
            raise InputError(f"A {self.family!r} regression takes no `{field}`.", field)
        if response and len(self.targets) > 1:
            raise InputError(f"A {self.family!r} regression has one target.", "target")
        return self

    @property
    def _response(self) -> Response | None:
        kind = RESPONSES.get(self.family)
        return None if kind is None else kind(self.targets[0], self.trials or 1)

    def _noun(self) -> str:
        return f"{self._response.title} regression" if self._response else "regression"

    def covariances(self) -> Sequence[str | None]:
        return [None] if self._response else self._structures()

    def _side_columns(self) -> dict[str, str]:
        """Inputs that are no terms, by the field that names them."""
        fields = {"offset": self.offset, "trials": self.trials}
        return {field: name for field, name in fields.items() if isinstance(name, str)}

    def named_columns(self) -> list[str]:
        return [*self.targets, *(self.predictors or []), *self.lags, *self._side_columns().values()]

    def chooses_columns(self) -> bool:
        return self.predictors is None

    def _term_count(self, variables: int) -> int:
        return min(comb(variables + self.degree, self.degree), 10**12)

    def footprint(self, table: Table, taken: Taken, settings: Settings) -> Footprint:
        lags = sum(asked if isinstance(asked, int) else len(asked) for asked in self.lags.values())
        spare = 0 if self.lags else len({*table.names}.difference(taken, self.named_columns()))
        terms = self._term_count(lags + (spare if self.predictors is None else len(self.predictors)))
        own = normal_footprint(table, self.targets, terms, self._structures())
        longest = self.degree * (max(map(len, [*table.names, INTERCEPT])) + 10)
        own = replace(
            own,
            features=min(own.features, 2 * MOST_FEATURES),
            row_numbers=own.row_numbers + 10 * bool(self._response),
            lagged=len(self.lags)
            * max(
                (own if isinstance(own, int) else max(own, default=0) for own in self.lags.values()),
                default=0,
            ),
            result_bytes=own.result_bytes + len(self.targets) * terms * longest,
        )
        gappy = len(self.targets) > 1 and any(table.may_lack(name) for name in self.targets if name in table)
        if Solver(settings.solver).decomposes and terms > MATRIX_FREE_TERMS and not (self._response or gappy):
            return replace(
                own,
                statistics=own.parameters,
                row_numbers_each=4 * (1 + len(self.targets)),
                nanoseconds=1.5 * terms,
            )
        return own

    def resolved(self, table: Table, taken: Taken, place: Place) -> Self:
        for target in self.targets:
            require_free(table, target, taken, *place, "target")
        for column in self.lags:
            require_free(table, column, taken, *place, "lags", column)
        for field, column in self._side_columns().items():
            require_free(table, column, {**taken, **dict.fromkeys(self.targets, True)}, *place, field)
        predictors = self.predictors
        if predictors is None:
            others = {*taken, *self.named_columns()}
            predictors = [] if self.lags else list(default_columns(table, others, NUMERIC, strict=True))
        require_all_free(table, predictors, taken, *place, "predictors")
        covariance = None if self._response else self.covariance or "full"
        spec = self.model_copy(
            update={"target": self.targets, "predictors": predictors, "covariance": covariance}
        )
        for variable in spec._variables():
            if variable.lag == 0 and variable.column in self.targets:
                field = "predictors" if variable.column in predictors else "lags"
                raise InputError(f"The target {variable.column!r} cannot predict itself.", *place, field)
        if not (spec.intercept or spec._variables()):
            raise InputError(
                "The model has no term. Give it predictors, lags or an intercept.", *place, "intercept"
            )
        return spec

    def _variables(self) -> list[Variable]:
        return list(dict.fromkeys([*lagged_variables(self.lags), *map(Variable, self.predictors or [])]))

    def _terms(self) -> list[Term]:
        """All but the intercept."""
        found = polynomial(self._variables(), self.degree)
        names = Counter([*map(term_name, found), *[INTERCEPT] * self.intercept])
        if (commonest := names.most_common(1)[0])[1] > 1:
            raise InputError(
                f"Two terms would be named {commonest[0]!r}. Rename that column.", "model", "predictors"
            )
        for index, name in enumerate(self.shared):
            if name not in names:
                raise InputError(
                    f"The model has no term {name!r}. {suggestion(name, names)}", "model", "shared", index
                )
        return found

    def needs(self) -> Needs:
        inputs = dict.fromkeys([*self._variables(), *map(Variable, self._side_columns().values())])
        return Needs(self.targets, inputs=list(inputs), has_targets=True, presample=self.presample)

    def rows_needed(self, components: int) -> int:
        own = self._term_count(len(self._variables())) - (not self.intercept) - len(self.shared)
        return components * own + len(self.shared) + (0 if self._response else self._noise_rows(components))

    def _standardised(self, rows: Rows) -> Matrix:
        """The terms and then the targets. Centring moves the intercept, so it needs one, and a shared
        intercept allows it for shared terms only."""
        terms, shared = self._terms(), set(self.shared)
        centred = [
            self.intercept and (INTERCEPT not in shared or term_name(term) in shared) for term in terms
        ]
        matrix = Matrix.standardised(
            rows, terms + plain_terms(self.targets), centred + [self.intercept] * len(self.targets)
        )
        for j in redundancy.dependents(matrix, range(len(terms), len(matrix.terms)), intercept=True):
            if not self._side_columns():  # beside an offset or trials, a constant count still says something
                reason = "never varies" if matrix.constant[j] else "is a linear function of the other targets"
                raise InputError(f"The target {matrix.names[j]!r} {reason}.", "model", "target")
        return matrix

    def _narrowed(self, kept: Sequence[Term]) -> Self:
        """Without the columns that no kept term uses."""
        used, names = {factor for term in kept for factor in term}, {INTERCEPT, *map(term_name, kept)}
        lags = {
            name: own for name, own in self.lags.items() if not used.isdisjoint(lagged_variables({name: own}))
        }
        predictors = [name for name in self.predictors or [] if Variable(name) in used]
        shared = [name for name in self.shared if name in names]
        return self.model_copy(update={"predictors": predictors, "lags": lags, "shared": shared})

    def emission(self, rows: Rows, settings: Settings) -> tuple[Self, Emission]:
        matrix, outcomes, response = self._standardised(rows), len(self.targets), self._response
        terms, name = len(matrix.terms) - outcomes, settings.solver
        if name == "auto" and not response:
            name = quickest(matrix, terms, settings.components)
        method = Solver.named(name, settings.inner_steps)
        complete = not response and missing_outcomes(matrix, outcomes) is None
        matrix_free = complete and method.decomposes and terms >= MATRIX_FREE_TERMS
        if matrix_free:
            dropped = redundancy.copies(matrix, terms, self.intercept)
        else:
            dropped = redundancy.dependents(matrix, range(terms), self.intercept)
        if len(dropped) == terms and not self.intercept:
            raise InputError(
                "Every term is 0 in all rows, and the model has no intercept.", "model", "intercept"
            )
        notes = redundancy.redundancy_notes([matrix.names[j] for j in dropped])
        matrix = matrix.without(dropped)
        spec = self._narrowed(matrix.terms[:-outcomes]) if dropped else self
        coefficients = Coefficients(self.targets, matrix.terms[:-outcomes], self.intercept, spec.shared)
        if response:
            response.check(rows.table)
            return spec, GeneralisedRegression(
                rows, matrix, coefficients, response, self.offset, method, notes=notes
            )
        kind, noise = (
            MatrixFreeRegression if matrix_free else LinearRegression,
            self._noise(Spread.measured(matrix, outcomes)),
        )
        return spec, kind(rows, matrix, noise, coefficients, method, notes=notes)

    def law(self, given: Given, components: int) -> Law:
        fitted, response = given["coefficients"].items(components)[0][self.targets[0]], self._response
        terms = [term for term in self._terms() if term_name(term) in fitted]
        coefficients, noise = Coefficients(self.targets, terms, self.intercept, self.shared), self._noise()

        def emission(rows: Rows) -> Emission:
            matrix = Matrix.raw(rows, terms + plain_terms(self.targets))
            if response is None:
                return LinearRegression(rows, matrix, noise, coefficients, Solver())
            response.check(rows.table)
            return GeneralisedRegression(rows, matrix, coefficients, response, self.offset, Solver())

        def quantities() -> Iterator[Quantity]:
            yield from by_term(self.targets, coefficients.names)
            yield from () if response else self._noise_quantities(given)

        def distributions() -> list[Distribution]:
            return [
                response.distribution(components) if response else self._noise_distribution(given, components)
            ]

        return Law(
            emission,
            quantities,
            distributions,
            lambda: coefficients.predictor(given, components, self.offset),
        )
