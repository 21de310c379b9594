"""From a request's body to a queued job. Whatever can be found wrong is found here, not by a worker."""

from typing import Any

from pydantic_core import from_json, to_json

import emcore
from emcore.errors import InputError
from emcore.options import Options
from service import example
from service.bodies import JobSpec, parsed
from service.tables import table_of
from service.workspace import Workspace
from worker.jobs.errors import Conflict, NotFound
from worker.jobs.records import Lane
from worker.jobs.settings import DEFAULT_OWNER, LONG_JOBS_SHARE, Settings
from worker.jobs.store import Retry, Submission, digest

#: Jobs expected to take less than this, on one core, go to the short lane.
SHORT_SECONDS = 1.0


def prepare(
    workspace: Workspace, owner: str, body: bytes, idempotency_key: str | None
) -> dict[str, Any] | str:
    """The checked job, packed for the store; or the id of the job that this key made before."""
    store = workspace.store
    spec, given = parsed(JobSpec, body, store.settings)
    retry = Retry(digest(idempotency_key), _fingerprint(given)) if idempotency_key else None
    if retry and (first := store.first_try(owner, retry)):
        return first

    fields = {name: value for name, value in given.items() if name in Options.model_fields}
    if spec.init and "job" in spec.init:
        fields["init"] = _parameters_of(workspace, owner, spec.init)
    with table_of(spec.data, store, owner) as table:
        workload = _admit(table, Options.model_validate(fields), store.settings)
    inline = spec.data.dataset is None
    return Submission(
        owner=owner,
        spec={name: value for name, value in given.items() if name != "data" or not inline},
        options=fields,
        lane=_lane(workload, store.settings),
        columns=table if inline else None,
        dataset=spec.data.dataset,
        name=spec.name,
        timeout_seconds=spec.timeout_seconds,
        retry=retry,
        memory_bytes=int(workload.memory_bytes),
    ).packed()


def rehearse(workspace: Workspace) -> None:
    """Spare the first job what a new process does once: copying the pages that it writes."""
    prepare(workspace, DEFAULT_OWNER, to_json(example.job()), None)


def _fingerprint(given: dict[str, Any]) -> str:
    """The same for two bodies that differ only in spacing or in the order of their fields."""

    def ordered(value: Any) -> Any:
        return {name: ordered(value[name]) for name in sorted(value)} if isinstance(value, dict) else value

    return digest(to_json(ordered(given)))


def _parameters_of(workspace: Workspace, owner: str, init: dict[str, Any]) -> dict[str, Any]:
    if len(init) > 1 or not isinstance(init["job"], str):
        raise InputError('To start from a job\'s result, give {"job": ID} and nothing else.', "init")
    try:
        return from_json(workspace.store.result(workspace.succeeded_job(owner, init["job"])))["parameters"]
    except (NotFound, Conflict) as error:
        raise InputError(str(error), "init", "job") from None


def _admit(data: Any, options: Options, settings: Settings) -> "emcore.Workload":
    """Check the limits, cheapest first, and then the data."""
    settings.enforce("max_components", options.model.sizes[-1], "components", "/model/components")
    table = emcore.as_table(data)
    workload = emcore.measure(table, options)
    settings.enforce("max_candidates", workload.candidates, "candidate models", "/model/components")
    settings.enforce("max_terms", workload.terms, "terms after lags and degree", "/model")
    settings.enforce("max_job_memory_bytes", workload.memory_bytes, "bytes of memory", "/model")
    settings.enforce("max_result_bytes", workload.result_bytes, "bytes in the result", "/model")
    # The check sets the model up. Where a request may not have the memory for that, the worker checks.
    if workload.memory_bytes <= settings.max_request_memory_bytes:
        emcore.check(table, options)
    return workload


def _lane(workload: "emcore.Workload", settings: Settings) -> Lane:
    """A short job fits in the memory that long ones leave free, so it never waits for them."""
    small = workload.memory_bytes <= (1 - LONG_JOBS_SHARE) * settings.worker_memory_bytes
    return "short" if small and workload.seconds < SHORT_SECONDS else "long"
