"""The fields of a regression that name its terms, and the terms that follow from them."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field

from emcore.data import redundancy
from emcore.data.defaults import NUMERIC, default_columns
from emcore.data.levels import predictor_levels
from emcore.data.matrix import Matrix
from emcore.data.table import Table
from emcore.data.terms import (
    INTERCEPT,
    Indicator,
    Levels,
    Term,
    Variable,
    lagged_variables,
    polynomial,
    polynomial_size,
    term_name,
    variables_of,
)
from emcore.errors import InputError, suggestion
from emcore.families.base.family import Needs, Place, Taken, require_all_free, require_free
from emcore.families.base.targets import TargetFamily
from emcore.spec import Count, Lags, Names, SomeNames, Spec, expecting

_Trials = Annotated[Count | str, expecting("a whole number from 1 up, or a column's name")]


class ZeroModel(Spec):
    """A logit for the probability of a structural zero. A predictor such as `y[-1]` is a lag."""

    predictors: Names


class LinearTerms(TargetFamily):
    predictors: Annotated[
        Names | None, Field(description="A regression's inputs. Default: all other numbers.")
    ] = None
    lags: dict[str, Lags] = Field({}, description="Earlier values of columns, as inputs.")
    intercept: Annotated[bool, Field(description="Whether a regression has a constant term.")] = True
    degree: Annotated[Count, Field(le=20, description="Adds products of the inputs up to this degree.")] = 1
    shared: Annotated[
        Annotated[Names | Literal["lags"], expecting("a list of terms without repeats, or 'lags'")],
        Field(description="Terms with one coefficient for all components; `lags` for those of the target."),
    ] = Field([])
    form: Annotated[
        Literal["intercept", "mean"] | None,
        Field(description="`mean` is Hamilton's model: lags act on the distance from each regime's mean."),
    ] = None
    trials: Annotated[
        _Trials | None, Field(description="Of a binomial target: a number or a column. Default: 1.")
    ] = None
    offset: Annotated[str | None, Field(description="A column that is added to the linear predictor.")] = None
    zero_inflated: Annotated[
        Annotated[bool | ZeroModel, expecting('true, false or {"predictors": [...]}')] | None,
        Field(description="Gives each component its own point mass at 0."),
    ] = None
    levels: dict[str, SomeNames] | None = None
    """Of the inputs that are text, each with its baseline first."""

    # Columns.

    def _side_columns(self) -> dict[str, str]:
        """Inputs that are no terms, by the field that names them."""
        fields = {"offset": self.offset, "trials": self.trials}
        return {field: name for field, name in fields.items() if isinstance(name, str)}

    def _variables(self) -> list[Variable]:
        return list(dict.fromkeys([*lagged_variables(self.lags), *map(Variable, self.predictors or [])]))

    def _target_lags(self) -> list[Variable]:
        return [own for own in lagged_variables(self.lags) if own.column in self.targets]

    @property
    def _mean_lags(self) -> list[int]:
        """In Hamilton's form, the lags at which μ is read."""
        return [own.lag for own in self._target_lags()] if self.form == "mean" else []

    def _zero_variables(self) -> list[Variable]:
        names = self.zero_inflated.predictors if isinstance(self.zero_inflated, ZeroModel) else []
        return [Variable.parse(name, self.predictors or ()) for name in names]

    def _term_columns(self) -> list[str]:
        return [*(self.predictors or []), *self.lags, *(own.column for own in self._zero_variables())]

    def named_columns(self) -> list[str]:
        return [*self.targets, *self._term_columns(), *self._side_columns().values()]

    def chooses_columns(self) -> bool:
        return self.predictors is None

    def _roles(self, taken: Taken) -> set[str]:
        return {*taken, *self.targets, *self._side_columns().values()}

    def _levels_in(self, table: Table) -> Levels:
        numeric = self._roles({})
        return predictor_levels(
            table, (name for name in self._term_columns() if name not in numeric), self.levels
        )

    def resolved(self, table: Table, taken: Taken, place: Place) -> Self:
        for target in self.targets:
            require_free(table, target, taken, *place, "target")
        for column in self.lags:
            require_free(table, column, taken, *place, "lags", column)
        for field, column in self._side_columns().items():
            require_free(table, column, {**taken, **dict.fromkeys(self.targets, True)}, *place, field)
        predictors = self.predictors
        if predictors is None:
            predictors = (
                [] if self.lags else list(default_columns(table, self._roles(taken), NUMERIC, strict=True))
            )
        require_all_free(table, predictors, taken, *place, "predictors")
        spec = self.model_copy(update={"target": self.targets, "predictors": predictors})
        zeros = spec._zero_variables()
        require_all_free(table, [own.column for own in zeros], taken, *place, "zero_inflated", "predictors")
        for name in self.targets:
            if Variable(name) in (*spec._variables(), *zeros):
                field = "zero_inflated" if Variable(name) in zeros else "lags"
                field = "predictors" if name in predictors else field
                raise InputError(f"The target {name!r} cannot predict itself.", *place, field)
        levels = spec._levels_in(table)
        for name in (name for name in self.levels or () if name not in levels):
            raise InputError(f"{name!r} is no predictor that could have levels.", *place, "levels", name)
        if self.shared == "lags":
            if not (lags := [own.name for own in spec._target_lags()]):
                raise InputError("`shared` is 'lags', but `lags` has none of the target.", *place, "shared")
            spec = spec.model_copy(update={"shared": lags})
        return spec.with_levels(levels)._with_zero_predictors(zeros)

    def with_levels(self, levels: Levels) -> Self:
        own = {name: list(levels[name]) for name in self._term_columns() if name in levels}
        return self.model_copy(update={"levels": own or None})

    def _with_zero_predictors(self, variables: Sequence[Variable]) -> Self:
        logit = ZeroModel(predictors=[own.name for own in variables]) if variables else True
        return self.model_copy(update={"zero_inflated": logit if self.zero_inflated else None})

    def needs(self) -> Needs:
        sides = map(Variable, self._side_columns().values())
        of_mean, lags = [own for own in self._variables() if own.column not in self.targets], self._mean_lags
        earlier = (own._replace(lag=own.lag + lag) for lag in lags for own in of_mean)
        inputs = list(dict.fromkeys([*self._variables(), *earlier, *self._zero_variables(), *sides]))
        return Needs(
            self.targets,
            inputs=inputs,
            has_targets=True,
            presample=self.presample,
            levels=self.levels or {},
            depth=max(lags, default=0),
        )

    # Terms.

    def _term_counts(self, levels: Levels, spare: int = 0) -> tuple[int, int]:
        """How many terms the mean and the zeros' logit have, each with its intercept, without listing them.
        `spare` more numeric predictors will come by default."""
        lags = {name: own if isinstance(own, int) else len(own) for name, own in self.lags.items()}
        uses = Counter(self.predictors or []) + Counter(lags)
        numeric = spare + sum(count for name, count in uses.items() if name not in levels)
        indicators = [max(len(own) - 1, 1) for name, own in levels.items() for _ in range(uses[name])]
        zeros = sum(max(len(levels.get(own.column, ())) - 1, 1) for own in self._zero_variables())
        of_mean = min(polynomial_size(numeric, indicators, self.degree), 10**12)
        return of_mean, bool(self.zero_inflated) + zeros

    def _terms(self) -> list[Term]:
        """The mean's terms, but for the intercept."""
        return _distinct(
            polynomial(self._variables(), self.degree, self.levels or {}), self.intercept, "predictors"
        )

    def _zero_terms(self) -> list[Term]:
        return _distinct(polynomial(self._zero_variables(), 1, self.levels or {}), True, "zero_inflated")

    def _sharing(self, terms: Sequence[Term]) -> dict[str, list[str]]:
        """For each name that `shared` may hold, its terms. A text column stands for all its indicators."""
        found = {name: [name] for name in [*[INTERCEPT] * self.intercept, *map(term_name, terms)]}
        for factor, *others in terms:
            if isinstance(factor, Indicator) and not others:
                found.setdefault(Variable(factor.column, factor.lag).name, []).append(factor.name)
        if lags := [own.name for own in self._target_lags() if own.name in found]:
            found.setdefault("lags", lags)
        return found

    def _shared_terms(self, terms: Sequence[Term]) -> set[str]:
        known = self._sharing(terms)
        for index, name in enumerate(self.shared):
            if name not in known:
                raise InputError(
                    f"The model has no term {name!r}. {suggestion(name, known)}", "model", "shared", index
                )
        return {own for name in self.shared for own in known[name]}

    def _centred(self, terms: Sequence[Term], shared: set[str]) -> list[bool]:
        """Whether each term may be centred. That moves the intercept, so there must be one, and a shared one
        allows it for shared terms only."""
        return [self.intercept and (INTERCEPT not in shared or term_name(term) in shared) for term in terms]

    def _check_targets(self, matrix: Matrix) -> None:
        """Refuse a target that is constant or follows from the others. They come last in the matrix."""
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

    def _narrowed(self, kept: Sequence[Term], zeros_kept: Sequence[Term]) -> Self:
        """The spec without the columns that no kept term uses."""
        used, names, zeros_used = variables_of(kept), self._sharing(kept), variables_of(zeros_kept)
        lags = {
            name: own for name, own in self.lags.items() if not used.isdisjoint(lagged_variables({name: own}))
        }
        predictors = [name for name in self.predictors or [] if Variable(name) in used]
        shared = [name for name in self.shared if name in names]
        spec = self._with_zero_predictors([own for own in self._zero_variables() if own in zeros_used])
        spec = spec.model_copy(update={"predictors": predictors, "lags": lags, "shared": shared})
        return spec.with_levels(self.levels or {})


def _distinct(terms: list[Term], intercept: bool, field: str) -> list[Term]:
    for name, count in Counter([*map(term_name, terms), *[INTERCEPT] * intercept]).most_common(1):
        if count > 1:
            raise InputError(f"Two terms would be named {name!r}. Rename that column.", "model", field)
    return terms
