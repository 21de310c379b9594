"""Files and records, in a folder and on a mock of S3, against a real Redis."""

import itertools
import json
import os
import pickle
import shutil
import signal

import numpy as np
import pyarrow as pa
import pyarrow.fs
import pytest

from tests.support.processes import wait_for
from tests.support.store import claim
from worker.jobs import datasets
from worker.jobs.connection import Connection, encoded
from worker.jobs.errors import Conflict, LimitError, StartupError, StorageError
from worker.jobs.records import Summary
from worker.jobs.settings import MIB
from worker.jobs.store import Submission
from worker.jobs.sweeper import sweep
from worker.storage import arrow_file
from worker.storage.place import Place

TABLE = pa.table({"y": np.arange(3000.0), "word": [f"w{n % 7}" if n % 9 else None for n in range(3000)]})
RESULT = {"converged": True, "log_likelihood": -1.5, "model": {"components": 2}, "warnings": []}
LARGE_RESULT = encoded(RESULT | {"parameters": "0" * MIB})


def files_in(store):
    place = store.files.place
    found = place.file_system.get_file_info(pyarrow.fs.FileSelector(place.path(), True, recursive=True))
    names = {own.path.removeprefix(f"{place.path()}/") for own in found if own.is_file}
    return {name for name in names if not name.startswith("stores/")}


def files_named(store):
    records = store.redis.keys(store.key("dataset:*")) + store.redis.keys(store.key("job:*"))
    return {json.loads(name) for key in records if (name := store.redis.hget(key, "file"))}


def run_job(store, dataset=None):
    """A job that ends with a large result."""
    job_id = store.submit(Submission("ann", {}, {}, "short", None if dataset else {"y": [1]}, dataset))
    assert claim(store, job_id).succeed(LARGE_RESULT, Summary.of(RESULT), {"spent_seconds": 1})
    return store.get("ann", job_id)


def test_data_and_large_results_lie_in_files_until_their_last_user_goes(open_store, place_url, monkeypatch):
    monkeypatch.setattr(datasets, "CACHED_FILE_BYTES", 0)
    monkeypatch.setattr(arrow_file, "REMOTE_BATCH_BYTES", 20_000)
    store = open_store(storage_url=place_url)
    dataset = store.datasets.add("ann", None, TABLE, [])
    assert store.datasets.add("ann", "again", TABLE, []).id == dataset.id
    job = run_job(store, dataset.id)
    assert len(files_in(store)) == 2
    assert sum(map(store.redis.memory_usage, store.redis.keys(store.key("*")))) < 20_000

    store.datasets.delete("ann", dataset.id)
    data = store.data(job)
    assert data.whole().equals(TABLE) and data.whole()["y"].num_chunks == 1
    for start, stop in ((0, 1), (900, 2500), (2999, 3000)):
        assert pickle.loads(pickle.dumps(data.loader(start, stop)))().equals(TABLE[start:stop])
    assert (store.result(job), store.result_bytes(job)) == (LARGE_RESULT, len(LARGE_RESULT))
    store.delete("ann", job.id)
    assert (files_in(store), store.census().stored_bytes) == (set(), 0)


def test_a_dataset_in_redis_keeps_its_id_and_place_when_files_come_into_use(open_store, tmp_path):
    first = open_store().datasets.add("ann", None, TABLE, [])
    store = open_store(storage_url=str(tmp_path))
    assert store.datasets.add("ann", None, TABLE, []).id == first.id
    assert store.datasets.table(first.id).whole().equals(TABLE) and not files_in(store)
    assert len(pickle.dumps(store.datasets.table(first.id).loader(0, 10))) < 2000


def test_expiry_frees_the_disk(open_store, tmp_path):
    store = open_store(storage_url=str(tmp_path), retention_seconds=0.01)
    run_job(store, store.datasets.add("ann", None, TABLE, []).id)
    assert files_in(store)
    wait_for(lambda: sweep(store) or store.files.collect() or not files_in(store))


def die_at(moment, store, seed):
    """In a fork: upload, fit and delete, but be killed just before this step of Redis or of a file."""
    moments = itertools.count()

    def fatal(function):
        def call(*arguments, **options):
            if next(moments) == moment:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **options)

        return call

    Connection.step, Place.created, Place.remove = map(fatal, (Connection.step, Place.created, Place.remove))
    arrow_file.write, type(store.redis).zrem = fatal(arrow_file.write), fatal(type(store.redis).zrem)
    dataset = store.datasets.add("ann", None, pa.table({"y": [seed]}), []).id
    job_id = store.submit(Submission("ann", {}, {}, "short", dataset=dataset))
    claim(store, job_id).succeed(LARGE_RESULT, Summary.of(RESULT), {"spent_seconds": 1})
    store.datasets.delete("ann", dataset)
    store.delete("ann", job_id)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_files_and_records_agree_after_a_kill_at_any_point(open_store, tmp_path):
    store = open_store(storage_url=str(tmp_path), lease_seconds=0.5)
    store.check()
    for moment in itertools.count():
        if not (child := os.fork()):
            try:
                die_at(moment, store, moment)
                os._exit(0)
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        loose = {name.decode() for name in store.redis.zrange(store.key("loose"), 0, -1)}
        assert files_named(store) <= files_in(store) <= files_named(store) | loose
        if status == 0:
            break
    assert moment > 15 and files_in(store) > files_named(store)
    wait_for(lambda: sweep(store) or store.files.collect() or not store.redis.exists(store.key("loose")))
    assert files_in(store) == files_named(store)
    for dataset in store.datasets.page("ann", 100, None)[0]:
        assert store.datasets.table(dataset.id).whole().num_rows == 1


def test_a_writer_that_was_given_up_for_dead_gets_no_record(open_store, tmp_path, monkeypatch):
    store, created = open_store(storage_url=str(tmp_path)), Place.created
    store.check()

    def stall(place, name, size):
        store.redis.zadd(store.key("loose"), {name: 0})  # as a sweep would
        store.files.collect()
        return created(place, name, size)

    monkeypatch.setattr(Place, "created", stall)
    with pytest.raises(Conflict, match="Send it again"):
        store.datasets.add("ann", None, TABLE, [])
    assert files_in(store) == files_named(store) == set()


def test_a_process_without_the_files_refuses_to_start(open_store, tmp_path):
    open_store().check()
    store = open_store(storage_url=str(tmp_path / "first"))
    store.check()
    for other in ({}, {"storage_url": str(tmp_path / "other")}):
        with pytest.raises(StartupError, match="EMSERVICE_STORAGE_URL"):
            open_store(**other).check()
    dataset = store.datasets.add("ann", None, TABLE, [])
    moved = open_store(storage_url=(tmp_path / "moved here").as_uri())
    with pytest.raises(StartupError, match="does not hold the files"):
        moved.check(alone=True)
    shutil.move(tmp_path / "first", tmp_path / "moved here")
    moved.check()
    assert moved.datasets.table(dataset.id).whole().equals(TABLE)
    moved.datasets.delete("ann", dataset.id)
    store.check(alone=True)


def test_a_lost_file_is_named_and_another_upload_brings_it_back(open_store, place_url):
    store = open_store(storage_url=place_url)
    dataset = store.datasets.add("ann", None, TABLE, [])
    store.files.place.remove(*files_in(store))
    with pytest.raises(Conflict, match="is missing"):
        store.datasets.table(dataset.id).whole()
    store.datasets.add("ann", None, TABLE, [])
    assert store.datasets.table(dataset.id).whole().equals(TABLE)
    assert store.census().stored_bytes == dataset.size


def test_storage_that_cannot_be_written_refuses_an_upload_but_loses_no_result(open_store, tmp_path):
    store = open_store(storage_url=str(tmp_path))
    for name in ("datasets", "results"):
        (tmp_path / name).touch()
    with pytest.raises(StorageError, match="EMSERVICE_STORAGE_URL") as caught:
        store.datasets.add("ann", None, TABLE, [])
    assert str(tmp_path) not in str(caught.value)
    assert store.result(run_job(store)) == LARGE_RESULT


def test_files_raise_the_quota_but_not_that_of_redis(open_store, tmp_path, monkeypatch):
    monkeypatch.setattr("worker.jobs.settings.REDIS_BYTES", 1000)
    store = open_store(storage_url=str(tmp_path))
    run_job(store, store.datasets.add("ann", None, TABLE, []).id)
    with pytest.raises(LimitError, match="in Redis"):
        store.submit(Submission("ann", {}, {}, "short", {"y": [1.5] * 300}))
    with pytest.raises(LimitError, match="EMSERVICE_MAX_STORED_BYTES"):
        open_store(storage_url=str(tmp_path), max_stored_bytes=MIB).datasets.add("ann", None, TABLE[1:], [])
    assert len(files_in(store)) == 2
