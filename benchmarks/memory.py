"""Peak memory against the admission estimate: `python -m benchmarks.memory [TEXT]`.

Each case is fitted and its result encoded in a new process, as a worker does. The peak must not exceed the
estimate and, above 200 MB, must be at least a third of it. A search is cut off after `SECONDS`: its first
rounds hold as much as its last.
"""

import json
import multiprocessing
import sys
import threading
import time
from contextlib import suppress

import numpy as np

import emcore
from worker import memory

SECONDS = 20
LARGE = 200e6
ALL_KINDS = ["full", "tied", "diag", "spherical"]


def blobs(rows, columns, groups=3, gap=4.0, gaps=False):
    rng = np.random.default_rng(0)
    centres, labels = gap * rng.normal(size=(columns, groups)), np.arange(rows) // 50 % groups
    data = {f"x{j}": centres[j, labels] + rng.normal(size=rows) for j in range(columns)}
    for column in data.values() if gaps else ():
        column[rng.random(rows) < 0.1] = np.nan
    return data


def counts(rows, columns):
    return {name: np.ceil(np.exp(own / 4)) for name, own in blobs(rows, columns).items()}


def zeros(rows, columns):
    return {name: own - 1 for name, own in counts(rows, columns).items()}


def angles(rows, columns):
    return {name: own % 6 for name, own in blobs(rows, columns).items()}


def labels(rows, columns, levels):
    rng = np.random.default_rng(0)
    return {f"q{j}": rng.permutation(rows) % levels for j in range(columns)}


def series(rows, count):
    return blobs(rows, 1) | {"id": np.arange(rows) // (rows // count)}


def model(kind, components, **fields):
    return {"model": {"type": kind, "components": components, **fields}}


def regression(components, **fields):
    return model("regression", components, target="x0", **fields)


GATED = {"type": "iid", "predictors": ["x1"]}
FACTORS = {"covariance": "factor", "factors": 3}
BOOTSTRAP = {"criterion": "bootstrap", "replicates": 19}
ERRORS = {"standard_errors": True}
CASES = {
    "a small table": (lambda: blobs(300, 2), model("gaussian", 3)),
    "rows": (lambda: blobs(5_000_000, 4), model("gaussian", 3)),
    "rows with gaps": (lambda: blobs(2_000_000, 6, gaps=True), model("gaussian", 3)),
    "rows, components": (lambda: blobs(1_000_000, 4, 40), model("gaussian", 40)),
    "rows, student_t": (lambda: blobs(3_000_000, 4), model("student_t", 3)),
    "rows, poisson": (lambda: counts(2_000_000, 5), model("poisson", 3)),
    "rows, gamma": (lambda: counts(2_000_000, 3), model("gamma", 2)),
    "rows, negative_binomial": (lambda: counts(1_500_000, 3), model("negative_binomial", 2)),
    "rows, von_mises": (lambda: angles(1_500_000, 3), model("von_mises", 2)),
    "rows, binomial": (lambda: counts(1_500_000, 3), model("binomial", 2, trials=100)),
    "rows, inflated": (lambda: zeros(1_500_000, 3), model("lognormal", 2, zero_inflated=True)),
    "rows, factor": (lambda: blobs(500_000, 20, gaps=True), model("gaussian", 3, **FACTORS)),
    "columns, factor": (lambda: blobs(60, 5000), model("gaussian", 3, **FACTORS)),
    "rows, categorical": (lambda: labels(2_000_000, 8, 4), model("categorical", 2)),
    "rows, mixed": (
        lambda: blobs(2_000_000, 3) | {"q": np.arange(2_000_000) // 50 % 3 > 0},
        model("mixed", 3),
    ),
    "rows, regression": (lambda: blobs(2_000_000, 10), regression(3)),
    "rows, lags": (lambda: blobs(2_000_000, 2), regression(2, lags={"x0": 5, "x1": 5}, switching="markov")),
    "rows, logistic": (
        lambda: (own := blobs(2_000_000, 5)) | {"x0": 1.0 * (own["x0"] % 2 > 1)},
        regression(2, family="binomial"),
    ),
    "rows, nonlinear": (
        lambda: blobs(2_000_000, 2),
        model("nonlinear", 2, target="x0", formula="a + b * tanh(x1)", parameters=["a", "b"]),
    ),
    "rows, gating": (lambda: blobs(2_000_000, 2), model("gaussian", 3, switching=GATED)),
    "a chain": (lambda: blobs(2_000_000, 2, 5), model("gaussian", 5, switching="markov")),
    "a gated chain": (
        lambda: blobs(1_000_000, 2, 4),
        model("gaussian", 4, switching=GATED | {"type": "markov"}),
    ),
    "a chain of many states": (lambda: blobs(36_000, 2, 100), model("gaussian", 100, switching="markov")),
    "series": (
        lambda: series(900_000, 300_000),
        model("gaussian", 2, switching="markov") | {"sequence": "id"},
    ),
    "columns, diag": (lambda: blobs(300, 3000), model("gaussian", 15, covariance="diag")),
    "rows and columns, diag": (lambda: blobs(50_000, 700), model("gaussian", 3, covariance="diag")),
    "columns, full": (lambda: blobs(4000, 400), model("gaussian", 3)),
    "columns and components": (lambda: blobs(10_000, 128, gap=0.3), model("gaussian", 20)),
    "terms": (lambda: blobs(5000, 400), regression(3)),
    "terms, do-em": (lambda: blobs(5000, 400), regression(3) | {"solver": "do-em"}),
    "levels": (lambda: labels(20_000, 4, 8000), model("categorical", 40)),
    "components": (lambda: blobs(5000, 2, 300), model("gaussian", 300)),
    "candidates": (lambda: blobs(6000, 100, gap=0.3), model("gaussian", [28, 29, 30])),
    "small candidates": (lambda: blobs(3000, 3), model("gaussian", list(range(1, 21)), covariance=ALL_KINDS)),
    "folds": (lambda: blobs(2_000_000, 4), model("gaussian", [2, 3]) | {"criterion": "cv", "folds": 2}),
    "folds side by side": (lambda: blobs(20_000, 8), model("gaussian", [2, 3]) | {"criterion": "cv"}),
    "replicates": (lambda: blobs(1_000_000, 4), model("gaussian", [1, 2]) | BOOTSTRAP),
    "replicates, lags": (
        lambda: blobs(500_000, 2),
        regression([1, 2], lags={"x0": 5, "x1": 5}, switching="markov") | BOOTSTRAP,
    ),
    "replicates, counts": (
        lambda: labels(64, 3, 4) | {"n": np.full(64, 20_000)},
        model("categorical", [1, 2]) | {"weights": "n"} | BOOTSTRAP,
    ),
    "standard errors": (lambda: blobs(5000, 36), model("gaussian", 3) | ERRORS),
    "standard errors, rows": (lambda: blobs(3_000_000, 2), model("gaussian", 2) | ERRORS),
}


def measured(name):
    """(peak, estimate), in bytes."""
    make, spec = CASES[name]
    memory.give_back(0)
    before, table = memory.held_by(), emcore.as_table(make())
    memory.give_back(0)
    began, peak, running = time.monotonic(), 0, True

    def watch():
        nonlocal peak
        while running:
            peak = max(peak, memory.held_by() - before)
            time.sleep(0.002)

    def report(progress):
        if progress.iteration == 1:
            progress.checkpoint()
        if time.monotonic() - began > SECONDS and progress.phase != "final":
            raise TimeoutError

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        with suppress(TimeoutError):
            json.dumps(emcore.fit(table, **spec, max_iterations=30, on_iteration=report).to_dict()).encode()
    finally:
        running = False
        watcher.join()
    return peak, emcore.measure(table, emcore.Options(**spec)).memory_bytes


def main():
    emcore.warm_up()
    print("| case | peak MB | estimate MB | share | |\n| --- | --- | --- | --- | --- |")
    names, missed = [name for name in CASES if any(text in name for text in sys.argv[1:] or [""])], 0
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for name, (peak, estimate) in zip(names, pool.imap(measured, names), strict=True):
            true = peak <= estimate and (estimate <= LARGE or 3 * peak >= estimate)
            missed += not true
            verdict = "" if true else "missed"
            print(
                f"| {name} | {peak / 1e6:.0f} | {estimate / 1e6:.0f} | {peak / estimate:.2f} | {verdict} |",
                flush=True,
            )
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
