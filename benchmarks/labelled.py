"""Clustering of tables with known classes, beside scikit-learn and mclust: `python -m benchmarks.labelled`.

The tables are the files `labelled/*.csv` in the folder that EMSERVICE_REFERENCE names. Their `label` column
is the class, and no input to a fit. Run it on an idle machine.
"""

import argparse
import itertools
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import emcore
from benchmarks.fits import KINDS
from benchmarks.r_peers import mclust_fit
from benchmarks.table import Unavailable, duration
from benchmarks.timing import at_its_best, best_of
from emcore.covariance.registry import MCLUST

SEEDS = range(5)
COUNTS = list(range(1, 10))


def at_true_count(values, labels, peers):
    """Our figures by heading, and the seconds of each program, for a `full` mixture of the true size."""
    count = labels.nunique()
    model = {"type": "gaussian", "components": count, "covariance": "full"}
    fits = [emcore.fit(values, model, seed=seed) for seed in SEEDS]
    figures = {
        "adjusted Rand": np.mean(
            [adjusted_rand_score(labels, fit.predict(values).component) for fit in fits]
        ),
        "spread of log-likelihoods": np.ptp([fit.log_likelihood for fit in fits]),
    }
    seconds = {"emservice": best_of(lambda: emcore.fit(values, model))[0]}
    if peers:
        peer = GaussianMixture(count, n_init=10, random_state=0)
        seconds["scikit-learn"] = at_its_best(lambda: peer.fit(values))[0]
    return figures, seconds


def scikit_learn_selection(values):
    """The lowest BIC, from one default fit of each candidate."""
    return min(
        GaussianMixture(count, covariance_type=kind, random_state=0).fit(values).bic(values)
        for count, kind in itertools.product(COUNTS, KINDS)
    )


def mclust_selection(values, kinds):
    """Its seconds and its BIC."""
    try:
        return mclust_fit(values, COUNTS, kinds)[::2]
    except Unavailable as reason:
        print(f"mclust {reason}", file=sys.stderr)
        return np.nan, np.nan


def selection(values, labels, peers):
    """The BIC and the seconds of each program, when it chooses the size and the kind of covariance."""
    model = {"type": "gaussian", "components": COUNTS, "covariance": KINDS}
    results = {"emservice": best_of(lambda: emcore.fit(values, model).bic)}
    if peers:
        results["scikit-learn"] = at_its_best(lambda: scikit_learn_selection(values))
        results["mclust"] = mclust_selection(values, KINDS)
    figures = {f"BIC, {name}": bic for name, (_, bic) in results.items()}
    return figures, {name: seconds for name, (seconds, _) in results.items()}


def automatic(values, labels, peers):
    """The same with all of mclust's structures, which is its default call."""
    model = {"type": "gaussian", "components": COUNTS, "covariance": "auto"}
    ours, fit = best_of(lambda: emcore.fit(values, model))
    figures = {"adjusted Rand": adjusted_rand_score(labels, fit.predict(values).component), "BIC": fit.bic}
    if not peers:
        return figures, {"emservice": ours}
    theirs, bic = mclust_selection(values, MCLUST)
    return figures | {"BIC, mclust": bic}, {"emservice": ours, "mclust": theirs}


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def cells(figures, seconds):
    """The figures, our time, and each peer's time with its ratio to ours."""
    ours, *theirs = seconds
    times = ["" if np.isnan(peer) else f"{duration(peer)} ({peer / ours:.1f}×)" for peer in theirs]
    return [*("" if np.isnan(figure) else f"{figure:.3f}" for figure in figures), duration(ours), *times]


def report(title, measure, files, peers):
    print(f"\n### {title}\n")
    all_figures, all_seconds = [], []
    for file in files:
        table = pd.read_csv(file)
        labels = table.pop("label")
        figures, seconds = measure(table.to_numpy(float), labels, peers)
        if not all_figures:
            headings = ["table", *figures, *seconds]
            print_row(*headings)
            print_row(*["---"] * len(headings))
        all_figures.append(list(figures.values()))
        all_seconds.append(list(seconds.values()))
        print_row(file.stem, *cells(all_figures[-1], all_seconds[-1]))
    print_row("mean, and total time", *cells(np.mean(all_figures, axis=0), np.sum(all_seconds, axis=0)))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.labelled", description=__doc__)
    parser.add_argument("--no-peers", action="store_true", help="skip scikit-learn and mclust")
    peers = not parser.parse_args().no_peers
    if not (reference := os.environ.get("EMSERVICE_REFERENCE")):
        sys.exit("EMSERVICE_REFERENCE is not set. It names the folder that holds labelled/*.csv.")
    folder = Path(reference, "labelled")
    if not (files := sorted(folder.glob("*.csv"))):
        sys.exit(f"There are no CSV files in {folder}.")
    warnings.simplefilter("ignore")
    emcore.warm_up()
    report("The true K with `full`; scikit-learn makes ten starts", at_true_count, files, peers)
    report("Choosing among K of 1 to 9 and four kinds; a lower BIC is better", selection, files, peers)
    report("Choosing among K of 1 to 9 with `auto`", automatic, files, peers)


if __name__ == "__main__":
    main()
