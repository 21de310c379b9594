"""From a request's body to a queued job. Whatever can be found wrong is found here, not by a worker."""

from typing import Any

from pydantic_core import from_json, to_json

from emcore.errors import InputError
from emcore.options import Options
from service import example
from service.admission import admit
from service.bodies import JobSpec, parsed
from service.named import with_current_job
from service.tables import opened
from service.webhooks import allowed_receiver
from service.workspace import Workspace
from worker.jobs.connection import digest
from worker.jobs.errors import Conflict, NotFound
from worker.jobs.settings import DEFAULT_OWNER
from worker.jobs.store import Retry, Submission
from worker.storage.source import Source


def prepare(
    workspace: Workspace, owner: str, body: bytes, idempotency_key: str | None
) -> dict[str, Any] | str:
    """The checked job, packed for the store; or the id of the job that this key made before."""
    store = workspace.store
    spec, given = parsed(JobSpec, body, store.settings)
    retry = Retry(digest(idempotency_key), _fingerprint(given)) if idempotency_key else None
    if retry and (first := store.first_try(owner, retry)):
        return first

    receiver = None if spec.webhook is None else str(allowed_receiver(spec.webhook, store.settings))
    fields = {name: value for name, value in given.items() if name in Options.model_fields}
    if spec.init and spec.init.keys() & {"job", "model"}:
        fields["init"] = _parameters_of(workspace, owner, spec.init)
    with opened(spec.data, store, owner) as data:
        admission = admit(data, Options.model_validate(fields), store.settings)
    inline = spec.data.dataset is None and spec.data.path is None
    return Submission(
        owner=owner,
        spec={name: value for name, value in given.items() if name != "data" or not inline},
        options=fields,
        lane=admission.lane,
        columns=data.whole() if inline else None,
        dataset=spec.data.dataset,
        source=data.pinned if isinstance(data, Source) else None,
        name=spec.name,
        timeout_seconds=spec.timeout_seconds,
        retry=retry,
        memory_bytes=admission.memory_bytes,
        cluster=admission.cluster,
        receiver=receiver,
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
    (kind, given), *others = init.items()
    if others or not isinstance(given, str):
        message = 'To start from a result, give {"job": ID} or {"model": NAME}, and nothing else.'
        raise InputError(message, "init")

    def result_of(job_id: str) -> bytes:
        return workspace.store.result(workspace.succeeded_job(owner, job_id))

    try:
        result = result_of(given) if kind == "job" else with_current_job(workspace, owner, given, result_of)
    except (NotFound, Conflict) as error:
        raise InputError(str(error), "init", kind) from None
    return from_json(result)["parameters"]
