"""Running a peer's script, which gives its time both as a call and as a command.

A script prints the clock as its work begins. When it has its answer it prints the clock again, a
log-likelihood and the work's seconds. Short work is then repeated, and its seconds printed each time.
"""

import shutil
import subprocess
import sys
import time
from math import nan
from pathlib import Path
from typing import NamedTuple

from benchmarks.r_peers import NO_PACKAGE
from benchmarks.table import Unavailable

R_PACKAGES = ("mclust", "flexmix", "pscl")


class Timing(NamedTuple):
    """If the peer is not `finished`, it would have taken longer than these."""

    peer: str
    call: float
    command: float
    log_likelihood: float = nan
    finished: bool = True


def run_script(peer, name, file, components, limit):
    """Stops it after `limit` seconds."""
    program, scripts = ("Rscript", "scripts.R") if peer in R_PACKAGES else (sys.executable, "scripts.py")
    if not shutil.which(program):
        raise Unavailable("is not installed")
    command = [program, Path(__file__).with_name(scripts), name, file, str(components), peer]
    launched = time.time()
    try:
        done = subprocess.run(command, cwd=file.parent, capture_output=True, timeout=limit)
    except subprocess.TimeoutExpired as stopped:
        printed = stopped.stdout or b""
    else:
        if done.returncode:
            last_words = " ".join(done.stderr.decode().split())[-100:]
            raise Unavailable(
                "is not installed" if done.returncode == NO_PACKAGE else f"failed: {last_words}"
            )
        printed = done.stdout
    match [float(word) for word in printed.split()]:
        case [_, answered, log_likelihood, *seconds]:
            return Timing(peer, min(seconds), answered - launched, log_likelihood)
        case [began]:
            return Timing(peer, launched + limit - began, limit, finished=False)
    raise Unavailable(f"did not begin its work within {limit:.0f} s")
