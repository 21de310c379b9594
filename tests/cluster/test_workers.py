"""Real worker processes on loopback: their memory, their death, and the service's use of them."""

import os
import signal
import socket
import subprocess
import sys
import time
from functools import partial

import dask.dataframe as dd
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster

import emcore
from emcore.cluster import partitions
from tests.cluster.frames import assert_same_fit, table
from worker import cluster

MODEL = {"type": "gaussian", "columns": ["a", "b"], "components": 2}


@pytest.fixture(scope="module")
def client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="2GB", **options) as local,
        Client(local, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("frame"), table("a", "b")
    for number in range(4):
        data[1500 * number : 1500 * (number + 1)].to_parquet(folder / f"{number}.parquet", index=False)
    return dd.read_parquet(folder)


@pytest.fixture(scope="module")
def expected(frame):
    """With no workers at all."""
    return emcore.fit(frame, MODEL, threads=1).to_dict()


def wait_until_free(client):
    while client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)) or any(
        client.run(lambda dask_worker: len(dask_worker.state.executing)).values()
    ):
        time.sleep(0.02)


def test_importing_the_engine_or_the_worker_does_not_import_dask():
    script = "import sys, worker.cluster; assert not {'dask', 'distributed', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("kept", [4, 0])
def test_the_result_is_the_same_whatever_the_workers_keep(client, frame, expected, monkeypatch, kept):
    monkeypatch.setattr(partitions, "_KEPT_SHARE", 0.6 if kept else 0.0)
    held = []

    def look(progress):
        if progress.phase == "final":
            held.append(sum(key[0].startswith("load-") for key, where in client.who_has().items() if where))

    with client.as_current():
        fitted = emcore.fit(frame, MODEL, on_iteration=look)
    assert held[-1] == kept
    assert fitted.to_dict() == expected
    wait_until_free(client)


def test_a_persisted_frame_stays_the_users(client, frame, expected):
    with client.as_current():
        persisted = client.persist(frame)
        fitted, rows = emcore.fit(persisted, MODEL), len(client.compute(persisted).result())
        client.cancel(persisted)
    assert fitted.to_dict() == expected and rows == 6000


class Cancel(Exception):
    pass


def cancel(_):
    raise Cancel


def test_a_job_fits_arrow_tables_as_in_memory_and_frees_the_cluster_when_cancelled(client):
    """A column with a gap has another type in pandas, and here only the first partition has gaps."""
    data = table("a", "gappy", "word", "times", "unit", "t")
    gaps = data.pop("gappy").isna().to_numpy()
    columns = {
        "a": data.a.to_numpy(),
        "times": pa.array(data.times.to_numpy(), mask=gaps),
        "high": pa.array(data.a.to_numpy() + data.times.to_numpy() > 104, mask=gaps),
        "word": pa.array(data.word.tolist()).dictionary_encode(),
        "unit": data.unit.to_numpy(),
        "day": pa.array(data.t.to_numpy("int32")).cast(pa.date32()),
    }
    whole, address = pa.table(columns), client.scheduler.address
    loaders = [partial(whole.slice, first, 2000) for first in (0, 2000, 4000)]
    spec = {
        "model": {"type": "mixed", "components": 2, "switching": "panel"},
        "sequence": "unit",
        "time": "day",
    }
    assert_same_fit(cluster.fit(address, loaders, **spec), emcore.fit(whole, **spec))
    with pytest.raises(Cancel):
        cluster.fit(address, loaders, on_iteration=cancel, **spec)
    wait_until_free(client)


@pytest.mark.parametrize("options", [{"starts": 2}, {"criterion": "cv", "folds": 2, "starts": 1}])
def test_a_spread_selection_is_the_one_made_here(client, options):
    data, model = table("a", "b")[::20], MODEL | {"components": [2, 3]}
    done = partial(client.run_on_scheduler, lambda dask_scheduler: dask_scheduler.n_tasks)
    before = done()
    spread = cluster.spread(client.scheduler.address, data, model=model, **options)
    assert spread.to_dict() == emcore.fit(data, model, **options).to_dict()
    assert done() >= before + 3


def test_cancelling_a_spread_selection_stops_its_running_tasks(client):
    def cancel_once_running(_):
        if any(
            client.run(
                lambda dask_worker: [own.key[:4] == "_run" for own in dask_worker.state.executing].count(True)
            ).values()
        ):
            raise Cancel

    endless = {"model": MODEL | {"components": [4, 5]}, "tolerance": 0, "max_iterations": 10**6, "starts": 1}
    with pytest.raises(Cancel):
        cluster.spread(client.scheduler.address, table("a", "b"), on_iteration=cancel_once_running, **endless)
    wait_until_free(client)


def test_the_fit_survives_a_killed_worker(client, frame, expected):
    victims = [min(client.run(os.getpid).values())]

    def kill(progress):
        if progress.phase == "search" and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    with client.as_current():
        fitted = emcore.fit(frame, MODEL, on_iteration=kill)
    assert not victims and fitted.to_dict() == expected


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed, pytest.raises(cluster.Unreachable, match=r"tcp://127\.0\.0\.1"):
        closed.bind(("127.0.0.1", 0))
        cluster.spread(f"tcp://127.0.0.1:{closed.getsockname()[1]}", table("a", "b"), model=MODEL)


def test_jobs_that_no_cluster_can_take_are_refused():
    def refusal(**fields):
        return cluster.refusal(emcore.Options.model_validate({"model": MODEL} | fields))

    assert refusal() is None
    assert "`sequence`" in refusal(model=MODEL | {"switching": "markov"})
    assert refusal(model=MODEL | {"switching": "markov"}, sequence="unit") is None
    assert "'bootstrap'" in refusal(model=MODEL | {"components": [1, 2]}, criterion="bootstrap")
