"""Scoring by name, scoring files, and uploads: `python -m benchmarks.serving [SECTION ...] [--rows N]`."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from itertools import cycle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import emcore
from benchmarks.service import Caller, seconds, serving, show
from benchmarks.table import duration
from tests.support import jobs
from tests.support.processes import EMSERVICE, Server, wait_for
from tests.support.samples import regimes

ROW = b'{"data": {"rows": [[0.5, 1.5]]}}'
MOVE_SECONDS = 0.02
#: A child's peak counts what its parent held, so a small process starts the command and reports for it.
PEAK = """import resource, subprocess, sys
subprocess.check_call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def names(_: int) -> None:
    with serving() as server, ThreadPoolExecutor() as pool:
        ids = [jobs.fitted(server.http, jobs.small(seed))["id"] for seed in (0, 1)]
        call, done = Caller(server), threading.Event()
        wanted = {own: json.loads(call("POST", f"/v1/jobs/{own}/predict", ROW)) | {"job": own} for own in ids}

        def point(call: Caller, job_id: str) -> None:
            call("PUT", "/v1/models/moving", json.dumps({"job": job_id}).encode())

        def keep_moving() -> None:
            call, turns = Caller(server), cycle(ids)
            while not done.wait(MOVE_SECONDS):
                point(call, next(turns))

        def by_name(call: Caller) -> str:
            answer = json.loads(call("POST", "/v1/models/moving/predict", ROW))
            assert answer == wanted[answer["job"]]
            return answer["job"]

        def many(_: int) -> set[str]:
            call = Caller(server)
            return {by_name(call) for _ in range(500)}

        point(call, ids[0])
        mover = pool.submit(keep_moving)
        try:
            by_id = ("POST", f"/v1/jobs/{ids[0]}/predict", ROW)
            times = [(seconds(by_name, call), seconds(call, *by_id)) for _ in range(1000)]
            for way, own in zip(("name", "job id"), zip(*times, strict=True), strict=True):
                median = duration(statistics.median(own))
                show(f"predict by {way} while the name moves 50 times a second", median, "< 3 ms")
            began = time.perf_counter()
            assert set().union(*pool.map(many, range(4))) == set(ids)
            rate = f"{2000 / (time.perf_counter() - began):.0f} a second"
            show("four clients at once, each answer checked against its job", rate, "")
        finally:
            done.set()
        mover.result()


def files(rows: int) -> None:
    random = np.random.default_rng(0)
    state = regimes(random, rows)
    table = pa.table({name: random.normal(2 * state).round(5) for name in "abc"} | {"t": np.arange(rows)})
    gaussian = {"type": "gaussian", "components": 2, "columns": ["a", "b", "c"]}
    chain = {"model": gaussian | {"switching": "markov"}}
    cases = [
        ("a mixture, CSV to CSV", {"model": gaussian}, "in.csv", "out.csv"),
        ("one chain, Parquet", chain, "in.parquet", "out.parquet"),
        ("one chain by `time`, shuffled Parquet", chain | {"time": "t"}, "shuffled.parquet", "out.parquet"),
    ]
    order = random.permutation(rows)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pyarrow.csv.write_csv(table, folder / "in.csv")
        pq.write_table(table, folder / "in.parquet")
        pq.write_table(table.take(order), folder / "shuffled.parquet")
        for what, spec, source, output in cases:
            fit = emcore.fit(table[:5000], **spec)
            (folder / "model.json").write_text(json.dumps(fit.to_dict()))
            command = [EMSERVICE, "predict", "model.json", source, "--output", output]
            began = time.perf_counter()
            kilobytes = int(subprocess.check_output([sys.executable, "-c", PEAK, *command], cwd=folder))
            figures = f"{kilobytes * 1024 / 1e6:.0f} MB, {time.perf_counter() - began:.0f} s"
            written = (pyarrow.csv.read_csv if output.endswith("csv") else pq.read_table)(folder / output)
            whole, place = fit.predict(table), order if "time" in spec else slice(None)
            assert np.array_equal(written["component"], whole.component[place])
            np.testing.assert_allclose(written["probability_0"], whole.probabilities[place, 0], atol=1e-9)
            show(f"predict {rows:,} rows: {what}", figures, "< 500 MB")


def clusters(rows: int, columns: int, components: int, seed: int) -> pa.Table:
    random = np.random.default_rng(seed)
    centres = 3 * random.normal(size=(components, columns))
    values = centres[random.integers(components, size=rows)] + random.normal(size=(rows, columns))
    return pa.table({f"x{column}": values[:, column] for column in range(columns)})


@contextmanager
def other_requests(server: Server) -> Iterator[list[float]]:
    """The seconds that each of a stream of job listings took."""
    seconds: list[float] = []
    done = threading.Event()

    def ask() -> None:
        with server.client() as client:
            while not done.wait(0.02):
                began = time.perf_counter()
                client.get("/v1/jobs", params={"limit": 1}).raise_for_status()
                seconds.append(time.perf_counter() - began)

    thread = threading.Thread(target=ask)
    thread.start()
    try:
        yield seconds
    finally:
        done.set()
        thread.join()


def upload_and_start(server: Server, path: Path) -> tuple[float, float, float]:
    """Seconds to the upload's reply, to the first iteration, and of the slowest other request."""
    http = server.http
    with other_requests(server) as others, path.open("rb") as file:
        began = time.time()
        dataset = http.post("/v1/datasets", content=file).raise_for_status().json()["id"]
        uploaded = time.time()
        spec = {"data": {"dataset": dataset}, "model": {"type": "gaussian", "components": 4}}
        job = http.post("/v1/jobs", json=spec).raise_for_status().headers["location"]
        first = wait_for(lambda: http.get(f"{job}/progress", params={"limit": 1}).json()["items"])[0]
    http.delete(job)
    http.delete(f"/v1/datasets/{dataset}")
    return uploaded - began, datetime.fromisoformat(first["time"]).timestamp() - began, max(others, default=0)


def uploads(rows: int) -> None:
    """Of a tenth of the rows, and ten columns. Each is new data, as the service stores a table once."""
    with serving() as server:
        for name, write in (("CSV", pyarrow.csv.write_csv), ("Parquet", pq.write_table)):
            path, runs = server.folder / name, []
            for seed in range(5):
                write(clusters(rows // 10, 10, 4, seed), path)
                runs.append(upload_and_start(server, path))
            uploaded, started, other = np.median(runs, axis=0)
            show(f"{path.stat().st_size / 1e6:.0f} MB of {name}: the upload, median", duration(uploaded), "")
            show("from its first byte to the first iteration", duration(started), "")
            show("the slowest other request meanwhile", duration(other), "")


if __name__ == "__main__":
    sections = {"names": names, "files": files, "uploads": uploads}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--rows", type=int, default=10_000_000)
    arguments = parser.parse_args()
    for section in arguments.sections or sections:
        sections[section](arguments.rows)
