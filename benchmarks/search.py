"""How often a default fit finds the best optimum, and how long it takes: `python -m benchmarks.search`."""

import argparse
import logging
import time
import warnings
from collections import defaultdict

import numpy as np
from hmmlearn.hmm import GaussianHMM, PoissonHMM
from sklearn.mixture import GaussianMixture

import emcore
from benchmarks.search_problems import PIECES, large_overlapping, piecewise_affine, problem


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def scikit_learn(values, model, restarts):
    kind = model.get("covariance", "full")
    peer = GaussianMixture(model["components"], covariance_type=kind, n_init=restarts, random_state=0)
    return peer.fit(values)


def hmmlearn(values, model, restarts):
    def once(seed):
        common = {"n_components": model["components"], "random_state": seed, "implementation": "scaling"}
        if model["type"] == "poisson":
            peer = PoissonHMM(**common)
        else:
            peer = GaussianHMM(covariance_type=model["covariance"], **common)
        try:
            return peer.fit(values).score(values)
        except ValueError:  # it gives up on a singular covariance or an underflow
            return -np.inf

    return max(once(seed) for seed in range(restarts))


def peer_results(case):
    """(peer, restarts, log-likelihood, seconds) for each peer that has this model."""
    family, switching = case.model["type"], case.model["switching"]
    values = np.column_stack(list(case.data.values()))
    for restarts in (1, 10):
        if (family, switching) == ("gaussian", "iid"):
            peer, seconds = timed(scikit_learn, values, case.model, restarts)
            yield "scikit-learn", restarts, peer.score(values) * len(values), seconds
        elif family in ("gaussian", "poisson") and switching == "markov":
            yield "hmmlearn", restarts, *timed(hmmlearn, values, case.model, restarts)


def simulated(first, count, peers):
    results = defaultdict(list)
    for seed in range(first, first + count):
        case = problem(seed)
        bar = emcore.fit(case.data, case.model, init=case.truth).log_likelihood - 0.1
        fit, seconds = timed(emcore.fit, case.data, case.model)
        ours = (fit.log_likelihood >= bar, seconds)
        results["all", "emservice"].append(ours)
        if not ours[0]:
            print(
                f"short by {bar + 0.1 - fit.log_likelihood:.2f} in {seconds:.2f} s: {case.name}", flush=True
            )
        for peer, restarts, log_likelihood, taken in peer_results(case) if peers else []:
            if restarts == 1:
                results[f"those {peer} has", "emservice"].append(ours)
            name = f"{peer}, {'defaults' if restarts == 1 else '10 restarts'}"
            results[f"those {peer} has", name].append((log_likelihood >= bar, taken))
    print("\n| problems | fitted by | within 0.1 of EM from the truth, or above | median s | total s |")
    print("| --- | --- | --- | --- | --- |")
    for (group, name), outcomes in sorted(results.items()):
        reached, seconds = np.array(outcomes).T
        share = f"{reached.sum():.0f} of {len(reached)} ({reached.mean():.1%})"
        print(f"| {group} | {name} | {share} | {np.median(seconds):.3f} | {seconds.sum():.1f} |")


def piecewise():
    """The switching must depend on u: a plain mixture of five lines has a higher optimum than the truth."""
    switching, middles = {"type": "iid", "predictors": ["u"]}, np.array([-2.5, 0.5, 3, 5, 7])
    model = {
        "type": "regression",
        "components": 5,
        "target": "y",
        "predictors": ["u"],
        "switching": switching,
    }
    recovered = 0
    for seed in range(20):
        fit = emcore.fit(piecewise_affine(seed), model)
        found = np.array([[own["y"]["u"], own["y"]["intercept"]] for own in fit.parameters.coefficients])
        slopes, intercepts = np.moveaxis(found[:, None] - PIECES, 2, 0)
        close = (np.abs(slopes) < 0.1) & (np.abs(slopes * middles + intercepts) < 0.1)
        recovered += close.any(axis=0).all()
    print(f"\nPiecewise affine: all five pieces on {recovered} of 20 seeds")


def large(seeds):
    model = {"type": "gaussian", "components": 8}
    print("\n| 200k × 10, K=8 | emservice s | scikit-learn s | times faster | log-likelihood above theirs |")
    print("| --- | --- | --- | --- | --- |")
    for seed in range(seeds):
        values = large_overlapping(seed)
        (fit, ours), (peer, theirs) = timed(emcore.fit, values, model), timed(scikit_learn, values, model, 1)
        lead = fit.log_likelihood - peer.score(values) * len(values)
        print(
            f"| data set {seed} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} | {lead:.2f} |", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["simulated", "piecewise", "large"])
    parser.add_argument("--first", type=int, default=1000, help="the seed of the first problem")
    parser.add_argument("--problems", type=int, default=200)
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    emcore.warm_up()
    if "simulated" in arguments.parts:
        simulated(arguments.first, arguments.problems, not arguments.no_peers)
    if "piecewise" in arguments.parts:
        piecewise()
    if "large" in arguments.parts:
        large(5)


if __name__ == "__main__":
    main()
