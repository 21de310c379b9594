"""The size of a job, known before anything of that size is built, so that limits can refuse it at once."""

from dataclasses import dataclass
from typing import Any

from emcore.data.table import as_table
from emcore.families.base.family import NUMBER_BYTES
from emcore.options import Options


@dataclass(frozen=True)
class Workload:
    terms: int  # of a regression, after lags and degree
    candidates: int
    memory_bytes: int
    result_bytes: int  # of its JSON, at most
    seconds: float  # on one core, within a factor of about ten


def measure(data: Any, options: Options) -> Workload:
    table, spec = as_table(data).spelled(options.named_columns), options.model
    taken = dict.fromkeys(spec.switches.predictors, False) | dict(options.roles)
    family, rows, components = spec.footprint(table, taken, options.settings), table.rows, spec.sizes[-1]
    row_numbers, switching = spec.switches.regime.footprint(components, len(spec.switches.terms))
    candidates, parameters = (
        len(spec.sizes) * len(spec.covariances()),
        components * family.parameters + switching,
    )
    numbers = rows * (
        family.row_numbers + family.variables + row_numbers + components * (2 + family.row_numbers_each) + 4
    )
    numbers += (
        10 * components * family.statistics + 300 * parameters + 6 * parameters**2 * options.standard_errors
    )
    result = (components * family.result_bytes + NUMBER_BYTES * switching) * (1 + options.standard_errors)
    iteration = 1e-9 * (40_000 + rows * (components * (1 + 2 * family.nanoseconds) + row_numbers))
    if options.tolerance == 0:
        iterations = float(options.max_iterations)
    else:
        starts = 1 if options.init else 5 * components if options.starts == "auto" else options.starts
        iterations = min(50, options.max_iterations) + 15 * starts * min(1.0, 8000 / rows)
    iterations = iterations * candidates + 2 * parameters * options.standard_errors
    return Workload(family.terms, candidates, int(8 * numbers + 5 * result), result, iterations * iteration)
