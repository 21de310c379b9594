"""The moves that lead from one optimum to a better one."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import emcore
from emcore import threads
from emcore.driver.em import Rule, Run
from emcore.fitting.preparation import prepare
from emcore.parameters.given import Given
from emcore.search.crossing import crossings
from emcore.search.journal import Journal
from emcore.search.optima import Optimum, standing_of
from emcore.search.replacements import replacements
from emcore.search.search import Search
from emcore.search.settings import Settings
from emcore.search.stack import started
from emcore.search.trials import Trials

SETTINGS = Settings(Rule(1e-3, 500), Journal(lambda *_: None, str, None), 0, None, True)


def optimum_of(fit, data):
    model = prepare(emcore.as_table(data), emcore.Options(model=fit.model)).base
    parameters = model.blocks.parse(Given(fit.to_dict()["parameters"], ("init",)))
    return model, Optimum(0, Run(parameters, [fit.log_likelihood]), standing_of(model, parameters), [0])


def from_means(data, means):
    count, width = np.shape(means)
    init = {"weights": [1 / count] * count, "means": means, "covariances": [np.eye(width)] * count}
    return emcore.fit(data, {"type": "gaussian", "components": count}, init=init)


@pytest.mark.parametrize("seed", range(3))
def test_a_newcomer_finds_a_thin_streak_within_a_cloud(seed):
    rng = np.random.default_rng(seed)
    streak = [0.5, 0.0] + rng.normal(size=(60, 2)) * [0.01, 1.0]
    data = np.concatenate([rng.normal(size=(500, 2)), 8 + rng.normal(size=(400, 2)), streak])
    poor = from_means(data, [[0, 0], [7.5, 8], [8.5, 8]])
    with threads.using(1):
        model, parent = optimum_of(poor, data)
        race, moves = SETTINGS.race(model, model), Trials(model, parent).moves
        entries = [own for _ in range(3) for own in replacements(race, moves, parent, 0, 24, rng)]
        newcomers = [own.draw(rng).responsibilities[-1][: len(data)] for own in entries]
    assert any(own[-60:].mean() > 0.5 > 10 * own[:-60].mean() for own in newcomers)


def test_several_merges_and_splits_are_made_at_once():
    rng, centres = np.random.default_rng(0), 20.0 * np.arange(12)
    data = (centres.repeat(100) + rng.normal(size=1200))[:, None]
    poor = from_means(data, np.c_[[10, 50, 79.5, 80.5, 100, 120, 139.5, 140.5, 160, 180, 200, 220]])
    with threads.using(1):
        model, parent = optimum_of(poor, data)
        trials = Trials(model, parent)
        assert {k for k, _ in trials.wanted_splits} == {0, 1}
        (parameters,) = started(model, [trials.moves.all_at_once(trials.wanted_splits, rng)], False, rng)
    assert np.sort(np.ravel(model.blocks.describe(parameters)["means"])) == pytest.approx(centres, abs=2)


def test_crossed_fits_keep_their_shared_terms_equal():
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=400), rng.integers(4, size=400)
    data = {"x": x, "y": 3 * level + x * (1 + level / 3) + rng.normal(size=400)}
    spec = {"type": "regression", "target": "y", "predictors": ["x"], "components": 3, "shared": ["x"]}
    fits = [emcore.fit(data, spec, starts=1, max_iterations=steps) for steps in (1, 50)]
    with threads.using(1):
        (model, one), (_, other) = (optimum_of(fit, data) for fit in fits)
        starts = [entry.draw(rng) for entry in crossings(model, one, [other], 5, 0)]
        for parameters in started(model, starts, False, rng):
            assert np.ptp(parameters["coefficients"][:, 0, 1]) == 0


def test_one_component_on_many_rows_with_outliers_has_nothing_to_merge():
    rng = np.random.default_rng(0)
    data = {"y": stats.t.rvs(1.5, size=30_000, random_state=rng)}
    fit = emcore.fit(data, {"type": "student_t", "components": 1})
    assert fit.parameters.degrees_of_freedom[0] == pytest.approx(1.5, abs=0.1)
    counts = rng.poisson(np.where(rng.random(60_000) < 0.002, 40, 2)) * (rng.random(60_000) < 0.7)
    zeros = {"y": counts, "x": rng.normal(size=60_000)}
    model = {"type": "regression", "family": "poisson", "target": "y", "zero_inflated": True, "components": 1}
    assert emcore.fit(zeros, model).converged


def test_a_rival_within_the_noise_of_a_subsample_is_kept():
    rng = np.random.default_rng(0)
    data = (10.0 * rng.choice(3, 3000, p=[0.34, 0.34, 0.32]) + rng.normal(size=3000))[:, None]
    fits = [from_means(data, np.c_[means]) for means in ([0, 15], [5, 20])]
    wide = {"weights": [0.5, 0.5], "means": [[9.9], [10.0]], "covariances": [[[67.0]]] * 2}
    fits.append(emcore.fit(data, fits[0].model, init=wide, max_iterations=0))
    with threads.using(1):
        pairs = [optimum_of(fit, data) for fit in sorted(fits, key=lambda own: -own.log_likelihood)]
        model, optima = pairs[0][0], [replace(own, number=i) for i, (_, own) in enumerate(pairs)]
        kept = Search(model, SETTINGS)._within_chance(model, optima, 5, 3.0)
    assert optima[0].merit - optima[1].merit > 10
    assert [own.number for own in kept] == [0, 1]


@pytest.mark.parametrize("seed", range(3))
def test_one_start_finds_thirty_separate_clusters(seed):
    rng = np.random.default_rng(seed)
    centres = 10.0 * np.indices((5, 6)).reshape(2, -1).T
    data = centres.repeat(rng.integers(30, 150, 30), axis=0)
    model = {"type": "gaussian", "components": 30, "covariance": "spherical"}
    fit = emcore.fit(data + rng.normal(size=data.shape), model, starts=1)
    assert sorted(map(tuple, 10 * np.rint(fit.parameters.means / 10))) == sorted(map(tuple, centres))
