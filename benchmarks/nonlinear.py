"""Recovery of switching nonlinear systems, and speed beside plain EM: `python -m benchmarks.nonlinear`."""

import argparse

import numpy as np
from scipy.optimize import least_squares
from scipy.special import softmax

import emcore
from benchmarks.nonlinear_systems import SYSTEMS, modes_of
from benchmarks.timing import timed


def plain_em(system, data, modes, variance, tolerance=1e-3):
    """A mixture by NumPy, with SciPy's least squares as the M-step. Returns the modes and log-likelihood."""
    target, modes, before = data["y"][2:], np.array(modes, float), -np.inf
    weights, variances = np.full((len(modes), 1), 1 / len(modes)), np.full((len(modes), 1), variance)

    def weighted(own, roots):
        return np.nan_to_num(roots * (target - system.curves(data, [own])[0]), nan=1e50).clip(-1e50, 1e50)

    for _ in range(200):
        squares = (target - system.curves(data, modes)) ** 2
        logs = np.log(weights) - (squares / variances + np.log(2 * np.pi * variances)) / 2
        value, shares = np.logaddexp.reduce(logs).sum(), softmax(logs, axis=0)
        if not value > before + tolerance:
            break
        before, weights = value, shares.mean(axis=1, keepdims=True)
        for k, own in enumerate(shares):
            solved = least_squares(weighted, modes[k], method="lm", args=(np.sqrt(own),))
            modes[k], variances[k] = solved.x, 2 * solved.cost / own.sum()
    return modes, value


def recovery(systems, seeds, baseline):
    print(f"Recovered of {seeds} seeds, and the median seconds. Plain EM takes the best of 5 random starts.")
    for name, system in systems.items():
        for switching in ("iid", "markov"):
            ours, plain = [], []
            for seed in range(seeds):
                data = system.simulate(seed, switching)
                seconds, fit = timed(emcore.fit, data, system.model(switching))
                ours.append((system.recovered(data, modes_of(fit)), seconds))
                if baseline and switching == "iid":
                    starts = np.random.default_rng(seed).random((5, *np.shape(system.modes)))
                    seconds, runs = timed(
                        list, (plain_em(system, data, own, data["y"].var()) for own in starts)
                    )
                    best = max(runs, key=lambda run: np.nan_to_num(run[1], nan=-np.inf))
                    plain.append((system.recovered(data, best[0]), seconds))
            cells = [
                f"{label} {sum(hit for hit, _ in runs):2} {np.median([own for _, own in runs]):6.3f} s"
                for label, runs in (("emcore", ours), ("plain EM", plain))
                if runs
            ]
            print(f"{name:26}{switching:8}" + "    ".join(cells), flush=True)


def speed(systems, rows):
    print(f"\nFrom one start near the truth, on {rows} rows: seconds, and the log-likelihood reached.")
    for name, system in systems.items():
        data, modes = system.simulate(0, "iid", rows), 0.9 * np.array(system.modes)
        lines = [{"y": dict(zip(system.names.split(), own, strict=True))} for own in modes.tolist()]
        init = system.truth("iid") | {"coefficients": lines}
        ours, fit = timed(emcore.fit, data, system.model("iid"), init=init)
        plain, (_, value) = timed(plain_em, system, data, modes, system.noise**2)
        print(
            f"{name:26}emcore {ours:6.3f} {fit.log_likelihood:11.2f}    "
            f"plain EM {plain:6.3f} {value:11.2f}    {plain / ours:5.1f}×"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--rows", type=int, default=100_000, help="of the comparison from one start")
    parser.add_argument("--only", default="", help="the systems whose name contains this")
    parser.add_argument("--no-baseline", action="store_true")
    arguments = parser.parse_args()
    chosen = {name: system for name, system in SYSTEMS.items() if arguments.only in name}
    emcore.warm_up()
    with np.errstate(all="ignore"):
        recovery(chosen, arguments.seeds, not arguments.no_baseline)
        if not arguments.no_baseline:
            speed(chosen, arguments.rows)
