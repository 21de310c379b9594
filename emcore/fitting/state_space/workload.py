"""The size of a state-space job. `python -m benchmarks state_space` checks the memory."""

from emcore.data.table import Table
from emcore.families.base.family import NUMBER_BYTES
from emcore.fitting.state_space.checks import check_options
from emcore.fitting.workload import LEAST_BYTES, Workload
from emcore.options import Options
from emcore.statespace.search import FEWEST_STARTS, MOST_NEWTON_PARAMETERS
from emcore.statespace.smoother import row_numbers

_RESULT_COPIES = 4
_SERIES_BYTES = 1500
"""The Python objects of one series' state, besides its numbers."""
_START_NUMBERS = 400
"""For each of the first 20,000 rows, at most: the windows of the subspace estimate."""


def state_space_workload(table: Table, options: Options, rows: int) -> Workload:
    check_options(options)
    spec = options.state_space.resolved(table.spelled(options.named_columns), options.roles)
    n, m, p, full = spec.sizes[-1], len(spec.inputs), len(spec.outputs), spec.covariance == "full"
    free = n * (n + m + 2) + n * (n + 1) // 2 + p * (n + 1) + (p * (p + 1) // 2 if full else p)
    names = table.labels(options.sequence)[1] if options.sequence and options.sequence in table else [""]
    longest = max((len(level.encode()) for own in (spec.levels or {}).values() for level in own), default=0)
    state = NUMBER_BYTES * (n + n * n) + len(spec.lags) * spec.presample * (NUMBER_BYTES + longest) + 80
    result = (NUMBER_BYTES * (free + n * n) + 4 * p * p + NUMBER_BYTES * p * p * full) * (
        1 + options.standard_errors
    )
    result += len("".join(names).encode()) + len(names) * state

    numbers = rows * (row_numbers(n, m, p, full) + 7 * p + 5 * m + 4 * len(options.roles) + 10)
    numbers += 5 * min(rows, 20_000) * min(_START_NUMBERS, (4 * n + 6) * (p + m))
    numbers += 8 * p * p + 30 * len(spec.sizes) * free + 3 * n * (n + 1) * (free + p * p * full)
    has_square = free <= MOST_NEWTON_PARAMETERS or options.standard_errors or options.fixed
    numbers += 12 * min(free, 3000) ** 2 * bool(has_square)
    memory = LEAST_BYTES + 8 * numbers + _RESULT_COPIES * result + _SERIES_BYTES * len(names)

    wide, is_gappy = n + p * full, any(map(table.may_lack, spec.outputs)) or len(names) > rows / 100
    nanoseconds = (10 + wide) * (p + m + wide) + is_gappy * 25 * wide * (p + wide) * (1 + wide / 8)
    starts = 1 if options.init else FEWEST_STARTS if options.starts == "auto" else options.starts
    passes = options.max_iterations if options.tolerance == 0 else 100 + 4 * min(free, MOST_NEWTON_PARAMETERS)
    seconds = 1e-9 * (150_000 + rows * nanoseconds) * passes * starts * len(spec.sizes)
    return Workload(m, len(spec.sizes), int(memory), result, seconds)
