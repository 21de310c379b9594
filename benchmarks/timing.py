"""How time and memory are measured, in the same way for us and for the peers."""

import time
import tracemalloc
from typing import NamedTuple

from threadpoolctl import threadpool_limits

import emcore


def timed(function, *arguments, **options):
    """The seconds of one call, and its answer."""
    began = time.perf_counter()
    answer = function(*arguments, **options)
    return time.perf_counter() - began, answer


def best_of_each(calls, least=1, budget=0.3, alone=1.5):
    """(shortest time, last answer) of each call. They take turns, until the budget of seconds is spent."""
    best, answers, rounds, began = [float("inf")] * len(calls), [None] * len(calls), 0, time.perf_counter()
    # A first call may be slowed by caches that are still cold, so only a long one stands `alone`.
    while rounds < least or time.perf_counter() - began < (budget if rounds > 1 else alone):
        for n, call in enumerate(calls):
            seconds, answers[n] = timed(call)
            best[n] = min(best[n], seconds)
        rounds += 1
    return list(zip(best, answers, strict=True))


def best_of(call, least=1, alone=1.5):
    return best_of_each([call], least, alone=alone)[0]


def at_its_best(call):
    """`best_of` a peer, on all cores or on one: its threads can cost far more than they save."""
    threaded = best_of(call)
    with threadpool_limits(1):
        return min(threaded, best_of(call), key=lambda timed: timed[0])


def per_iteration(run, iterations, least=1):
    """Seconds an iteration, and the answer of `run(iterations)`. Subtracting `run(1)` removes the set-up."""
    for attempt in range(3):
        (short, _), (long, answer) = best_of_each([lambda: run(1), lambda: run(iterations)], least + attempt)
        if long > short:
            return (long - short) / (iterations - 1), answer
    raise RuntimeError("More iterations took no longer. The machine is too busy to time anything.")


def plain_steps(problem, iterations, **options):
    return emcore.fit(
        problem.data,
        **problem.spec | options,
        init=problem.start,
        tolerance=0,
        max_iterations=iterations,
        acceleration="none",
    )


def our_iteration(problem, iterations, **options):
    """Seconds an iteration, and the fit after so many.

    They are timed between callbacks, which this includes: the set-up varies by more than they take.
    """

    def mean_gap():
        times = []
        plain_steps(
            problem, max(iterations, 21), on_iteration=lambda _: times.append(time.perf_counter()), **options
        )
        return (times[-1] - times[0]) / (len(times) - 1)

    return min(mean_gap() for _ in range(3)), plain_steps(problem, iterations, **options)


class Iteration(NamedTuple):
    """A peer's time for one iteration, and its log-likelihood after so many of them."""

    seconds: float
    log_likelihood: float
    after: int
    tolerance: float = 1e-9  # relative; wider for a peer whose M-step has a prior or a correction


def peak_memory(call):
    """The most bytes that NumPy, Numba and Python held at once during the call, beyond those held before."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
