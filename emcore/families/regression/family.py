"""From a regression's spec to its terms."""

from collections import Counter
from typing import Any

from emcore.data.defaults import NUMERIC, default_columns
from emcore.data.table import Table
from emcore.data.terms import INTERCEPT, Term, Variable, lagged_variables, polynomial, term_name
from emcore.errors import InputError, suggestion
from emcore.families.base.columns import Place, Taken, require_all_free, require_free
from emcore.options import as_list


def resolved(spec: Any, table: Table, taken: Taken, place: Place) -> Any:
    targets = as_list(spec.target)
    for target in targets:
        require_free(table, target, taken, *place, "target")
    for column in spec.lags:
        require_free(table, column, taken, *place, "lags", column)
    predictors = spec.predictors
    if predictors is None:
        predictors = (
            [] if spec.lags else list(default_columns(table, {*taken, *targets}, NUMERIC, strict=True))
        )
    require_all_free(table, predictors, taken, *place, "predictors")
    spec = spec.model_copy(update={"target": targets, "predictors": predictors})
    for variable in variables(spec):
        if variable.lag == 0 and variable.column in targets:
            field = "predictors" if variable.column in predictors else "lags"
            raise InputError(f"The target {variable.column!r} cannot predict itself.", *place, field)
    if not (spec.intercept or variables(spec)):
        raise InputError(
            "The model has no term. Give it predictors, lags or an intercept.", *place, "intercept"
        )
    return spec


def variables(spec: Any) -> list[Variable]:
    return list(dict.fromkeys([*lagged_variables(spec.lags), *map(Variable, spec.predictors)]))


def terms(spec: Any) -> list[Term]:
    """All but the intercept."""
    found = polynomial(variables(spec), spec.degree)
    names = Counter([*map(term_name, found), *[INTERCEPT] * spec.intercept])
    if (commonest := names.most_common(1)[0])[1] > 1:
        raise InputError(
            f"Two terms would be named {commonest[0]!r}. Rename that column.", "model", "predictors"
        )
    for index, name in enumerate(spec.shared):
        if name not in names:
            raise InputError(
                f"The model has no term {name!r}. {suggestion(name, names)}", "model", "shared", index
            )
    return found


def narrowed(spec: Any, kept: list[Term]) -> Any:
    """The spec without the columns that no kept term uses."""
    used, names = {factor for term in kept for factor in term}, {INTERCEPT, *map(term_name, kept)}
    lags = {
        column: asked
        for column, asked in spec.lags.items()
        if not used.isdisjoint(lagged_variables({column: asked}))
    }
    predictors = [name for name in spec.predictors if Variable(name) in used]
    shared = [name for name in spec.shared if name in names]
    return spec.model_copy(update={"predictors": predictors, "lags": lags, "shared": shared})
