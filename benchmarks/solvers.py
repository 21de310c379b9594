"""The solvers and the acceleration against each other, from one start to one optimum."""

from functools import partial

import numpy as np

import emcore
from benchmarks.problems import scaled
from benchmarks.table import Group, Rival, Row, at_most, count, faster, megabytes
from benchmarks.timing import best_of, peak_memory
from tests.emcore.simulate import blurred, regression_mixture


def regression(rows, terms, components=2, rho=0.0, blur=None):
    """`fit(**options)` from a start whose error in the mean is about twice the noise."""
    data, model, truth = regression_mixture(0, rows, terms, components, rho)
    start = blurred(truth, 1, blur or 1 / np.sqrt(terms))
    return partial(
        emcore.fit, {name: column.copy() for name, column in data.items()}, model=model, init=start
    )


def shrunk(rows, terms, scale):
    return scaled(rows, scale), round(terms * scaled(rows, scale) / rows)


def same_optimum(one, other):
    gap = one.log_likelihood - other.log_likelihood
    return one.converged and gap > -0.01, f"log-likelihoods differ by {gap:.0e}"


def wide(scale):
    fit = regression(*shrunk(12_000, 1000, scale))
    (seconds, sweeps), (theirs, exact) = (
        best_of(partial(fit, solver=name), least=2) for name in ("do-em", "em")
    )
    yield faster(seconds, Rival("em", theirs, *same_optimum(sweeps, exact)), 5)


def very_wide(scale):
    rows, terms = shrunk(20_000, 5000, scale)
    fit = regression(rows, terms)
    extra = peak_memory(lambda: fit(solver="do-em", max_iterations=3))
    yield at_most(extra, 8 * rows * (terms + 1), "the data", 1.5, megabytes)


def automatic(rows, terms, rho):
    def measure(scale):
        fit = regression(*shrunk(rows, terms, scale), rho=rho)
        seconds, chosen = best_of(fit, least=2)
        names = ["em", "do-em", "aa-do-em", *["gd-em"] * (rho == 0)]  # which crawls on correlated inputs
        tried = {name: best_of(partial(fit, solver=name)) for name in names}
        best = min((name for name in names if tried[name][1].converged), key=lambda name: tried[name][0])
        sound, notes = same_optimum(chosen, tried[best][1])
        yield at_most(seconds, tried[best][0], best, 1.5, notes=f"took {chosen.solver}; {notes}", sound=sound)

    return Row(f"auto: {count(rows)} × {terms}, ρ={rho}", measure)


def e_steps(quick, plain, name, limit):
    sound, notes = same_optimum(quick, plain)
    return [at_most(quick.e_steps, plain.e_steps, name, limit, "{} E-steps".format, notes, sound)]


def single_sweeps(_):
    fit = partial(regression(1000, 20, 3, rho=0.99, blur=0.3), inner_steps=1)
    return e_steps(fit(solver="aa-do-em"), fit(solver="do-em"), "do-em", 1 / 3)


def two_normals(gap, limit, _):
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=3000) + gap * (rng.random(3000) < 0.4)}
    start = {"weights": [0.5, 0.5], "means": [[-1.0], [gap + 1]], "covariances": [[[1.0]], [[1.0]]]}
    fit = partial(
        emcore.fit, data, model={"type": "gaussian", "components": 2}, init=start, max_iterations=50_000
    )
    return e_steps(fit(), fit(acceleration="none"), "plain EM", limit)


GROUP = Group(
    "Solvers and acceleration",
    [
        Row("do-em: 12k × 1000 white regressors, K=2", wide),
        Row("do-em, extra memory: 20k × 5000, K=2", very_wide),
        *(automatic(rows, terms, rho) for rows, terms in ((1000, 5), (20_000, 50)) for rho in (0, 0.9, 0.99)),
        *(automatic(10_000, 300, rho) for rho in (0, 0.5, 0.9, 0.99)),
        automatic(12_000, 1000, 0),
        automatic(12_000, 1000, 0.8),
        Row("aa-do-em, one sweep a step: 1000 × 20, K=3, ρ=0.99", single_sweeps),
        Row("acceleration: two normals 1.5 apart", partial(two_normals, 1.5, 1 / 5)),
        Row("acceleration: two normals 5 apart", partial(two_normals, 5.0, 1.1)),
    ],
)
