"""The scripts that a user of a Python peer would write: `python scripts.py NAME FILE COMPONENTS`.

Each imports what it needs, and returns its work as a function that gives a log-likelihood, or None if that
cannot be compared with ours. Everything not stated is the peer's default. `peers.py` reads what is printed.
"""

import pickle
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

KINDS = ("full", "tied", "diag", "spherical")


def mixture(data, components, kind="full"):
    from sklearn.mixture import GaussianMixture

    return lambda: (
        len(data) * GaussianMixture(components, covariance_type=kind, random_state=0).fit(data).lower_bound_
    )


def selection(data, most):
    from sklearn.mixture import GaussianMixture

    grid = [
        GaussianMixture(k + 1, covariance_type=kind, random_state=0) for k in range(most) for kind in KINDS
    ]
    return lambda: -min(own.fit(data).bic(data) for own in grid) / 2


def cross_validation(data, most):
    from sklearn.mixture import GaussianMixture
    from sklearn.model_selection import GridSearchCV

    def work():
        GridSearchCV(GaussianMixture(random_state=0), {"n_components": range(1, most + 1)}).fit(data)

    return work


def factors(data, _):
    from sklearn.decomposition import FactorAnalysis

    return lambda: FactorAnalysis(2).fit(data).loglike_[-1]


def inflated_regression(data, _):
    from statsmodels.discrete.count_model import ZeroInflatedPoisson

    design = np.column_stack([np.ones(len(data)), data.filter(like="x")])
    return lambda: (
        ZeroInflatedPoisson(data["y"], design, design).fit(maxiter=500, disp=0, skip_hessian=True).llf
    )


def chain(data, components):
    from hmmlearn.hmm import GaussianHMM

    def work():
        model = GaussianHMM(components, "full", implementation="scaling", random_state=0)
        return model.fit(data).monitor_.history[-1]

    return work


def markov_regression(data, components):
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    model = MarkovRegression(data["y"], components, exog=data.filter(like="x"), switching_variance=True)
    return lambda: model.fit(cov_type="none").llf


def hamilton(data, components):
    from statsmodels.tsa.regime_switching.markov_autoregression import MarkovAutoregression

    return lambda: MarkovAutoregression(data["y"], components, 2, switching_ar=False).fit(cov_type="none").llf


def local_level(data, _):
    from statsmodels.tsa.statespace.structural import UnobservedComponents

    def work():
        UnobservedComponents(data, "llevel").fit(disp=False, cov_type="none")

    return work


def dynamic_factors(data, states):
    from statsmodels.tsa.statespace.dynamic_factor_mq import DynamicFactorMQ

    def work():
        DynamicFactorMQ(data, factor_multiplicities=states, idiosyncratic_ar1=False).fit()

    return work


def saved(method, data, _):
    """Uses the model that lies beside the data."""
    return partial(getattr(pickle.loads(Path("model.pickle").read_bytes()), method), data.to_numpy())


def forecast(data, _):
    model = pickle.loads(Path("model.pickle").read_bytes())
    return lambda: model.get_forecast(24).conf_int(0.1)


diagonal_mixture = partial(mixture, kind="diag")
posteriors, score = partial(saved, "predict_proba"), partial(saved, "score")

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    work = globals()[sys.argv[1]](pd.read_csv(sys.argv[2]), int(sys.argv[3]))
    print(began := time.time(), flush=True)
    answer = work()
    best = time.time() - began
    if np.ndim(answer):
        pd.DataFrame(answer).to_csv("answer.csv", index=False)
    print(time.time(), answer if isinstance(answer, float) else "nan", best, flush=True)
    for threads in (1, None, 1, None):  # a peer's threads can cost more than they save
        if time.time() - began < 0.6:
            with threadpool_limits(threads):
                start = time.perf_counter()
                work()
                print(time.perf_counter() - start)
