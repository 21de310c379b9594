"""The guarded steps, one at a time, against a real Redis."""

import time

import pyarrow as pa
import pytest

from emcore.errors import InputError
from tests.support.processes import wait_for
from tests.support.store import claim, end_grace
from worker.jobs.connection import encoded
from worker.jobs.errors import Conflict, LimitError, NotFound
from worker.jobs.records import FORMAT_VERSION, Failure, Summary
from worker.jobs.store import Retry, Submission
from worker.jobs.sweeper import sweep

RESULT = {"converged": True, "log_likelihood": -1.5, "model": {"components": 2}, "warnings": []}
SUCCESS = encoded(RESULT), Summary.of(RESULT)
REPORT = {"spent_seconds": 0.1}


def submit(store, owner="ann", **fields):
    data = {} if "dataset" in fields else {"columns": {"y": [1, None]}}
    return store.submit(Submission(owner, {}, {"seed": 1}, "short", **data, **fields))


def status(store, job_id):
    return store.get("ann", job_id).status


def sweep_until(store, condition):
    end_grace(store)
    wait_for(lambda: sweep(store) or condition(), pause=0.05)


def messages(store):
    return store.redis.llen(store.key("celery", "short"))


def record_keys(store):
    """The keys that remain, other than counters and the broker's."""
    names = {key.decode().removeprefix(store.prefix) for key in store.redis.keys(store.key("*"))}
    return {name for name in names if not name.startswith("celery:")} - {
        "metrics",
        "served",
        "stored",
        "sweeps",
    }


def test_a_job_is_claimed_once_and_finished_once(open_store):
    store = open_store()
    job_id = submit(store)
    lease = claim(store, job_id)
    assert (lease.inputs().data.whole(), lease.inputs().options) == ({"y": [1, None]}, {"seed": 1})
    assert claim(store, job_id) is None
    assert lease.succeed(*SUCCESS, REPORT)
    assert not lease.fail(Failure(code="internal", message="late"), REPORT)
    store.cancel("ann", job_id)
    job = store.get("ann", job_id)
    assert (job.status, store.result(job), job.error, job.attempts) == ("succeeded", SUCCESS[0], None, 1)


def test_a_worker_that_lost_its_lease_changes_nothing(open_store):
    store = open_store(lease_seconds=0.5)
    job_id = submit(store)
    stale = claim(store, job_id)
    stale.report(REPORT | {"checkpoint": b"\x00\xff", "checkpoint_at": 7})
    sweep_until(store, lambda: status(store, job_id) == "queued")
    fresh = claim(store, job_id)
    assert (*fresh.inputs()[2:4], fresh.claimed.attempt) == (b"\x00\xff", 7, 2)
    assert stale.renew(1) is None and not stale.report(REPORT)
    assert not stale.succeed(*SUCCESS, REPORT) and not stale.release("short", REPORT)
    assert status(store, job_id) == "running"


def test_a_checkpoint_of_another_release_is_not_used(open_store):
    store = open_store()
    job_id = submit(store)
    claim(store, job_id).release("short", REPORT | {"checkpoint": b"old", "checkpoint_at": 7})
    store.redis.hset(store.key("job", job_id), "engine", "0.0.1")
    lease = claim(store, job_id)
    assert (*lease.inputs()[2:4], lease.claimed.attempt) == (None, 0, 1)


def test_leases_are_spared_just_after_an_outage(open_store):
    store = open_store(lease_seconds=0.5)
    lease = claim(store, submit(store))
    time.sleep(0.6)
    sweep(store)
    assert lease.renew(1) is not None


def test_a_lost_message_is_sent_again_but_a_waiting_one_is_not(open_store):
    store = open_store()
    submit(store)
    store.redis.delete(store.key("celery", "short"))
    sweep_until(store, lambda: messages(store) == 1)
    submit(store)
    time.sleep(2.2)
    sweep(store)
    assert messages(store) == 2


def test_deleting_leaves_no_key_and_no_charge(open_store):
    store = open_store()
    dataset = store.datasets.add("ann", "d", pa.table({"y": [1.0]}), [])
    done = submit(store, name="a:b *", retry=Retry("key", "print"), dataset=dataset.id)
    claim(store, done).succeed(*SUCCESS, REPORT | {"batch": b"[]", "recorded": 3})
    running, queued = submit(store), submit(store)
    lease = claim(store, running)
    store.datasets.delete("ann", dataset.id)
    for job_id in (done, running, queued, done):
        store.delete("ann", job_id)
    assert lease.renew(1) is None
    assert record_keys(store) == set()
    census = store.census()
    assert census.stored_bytes == 0
    assert not any(number for name, number in census.counters.items() if name.startswith("jobs:"))


def test_a_deleted_dataset_stays_for_its_jobs(open_store):
    table = pa.table({"y": [float(n) for n in range(400_000)]})  # several chunks
    store = open_store()
    dataset = store.datasets.add("ann", None, table, [])
    job_id = submit(store, dataset=dataset.id)
    store.datasets.delete("ann", dataset.id)
    with pytest.raises(NotFound):
        store.datasets.get("ann", dataset.id)
    with pytest.raises(InputError, match="deleted"):
        submit(store, dataset=dataset.id)
    assert claim(open_store(), job_id).inputs().data.whole().equals(table)


def test_nothing_expires_without_a_retention(open_store):
    store = open_store()
    store.datasets.add("ann", None, pa.table({"y": [1.0]}), [])
    finished, queued = submit(store), submit(store)
    store.cancel("ann", finished)
    sweep(store)
    assert all(store.redis.ttl(key) == -1 for key in store.redis.keys(store.key("*")))
    assert status(store, finished) == "canceled"
    sweep_until(open_store(retention_seconds=0.1), lambda: not store.datasets.page("ann", 10, None)[0])
    sweep_until(
        open_store(retention_seconds=0.1), lambda: len(store.page("ann", None, None, 9, None)[0]) == 1
    )
    assert status(store, queued) == "queued"


def test_limits_are_counted_for_each_owner(open_store):
    store = open_store(max_queued_jobs=1)
    submit(store)
    with pytest.raises(LimitError, match="EMSERVICE_MAX_QUEUED_JOBS"):
        submit(store)
    assert submit(store, owner="bob")


def test_a_record_from_a_newer_version_is_left_alone(open_store):
    store = open_store()
    job_id = submit(store)
    store.redis.hset(store.key("job", job_id), "version", FORMAT_VERSION + 1)
    assert claim(store, job_id) is None
    with pytest.raises(Conflict, match="newer version"):
        status(store, job_id)
