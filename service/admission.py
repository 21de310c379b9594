"""Whether a job is within the limits, and where it will run: in which lane, and what on a cluster."""

import json
from typing import NamedTuple

import emcore
from emcore.data.terms import Variable
from emcore.errors import InputError
from emcore.options import Options
from worker import cluster
from worker.jobs.records import ClusterWork, Lane
from worker.jobs.settings import LONG_JOBS_SHARE, Settings
from worker.storage.source import Source
from worker.storage.table import StoredTable

#: Jobs expected to take less than this, on one core, go to the short lane.
SHORT_SECONDS = 1.0
#: A selection expected to take longer is worth the second or so that reaching a cluster costs.
SPREAD_SECONDS = 5.0
#: Data that takes more of the requests' memory is judged by a sample, and checked in full by its worker.
WHOLE_SHARE = 1 / 4
#: A cluster's job is steered by a worker, which holds the model and subsamples. So many rows stand for that.
STEERED_ROWS = 50_000
#: Data from Redis reaches a cluster through the worker, which holds it this many times meanwhile.
COPIES_IN_TRANSIT = 3


class Admission(NamedTuple):
    lane: Lane
    memory_bytes: int  # to set aside in its worker
    cluster: ClusterWork | None


def admit(data: StoredTable, options: Options, settings: Settings) -> Admission:
    """Check the limits, cheapest first, and then the data."""
    settings.enforce("max_components", options.model.sizes[-1], "components", "/model/components")
    whole = data.size <= WHOLE_SHARE * settings.max_request_memory_bytes or not data.is_divisible
    table = emcore.as_table(data.whole() if whole else data.sample())
    if not whole:
        _require_columns(table, options)
        if isinstance(data, Source) and not options.model.chooses_columns():
            data.select(_mentioned(data.names, options))
    workload = emcore.measure(table, options, data.rows)
    settings.enforce("max_candidates", workload.candidates, "candidate models", "/model/components")
    settings.enforce("max_terms", workload.terms, "terms after lags and degree", "/model")
    # A source is decoded into memory, with the columns that the fit leaves out.
    memory = max(workload.memory_bytes, 2 * data.size if isinstance(data, Source) else 0)
    if settings.dask_address and memory > settings.max_job_memory_bytes:
        admission = Admission("long", _steering_bytes(data, table, options, settings), "rows")
    else:
        settings.enforce("max_job_memory_bytes", memory, "bytes of memory", "/model")
        # A short job fits in the memory that long ones leave free, so it never waits for them.
        small = memory <= (1 - LONG_JOBS_SHARE) * settings.worker_memory_bytes
        divisible = workload.candidates > 1 or options.criterion == "cv"
        spread = settings.dask_address and divisible and workload.seconds > SPREAD_SECONDS
        lane: Lane = "short" if small and workload.seconds < SHORT_SECONDS else "long"
        admission = Admission(lane, memory, "selection" if spread else None)
    settings.enforce("max_result_bytes", workload.result_bytes, "bytes in the result", "/model")
    # The check sets the model up. Where a request may not have the memory for that, the worker checks.
    if whole and workload.memory_bytes <= settings.max_request_memory_bytes:
        emcore.check(table, options)
    return admission


def _steering_bytes(data: StoredTable, table: "emcore.Table", options: Options, settings: Settings) -> int:
    """The worker's part of a job that is too large for it. This refuses what a cluster cannot help."""
    too_large = "The job is too large for one worker (EMSERVICE_MAX_JOB_MEMORY_BYTES)."
    if reason := cluster.refusal(options):
        raise InputError(f"{too_large} {reason}", "model")
    memory = emcore.measure(table, options, min(data.rows, STEERED_ROWS)).memory_bytes
    settings.enforce("max_job_memory_bytes", memory, "bytes of memory for the model and its search", "/model")
    transit = 0 if data.is_in_files else COPIES_IN_TRANSIT * data.size
    if transit > settings.max_job_memory_bytes:
        remedy = "A cluster reads data of this size from files: see EMSERVICE_STORAGE_URL."
        raise InputError(f"{too_large} {remedy}", "data")
    return memory + transit


def _require_columns(table: "emcore.Table", options: Options) -> None:
    table = table.spelled(options.named_columns)
    for name in sorted(options.named_columns):
        table.require(Variable.parse(name, table).column, "data")


def _mentioned(names: list[str], options: Options) -> list[str]:
    """The columns whose names occur anywhere in the spec, which takes in formulas and lags."""

    def text(value: object) -> str:
        return json.dumps(value, ensure_ascii=False).casefold()

    spec = text(options.model_dump(exclude={"init", "fixed"}, exclude_defaults=True))
    return [name for name in names if text(name)[1:-1] in spec]
