"""State-space models: recovery over many seeds, speed beside statsmodels, and the estimate of memory."""

import time
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from statsmodels.tsa.statespace.dynamic_factor_mq import DynamicFactorMQ

import emcore
from benchmarks.problems import scaled
from benchmarks.table import Group, Line, Rival, Row, at_most, faster, megabytes
from benchmarks.timing import best_of, peak_memory
from tests.emcore.checks import take
from tests.emcore.systems import driven_system, fitted, model_for, poles, random_system, simulate

LOCAL_LEVEL = {"dynamics": [[1]], "drift": [0], "loadings": [[1]], "offsets": [0]}
ROWS, STEPS, ORIGINS = 1000, 10, 40


def covered(fit, data):
    """Whether each forecast's interval held the value, from origins that go on past the fitted rows."""
    state = "end"
    for first in range(ROWS, ROWS + STEPS * ORIGINS, STEPS):
        coming = take(data, slice(first, first + STEPS))
        ahead, state = fit.forecast(STEPS, state=state, data=coming), fit.predict(coming, state).state
        yield [
            (ahead.lower[name] <= coming[name]) & (coming[name] <= ahead.upper[name]) for name in ahead.mean
        ]


def recovery(outputs):
    def measure(scale):
        system, seeds, recovered, hits = driven_system(outputs), max(round(20 * scale), 1), 0, []
        for seed in range(seeds):
            data = simulate(system, ROWS + STEPS * ORIGINS, seed)
            fit = fitted(take(data, slice(ROWS)), [1, 2, 3], seed=seed)
            recovered += fit.size == 2 and np.abs(poles(fit.parameters) - poles(system)).max() < 0.03
            hits += covered(fit, data)
        share, is_reliable = np.mean(hits), bool(recovered >= 0.95 * seeds)
        yield Line(f"{recovered} of {seeds} seeds", target="95%", met=is_reliable, notes="order and poles")
        yield Line(f"{share:.1%}", target="87 to 93%", met=bool(0.87 <= share <= 0.93), notes="90% intervals")

    return Row(f"recovery: 2 states, 1 input, {ROWS:,} × {outputs}", measure)


def iteration(missing, target):
    def measure(scale):
        data, times = simulate(random_system(0, 3, 0, 8), scaled(10_000, scale), missing=missing), []
        options = {"tolerance": 0, "max_iterations": 60, "acceleration": "none", "starts": 1, "threads": 1}
        fitted(data, 3, on_iteration=lambda _: times.append(time.perf_counter()), **options)
        peer = DynamicFactorMQ(pd.DataFrame(data), factor_multiplicities=3, idiosyncratic_ar1=False)
        theirs = best_of(partial(peer._em_iteration, peer.start_params), least=5)[0]
        yield faster(np.median(np.diff(times)), Rival("DynamicFactorMQ", theirs), target)

    return Row(f"an iteration: 10k × 8, 3 states, {missing:.0%} missing", measure)


def nile():
    flow = sm.datasets.nile.load_pandas().data[["volume"]].to_numpy()
    return flow, sm.tsa.UnobservedComponents(flow, "llevel")


def growth():
    macro = sm.datasets.macrodata.load_pandas().data[["realgdp", "realcons", "realinv"]]
    rates = 100 * np.diff(np.log(macro.to_numpy()), axis=0)
    return rates, sm.tsa.DynamicFactor(rates - rates.mean(axis=0), 1, 1)


def sunspots():
    spots = sm.datasets.sunspots.load_pandas().data[["SUNACTIVITY"]].to_numpy()
    return spots, sm.tsa.SARIMAX(spots, order=(2, 0, 2), trend="c")


def whole_fit(name, source, states, fixed=None):
    """statsmodels climbs from one start. It treats the initial state differently, so likelihoods differ."""

    def measure(scale):
        values, peer = source()
        data = {f"y{i}": own for i, own in enumerate(values.T)}
        ours, fit = best_of(lambda: fitted(data, states, fixed=fixed))
        theirs = best_of(lambda: peer.fit(disp=False, maxiter=500))[0]
        starts = sum(own["times_found"] for own in fit.optima)
        yield faster(ours, Rival(type(peer).__name__, theirs, notes=f"{starts} starts against one"))

    return Row(f"a whole fit: {name}", measure)


def memory(rows, states, inputs, outputs, covariance):
    def measure(scale):
        data = simulate(
            random_system(0, states, inputs, outputs, covariance), scaled(rows, scale), missing=0.1
        )
        spec = {"model": model_for(data, states, covariance=covariance), "starts": 1, "max_iterations": 3}
        estimate = emcore.measure(data, emcore.Options(**spec)).memory_bytes
        yield at_most(peak_memory(lambda: emcore.fit(data, **spec)), estimate, "the estimate", 1, megabytes)

    return Row(f"memory: {rows:,} × {outputs}, {states} states, {covariance}", measure)


GROUP = Group(
    "State-space models",
    [
        recovery(1),
        recovery(2),
        iteration(0, target=20),
        iteration(0.1, target=3),
        whole_fit("the Nile's local level", nile, 1, LOCAL_LEVEL),
        whole_fit("US growth, 202 × 3, 1 state", growth, 1),
        whole_fit("sunspots, 2 states", sunspots, 2),
        memory(100_000, 3, 2, 8, "diag"),
        memory(500, 4, 0, 200, "diag"),
        memory(3000, 2, 0, 20, "full"),
        memory(20_000, 10, 20, 12, "diag"),
    ],
)
