"""Times files and the command line: `python -m benchmarks.files`. Needs the `test` extra and a Redis binary.

1. From an upload's first byte to the fit's first iteration, and the slowest other request meanwhile.
2. `emservice --help`, and a small `emservice fit` beside a scikit-learn script for the same fit.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from tests.support.processes import EMSERVICE, Server, wait_for

PEER = """
import sys
import numpy as np
from sklearn.mixture import GaussianMixture
data = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1)
model = GaussianMixture(2, random_state=0).fit(data)
print(model.score(data) * len(data))
"""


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


def time_uploads(folder: Path, rows: int, repeats: int) -> None:
    print(f"{rows:,} rows × 10 columns, median of {repeats}")
    print(f"{'':10}{'MB':>6}{'uploaded':>12}{'first iteration':>18}{'slowest other request':>24}")
    server = Server(folder / "server")
    try:
        server.ready()
        for name, write in (("CSV", pyarrow.csv.write_csv), ("Parquet", pyarrow.parquet.write_table)):
            path, runs = folder / name, []
            for seed in range(repeats):  # new data each time, as the service stores a table once
                write(clusters(rows, 10, 4, seed), path)
                runs.append(upload_and_start(server, path))
            uploaded, started, other = np.median(runs, axis=0)
            size = path.stat().st_size / 1e6
            print(f"{name:10}{size:6.0f}{uploaded:10.2f} s{started:16.2f} s{1000 * other:21.0f} ms")
    finally:
        server.stop()


def time_commands(folder: Path, repeats: int) -> None:
    path = folder / "small.csv"
    pyarrow.csv.write_csv(clusters(300, 2, 2, 0), path)
    fit = [EMSERVICE, "fit", str(path), "--components", "2"]
    commands = {
        "emservice --help": [EMSERVICE, "--help"],
        "emservice fit, with standard errors": fit,
        "emservice fit --json": [*fit, "--json"],
        "scikit-learn script": [sys.executable, "-c", PEER, str(path)],
    }
    printed = {name: subprocess.check_output(command) for name, command in commands.items()}  # warms caches
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            began = time.perf_counter()
            subprocess.check_output(command)
            seconds[name].append(time.perf_counter() - began)
    print(f"\nWhole commands, 300 rows × 2 columns, K=2, median of {repeats}")
    for name, runs in seconds.items():
        print(f"{name:40}{statistics.median(runs):6.2f} s")
    ours, theirs = (
        json.loads(printed["emservice fit --json"])["log_likelihood"],
        float(printed["scikit-learn script"]),
    )
    print(f"Log-likelihood: emservice {ours:.3f}, scikit-learn {theirs:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        time_uploads(Path(folder), options.rows, options.repeats)
        time_commands(Path(folder), options.repeats)


if __name__ == "__main__":
    main()
