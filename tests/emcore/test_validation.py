"""The criteria `cv` and `bootstrap`."""

import pickle
import time
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import chi2, norm
from sklearn.mixture import GaussianMixture

import emcore
from emcore.fitting import tasks
from emcore.fitting.preparation import prepare
from emcore.fitting.validation.bootstrap import Trial
from emcore.fitting.validation.folds import Folds
from emcore.threads import using
from tests.emcore.checks import codes, take
from tests.emcore.simulate import FAMILIES, REGIMES, case

RNG = np.random.default_rng(0)
TWO = {"y": np.concatenate([RNG.normal(0, 1, 60), RNG.normal(6, 1, 60)])}
NORMAL = {"type": "gaussian", "components": [1, 2, 3]}
AR = {"type": "regression", "target": "y", "predictors": [], "lags": {"y": 1}, "switching": "iid"}


def column(fit, key):
    return [row[key] for row in fit.candidates]


def folds_of(data, model, ordered=False, **options):
    return Folds.of(emcore.as_table(data), emcore.Options(model=model, criterion="cv", **options), ordered)


# Cross-validation.


def test_leaving_one_out_gives_the_closed_form():
    y = TWO["y"][:25]
    fit = emcore.fit({"y": y}, NORMAL | {"components": 1}, criterion="cv", folds=25)
    expected = sum(norm.logpdf(y[i], np.delete(y, i).mean(), np.delete(y, i).std()) for i in range(25))
    assert fit.held_out_log_likelihood == pytest.approx(expected)
    assert fit.cv == pytest.approx(-2 * expected)
    assert "CV" in fit.summary()


def test_folds_of_rows_agree_with_scikit_learn_and_choose_the_truth():
    fit, y = emcore.fit(TWO, NORMAL, criterion="cv", standard_errors=True), TWO["y"][:, None]
    places, peer = folds_of(TWO, NORMAL).places, GaussianMixture(2, tol=1e-9, reg_covar=0, random_state=0)
    assert np.bincount(places).tolist() == [24] * 5
    expected = sum(peer.fit(y[places != f]).score_samples(y[places == f]).sum() for f in range(5))
    assert column(fit, "held_out_log_likelihood")[1] == pytest.approx(expected, abs=0.02)
    assert (fit.criterion, column(fit, "chosen")) == ("cv", [False, True, False])
    direct = emcore.fit(TWO, NORMAL | {"components": 2}, standard_errors=True)
    assert fit.standard_errors.means == pytest.approx(direct.standard_errors.means)
    assert fit.plot(TWO).axes[-1].get_ylabel() == "CV"


def test_one_series_is_validated_forward_in_time():
    y = lfilter([1], [1, -0.7], np.random.default_rng(1).normal(size=80))
    shuffled = take({"y": y, "t": np.arange(80)}, np.random.default_rng(2).permutation(80))
    fit, expected = emcore.fit(shuffled, AR | {"components": 1}, time="t", criterion="cv", folds=4), 0.0
    for end in range(40, 80, 10):
        line = np.polyfit(y[: end - 1], y[1:end], 1)
        errors = y[1:] - np.polyval(line, y[:-1])
        expected += norm.logpdf(errors[end - 1 : end + 9], 0, errors[: end - 1].std()).sum()
    assert fit.held_out_log_likelihood == pytest.approx(expected)


@pytest.mark.parametrize("switching", ["markov", "panel"])
def test_many_series_are_held_out_whole(switching):
    data = {"y": TWO["y"], "id": np.arange(120) // 20}
    model = NORMAL | {"components": 2, "switching": switching}
    fit = emcore.fit(data, model, sequence="id", criterion="cv", folds=6, starts=2)
    expected = sum(
        emcore.fit(take(data, data["id"] != own), model, sequence="id", starts=2).evaluate(
            take(data, data["id"] == own)
        )["log_likelihood"]
        for own in range(6)
    )
    assert fit.held_out_log_likelihood == pytest.approx(expected)


def test_a_state_space_is_validated_forward_and_has_no_bootstrap():
    rng = np.random.default_rng(1)
    data = {"y": lfilter([1], [1, -0.9], rng.normal(size=120)) + rng.normal(size=120)}
    model = {"type": "state_space", "states": [1, 2]}
    fit = emcore.fit(data, model, criterion="cv", folds=2, starts=1)
    expected = sum(
        emcore.fit(take(data, slice(end)), model | {"states": 1}, starts=1).evaluate(
            take(data, slice(end, end + 30)), "end"
        )["log_likelihood"]
        for end in (60, 90)
    )
    assert column(fit, "held_out_log_likelihood")[0] == pytest.approx(expected)
    assert fit.cv == min(column(fit, "cv"))
    assert "chosen by CV" in fit.summary()
    with pytest.raises(emcore.InputError, match="bootstrap"):
        emcore.fit(data, model, criterion="bootstrap")


def test_a_count_is_shared_among_the_folds_like_so_many_rows():
    data = {"c": list("abc"), "n": np.array([5000, 3000, 1])}
    model = {"type": "categorical", "components": 1}
    splits = [folds_of(data, model, weights="n").split(fold) for fold in range(5)]
    held_out = np.array([own.held_out for own in splits])
    assert held_out.sum(axis=0).tolist() == [5000, 3000, 1]
    assert 0 < held_out[:, 0].std() < 70
    expected = 0.0
    for training, own, _ in splits:  # the lone "c" is unseen when it is held out
        expected += own @ np.log(np.where(training > 0, training, 0.5) / training.sum())
    assert emcore.fit(data, model, weights="n", criterion="cv").held_out_log_likelihood == pytest.approx(
        expected
    )


def test_weights_of_one_or_of_any_equal_size_change_nothing():
    model = NORMAL | {"components": 1}
    scores = [emcore.fit(TWO | {"w": [w] * 120}, model, weights="w", criterion="cv").cv for w in (1, 0.003)]
    assert scores == pytest.approx([emcore.fit(TWO, model, criterion="cv").cv] * 2)


def test_labels_fixed_entries_and_lists_of_covariances_reach_the_folds():
    labels = ["low", *[None] * 118, "high"]
    data = TWO | {"x": RNG.normal(size=120), "known": labels, "same": [1.0] * 120, "note": ["a", "b"] * 60}
    model = NORMAL | {"covariance": ["tied", "diag"]}
    fixed = {"means": [[6.0, None]]}
    fit = emcore.fit(data, model, labels="known", fixed=fixed, criterion="cv", folds=2, starts=1)
    assert [score is None for score in column(fit, "cv")] == [True, True, False, False, False, False]
    assert fit.cv == min(column(fit, "cv")[2:])
    assert (fit.labels, fit.parameters.means[0, 0]) == (["high", "low"], pytest.approx(6.0))
    assert sorted(codes(fit)) == sorted(codes(emcore.fit(data, model, labels="known", fixed=fixed, starts=1)))


def test_a_candidate_that_a_fold_cannot_fit_says_so():
    data = {"y": [0.1, 0.5, 0.2, 9.3, 9.9, 9.1]}
    fit = emcore.fit(data, NORMAL | {"components": [1, 2]}, criterion="cv", folds=2)
    assert column(fit, "chosen") == [True, False]
    assert fit.candidates[1]["cv"] is None
    assert fit.candidates[1]["reason"].startswith("Fold 1 of 2 failed. With 2 components")


# The bootstrap.


def trial_of(data, model, sizes, **options):
    null = emcore.fit(data, model | {"components": sizes[0]}, **options, starts=1)
    both = emcore.Options(model=null.model | {"components": sizes}, **options)
    return Trial(emcore.as_table(data), both, null.to_dict())


def test_the_tests_stop_at_the_true_number():
    fit = emcore.fit(TWO, NORMAL | {"components": [1, 2, 4, 5]}, criterion="bootstrap", replicates=99)
    first, second, *rest = fit.candidates
    assert (fit.size, fit.criterion) == (2, "bootstrap")
    assert (first["against"], first["p_value"], first["replicates"]) == (2, 0.01, 99)
    assert first["likelihood_ratio"] == pytest.approx(
        2 * (fit.log_likelihood - first["log_likelihood"]), abs=0.2
    )
    assert (second["against"], second["p_value"]) == (4, 10 / second["replicates"])
    assert [row["p_value"] for row in rest] == [None, None]
    assert "chosen by the bootstrap tests" in fit.summary()
    assert fit.plot(TWO).axes[-1].get_ylabel() == "BIC"


def test_the_statistic_has_the_law_that_theory_gives():
    """With both normals known, only a weight is tested, on its boundary: half 0 and half chi-squared."""
    data, model = {"y": np.random.default_rng(3).normal(size=400)}, {"type": "gaussian"}
    trial = trial_of(data, model, [1, 2], fixed={"means": [[0.0]], "covariances": [[[1.0]]]})
    fixed = {"means": [[0.0], [1.0]], "covariances": [[[1.0]], [[1.0]]]}
    with using(1):
        larger = prepare(trial.table, emcore.Options(model=model | {"components": 2}, fixed=fixed)).models()[
            0
        ]
        vars(trial)["on_data"] = replace(trial.on_data, larger=larger)
        hits = [trial.replicate(chi2.ppf(0.6, 1), number).is_hit for number in range(100)]
    assert np.mean(hits) == pytest.approx(0.2, abs=0.1)


@pytest.mark.parametrize(
    ("family", "regime"),
    [*((name, list(REGIMES)[i % len(REGIMES)]) for i, name in enumerate(FAMILIES)), ("arx", "gated_markov")],
)
def test_replicates_keep_the_gaps_and_are_as_likely_as_the_data(family, regime):
    own = case(family, regime, True)
    null = emcore.fit(own.data, **own.spec, init=own.truth, max_iterations=0)
    options = emcore.Options(model=null.model | {"components": [2, 3]}, **own.roles)
    with using(1):
        trial = Trial(emcore.as_table(own.data), options, null.to_dict())
        rows, real = trial.replicates.draw(0), trial.on_data
        height = real.null.on(rows).expect(real.parameters)[1]
    for name in trial.replicates.replay.process.outcomes:
        (drawn, _), (given, _) = rows.table.labels(name), trial.table.labels(name)
        assert ((drawn < 0) == (given < 0)).all()
    assert height != null.log_likelihood
    assert height == pytest.approx(null.log_likelihood, abs=150)


def test_replicates_keep_first_rows_inputs_and_rounding():
    u = np.random.default_rng(4).normal(size=(20, 30))
    y = lfilter(
        [1], [1, -0.8], 2 * u + np.random.default_rng(5).normal(size=u.shape) + 20 * (np.arange(30) == 0)
    )
    data = {"y": y.ravel().round(1), "u": u.ravel(), "id": np.arange(600) // 30}
    with using(1):
        trial = trial_of(data, AR | {"predictors": ["u"]}, [1, 2], sequence="id")
        drawn = trial.replicates.draw(0).table.numbers("y").reshape(20, 30)
    assert (drawn[:, 0] == y[:, 0].round(1)).all()
    assert drawn == pytest.approx(drawn.round(1))
    noise = drawn[:, 1:] - 0.8 * drawn[:, :-1] - 2 * u[:, 1:]
    assert noise.std() == pytest.approx(1, abs=0.1)
    assert np.abs(drawn - y).mean() > 1


def test_replicates_have_as_many_rows_as_are_counted_and_keep_their_labels():
    data = {
        "n": [0, 1, 2, 3, 20, 25],
        "w": [300, 400, 200, 99, 500, 1],
        "known": ["a", *[None] * 3, "b", None],
    }
    with using(1):
        rows = trial_of(data, {"type": "poisson"}, [2, 3], weights="w", labels="known").replicates.draw(0)
    assert rows.observations == 1500
    assert rows.count < 80
    assert np.bincount(rows.known + 1, rows.row_weights).tolist() == [700, 300, 500]
    assert np.average(rows.numbers("n"), weights=rows.row_weights * (rows.known == 1)) == pytest.approx(
        20, abs=1
    )


def test_each_covariance_has_its_own_tests_and_a_panel_is_tested_by_series():
    data = {"y": TWO["y"], "x": RNG.normal(size=120), "id": np.arange(120) // 4, "w": [1] * 60 + [2] * 60}
    model = {"type": "gaussian", "components": [1, 2], "covariance": ["tied", "full"], "switching": "panel"}
    fit = emcore.fit(data, model, sequence="id", weights="w", criterion="bootstrap", replicates=19)
    assert column(fit, "p_value") == [0.05, 0.05, None, None]
    assert fit.bic == min(column(fit, "bic"))


# Both.

BOTH = pytest.mark.parametrize(
    "options",
    [{"criterion": "cv", "folds": 3}, {"criterion": "bootstrap", "replicates": 19}],
    ids=["cv", "bootstrap"],
)


class Stop(Exception):
    pass


@BOTH
def test_a_fit_resumes_from_any_fold_or_replicate(options):
    data, seen, checkpoints = {"@": TWO["y"]}, [], {}

    def watch(own):
        if own.log_likelihood is not None:
            seen.append((own.phase, own.components, own.iteration, own.log_likelihood))
            checkpoints[len(seen)] = own.checkpoint()

    whole, reports = emcore.fit(data, NORMAL, **options, starts=2, on_iteration=watch).to_dict(), list(seen)
    counted = [n for n, own in enumerate(reports, 1) if own[0] == options["criterion"]]
    assert [reports[n - 1][2] for n in counted[:9]] == list(range(1, 10))
    for number, checkpoint in [(n, checkpoints[n]) for n in (counted[4], counted[-2], len(reports))]:
        seen.clear()
        assert (
            emcore.fit(data, NORMAL, **options, starts=2, on_iteration=watch, resume=checkpoint).to_dict()
            == whole
        )
        assert seen == reports[number:]
    with pytest.raises(emcore.InputError, match="other data or options"):
        emcore.fit(data, NORMAL, criterion=options["criterion"], starts=2, resume=checkpoint)


@BOTH
def test_tasks_give_the_same_wherever_they_run(options):
    def elsewhere(task, numbers):
        yield from [pickle.loads(pickle.dumps(task))(number) for number in reversed(numbers)][::-1]

    results = []
    for mapper in (tasks.in_turn, tasks.side_by_side, elsewhere):
        with tasks.mapped_by(mapper):
            results.append(emcore.fit(TWO, NORMAL | {"components": [1, 2]}, **options, threads=3).to_dict())
    assert results[0] == results[1] == results[2]


def test_canceling_ends_the_tasks_on_other_threads():
    ended = []

    def endless(number):
        try:
            while True:
                tasks.pulse()
                time.sleep(0.001)
        finally:
            ended.append(number)

    def cancel():
        raise Stop

    with using(2), tasks.pulsing(cancel), pytest.raises(Stop):
        next(tasks.side_by_side(endless, range(100)))
    assert sorted(ended) == [0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 3}, "needs the criterion 'cv'"),
        ({"criterion": "cv", "replicates": 99}, "needs the criterion 'bootstrap'"),
        ({"criterion": "cv", "folds": 121}, "121 folds need as many rows"),
        ({"criterion": "cv", "folds": 7, "sequence": "id"}, "7 folds need as many series, and there are 6"),
        ({"criterion": "bootstrap", "model": NORMAL | {"components": 2}}, "list at least two"),
        ({"criterion": "bootstrap", "weights": "w"}, "count 120,000,000 rows"),
    ],
)
def test_what_cannot_be_validated_is_refused_before_any_fit(options, message):
    data = TWO | {"id": np.arange(120) // 20, "w": [10**6] * 120}
    with pytest.raises(ValueError, match=message):
        emcore.check(data, emcore.Options(**{"model": NORMAL} | options))
