"""Checking a spec's names against a table, and filling in its defaults."""

from typing import Any

from emcore.data.table import Table
from emcore.data.terms import INTERCEPT, Variable
from emcore.errors import InputError
from emcore.families.base.columns import require_free
from emcore.families.registry import family
from emcore.model.design import Reading
from emcore.notes import Note, listing, note
from emcore.options import Options, Switching, as_list


def named_columns(options: Options) -> set[str]:
    """The columns that the spec's fields name, but for those inside a formula."""
    spec: Any = options.model
    names = [options.weights, options.sequence, options.time, *options.keep, *getattr(spec, "lags", ())]
    for part in [spec, spec.switching, *(getattr(spec, "parts", None) or [])]:
        names += [
            name
            for field in ("columns", "target", "predictors")
            for name in as_list(getattr(part, field, None))
        ]
    return {name for name in names if name is not None}


def _roles(table: Table, options: Options) -> dict[str, bool]:
    """A time may be a predictor too, as in a trend. The other roles exclude a column from the model."""
    taken = {}
    for field in ("time", "sequence", "weights"):
        if (name := getattr(options, field)) is not None:
            table.require(name, field)
            taken[name] = field != "time"
    for index, name in enumerate(options.keep):
        table.require(name, "keep", index)
        taken[name] = True
    return taken


def _switching(spec: Any, table: Table, taken: dict[str, bool]) -> Switching:
    switching = spec.switching or Switching(type="iid")
    for index, name in enumerate(switching.predictors):
        place = ("model", "switching", "predictors", index)
        variable = Variable.parse(name, table)
        require_free(table, variable.column, taken, *place)
        if name == INTERCEPT:
            raise InputError(
                f"The name {INTERCEPT!r} stands for the constant term. Rename that column.", *place
            )
        if not variable.lag:
            taken.setdefault(variable.column, False)
    if switching.type == "markov" and switching.initial is None:
        return switching.model_copy(update={"initial": "estimated"})
    return switching


def _check_order(reading: Reading, options: Options) -> None:
    if reading.largest_lag and options.model.switching is None:
        raise InputError(
            "A model with lags must state its `switching`: 'markov' if a mode tends to last from one row "
            "to the next, or 'iid' if each row draws its mode afresh.",
            *("model", "switching"),
        )
    if reading.presample < reading.largest_lag:
        raise InputError(
            f"presample must be at least the largest lag, {reading.largest_lag}.", "model", "presample"
        )
    if reading.ordered and options.weights is not None:
        raise InputError("A row's weight has no meaning with a chain or lags.", "weights")
    for index, variable in enumerate(reading.gating):
        if not variable.lag and variable.column in reading.outcomes:
            message = f"{variable.column!r} is an outcome. Use a lag of it, such as '{variable.column}[-1]'."
            raise InputError(message, "model", "switching", "predictors", index)


def resolve(table: Table, options: Options) -> Reading:
    spec, taken = options.model, _roles(table, options)
    if min(as_list(spec.components)) > table.rows and options.weights is None:
        most = f"{min(as_list(spec.components))} components need more rows than the {table.rows} there are"
        raise InputError(f"{most}. Ask for fewer components.", "model", "components")
    spec = spec.model_copy(update={"switching": _switching(spec, table, taken)})
    reading = Reading.of(family(spec.type).resolve(spec, table, taken, ("model",)), table)
    _check_order(reading, options)
    if not hasattr(spec, "presample"):
        return reading
    return Reading(
        reading.spec.model_copy(update={"presample": reading.presample}), reading.needs, reading.gating
    )


def ignored_columns(table: Table, options: Options, reading: Reading) -> list[Note]:
    spec: Any = options.model
    parts = getattr(spec, "parts", None) or [spec]
    if all(
        getattr(part, field, []) is not None for part in parts for field in ("columns", "predictors", "parts")
    ):
        return []
    used = {*reading.outcomes, *(name for name, _ in reading.needs.inputs), *_roles(table, options)}
    if spec.type != "regression":
        used.update(reading.columns)
    ignored = [name for name in table.names if name not in used]
    message = f"The model leaves out {listing(ignored)}. Name the columns to choose others."
    return [note("ignored_columns", message)] if ignored else []
