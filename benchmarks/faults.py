"""The long fault run: `python -m benchmarks.faults`. Exits with 1 if any job was mishandled."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from tests.support.faults import fault_run


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=6, help="how often each kind of fault occurs")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        outcome = fault_run(Path(folder), options.jobs, options.rounds, options.seed)
    print(f"{outcome.accepted} jobs in {time.monotonic() - began:.0f} s, under {dict(outcome.faults)}")
    print(f"taken over from a dead or paused worker: {outcome.resumed}")
    troubles = {
        "lost": outcome.lost + options.jobs - outcome.accepted,
        "stuck": outcome.stuck,
        "finished twice": outcome.extra_endings,
        "unlike an undisturbed run": outcome.wrong,
    }
    for name, number in troubles.items():
        print(f"{name}: {number}")
    return int(any(troubles.values()))


if __name__ == "__main__":
    sys.exit(main())
