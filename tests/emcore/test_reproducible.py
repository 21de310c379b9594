"""One spec gives one result, bit for bit: on any number of threads, and across an interruption."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import emcore
from tests.emcore.checks import take
from tests.emcore.simulate import FAMILIES, REGIMES, blurred, case, clusters, regression_mixture

PAIRS = [*zip(FAMILIES, itertools.cycle(REGIMES)), ("gaussian", "markov"), ("student_t", "gated_markov")]


def assert_same_on_any_threads(data, **spec):
    fits = {threads: emcore.fit(data, **spec, threads=threads) for threads in (1, 5)}
    fits["varying"] = emcore.fit(data, **spec, threads=itertools.cycle([3, 1, 2]).__next__)
    for fit in fits.values():
        assert fit.to_dict() == fits[1].to_dict()
    alone, together = (fits[1].predict(data, threads=threads) for threads in (1, 4))
    for key in ("component", "probabilities", "log_likelihood"):
        assert alone[key].tobytes() == together[key].tobytes()


@pytest.mark.parametrize(("family", "regime"), PAIRS)
def test_threads_change_nothing(family, regime):
    own = case(family, regime, True, rows=50_021, series=1 if regime == "markov" else 24)
    assert_same_on_any_threads(own.data, **own.spec, init=own.truth, max_iterations=3)


def test_threads_change_nothing_in_the_search_or_the_standard_errors():
    model = {"type": "gaussian", "components": [2, 3]}
    assert_same_on_any_threads(clusters(0, 40_000, 2, 3), model=model, standard_errors=True)


@pytest.mark.parametrize("solver", ["em", "do-em"])
def test_threads_change_nothing_with_many_terms(solver):
    data, model, truth = regression_mixture(0, 9000, 200, 2)
    assert_same_on_any_threads(
        data, model=model, init=blurred(truth, 0, 0.1), solver=solver, max_iterations=3
    )


def test_fits_and_predictions_may_run_side_by_side():
    own = case("arx", "gated_markov", True)
    shared = emcore.fit(own.data, **own.spec, starts=2)

    def work(seed):
        fit = emcore.fit(own.data, **own.spec, starts=2, seed=seed, max_iterations=10)
        return fit.to_dict(), shared.predict(take(own.data, slice(50 * seed, None))).to_dict()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(6))) == list(map(work, range(6)))


def test_the_seed_varies_the_starts():
    values, model = clusters(0, 500, 2, 4), {"type": "gaussian", "components": 4}
    assert len({emcore.fit(values, model=model, starts=1, seed=seed).trace[0] for seed in range(5)}) > 1


def overlapping(**options):
    return clusters(1, 800, 1, 2, spread=1.0), {"model": {"type": "gaussian", "components": 2}, **options}


def from_case(*key, **options):
    return case(*key).data, case(*key).spec | options


INTERRUPTED = {
    "search": lambda: (clusters(0, 500, 2, 4), {"model": {"type": "gaussian", "components": 4}}),
    "selection": lambda: (
        clusters(0, 300, 2, 2),
        {"model": {"type": "gaussian", "components": [1, 2, 3], "covariance": ["full", "diag"]}},
    ),
    "subsample": lambda: (clusters(0, 60_000, 2, 3), {"model": {"type": "gaussian", "components": 3}}),
    "subsample-of-a-chain": lambda: (
        clusters(0, 60_000, 1, 2, stay=0.95),
        {"model": {"type": "gaussian", "components": 2, "switching": "markov"}},
    ),
    "squarem": lambda: overlapping(starts=1, acceleration="squarem"),
    "anderson": lambda: overlapping(starts=1, acceleration="anderson"),
    "aitken": lambda: overlapping(starts=1, acceleration="aitken"),
    "auto": lambda: overlapping(starts=1),
    "sweeps": lambda: from_case("arx", "stationary", True, solver="aa-do-em", inner_steps=1, starts=2),
    "errors": lambda: from_case("student_t", "gated", True, standard_errors=True, starts=2),
    "mixed": lambda: from_case("mixed", "gated_markov", True, starts=2),
    "nonlinear": lambda: from_case("nonlinear", "markov", starts=2),
}


def recorded(data, spec, stops=(), resume=None):
    """The result, the iterations reported, and a checkpoint at each count of reports in `stops`."""
    reports, checkpoints = [], {}

    def note(progress):
        if progress.log_likelihood is not None:
            reports.append(
                (
                    progress.phase,
                    progress.run,
                    progress.components,
                    progress.iteration,
                    progress.log_likelihood,
                )
            )
            if len(reports) in stops:
                checkpoints[len(reports)] = progress.checkpoint()

    return emcore.fit(data, **spec, on_iteration=note, resume=resume).to_dict(), reports, checkpoints


@pytest.mark.parametrize("name", INTERRUPTED)
def test_a_resumed_fit_ends_the_same_and_repeats_no_report(name):
    data, spec = INTERRUPTED[name]()
    result, reports, _ = recorded(data, spec)
    assert result == emcore.fit(data, **spec).to_dict()
    stops = {*np.linspace(1, len(reports), 4).astype(int).tolist(), len(reports) - 1}
    checkpoints = recorded(data, spec, stops)[2]
    assert len(checkpoints) >= 4
    for done, checkpoint in checkpoints.items():
        assert recorded(data, spec, resume=checkpoint)[:2] == (result, reports[done:])


def test_a_fit_may_be_interrupted_again_and_again():
    data, spec = INTERRUPTED["selection"]()
    result, reports, _ = recorded(data, spec)
    stride, checkpoint = len(reports) // 5, None
    for done in range(0, 5 * stride, stride):
        again, rest, checkpoints = recorded(data, spec, {stride}, checkpoint)
        assert (again, rest) == (result, reports[done:])
        checkpoint = checkpoints[stride]
