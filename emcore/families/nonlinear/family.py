"""From a nonlinear model's spec to its formula, checked against the table."""

from typing import Any

from emcore.data.table import Table
from emcore.data.terms import Term, plain_terms
from emcore.errors import InputError, suggestion
from emcore.families.base.columns import Place, Taken, require_free
from emcore.formula.parser import Formula, formula_error, parse
from emcore.options import as_list


def formula_of(spec: Any) -> Formula:
    return parse(spec.formula, list(spec.parameters))


def terms(spec: Any, formula: Formula) -> list[Term]:
    """The formula's variables, and then the target."""
    return [*((variable,) for variable in formula.variables), *plain_terms(spec.target)]


def resolved(spec: Any, table: Table, taken: Taken, place: Place) -> Any:
    (target,), formula = as_list(spec.target), formula_of(spec)
    require_free(table, target, taken, *place, "target")
    for column, lag in formula.variables:
        if column not in table:
            hint = suggestion(column, [*table.names, *formula.names])
            raise formula_error(f"{column!r:.60} is neither a column nor among the `parameters`. {hint}")
        require_free(table, column, taken, *place, "formula")
        if column == target and not lag:
            raise formula_error(f"The target {target!r} cannot predict itself; only its lags can.")
    for name in formula.names:
        if name in table:
            raise InputError(f"{name!r} is both a parameter and a column. Rename one.", *place, "parameters")
    return spec.model_copy(update={"target": [target]})
