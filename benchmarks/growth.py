"""What more rows, gaps and many series cost, in time and in peak memory."""

from dataclasses import replace
from functools import partial

import emcore
from benchmarks.problems import Shape
from benchmarks.table import Group, Row, at_most, count, megabytes
from benchmarks.timing import best_of_each, our_iteration, peak_memory


def ten_times(shape):
    def measure(scale):
        problems = shape.simulate(scale), replace(shape, rows=10 * shape.rows).simulate(scale)
        fits, name = (
            [partial(emcore.fit, own.data, **own.spec) for own in problems],
            f"{count(shape.rows)} rows",
        )
        small, large = (our_iteration(own, 11)[0] for own in problems)
        yield at_most(large, small, name, 11, notes="one iteration")
        (small, _), (large, _) = best_of_each(fits)
        yield at_most(large, small, name, 11, notes="the default fit")
        small, large = map(peak_memory, fits)
        yield at_most(large, small, name, 11, megabytes, notes="its extra memory")

    return Row(f"ten times the rows of {shape}", measure)


def extra_memory(shape):
    def measure(scale):
        problem = shape.simulate(scale)
        values = problem.values
        yield at_most(
            peak_memory(lambda: emcore.fit(values, **problem.spec)), values.nbytes, "the data", 1.5, megabytes
        )

    return Row(f"extra memory of a default fit: {shape}", measure)


def harder(shape, name, limit, **change):
    def measure(scale):
        plain, hard = (our_iteration(own.simulate(scale), 11)[0] for own in (shape, replace(shape, **change)))
        yield at_most(hard, plain, name, limit, notes="one iteration")

    return Row(str(replace(shape, **change)), measure)


GROUP = Group(
    "Growth and memory",
    [
        harder(Shape("gaussian", 200_000, 10, 4), "complete", 4, gaps=0.1),
        harder(Shape("gaussian", 200_000, 3, 4, "markov"), "one series", 1.5, series=10_000),
        extra_memory(Shape("gaussian", 1_000_000, 10, 8)),
        ten_times(Shape("gaussian", 200_000, 7, 7)),
        ten_times(Shape("gaussian", 200_000, 3, 3, "markov")),
        ten_times(Shape("regression", 100_000, 10, 3)),
    ],
)
