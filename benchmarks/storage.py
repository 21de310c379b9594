"""The memory that a large Parquet file takes on its way through the service: `python -m benchmarks.storage`.

The file is uploaded, fitted, and its predictions are downloaded as Parquet. Memory is the sum, over all the
service's processes, of their proportional set sizes. A page that several share counts once, and a dataset's
pages count while any process has them mapped. The system's cache of files does not count, nor does Redis,
which has a target of its own. The peak is given with the idle service and without it.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.hard_cases.measure import Peak
from benchmarks.service import serving
from tests.support import jobs
from tests.support.processes import Server

COLUMNS, COMPONENTS, GROUP_ROWS = 10, 8, 500_000
MOST_TIMES_THE_FILE, MOST_REDIS_BYTES = 2.5, 30e6


def write(file: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    centres = random.normal(0, 3, (COLUMNS, COMPONENTS))
    schema = pa.schema((f"x{j}", pa.float64()) for j in range(COLUMNS))
    with pq.ParquetWriter(file, schema, use_dictionary=False) as writer:
        for start in range(0, rows, GROUP_ROWS):
            component = random.integers(COMPONENTS, size=min(GROUP_ROWS, rows - start))
            writer.write_table(pa.table(list(random.normal(centres[:, component])), schema))


def measure(server: Server, file: Path, rows: int) -> bool:
    http, size, output = server.http, file.stat().st_size, file.with_name("predictions.parquet")
    jobs.fitted(http, jobs.small())
    redis_before, idle = server.redis().info()["used_memory"], Peak(server).before
    peaks, made = [], {}

    def stage(name: str, work: Callable[[], object]) -> None:
        began = time.monotonic()
        with Peak(server, pause=0.02) as peak:
            made[name] = work()
        peaks.append(gain := peak.before + peak.growth - idle)
        print(f"| {name} | {time.monotonic() - began:.1f} s | {gain / 1e6:,.0f} MB | {gain / size:.2f} |")

    def upload() -> str:
        with file.open("rb") as stream:
            return http.post("/v1/datasets", content=stream).raise_for_status().json()["id"]

    def fit() -> str:
        model = {"type": "gaussian", "components": COMPONENTS}
        return jobs.fitted(http, {"data": {"dataset": made["upload"]}, "model": model})["id"]

    def download() -> None:
        path = f"/v1/jobs/{made['fit']}/predictions?format=parquet"
        with http.stream("GET", path) as reply, output.open("wb") as stream:
            stream.writelines(reply.raise_for_status().iter_bytes())

    print(f"{rows:,} × {COLUMNS} in {size / 1e6:,.0f} MB. The idle service takes {idle / 1e6:,.0f} MB.\n")
    print("| stage | time | memory over idle | times the file |\n| --- | --- | --- | --- |")
    stage("upload", upload)
    stage("fit", fit)
    stage("predictions", download)
    stage(
        "last page",
        lambda: http.get(f"/v1/jobs/{made['fit']}/predictions?offset={rows - 10}").raise_for_status(),
    )
    assert pq.read_metadata(output).num_rows == rows
    redis_growth = server.redis().info()["used_memory_peak"] - redis_before
    print(f"\nAt most {max(peaks) / size:.2f} times the file (target {MOST_TIMES_THE_FILE}),", end=" ")
    print(f"or {(max(peaks) + idle) / size:.2f} with the idle service.")
    print(f"Redis grew by at most {redis_growth / 1e6:.1f} MB (target {MOST_REDIS_BYTES / 1e6:.0f}).")
    return max(peaks) <= MOST_TIMES_THE_FILE * size and redis_growth < MOST_REDIS_BYTES


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.storage", description=__doc__)
    parser.add_argument("--megabytes", type=int, default=800, help="the file's size; the targets are for 800")
    rows = parser.parse_args().megabytes * 10**6 // (8 * COLUMNS)
    with tempfile.TemporaryDirectory() as temporary:
        write(file := Path(temporary, "data.parquet"), rows)
        with serving() as server:
            return int(not measure(server, file, rows))


if __name__ == "__main__":
    sys.exit(main())
