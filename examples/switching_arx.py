"""Identify a switching ARX system with each solver, and plot how they converge.

python examples/switching_arx.py [picture.png]
"""

import sys
import time

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

import emcore

SOLVERS = ("em", "gd-em", "do-em", "aa-do-em")
TERMS = ("y[-1]", "y[-2]", "u[-1]", "u[-2]")
TRUTH = np.array([[a, -0.7, 1.0, -0.5] for a in (-1.5, -1.0, -0.5, 0.5)])
MODEL = {
    "type": "regression",
    "components": len(TRUTH),
    "target": "y",
    "lags": {"y": 2, "u": 2},
    "intercept": False,
    "switching": "markov",
}


def simulate(rng, rows=2000):
    """The mode stays with probability 0.98. The input is ±1 and seldom flips, so its lags are much alike."""
    u, y, mode = np.where(rng.random(rows) < 0.05, -1.0, 1.0).cumprod(), np.zeros(rows), 0
    for t in range(2, rows):
        if rng.random() < 0.02:
            mode = (mode + rng.integers(1, len(TRUTH))) % len(TRUTH)
        y[t] = TRUTH[mode] @ [y[t - 1], y[t - 2], u[t - 1], u[t - 2]] + 0.1 * rng.normal()
    return {"y": y, "u": u}


def rough_start():
    """From an `init` there is one run, and the components keep their order."""
    modes = len(TRUTH)
    return {
        "initial": np.full(modes, 1 / modes),
        "transition": 0.9 * np.eye(modes) + 0.1 / modes,
        "coefficients": [{"y": dict(zip(TERMS, 0.7 * line, strict=True))} for line in TRUTH],
        "covariances": np.full((modes, 1, 1), 0.1),
    }


def error(parameters):
    found = [[line["y"][term] for term in TERMS] for line in parameters["coefficients"]]
    return np.linalg.norm(found - TRUTH) / np.linalg.norm(TRUTH)


def follow(data, solver):
    """For each iteration: its number, the milliseconds so far, the parameter error and the log-likelihood."""
    history, began = [], time.thread_time()

    def record(progress):
        nonlocal began
        now = time.thread_time()
        history.append(
            (progress.iteration, 1000 * (now - began), error(progress.parameters()), progress.log_likelihood)
        )
        began += time.thread_time() - now  # the recording is not the solver's time

    # One inner step makes each solver the textbook algorithm. By default they all need about as few as `em`.
    emcore.fit(data, MODEL, solver=solver, inner_steps=1, init=rough_start(), threads=1, on_iteration=record)
    return np.array(history)


def plot(histories, path):
    figure = Figure(figsize=(10, 7), layout="constrained")
    axes = figure.subplots(2, 2, sharex="col", sharey="row")
    for solver, history in histories.items():
        for row, column in np.ndindex(2, 2):
            axes[row, column].plot(history[:, column], history[:, 2 + row], label=solver)
    axes[0, 0].set(ylabel="relative parameter error", yscale="log")
    axes[1, 0].set(ylabel="log-likelihood", xlabel="iteration", xscale="log")
    axes[1, 1].set(xlabel="CPU milliseconds", xscale="log")
    for own in axes[1]:
        own.xaxis.set(major_formatter="{x:g}", major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter="")
    axes[0, 1].legend()
    figure.suptitle("Four solvers on one switching ARX system")
    figure.savefig(path, dpi=110)


def main(path="switching_arx.png"):
    data = simulate(np.random.default_rng(0))
    for solver in SOLVERS:  # loads the compiled code, which is not to be timed
        emcore.fit(data, MODEL, solver=solver, init=rough_start())
    histories = {solver: follow(data, solver) for solver in SOLVERS}
    print(f"{'solver':10}{'iterations':>10}{'ms':>8}{'error':>9}{'log-likelihood':>16}")
    for solver, history in histories.items():
        print("{:10}{:10.0f}{:8.1f}{:9.4f}{:16.3f}".format(solver, *history[-1]))
    plot(histories, path)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
