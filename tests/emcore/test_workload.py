"""The estimate that the service's limits are compared with."""

import numpy as np

import emcore
from worker.jobs.settings import Settings


def estimate(covariance):
    embeddings = np.broadcast_to(0.0, (100_000, 768))
    model = {"type": "gaussian", "components": 50, "covariance": covariance}
    return emcore.measure(embeddings, emcore.Options(model=model)).memory_bytes


def test_diagonal_covariances_of_many_columns_are_within_the_default_limit():
    assert estimate("diag") < Settings().max_job_memory_bytes < estimate("full")
