"""Fits on a Dask cluster: `python -m benchmarks.cluster [PART ...]`. Needs the `cluster` extra.

The data is 20M × 10 in 40 Parquet files, sorted by its eight clusters. Every cluster is local, on loopback.

memory     Two workers of 700 MB, then one, then two of which one is killed, beside the fit in memory.
iteration  One iteration in memory, on two workers that keep the data, on one, and on two that read it anew.
           From those costs follows the estimate for a billion rows.
spark      One iteration of Spark MLlib's GaussianMixture. It needs pyspark and Java.
"""

import argparse
import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client, LocalCluster

import emcore
from benchmarks.table import HEADER, Line, count, duration
from emcore.cluster import partitions

FILES, COLUMNS, COMPONENTS, CORES = 40, 10, 8, 2
MODEL = {"type": "gaussian", "components": COMPONENTS}
MEANS = np.random.default_rng(0).normal(0, 2, (COMPONENTS, COLUMNS))
BILLION, WORKERS = 10**9, 32


def write_files(folder, rows):
    for number in range(FILES):
        rng, own = np.random.default_rng([1, number]), number * COMPONENTS // FILES
        shape = np.eye(COLUMNS) + np.random.default_rng([2, own]).normal(0, 0.2, (COLUMNS, COLUMNS))
        values = shape @ rng.standard_normal((COLUMNS, rows // FILES)) + MEANS[own, :, None]
        table = pa.table({f"x{j}": column for j, column in enumerate(values)})
        pq.write_table(table, folder / f"{number:02}.parquet", use_dictionary=False)


@contextmanager
def cluster(workers, memory):
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory,
            silence_logs=logging.ERROR,
            **loopback,
        ) as local,
        Client(local) as client,
    ):
        yield client


def show(work, *cells):
    print(Line(*cells).markdown(work), flush=True)


def peak_megabytes():
    """Of this process, on Linux."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3


def small_workers(folder, workers, kill=False):
    """The result, its seconds, the largest worker's peak, and how many workers were replaced."""
    with cluster(workers, "700MB") as client:
        before = set(client.run(os.getpid).values())
        victims = [min(before)] * kill

        def on_iteration(progress):
            if victims and progress.phase == "final":
                os.kill(victims.pop(), signal.SIGKILL)

        began = time.perf_counter()
        result = emcore.fit(dd.read_parquet(folder), MODEL, on_iteration=on_iteration).to_dict()
        seconds = time.perf_counter() - began
        client.wait_for_workers(workers)
        replaced = len(before - set(client.run(os.getpid).values()))
        return result, seconds, max(client.run(peak_megabytes).values()), replaced


def memory(folder, options):
    result, seconds, peak, replaced = small_workers(folder, 2)
    notes = (
        f"{duration(seconds)}; a worker's peak is {peak:.0f} MB, and the caller's {peak_megabytes():.0f} MB"
    )
    gap = result["log_likelihood"] - emcore.fit(pq.read_table(folder), MODEL).log_likelihood
    met = abs(gap) <= 0.05 and not replaced
    show("Two workers of 700 MB", f"{gap:+.1e} nats", "in memory", "", "0.05", met, notes)
    for work, workers, kill in (("One worker", 1, False), ("Two, and kill -9 of one", 2, True)):
        other, seconds, _, replaced = small_workers(folder, workers, kill)
        same = "the same" if other == result else "another result"
        show(
            work, same, "two workers", "", "the same", other == result and replaced == kill, duration(seconds)
        )


def iteration_seconds(data, iterations, **options):
    """The median, between callbacks."""
    times, identity = [], np.eye(COLUMNS)
    init = {"weights": [1 / COMPONENTS] * COMPONENTS, "means": MEANS, "covariances": [identity] * COMPONENTS}
    plain = {"init": init, "tolerance": 0, "acceleration": "none", "max_iterations": iterations}
    emcore.fit(data, MODEL, on_iteration=lambda _: times.append(time.perf_counter()), **plain, **options)
    return float(np.median(np.diff(times)))


def whole_fit(frame):
    """Its seconds, and its passes over the partitions, with the one that counts their rows."""
    reduce = partitions.Partitions.reduce
    with patch.object(partitions.Partitions, "reduce", autospec=True, side_effect=reduce) as counted:
        began = time.perf_counter()
        emcore.fit(frame, MODEL)
        return time.perf_counter() - began, 1 + counted.call_count


def task_seconds(frame):
    """What Dask takes for each partition of a pass that has nothing to do."""
    empty = partitions.Partitions(frame.map_partitions(lambda own: own[:1].copy()), frame.columns, ())
    empty.load()
    times = [time.perf_counter()]
    for _ in range(15):
        empty.reduce(bool, any)
        times.append(time.perf_counter())
    empty.close()
    return float(np.median(np.diff(times))) / FILES


def iteration(folder, options):
    frame, rows = dd.read_parquet(folder), options.rows
    room = max(400 * rows, 2 * 10**9)
    local = iteration_seconds(pq.read_table(folder), 6, threads=CORES)
    with cluster(1, room) as client:
        one = iteration_seconds(frame, 4)
    with cluster(CORES, room) as client:
        client.run(
            exec, "import emcore.cluster.glimpse"
        )  # or the first to be ready would take more partitions
        two = options.ours = iteration_seconds(frame, 6)
        (kept_fit, passes), task = whole_fit(frame), task_seconds(frame)
        with patch.object(partitions, "_KEPT_SHARE", 0.0):
            reading = iteration_seconds(frame, 3)
    reading_fit = kept_fit + (passes - 1) * (reading - two)
    work, ratio = f"An iteration, {count(rows)} × {COLUMNS}, K={COMPONENTS}, two workers", two / local
    show(work, duration(two), f"in memory, {duration(local)}", f"{ratio:.2f}", "≤ 1.3", ratio <= 1.3)
    show(work, duration(two), f"one worker, {duration(one)}", f"{one / two:.2f}×", "1.7×", one / two >= 1.7)
    show("Dask's own time for each partition of a pass", duration(task))
    show(f"A whole fit of {passes} passes, two workers that keep the data", duration(kept_fit))
    show("An iteration, two workers that read the files on each pass", duration(reading))
    scale, scheduling = CORES / WORKERS * BILLION / rows, FILES * BILLION / rows * task
    for how, step, fit in (("kept in memory", two, kept_fit), ("read on each pass", reading, reading_fit)):
        both = f"{duration(scale * step + scheduling)}; {duration(scale * fit + passes * scheduling)}"
        show(f"Estimate: an iteration and a fit of a billion rows on {WORKERS} workers, {how}", both)


def spark(folder, options):
    """On a random sample of `spark_rows`, and scaled from there."""
    if options.ours is None:
        with cluster(CORES, max(400 * options.rows, 2 * 10**9)):
            options.ours = iteration_seconds(dd.read_parquet(folder), 6)
    share = min(options.spark_rows / options.rows, 1.0)
    script = [options.spark_python, str(Path(__file__).with_name("cluster_spark.py"))]
    arguments = map(str, (folder, share, COMPONENTS, CORES))
    printed = subprocess.run([*script, *arguments], check=True, capture_output=True, text=True).stdout
    timed = json.loads(printed.splitlines()[-1])
    theirs, ours = timed["seconds"] * options.rows / timed["rows"], options.ours
    notes = f"Spark {timed['version']} took {duration(timed['seconds'])} on {timed['rows']:,} rows; scaled"
    ratio = theirs / ours
    show(
        "An iteration",
        duration(ours),
        f"Spark, {duration(theirs)}",
        f"{ratio:.0f}×",
        "20×",
        ratio >= 20,
        notes,
    )


PARTS = {"memory": memory, "iteration": iteration, "spark": spark}


def main():
    parser = argparse.ArgumentParser(
        "python -m benchmarks.cluster", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)} (default: each)")
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--spark-rows", type=int, default=1_000_000)
    parser.add_argument("--spark-python", default=sys.executable, help="an interpreter that has pyspark")
    parser.set_defaults(ours=None)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), options.rows)
        print(HEADER)
        for name in options.parts or PARTS:
            PARTS[name](Path(folder), options)


if __name__ == "__main__":
    main()
