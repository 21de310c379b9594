"""Armadillo's `gmm_full` and `gmm_diag`, on all cores. It needs g++ and Debian's libarmadillo-dev."""

import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.peers import compact
from benchmarks.table import Unavailable
from benchmarks.timing import Iteration

SOURCE = Path(__file__).with_suffix(".cpp")
PROGRAM = SOURCE.parent.parent / "build" / "armadillo"
FLAGS = ("-O3", "-march=native", "-fopenmp", "-DARMA_NO_DEBUG")


@cache
def is_built():
    """Builds the driver, unless it is newer than its source."""
    if PROGRAM.exists() and PROGRAM.stat().st_mtime > SOURCE.stat().st_mtime:
        return True
    PROGRAM.parent.mkdir(exist_ok=True)
    command = ["g++", *FLAGS, SOURCE, "-o", PROGRAM, "-larmadillo"]
    return bool(shutil.which("g++")) and subprocess.run(command, capture_output=True).returncode == 0


def _save(file, lines):
    """Each of the `lines` becomes a column."""
    lines = np.reshape(lines, (len(lines), -1))
    file.write_bytes(b"ARMA_MAT_BIN_FN008\n%d %d\n" % lines.shape[::-1] + lines.tobytes())


def armadillo(problem, iterations):
    if not is_built():
        raise Unavailable("is skipped: its driver does not build without g++ and libarmadillo-dev")
    kind, start = problem.model["covariance"], problem.start
    matrices = problem.values, start["weights"], start["means"], compact(start["covariances"], kind)
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(n)) for n in range(len(matrices))]
        for file, matrix in zip(files, matrices, strict=True):
            _save(file, matrix)
        printed = subprocess.check_output([PROGRAM, kind, str(iterations), *files])
    return Iteration(*map(float, printed.split()), iterations)
