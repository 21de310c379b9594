"""The estimate that the service's limits are compared with."""

import json
import tracemalloc

import numpy as np
import pytest

import emcore
from benchmarks import memory
from worker.jobs.settings import Settings


def estimate(covariance):
    embeddings = np.broadcast_to(0.0, (100_000, 768))
    model = {"type": "gaussian", "components": 50, "covariance": covariance}
    return emcore.measure(embeddings, emcore.Options(model=model)).memory_bytes


def test_diagonal_covariances_of_many_columns_are_within_the_default_limit():
    assert estimate("diag") < Settings().max_job_memory_bytes < estimate("full")


@pytest.mark.parametrize(
    ("data", "spec"),
    [
        pytest.param(
            lambda: memory.labels(4000, 2, 1500), memory.model("categorical", 20), marks=pytest.mark.thorough
        ),
        (lambda: memory.blobs(300, 1000), memory.model("gaussian", 5, covariance="diag")),
        (
            lambda: memory.series(30_000, 10_000),
            memory.model("gaussian", 2, switching="markov") | {"sequence": "id"},
        ),
    ],
    ids=["levels", "columns", "series"],
)
def test_a_fit_and_its_result_stay_within_their_estimates(data, spec):
    table = emcore.as_table(data())
    workload = emcore.measure(table, emcore.Options(**spec))
    emcore.fit(table, **spec, starts=1, max_iterations=1)  # loads the kernels
    tracemalloc.start()
    try:
        text = json.dumps(
            emcore.fit(table, **spec, starts=2, max_iterations=3).to_dict(), separators=(",", ":")
        )
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= workload.memory_bytes
    assert workload.result_bytes / 3 <= len(text) <= workload.result_bytes + 20_000
