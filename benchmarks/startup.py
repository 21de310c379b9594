"""A new user's waits, each in a fresh clone of the last commit and with no download cached.

Run it on an idle machine: `python -m benchmarks.startup`, or with `run` or `fit` for one half.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

FITS = {
    "gaussian": "-k 2",
    "chain": "-k 2 --switching markov",
    "regression": "-k 2 --target y --predictors x",
}


def clone(folder: Path) -> dict[str, str]:
    """Returns the environment of a user who has nothing of ours."""
    subprocess.run(["git", "clone", "--quiet", Path(__file__).parents[1], folder], check=True)
    kept = {name: os.environ[name] for name in os.environ if not name.startswith(("EMSERVICE_", "NUMBA_"))}
    return kept | {"PYTHONPATH": "", "PIP_NO_CACHE_DIR": "1", "UV_NO_CACHE": "1"}


def make_run(folder: Path) -> None:
    variables = clone(folder)
    began = time.perf_counter()
    with subprocess.Popen(
        ["make", "run", "PORT=0"], cwd=folder, env=variables, stdout=subprocess.PIPE, start_new_session=True
    ) as make:
        try:
            for line in make.stdout or ():
                if line.startswith(b"Compiling"):
                    print(f"make run, installed: {time.perf_counter() - began:.1f} s")
                if line.startswith(b"Its job:"):
                    print(f"make run, fit printed: {time.perf_counter() - began:.1f} s (target 90)")
                    break
            else:
                sys.exit("`make run` printed no fit.")
        finally:
            os.killpg(make.pid, signal.SIGTERM)
        make.communicate()
    command = [
        sys.executable,
        "-m",
        "tests.emcore.after_warm_up",
    ]  # our test tools, on the clone's cache
    late = subprocess.check_output(command, cwd=folder, env=variables).splitlines()
    print(f"kernels that a job would compile: {len(late)} (target 0)")


def first_fits(folder: Path) -> None:
    variables = clone(folder)
    subprocess.run([sys.executable, "-m", "venv", folder / "installed"], check=True)
    programs = folder / "installed/bin"
    subprocess.run([programs / "pip", "install", "--quiet", folder], env=variables, check=True)
    rows = np.random.default_rng(0).normal(size=(500, 2)) + 4 * (np.arange(500) % 50 < 25)[:, None]
    np.savetxt(folder / "rows.csv", rows, delimiter=",", header="x,y", comments="")
    variables["NUMBA_CACHE_DIR"] = str(folder / "kernels")
    for name, flags in FITS.items():
        for which in ("first (target 10 s)", "second"):
            began, used = time.perf_counter(), sum(os.times()[2:4])
            subprocess.check_output(
                [programs / "emservice", "fit", folder / "rows.csv", *flags.split()], env=variables
            )
            seconds, used = time.perf_counter() - began, sum(os.times()[2:4]) - used
            print(f"emservice fit, {name}, {which}: {seconds:.1f} s, with {used:.1f} s of processor time")
        shutil.rmtree(folder / "kernels")


if __name__ == "__main__":
    for half in sys.argv[1:] or ("run", "fit"):
        with tempfile.TemporaryDirectory() as temporary:
            {"run": make_run, "fit": first_fits}[half](Path(temporary))
