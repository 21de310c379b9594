"""A job's lease, its ending and its memory do not depend on what its process is busy with."""

import signal
from types import SimpleNamespace

import pytest

from tests.support import jobs
from tests.support.misbehaving import BUSY_THEN_FINE, GROWS, HOLDS_250_MB, STUCK, let_go, misbehaving, stuck
from tests.support.processes import Redis, Server, Worker, alive, wait_for
from tests.support.store import end_grace
from worker.jobs.settings import MIB, Settings
from worker.jobs.store import Store, Submission

#: One job may take 300 MiB, and all together 333.
SETTINGS = {"lease_seconds": 2, "memory_bytes": (512 + 600) * MIB, "max_result_bytes": 10 * MIB}


@pytest.fixture(scope="module")
def service(launch_shared):
    redis = launch_shared(Redis, "--proto-max-bulk-len", "1mb")
    worker = launch_shared(Worker, 2, program=misbehaving, redis_url=redis.url, log_level="debug", **SETTINGS)
    api = launch_shared(Server, role="api", redis_url=redis.url, **SETTINGS)
    api.wait_until(lambda: api.http.get("/readyz").is_success)
    end_grace(store := Store(Settings(redis_url=redis.url)))
    return SimpleNamespace(http=api.http, worker=worker, store=store)


def running(service, spec):
    """The job's id, once it has begun."""
    job_id = jobs.submit(service.http, spec)
    wait_for(lambda: jobs.get(service.http, job_id)["status"] == "running")
    return job_id


def test_a_process_that_holds_the_gil_keeps_its_lease(service):
    spec = jobs.small() | {"seed": BUSY_THEN_FINE}
    job = jobs.fitted(service.http, spec)
    assert (job["attempts"], job["result"]) == (1, jobs.local_result(spec))


def test_cancel_and_timeout_end_a_process_that_holds_the_gil(service):
    job_id = running(service, jobs.small() | {"seed": STUCK})
    wait_for(lambda: stuck(service.worker))  # before that it would end by itself
    service.http.post(f"/v1/jobs/{job_id}/cancel")
    wait_for(lambda: not stuck(service.worker))
    job_id = jobs.submit(service.http, jobs.small(timeout_seconds=0.3) | {"seed": STUCK})
    job = jobs.ended(service.http, job_id)
    assert (job["error"]["code"], job["attempts"]) == ("timeout", 1)


def test_a_stopped_process_loses_its_lease_and_its_place(service):
    job_id = running(service, jobs.lasting())
    jobs.under_way(service.http, job_id)
    busy = service.worker.process_of(job_id)
    busy.send_signal(signal.SIGSTOP)
    jobs.under_way(service.http, job_id, attempts=2)
    wait_for(lambda: not alive(busy))
    service.http.delete(f"/v1/jobs/{job_id}")


def test_a_job_that_outgrows_its_memory_fails_alone(service):
    neighbour = running(service, jobs.lasting())
    job = jobs.ended(service.http, jobs.submit(service.http, jobs.small() | {"seed": GROWS}))
    assert (job["error"]["code"], job["attempts"]) == ("out_of_memory", 1)
    assert "EMSERVICE_MAX_JOB_MEMORY_BYTES" in job["error"]["message"]
    jobs.under_way(service.http, neighbour, attempts=1)
    service.http.delete(f"/v1/jobs/{neighbour}")


def test_jobs_that_fit_only_one_at_a_time_both_succeed(service):
    ids = [jobs.submit(service.http, jobs.small() | {"seed": HOLDS_250_MB}) for _ in range(2)]
    wait_for(lambda: "outgrew its estimate" in service.worker.output)
    let_go(service.worker)
    found = [jobs.ended(service.http, job_id) for job_id in ids]
    assert [(job["status"], job["attempts"]) for job in found] == [("succeeded", 1)] * 2


@pytest.mark.parametrize(
    ("components", "cause"), [(8, "Redis refused to store the result"), (80, "EMSERVICE_MAX_RESULT_BYTES")]
)
def test_a_result_that_cannot_be_stored_fails_its_job_by_that_cause(service, components, cause):
    columns = {"word": [f"{row % 200:x<1000}" for row in range(800)]}
    options = {"model": {"type": "categorical", "components": components}, "starts": 1, "max_iterations": 1}
    job_id = service.store.submit(Submission("default", {}, options, "short", columns))  # past the checks
    job = jobs.ended(service.http, job_id)
    assert (job["status"], job["attempts"]) == ("failed", 1)
    assert cause in job["error"]["message"]


def test_sigterm_to_every_process_costs_no_attempt(service):
    ids = [running(service, spec) for spec in (jobs.small() | {"seed": STUCK}, jobs.lasting())]
    service.worker.signal_family(signal.SIGTERM)
    assert service.worker.popen.wait(60) == 0
    for job_id in ids:
        job = jobs.get(service.http, job_id)
        assert (job["status"], job["attempts"]) == ("queued", 0)
        service.http.delete(f"/v1/jobs/{job_id}")
    service.worker.start()  # for any test that follows
