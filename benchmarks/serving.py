"""Scoring by name and scoring files: `python -m benchmarks.serving [names] [files] [--rows N]`."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import emcore
from benchmarks.service import Caller, seconds, serving, show
from tests.support import jobs
from tests.support.processes import EMSERVICE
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
                median = f"{1000 * statistics.median(own):.2f} ms"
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


if __name__ == "__main__":
    sections = {"names": names, "files": files}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=" or ".join(sections))
    parser.add_argument("--rows", type=int, default=10_000_000)
    arguments = parser.parse_args()
    for section in arguments.sections or sections:
        sections[section](arguments.rows)
