"""Whether seeds and row orders agree on real tables: `python -m benchmarks.real`. Needs the `bench` extra."""

import argparse
import time
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import adjusted_rand_score

import emcore
from benchmarks.real_problems import HALVES, PROBLEMS

SEEDS = range(5)
SAME = 0.5  # log-likelihoods closer than this are one answer
HEADER = (
    "| problem | half | model | rows | K | parameters | spread | at the best | unreplicated | collapsed "
    "| adjusted Rand | median s |\n" + "| --- " * 12 + "|"
)


@dataclass(frozen=True)
class Outcome:
    """The fits of one problem. Each array has an entry for each seed."""

    rows: int
    free_parameters: int
    log_likelihoods: np.ndarray
    unreplicated: np.ndarray
    collapsed: np.ndarray
    seconds: np.ndarray
    agreement: float | None  # with the known classes, as a mean over the seeds

    @property
    def short(self):
        """Which fits fall short of the best one."""
        return self.log_likelihoods.max() - self.log_likelihoods >= SAME


def measure(problem):
    table, fits, seconds, agreements = problem.load(), [], [], []
    for seed in SEEDS:
        rows = table if problem.ordered else table.sample(frac=1, random_state=seed, ignore_index=True)
        data = rows[list(problem.columns)]
        began = time.perf_counter()
        fits.append(emcore.fit(data, **problem.spec, seed=seed))
        seconds.append(time.perf_counter() - began)
        if problem.truth:
            agreements.append(adjusted_rand_score(rows[problem.truth], fits[-1].predict(data).component))

    def carry(code):
        return np.array([any(warning["code"] == code for warning in fit.warnings) for fit in fits])

    return Outcome(
        rows=len(table),
        free_parameters=fits[0].free_parameters,
        log_likelihoods=np.array([fit.log_likelihood for fit in fits]),
        unreplicated=carry("unreplicated_optimum"),
        collapsed=carry("collapsed_component"),
        seconds=np.array(seconds),
        agreement=np.mean(agreements) if agreements else None,
    )


def markdown(problem, outcome):
    model = problem.spec["model"]
    words = [model["type"], model.get("covariance"), "chain" if problem.ordered else None]
    cells = [
        problem.name,
        problem.half,
        " ".join(filter(None, words)),
        outcome.rows,
        model["components"],
        outcome.free_parameters,
        f"{np.ptp(outcome.log_likelihoods):.2f}",
        (~outcome.short).sum(),
        outcome.unreplicated.sum(),
        outcome.collapsed.sum(),
        "" if outcome.agreement is None else f"{outcome.agreement:.2f}",
        f"{np.median(outcome.seconds):.2f}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def share(flags):
    return f"{sum(flags)} of {len(flags)} ({np.mean(flags):.0%})" if flags else "none"


def summarise(halves):
    """`halves` maps a half to its outcomes. A refused problem is None: it has no answer and no warning."""
    print("\n| half | one answer | of the others: every short fit warns | any fit warns |")
    print("| --- " * 4 + "|")
    for half, outcomes in halves.items():
        agreed = [own is not None and not own.short.any() for own in outcomes]
        others = [own for own, one_answer in zip(outcomes, agreed, strict=True) if not one_answer]
        every = [own is not None and own.unreplicated[own.short].all() for own in others]
        some = [own is not None and own.unreplicated.any() for own in others]
        print(f"| {half} | {share(agreed)} | {share(every)} | {share(some)} |")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.real", description=__doc__)
    parser.add_argument("--half", choices=[*HALVES, "all"], default="all")
    parser.add_argument("--only", default="", metavar="TEXT", help="just the tables whose name contains this")
    options = parser.parse_args()
    problems = [
        problem
        for problem in PROBLEMS
        if options.half in (problem.half, "all") and options.only.lower() in problem.name.lower()
    ]
    if not problems:
        parser.error(f"no table's name contains {options.only!r} (half: {options.half})")
    emcore.warm_up()
    print(HEADER)
    halves = {}
    for problem in problems:
        try:
            outcome = measure(problem)
            print(markdown(problem, outcome), flush=True)
        except (emcore.InputError, emcore.FitError) as error:
            outcome = None
            print(f"| {problem.name} | {problem.half} | refused: {error} {'| ' * 9}|", flush=True)
        halves.setdefault(problem.half, []).append(outcome)
    summarise(halves)


if __name__ == "__main__":
    main()
