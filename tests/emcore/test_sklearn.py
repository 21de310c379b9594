"""`emcore.sklearn` against scikit-learn's own checks and its own `GaussianMixture`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn import mixture
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import emcore
from emcore.sklearn import GaussianMixture, Mixture
from tests.emcore.simulate import clusters

X = clusters(0, 300, 3, 2, spread=3.0)
every_kind = pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
ATTRIBUTES = ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_")


def peer_from(ours, values, **arguments):
    """scikit-learn's fit, run to its end from ours."""
    start = {"weights_init": ours.weights_, "means_init": ours.means_, "precisions_init": ours.precisions_}
    own = {"covariance_type": ours.covariance_type, "tol": 1e-12, "max_iter": 1000, "init_params": "random"}
    return mixture.GaussianMixture(ours.n_components, **start, **own, **arguments).fit(values)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator", [GaussianMixture(), Mixture({"type": "gaussian", "components": 1})], ids=repr
)
def test_scikit_learns_checks_pass(estimator):
    check_estimator(estimator)


@every_kind
@pytest.mark.parametrize("reg_covar", [None, 0.3])
def test_the_fit_is_scikit_learns_in_every_attribute_and_method(kind, reg_covar):
    ours = GaussianMixture(2, covariance_type=kind, reg_covar=reg_covar, tol=1e-12).fit(X)
    theirs = peer_from(ours, X, reg_covar=reg_covar or 0)
    for name in (*ATTRIBUTES, "lower_bound_"):
        assert np.shape(vars(ours)[name]) == np.shape(vars(theirs)[name])
        assert_allclose(vars(ours)[name], vars(theirs)[name], atol=1e-4)
    for method in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-3)
    assert ours.converged_
    assert ours.sample(5)[0].shape == (5, 3)


@every_kind
def test_every_column_is_kept_and_few_rows_suffice(kind):
    values = np.column_stack([X, np.ones(300), X[:, 0] - X[:, 1], np.arange(300)])
    labels = GaussianMixture(2).fit_predict(X)
    start = [values[labels == k].mean(axis=0) for k in range(2)]
    for rows, means in ((values, None), (values, start), (values[:5], None), (np.ones((4, 6)), None)):
        ours = GaussianMixture(2, covariance_type=kind, means_init=means, n_init=1).fit(rows)
        assert_allclose(ours.weights_ @ ours.means_, rows.mean(axis=0), atol=1e-3, rtol=1e-3)
        assert np.isfinite(ours.score(rows))


def test_a_warm_start_takes_scikit_learns_steps():
    start = {"weights_init": [0.5, 0.5], "means_init": X[:2], "precisions_init": [np.eye(3)] * 2}
    for reg_covar in (0, 0.1):
        both = [
            own(2, **start, max_iter=1, warm_start=True, reg_covar=reg_covar)
            for own in (GaussianMixture, mixture.GaussianMixture)
        ]
        for own in both * 2:
            with pytest.warns(ConvergenceWarning):
                own.fit(X)
        assert_allclose(both[0].covariances_, both[1].covariances_, rtol=1e-8)


@pytest.mark.parametrize(
    "argument",
    [{"init_params": "random"}, {"covariance_type": "EEE"}, {"reg_covar": -1}, {"means_init": [[0.0]]}],
    ids=str,
)
def test_an_argument_that_cannot_be_honoured_raises(argument):
    with pytest.raises(ValueError, match=next(iter(argument)).removesuffix("_init")):
        GaussianMixture(**argument).fit(X)


def test_a_search_over_a_pipeline_runs_in_processes():
    pipeline = make_pipeline(StandardScaler(), GaussianMixture())
    grid = [{"gaussianmixture__n_components": [1]}]
    grid += [
        {
            "gaussianmixture": [Mixture({"type": "gaussian"}, starts=1)],
            "gaussianmixture__model__components": [2],
        }
    ]
    with parallel_config(backend="multiprocessing"):  # forks, and so need not load the engine again
        search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X)
    assert search.best_estimator_[-1].fit_.size == 2
    assert (pickle.loads(pickle.dumps(search)).predict(X) == search.predict(X)).all()


def test_a_mixture_takes_any_spec_with_its_options():
    frame = pd.DataFrame(
        {"x": X[:, 0], "side": np.where(X[:, 1] > 0, "left", "right"), "n": np.arange(300) % 3}
    )
    model, y = {"type": "regression", "components": 2, "target": "y", "predictors": ["x", "side"]}, X[:, 2]
    ours = clone(Mixture(model, weights="n").set_params(starts=1)).fit(frame, y)
    fit = emcore.fit(frame.assign(y=y), model, weights="n", starts=1)
    assert ours.score(frame, y) == pytest.approx(fit.log_likelihood / fit.observations)
    assert (ours.predict(frame, y) == fit.predict(frame.assign(y=y)).component).all()
    with pytest.raises(ValueError, match="starts"):
        ours.set_params(strats=2).fit(frame, y)
