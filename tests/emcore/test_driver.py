"""Stopping, acceleration, the free energy, and the same driver on a user's own model."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import rel_entr

import emcore
from tests.emcore.checks import assert_never_falls, at, steps_from
from tests.emcore.simulate import FAMILIES, REGIMES, case

METHODS = ["squarem", "anderson", "aitken"]
TWO_NORMALS = {"type": "gaussian", "components": 2}


def two_normals(seed, gap):
    rng = np.random.default_rng(seed)
    data = {"y": rng.normal(size=3000) + gap * (rng.random(3000) < 0.4)}
    return data, {"weights": [0.5, 0.5], "means": [[-1.0], [gap + 1]], "covariances": [[[1.0]], [[1.0]]]}


def auto_and_plain(seed, gap):
    data, start = two_normals(seed, gap)
    spec = {"model": TWO_NORMALS, "init": start, "max_iterations": 50_000}
    return emcore.fit(data, **spec), emcore.fit(data, **spec, acceleration="none")


@pytest.mark.parametrize("seed", range(3))
def test_acceleration_takes_a_fifth_of_the_e_steps_on_heavy_overlap(seed):
    quick, plain = auto_and_plain(seed, 1.5)
    assert quick.converged
    assert plain.e_steps >= plain.iterations + 1
    assert quick.log_likelihood > plain.log_likelihood - 0.002
    assert quick.e_steps <= plain.e_steps / 5


@pytest.mark.parametrize("gap", [4.0, 6.0, 10.0])
def test_acceleration_costs_an_easy_fit_at_most_a_tenth(gap):
    quick, plain = auto_and_plain(0, gap)
    assert quick.e_steps <= 1.1 * plain.e_steps


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("family", "regime"), list(zip(FAMILIES, itertools.cycle(REGIMES))))
def test_every_acceleration_reaches_the_plain_optimum(family, regime, method):
    own = case(family, regime, True)
    quick, plain = (
        emcore.fit(own.data, **own.spec, init=own.truth, acceleration=how) for how in (method, "none")
    )
    assert quick.converged
    assert_never_falls(quick)
    assert quick.log_likelihood == pytest.approx(own.oracle().log_likelihood(quick.parameters), rel=1e-10)
    assert quick.log_likelihood == pytest.approx(plain.log_likelihood, abs=0.002)


@pytest.mark.parametrize("method", ["auto", "none", *METHODS])
@pytest.mark.parametrize("tolerance", [0.1, 0.001])
def test_the_tolerance_bounds_what_is_left_of_a_slow_climb(tolerance, method):
    data, start = two_normals(3, 2.0)
    fit = emcore.fit(data, model=TWO_NORMALS, init=start, tolerance=tolerance, acceleration=method)
    assert fit.converged
    assert (
        steps_from(fit.parameters, data, 2000, model=TWO_NORMALS).log_likelihood - fit.log_likelihood
        < tolerance
    )


@pytest.mark.parametrize("apart", [0.0, 1e-4])
def test_a_saddle_is_not_the_top(apart):
    data, start = two_normals(0, 5.0)
    centre, variance = data["y"].mean(), data["y"].var()
    saddle = start | {"means": [[centre], [centre + apart]], "covariances": [[[variance]]] * 2}
    stuck, free = (emcore.fit(data, model=TWO_NORMALS, init=own) for own in (saddle, start))
    assert stuck.log_likelihood == pytest.approx(free.log_likelihood, abs=0.01)


@pytest.mark.parametrize("method", ["auto", "none", *METHODS])
def test_no_tolerance_runs_exactly_the_iterations_asked_for(method):
    data, _ = two_normals(0, 10.0)
    fit = emcore.fit(data, model=TWO_NORMALS, tolerance=0, max_iterations=60, acceleration=method)
    assert (fit.iterations, len(fit.trace), fit.stop_reason) == (60, 61, "max_iterations")


def test_the_callback_sees_the_trace_and_may_end_the_fit():
    (data, start), seen = two_normals(0, 3.0), []
    fit = emcore.fit(data, model=TWO_NORMALS, init=start, on_iteration=seen.append)
    assert [(p.iteration, p.log_likelihood) for p in seen if p.iteration] == list(enumerate(fit.trace))[1:]
    assert {p.phase for p in seen} == {"final"}
    with pytest.raises(ZeroDivisionError):
        emcore.fit(data, model=TWO_NORMALS, on_iteration=lambda progress: 1 / (3 - progress.iteration))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("regime", "gaps", "concentration"), [("iid", True, 0.01), ("gated", False, 10)])
def test_free_energy_is_the_likelihood_less_the_divergence(family, regime, gaps, concentration):
    own = case(family, regime, gaps)
    fit, oracle = at(own.truth, own.data, **own.spec), own.oracle()
    q = np.random.default_rng(0).dirichlet([concentration] * 2, 600)
    posterior, counted = oracle.infer(own.truth).smoothed, oracle.log_densities(own.truth).any(axis=1)
    assert fit.free_energy(own.data, posterior) == pytest.approx(fit.log_likelihood, rel=1e-10)
    wanted = fit.log_likelihood - rel_entr(q, posterior)[counted].sum()
    assert fit.free_energy(own.data, q) == pytest.approx(wanted, rel=1e-9)


@pytest.mark.parametrize(
    ("family", "solver"),
    [
        *itertools.product(FAMILIES, ["em"]),
        *itertools.product(["regression", "targets-shared", "nonlinear"], ["gd-em", "do-em", "aa-do-em"]),
    ],
)
def test_neither_step_lowers_the_free_energy(family, solver):
    own = case(family, "gated", True)
    spec, energies = own.spec | {"solver": solver, "inner_steps": 1}, []
    fit = emcore.fit(own.data, **spec, starts=1, max_iterations=0)
    for _ in range(4):
        q = fit.predict(own.data).probabilities
        energies.append(fit.free_energy(own.data, q))
        fit = steps_from(fit.parameters, own.data, 1, **spec)
        energies.append(fit.free_energy(own.data, q))
    assert np.diff(energies).min() > -1e-9
    assert energies[1] > energies[0]


class Linkage:
    """Counts 125, 18, 20, 34 with probabilities 1/2 + θ/4, (1 - θ)/4, (1 - θ)/4, θ/4."""

    e_steps = 0

    def expect(self, theta):
        self.e_steps += 1
        return 125 * theta / (2 + theta), 125 * np.log(2 + theta) + 38 * np.log(1 - theta) + 34 * np.log(
            theta
        )

    def maximize(self, hidden, theta):
        return (hidden + 34) / (hidden + 72)


@pytest.mark.parametrize("method", ["auto", "none", *METHODS])
@pytest.mark.parametrize("start", [0.05, np.array([0.99])], ids=["number", "array"])
def test_run_em_solves_the_linkage_example(start, method):
    problem, seen = Linkage(), []
    result = emcore.run_em(problem, start, tolerance=1e-12, acceleration=method, on_iteration=seen.append)
    assert result.converged
    assert result.parameters == pytest.approx(0.6268214980, abs=5e-8)
    assert result.e_steps == problem.e_steps
    assert [progress.log_likelihood for progress in seen] == result.trace[1:]
    assert_never_falls(result)


def test_run_em_is_near_the_top_by_default():
    assert emcore.run_em(Linkage(), 0.5).parameters == pytest.approx(0.6268215, abs=1e-4)


def test_run_em_says_when_a_step_loses():
    class Faulty(Linkage):
        def maximize(self, hidden, theta):
            return theta / 2

    with pytest.raises(emcore.FitError, match="decreased"):
        emcore.run_em(Faulty(), 0.5)


def test_run_em_stops_at_the_limit():
    result = emcore.run_em(Linkage(), 0.05, max_iterations=2)
    assert (result.converged, result.stop_reason, result.iterations) == (False, "max_iterations", 2)


@pytest.mark.parametrize("method", ["auto", *METHODS])
def test_run_em_accelerates_nested_parameters_that_are_changed_in_place(method):
    @dataclass
    class Normal:
        moments: dict

    class MostlyMissing:
        """Ten values are seen and 990 are not, so that plain EM crawls."""

        seen = np.random.default_rng(0).normal(3, 1, 10)

        def expect(self, normal):
            mean = normal.moments["mean"][0]
            return self.seen.sum() + 990 * mean, -((self.seen - mean) ** 2).sum() / 2

        def maximize(self, total, normal):
            normal.moments["mean"][0] = total / 1000
            return normal

    start = Normal({"mean": np.zeros(1)})
    quick, plain = (emcore.run_em(MostlyMissing(), start, acceleration=how) for how in (method, "none"))
    assert start.moments["mean"] == 0
    assert quick.parameters.moments["mean"] == pytest.approx(MostlyMissing.seen.mean(), abs=0.01)
    assert quick.e_steps < plain.e_steps / 5
