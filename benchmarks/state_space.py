"""State-space models, checked over many seeds and timed: `python -m benchmarks.state_space [PART ...]`.

The parts are reference, recovery, iteration, small and memory. Exits with 1 if a target is missed.
"""

import sys
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from statsmodels.tsa.statespace.dynamic_factor_mq import DynamicFactorMQ

import emcore
from benchmarks.table import HEADER, Line, duration
from benchmarks.timing import best_of
from tests.emcore.checks import take
from tests.emcore.systems import (
    REFERENCE_CASES,
    driven_system,
    fitted,
    model_for,
    poles,
    random_system,
    simulate,
)
from tests.support.reference import reaches, table

ROWS, STEPS, ORIGINS = 1000, 10, 40


def reference():
    for case in REFERENCE_CASES:
        data = table(case["file"])
        reached = sum(reaches(emcore.fit(data, **case["spec"], seed=seed), case) for seed in range(10))
        yield case["name"], Line(f"{reached} of 10 seeds", target="9", met=reached >= 9)


def covered(fit, data):
    """Whether each forecast's interval held the value, from origins that go on past the fitted rows."""
    state = "end"
    for first in range(ROWS, ROWS + STEPS * ORIGINS, STEPS):
        coming = take(data, slice(first, first + STEPS))
        ahead, state = fit.forecast(STEPS, state=state, data=coming), fit.predict(coming, state).state
        yield [
            (ahead.lower[name] <= coming[name]) & (coming[name] <= ahead.upper[name]) for name in ahead.mean
        ]


def recovery():
    for outputs in (1, 2):
        system, recovered, hits = driven_system(outputs), 0, []
        for seed in range(20):
            data = simulate(system, ROWS + STEPS * ORIGINS, seed)
            fit = fitted(take(data, slice(ROWS)), [1, 2, 3], seed=seed)
            recovered += fit.size == 2 and np.abs(poles(fit.parameters) - poles(system)).max() < 0.03
            hits += covered(fit, data)
        name, share = f"2 states, 1 input, {ROWS:,} × {outputs}", np.mean(hits)
        yield f"{name}: order and poles", Line(f"{recovered} of 20 seeds", target="19", met=recovered >= 19)
        yield f"{name}: 90% intervals", Line(f"{share:.1%}", target="87 to 93%", met=0.87 <= share <= 0.93)


def beside(ours, theirs, peer, target=None, notes=""):
    met = None if target is None else theirs / ours >= target
    return Line(
        duration(ours),
        f"{peer} {duration(theirs)}",
        f"{theirs / ours:.1f}×",
        f"{target}×" if target else "",
        met,
        notes,
    )


def iteration():
    system = random_system(0, 3, 0, 8)
    for missing, target in ((0, 20), (0.1, 3)):
        data, times = simulate(system, 10_000, missing=missing), []
        options = {"tolerance": 0, "max_iterations": 60, "acceleration": "none", "starts": 1, "threads": 1}
        fitted(data, 3, on_iteration=lambda _, times=times: times.append(time.perf_counter()), **options)
        peer = DynamicFactorMQ(pd.DataFrame(data), factor_multiplicities=3, idiosyncratic_ar1=False)
        start = peer.start_params
        theirs = best_of(lambda peer=peer, start=start: peer._em_iteration(start), least=5)[0]
        name = f"10,000 × 8, 3 states, {missing:.0%} missing"
        yield f"{name}: an iteration", beside(np.median(np.diff(times)), theirs, "DynamicFactorMQ", target)
        yield f"{name}: the whole fit", Line(duration(best_of(lambda data=data: fitted(data, 3))[0]))


def small():
    """Whole fits. statsmodels climbs from one start, and treats the initial state differently."""
    flow = sm.datasets.nile.load_pandas().data["volume"].to_numpy()
    spots = sm.datasets.sunspots.load_pandas().data["SUNACTIVITY"].to_numpy()
    macro = sm.datasets.macrodata.load_pandas().data[["realgdp", "realcons", "realinv"]]
    growth = 100 * np.diff(np.log(macro.to_numpy()), axis=0)
    level = {"dynamics": [[1]], "drift": [0], "loadings": [[1]], "offsets": [0]}
    cases = [
        ("Nile, local level", flow[:, None], 1, level, sm.tsa.UnobservedComponents(flow, "llevel")),
        ("US growth, 202 × 3, 1 state", growth, 1, None, sm.tsa.DynamicFactor(growth - growth.mean(0), 1, 1)),
        ("sunspots, 2 states", spots[:, None], 2, None, sm.tsa.SARIMAX(spots, order=(2, 0, 2), trend="c")),
    ]
    for name, values, states, fixed, peer in cases:
        data = {f"y{i}": own for i, own in enumerate(values.T)}
        ours, fit = best_of(lambda data=data, states=states, fixed=fixed: fitted(data, states, fixed=fixed))
        theirs = best_of(lambda peer=peer: peer.fit(disp=False, maxiter=500))[0]
        starts = sum(own["times_found"] for own in fit.optima)
        yield name, beside(ours, theirs, type(peer).__name__, notes=f"{starts} starts against one")


def memory():
    shapes = (
        (100_000, 3, 2, 8, "diag"),
        (500, 4, 0, 200, "diag"),
        (3000, 2, 0, 20, "full"),
        (20_000, 10, 20, 12, "diag"),
    )
    for rows, *shape in shapes:
        data = simulate(random_system(0, *shape), rows, missing=0.1)
        spec = {"model": model_for(data, shape[0], covariance=shape[-1]), "starts": 1, "max_iterations": 3}
        estimate = emcore.measure(data, emcore.Options(**spec)).memory_bytes
        tracemalloc.start()
        emcore.fit(data, **spec)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        name = f"{rows:,} × {shape[2]}, {shape[0]} states, {shape[-1]}: memory"
        yield name, Line(f"{peak / 1e6:.0f} MB", f"estimate {estimate / 1e6:.0f} MB", met=peak <= estimate)


def main():
    parts = {own.__name__: own for own in (reference, recovery, iteration, small, memory)}
    warnings.filterwarnings("ignore", module="statsmodels")
    fitted(simulate(driven_system(), 50), 1, starts=1)  # loads the kernels
    print(HEADER)
    missed = False
    for part in sys.argv[1:] or parts:
        for name, line in parts[part]():
            print(line.markdown(name), flush=True)
            missed |= line.met is not None and not line.met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
