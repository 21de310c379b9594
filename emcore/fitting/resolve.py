"""Checking a spec's names against a table, and filling in its defaults."""

from emcore.data.table import Table
from emcore.data.terms import INTERCEPT, Variable
from emcore.errors import InputError
from emcore.families.base.family import Taken, require_free
from emcore.model.design import Design
from emcore.notes import Note, listing, note
from emcore.options import Options
from emcore.parameters.states import MOST_STATES


def _taken(table: Table, options: Options) -> Taken:
    """The columns that the options and the switching use."""
    for field, name in options.model_dump(include={"time", "sequence", "weights", "labels"}).items():
        if name is not None:
            table.require(name, field)
    for index, name in enumerate(options.keep):
        table.require(name, "keep", index)
    taken = dict(options.roles)
    for index, name in enumerate(options.mixture.switches.predictors):
        place = ("model", "switching", "predictors", index)
        variable = Variable.parse(name, table)
        require_free(table, variable.column, taken, *place)
        if name == INTERCEPT:
            raise InputError(
                f"The name {INTERCEPT!r} stands for the constant term. Rename that column.", *place
            )
        if not variable.lag:
            taken.setdefault(variable.column, False)
    return taken


def _check_order(design: Design, options: Options) -> None:
    if design.largest_lag and options.mixture.switching is None:
        raise InputError(
            "A model with lags must state its `switching`: 'markov' if a mode tends to last from one row "
            "to the next, 'iid' if each row draws its mode afresh, or 'panel' if a series keeps one.",
            *("model", "switching"),
        )
    if design.presample < design.largest_lag:
        raise InputError(
            f"presample must be at least the largest lag, {design.largest_lag}.", "model", "presample"
        )
    if design.grouped and options.sequence is None:
        raise InputError("A panel needs `sequence`, the column that names each row's series.", "sequence")
    if design.in_time and options.weights is not None:
        raise InputError("A row's weight has no meaning with a chain or lags.", "weights")
    for index, variable in enumerate(design.gating):
        if not variable.lag and variable.column in design.outcomes:
            message = f"{variable.column!r} is an outcome. Use a lag of it, such as '{variable.column}[-1]'."
            raise InputError(message, "model", "switching", "predictors", index)


def _check_states(design: Design) -> None:
    spec, depth = design.spec, design.needs.depth
    if depth and spec.switches.type != "markov":
        raise InputError("The form 'mean' needs the switching 'markov'.", "model", "form")
    if depth and spec.subcomponents:
        raise InputError("The form 'mean' cannot have `subcomponents`.", "model", "subcomponents")
    if (depth or spec.subcomponents) and design.states(size := spec.sizes[-1]).count > MOST_STATES:
        cause = f"a lag of {depth}" if depth else f"{spec.subcomponents} subcomponents"
        count = f"{size}^{depth + 1}" if depth else f"{size * (spec.subcomponents or 1):,}"
        remedy = "fewer components or lags, or the form 'intercept'" if depth else "fewer of either"
        raise InputError(
            f"{size} components with {cause} make {count} states, and the limit is {MOST_STATES:,}. "
            f"Use {remedy}.",
            *("model", "form" if depth else "subcomponents"),
        )


def resolve(table: Table, options: Options) -> Design:
    spec, taken = options.mixture, _taken(table, options)
    if spec.sizes[0] > table.rows and options.weights is None:
        most = f"{spec.sizes[0]} components need more rows than the {table.rows} there are"
        raise InputError(f"{most}. Ask for fewer components.", "model", "components")
    spec = spec.model_copy(update={"switching": spec.switches.resolved()})
    design = Design.reading(spec.resolved(table, taken, ("model",)), table)
    _check_order(design, options)
    _check_states(design)
    return Design.of(design.spec.with_presample(design.presample), table)


def ignored_columns(table: Table, options: Options, design: Design) -> list[Note]:
    """Warnings about columns that do not have the effect that a user may expect."""
    message = (
        f"`sequence` does not group the rows of a mixture: each chooses its own component. For one component "
        f"for each {options.sequence!r}, set `switching` to 'panel'."
    )
    ungrouped = options.sequence is not None and not design.ordered
    return [note("rows_not_grouped", message)] * ungrouped + _left_out(table, options, design)


def _left_out(table: Table, options: Options, design: Design) -> list[Note]:
    """A warning about the columns that a default left out. For a regression those include the predictors of
    the switching, which its user may not expect."""
    if not options.mixture.chooses_columns():
        return []
    inputs = design.needs.inputs if design.needs.has_targets else design.inputs
    used = {*design.outcomes, *(name for name, _ in inputs), *options.roles}
    ignored = [name for name in table.names if name not in used]
    message = f"The model leaves out {listing(ignored)}. Name the columns to choose others."
    return [note("ignored_columns", message)] if ignored else []
