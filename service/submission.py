"""From a request's body to a queued job. Whatever can be found wrong is found here, not by a worker."""

from typing import Any

from pydantic_core import from_json, to_json

import emcore
from emcore.errors import InputError
from emcore.options import Options, as_list
from service.bodies import JobSpec, parsed
from service.dependencies import succeeded_job
from service.tables import table_of
from worker.jobs.errors import Conflict, NotFound
from worker.jobs.records import Lane
from worker.jobs.settings import Settings
from worker.jobs.store import Retry, Store, Submission, digest

#: Jobs expected to take less than this, on one core, go to the short lane.
SHORT_SECONDS = 1.0


def submit(store: Store, owner: str, body: bytes, idempotency_key: str | None) -> str:
    """The id of the new job, or of the one that this key made before."""
    spec, given = parsed(JobSpec, body, store.settings)
    retry = Retry(idempotency_key, _fingerprint(given)) if idempotency_key else None
    if retry and (first := store.first_try(owner, retry)):
        return first

    fields = {name: value for name, value in given.items() if name in Options.model_fields}
    if spec.init and "job" in spec.init:
        fields["init"] = _parameters_of(store, owner, spec.init)
    with table_of(spec.data, store, owner) as table:
        lane = _admit(table, Options.model_validate(fields), store.settings)
    inline = spec.data.dataset is None
    return store.submit(
        Submission(
            owner=owner,
            spec={name: value for name, value in given.items() if name != "data" or not inline},
            options=fields,
            lane=lane,
            columns=table if inline else None,
            dataset=spec.data.dataset,
            name=spec.name,
            timeout_seconds=spec.timeout_seconds,
            retry=retry,
        )
    )


def _fingerprint(given: dict[str, Any]) -> str:
    """The same for two bodies that differ only in spacing or in the order of their fields."""

    def ordered(value: Any) -> Any:
        return {name: ordered(value[name]) for name in sorted(value)} if isinstance(value, dict) else value

    return digest(to_json(ordered(given)))


def _parameters_of(store: Store, owner: str, init: dict[str, Any]) -> dict[str, Any]:
    if len(init) > 1 or not isinstance(init["job"], str):
        raise InputError('To start from a job\'s result, give {"job": ID} and nothing else.', "init")
    try:
        return from_json(store.result(succeeded_job(store, owner, init["job"])))["parameters"]
    except (NotFound, Conflict) as error:
        raise InputError(str(error), "init", "job") from None


def _admit(data: Any, options: Options, settings: Settings) -> Lane:
    """Check the limits, cheapest first, and then the data. Returns the lane that suits the job."""
    components = as_list(options.model.components)
    settings.enforce("max_components", max(components), "components", "/model/components")
    table = emcore.as_table(data)
    workload = emcore.measure(table, options)
    settings.enforce("max_candidates", workload.candidates, "candidate models", "/model/components")
    settings.enforce("max_terms", workload.terms, "terms after lags and degree", "/model")
    settings.enforce("max_job_memory_bytes", workload.memory_bytes, "bytes of memory", "/model")
    emcore.check(table, options)
    return "short" if workload.seconds < SHORT_SECONDS else "long"
