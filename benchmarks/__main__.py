"""The engine beside its peers, as Markdown: `python -m benchmarks [GROUP ...]`. Needs the `bench` extra.

Run it on an idle machine; under `taskset -c 0` everything gets one core.
R's mclust and flexmix take part where `Rscript` is on PATH, and Armadillo where g++ finds it.
"""

import argparse
import logging
import os
import platform
import subprocess
import sys
import time
import warnings
from importlib import metadata

import emcore
from benchmarks import (
    coverage,
    distributions,
    fits,
    growth,
    iterations,
    peak,
    predictions,
    regressions,
    solvers,
    state_space,
    switching,
)
from benchmarks.table import HEADER

GROUPS = {
    "mixtures": iterations.MIXTURES,
    "structures": iterations.STRUCTURES,
    "families": iterations.FAMILIES,
    "chains": iterations.CHAINS,
    "distributions": distributions.GROUP,
    "regressions": regressions.GROUP,
    "state_space": state_space.GROUP,
    "fits": fits.GROUP,
    "switching": switching.GROUP,
    "predictions": predictions.GROUP,
    "solvers": solvers.GROUP,
    "growth": growth.GROUP,
    "peak": peak.GROUP,
    "coverage": coverage.GROUP,
}
SCRIPTS = ("features", "search", "real", "nonlinear", "validation")
SCRIPTS += ("memory", "storage", "serving", "service", "faults", "hard_cases")
PACKAGES = ("numpy", "numba", "scikit-learn", "hmmlearn", "statsmodels", "dynamax")


def version(package):
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"no {package}"


def describe_machine(load):
    from llvmlite.binding import get_host_cpu_name

    print(f"{emcore.available_cores()} cores ({get_host_cpu_name()}), {platform.system()}, ", end="")
    print(f"Python {platform.python_version()}, {', '.join(map(version, PACKAGES))}.")
    print(f"The load average at the start is {load:.1f}; other work slows threaded peers most of all.")
    if settings := sorted(name for name in os.environ if name.startswith(("OPENBLAS_", "OMP_", "MKL_"))):
        print(f"\nSet in the environment, which may slow the peers: {', '.join(settings)}.")


def run(group, only, scale):
    """Prints the group's lines as they come, and returns them."""
    lines = []
    if rows := [row for row in group.rows if only.lower() in row.name.lower()]:
        print(f"\n### {group.title}\n\n{HEADER}")
    for row in rows:
        for line in row.measure(scale):
            print(line.markdown(row.name), flush=True)
            lines.append(line)
    return lines


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "groups", nargs="*", help=f"of {', '.join(GROUPS)} (default: each); `all` adds {', '.join(SCRIPTS)}"
    )
    parser.add_argument("--only", default="", metavar="TEXT", help="just the rows whose name contains this")
    parser.add_argument(
        "--scale", type=float, default=1.0, help="a share of the rows, to check that all runs"
    )
    options = parser.parse_args()
    if unknown := set(options.groups) - {*GROUPS, "all"}:
        parser.error(f"unknown groups: {', '.join(sorted(unknown))}")
    everything, began = "all" in options.groups, time.monotonic()
    warnings.simplefilter("ignore")
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    describe_machine(os.getloadavg()[0])
    emcore.warm_up()
    if options.scale != 1:
        print(f"\nThe data has {options.scale} of the rows named, so the targets do not apply.")
    names = GROUPS if everything else options.groups or GROUPS
    lines = [line for name in names for line in run(GROUPS[name], options.only, options.scale)]
    verdicts = [line.met for line in lines if line.met is not None]
    print(f"\n{sum(verdicts)} of {len(verdicts)} targets met, in {time.monotonic() - began:.0f} s.")
    failed = False
    for script in SCRIPTS if everything else ():
        print(f"\n### python -m benchmarks.{script}\n", flush=True)
        failed |= subprocess.run([sys.executable, "-m", f"benchmarks.{script}"]).returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
