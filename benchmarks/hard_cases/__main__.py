"""The service's hard cases: `python -m benchmarks.hard_cases [CASE ...]`. Exits with 1 if any is not right.

All of them together need a machine with 16 GB. The kernels' cache and the compose file are not
about a running service: their cases are among the tests.
"""

import argparse
import sys
import traceback

from benchmarks.hard_cases import deployments, large_jobs, requests
from benchmarks.hard_cases.measure import Figure

CASES = {case.__name__: case for case in (*large_jobs.CASES, *requests.CASES, *deployments.CASES)}


def show(figure: Figure) -> bool:
    verdict = "ok" if figure.met else "NOT MET"
    print(f"  {figure.what:<58}{figure.measured:>26}   {figure.right:<24}{verdict}", flush=True)
    return figure.met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; default: all")
    chosen = parser.parse_args().cases or list(CASES)
    if unknown := set(chosen) - set(CASES):
        parser.error(f"unknown cases: {', '.join(unknown)}")
    print(f"{'measured':>86}   right")
    verdicts = []
    for name in chosen:
        print(f"{name}: {CASES[name].__doc__}", flush=True)
        try:
            verdicts += map(show, CASES[name]())
        except Exception:
            traceback.print_exc()
            verdicts.append(False)
    print(f"{sum(verdicts)} of {len(verdicts)} right")
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
