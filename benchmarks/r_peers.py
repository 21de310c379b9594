"""R's mclust and flexmix. They are timed inside R, without its start-up and the reading of the data."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import emcore
from benchmarks.table import Unavailable
from benchmarks.timing import Iteration

MCLUST_NAMES = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII"}
NO_PACKAGE = 3


def run(task, package, settings, *matrices):
    """The numbers that the task of that name in peers.R prints."""
    if not shutil.which("Rscript"):
        raise Unavailable("is not installed")
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(n)) for n in range(len(matrices))]
        for file, matrix in zip(files, matrices, strict=True):
            np.concatenate([matrix.shape, matrix.ravel("F")]).tofile(file)
        command = [
            "Rscript",
            Path(__file__).with_name("peers.R"),
            package,
            task,
            ",".join(map(str, settings)),
        ]
        done = subprocess.run([*command, *files], capture_output=True, text=True)
    if done.returncode == NO_PACKAGE:
        raise Unavailable("is not installed")
    if done.returncode:
        raise Unavailable(f"failed: {' '.join(done.stderr.split())[:100]}")
    return [float(word) for word in done.stdout.split()]


def first_posterior(problem):
    """Both packages begin with an M-step, so they get the posterior of our start."""
    fit = emcore.fit(problem.data, **problem.spec, init=problem.start, max_iterations=0)
    return fit.predict(problem.data).probabilities


def _iteration(task, package, settings, values, problem, tolerance=1e-9):
    seconds, height, done = run(task, package, settings, values, first_posterior(problem))
    return Iteration(seconds, height, int(done), tolerance)


def _mclust_name(kind):
    return MCLUST_NAMES.get(kind, kind)


def mclust(problem, iterations):
    """Where the M-step has no closed form, each program takes its own partial one."""
    name = _mclust_name(problem.model["covariance"])
    tolerance = 1e-3 if name in ("VEI", "VEE", "EVE", "VVE", "VEV") else 1e-9
    return _iteration("mclust_iteration", "mclust", (iterations, name), problem.values, problem, tolerance)


def flexmix(problem, iterations):
    """Its regressions divide the residual sum of squares by the degrees of freedom, not by the rows."""
    if problem.model["type"] == "poisson":
        return _iteration("flexmix_iteration", "flexmix", (iterations, "poisson"), problem.values, problem)
    values = np.column_stack([problem.data["y"], problem.values])
    return _iteration("flexmix_iteration", "flexmix", (iterations, "lines"), values, problem, 5 / len(values))


def mclust_fit(values, components, kinds):
    """The seconds, log-likelihood and BIC (lower is better) of its default search among these models."""
    return run("mclust_fit", "mclust", (min(components), max(components), *map(_mclust_name, kinds)), values)


def flexmix_fit(problem, restarts):
    values = np.column_stack([problem.data["y"], problem.values])
    return run("flexmix_fit", "flexmix", (problem.model["components"], restarts), values)
