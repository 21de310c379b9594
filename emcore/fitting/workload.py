"""The size of a job, known before anything of that size is built, so that limits can refuse it at once.

The factors here are checked by `python -m benchmarks.memory`.
"""

from dataclasses import dataclass

from emcore.data.rows import MOST_CHUNK_ROWS
from emcore.data.table import Table
from emcore.families.base.family import NUMBER_BYTES, Footprint
from emcore.options import Options
from emcore.search.samples import most_searched_rows
from emcore.threads import available_cores

LEAST_BYTES = 40e6
"""For threads, the stacks of small runs, and what a search keeps of small models."""
_MODEL_COPIES = 60
"""In a search: the optima that are kept, the runs of a round, an accelerator's memory, and a checkpoint."""
_RESULT_COPIES = 4
"""As Python objects, and as text."""
_SERIES_BYTES = 1300
"""The Python objects of one series' state, besides its numbers."""


@dataclass(frozen=True)
class Workload:
    terms: int  # of a regression, after lags and degree
    candidates: int
    memory_bytes: int  # the columns that are fitted included
    result_bytes: int  # of its JSON, at most
    seconds: float  # on one core, within a factor of about ten


def _state_bytes(table: Table, options: Options, family: Footprint) -> tuple[int, int]:
    """The number of series that have a state, and the JSON of those states."""
    numbers = family.lagged + options.mixture.sizes[-1] * options.mixture.switches.regime.sequential
    if not numbers or options.sequence is None or options.sequence not in table:
        return 1, NUMBER_BYTES * numbers
    names = table.labels(options.sequence)[1]
    return len(names), len("".join(names).encode()) + len(names) * (70 + NUMBER_BYTES * numbers)


def _iterations(options: Options, rows: int) -> float:
    """The work of fitting one candidate, as a number of passes over all the rows."""
    if options.tolerance == 0:
        return options.max_iterations
    starts = (
        1 if options.init else 10 * options.mixture.sizes[-1] if options.starts == "auto" else options.starts
    )
    return min(50, options.max_iterations) + 15 * starts * min(1.0, 8000 / rows)


def mixture_workload(table: Table, options: Options, rows: int) -> Workload:
    spec = options.mixture
    taken = dict.fromkeys(spec.switches.predictors, False) | dict(options.roles)
    family, components = spec.footprint(table, taken, options.settings), spec.sizes[-1]
    regime = spec.switches.regime.footprint(components, len(spec.switches.reading(table).terms))
    candidates = len(spec.sizes) * len(spec.covariances())
    parameters = components * family.parameters + regime.parameters
    series, state = _state_bytes(table, options, family)
    estimates = components * family.result_bytes + NUMBER_BYTES * regime.parameters
    result = estimates * (1 + options.standard_errors) + state

    held = family.row_numbers + regime.row_numbers + components * family.row_numbers_each
    numbers = rows * (held + family.variables + 4 * len(options.roles) + 6)
    searched = most_searched_rows(rows, components, parameters, family.variables)
    numbers += searched * (held * (searched < rows) + 2 * family.features + 7 * components + 8)
    numbers += 3 * components * min(rows, MOST_CHUNK_ROWS * available_cores())  # each thread has a chunk
    numbers += _MODEL_COPIES * parameters + 10 * (components * family.statistics + regime.statistics)
    if family.terms and (options.fixed or options.init):  # all free coefficients step together
        numbers += 5 * min(components * family.parameters, 10**6 if options.fixed else 2000) ** 2
    free = parameters - components * family.mirrored + family.common
    numbers += (9 * free**2 + 2**23) * options.standard_errors
    memory = LEAST_BYTES + 8 * numbers + _RESULT_COPIES * result + _SERIES_BYTES * series

    iteration = 1e-9 * (40_000 + rows * (components * (1 + 2 * family.nanoseconds) + regime.row_numbers))
    iterations = candidates * _iterations(options, rows) + 2 * free * options.standard_errors
    return Workload(family.terms, candidates, int(memory), result, iterations * iteration)
