"""Public data sets with known maxima, on ten seeds each: `python -m benchmarks.reference [TEXT]`.

They are read from the folder that EMSERVICE_REFERENCE names. TEXT picks the cases whose name contains it.
mclust's default fit is timed beside those that it has. Exits with 1 if a case is reached on under nine seeds.
"""

import statistics
import sys
import time
from contextlib import suppress

import emcore
from benchmarks.r_peers import mclust_fit
from benchmarks.table import Unavailable, duration
from emcore.covariance.registry import MCLUST
from tests.support.reference import CASES, reaches, table


def beside_mclust(case, data, seconds):
    model = case["spec"]["model"]
    with suppress(Unavailable):
        if model.get("covariance") in MCLUST and set(case["spec"]) == {"model"}:
            values = data[model["columns"]].to_numpy(float)
            theirs, height, _ = mclust_fit(values, [model["components"]], [model["covariance"]])
            return f"{duration(theirs)} ({theirs / seconds:.2f}×) | {height - case['log_likelihood']:.2f}"
    return " | "


def main():
    if not CASES:
        sys.exit("EMSERVICE_REFERENCE is not set. It names the folder that holds cases.json and models.json.")
    emcore.warm_up()
    print("| case | seeds of 10 | median time | mclust | its log-likelihood less the maximum |")
    print("| --- | --- | --- | --- | --- |")
    fewest = 10
    for name, case in CASES.items():
        if "".join(sys.argv[1:]) not in name:
            continue
        data, reached, times = table(case["file"]), 0, []
        for seed in range(10):
            began = time.perf_counter()
            fit = emcore.fit(data, **case["spec"], seed=seed)
            times.append(time.perf_counter() - began)
            reached += reaches(fit, case)
        fewest, seconds = min(fewest, reached), statistics.median(times)
        print(
            f"| {name} | {reached} | {duration(seconds)} | {beside_mclust(case, data, seconds)} |", flush=True
        )
    return int(fewest < 9)


if __name__ == "__main__":
    sys.exit(main())
