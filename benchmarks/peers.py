"""Other Python libraries, set to given parameters and timed for one iteration of EM."""

import numpy as np

from benchmarks.table import Unavailable
from benchmarks.timing import Iteration, per_iteration


def coefficients(parameters):
    """components × terms of a regression of `y`, with the intercept first."""
    lines = [line["y"] for line in parameters["coefficients"]]
    return np.array(
        [[line[term] for term in sorted(line, key=lambda term: term != "intercept")] for line in lines]
    )


def compact(matrices, kind):
    """Whole covariance matrices in the shape that scikit-learn and hmmlearn keep for this kind."""
    matrices = np.array(matrices)
    diagonals = np.diagonal(matrices, axis1=1, axis2=2)
    return {"full": matrices, "tied": matrices[0], "diag": diagonals, "spherical": diagonals[:, 0]}[
        kind
    ].copy()


def scikit_learn_at(model, parameters, iterations):
    from sklearn.mixture import GaussianMixture

    kind = model["covariance"]
    return GaussianMixture(
        model["components"],
        covariance_type=kind,
        tol=0,
        reg_covar=0,
        max_iter=iterations,
        init_params="random_from_data",  # the cheapest; it is overridden
        weights_init=parameters["weights"],
        means_init=parameters["means"],
        precisions_init=compact(np.linalg.inv(parameters["covariances"]), kind),
    )


def hmmlearn_at(model, parameters, iterations):
    from hmmlearn import hmm

    common = {"n_iter": iterations, "tol": -np.inf, "init_params": "", "implementation": "scaling"}
    common["n_components"] = model["components"]
    if model["type"] == "gaussian":
        peer = hmm.GaussianHMM(covariance_type=model["covariance"], covars_prior=0, covars_weight=0, **common)
        peer.means_, peer.n_features = np.array(parameters["means"]), len(model["columns"])
        peer.covars_ = compact(parameters["covariances"], model["covariance"])
    elif model["type"] == "poisson":
        peer = hmm.PoissonHMM(**common)
        peer.lambdas_ = np.array(parameters["rates"])
    else:
        peer = hmm.CategoricalHMM(**common)
        peer.emissionprob_ = np.array([list(own["x0"].values()) for own in parameters["probabilities"]])
    peer.startprob_, peer.transmat_ = np.array(parameters["initial"]), np.array(parameters["transition"])
    return peer


def statsmodels_at(problem, parameters):
    """Its model, and the parameters as its vector."""
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    components = problem.model["components"]
    peer = MarkovRegression(problem.data["y"], components, exog=problem.values, switching_variance=True)
    steps, variances = np.array(parameters["transition"])[:, :-1], np.ravel(parameters["covariances"])
    return peer, np.concatenate([steps.T.ravel(), coefficients(parameters).T.ravel(), variances])


def scikit_learn(problem, iterations):
    peer, values = scikit_learn_at(problem.model, problem.start, 1), problem.values
    seconds, _ = per_iteration(lambda count: peer.set_params(max_iter=count).fit(values), iterations)
    return Iteration(seconds, peer.lower_bound_ * len(values), iterations - 1)


def hmmlearn(problem, iterations):
    values = problem.values if problem.model["type"] == "gaussian" else problem.values.astype(int)
    lengths = np.bincount(problem.data["unit"]) if "unit" in problem.data else None
    try:
        seconds, peer = per_iteration(
            lambda count: hmmlearn_at(problem.model, problem.start, count).fit(values, lengths), iterations
        )
    except ValueError as error:
        raise Unavailable(f"failed: {error}") from error
    return Iteration(seconds, peer.monitor_.history[-1], iterations - 1)


def statsmodels(problem, iterations):
    """Its M-step leaves the stationary start out, so the likelihoods are compared before the first one."""
    peer, start = statsmodels_at(problem, problem.start)

    def run(count):
        return peer._fit_em(start, maxiter=count, tolerance=-np.inf, return_params=True)

    return Iteration(per_iteration(run, iterations)[0], peer.loglike(start), 0)


def dynamax(problem, iterations):
    """In float64. Its prior on the covariances is worth a few rows. Compiling is not timed."""
    import jax

    jax.config.update("jax_enable_x64", True)
    from dynamax.hidden_markov_model import GaussianHMM

    start = {name: jax.numpy.array(value) for name, value in problem.start.items()}
    flat = dict.fromkeys(("initial_probs_concentration", "transition_matrix_concentration"), 1 + 1e-9)
    peer = GaussianHMM(*start["means"].shape, **flat)
    first, properties = peer.initialize(
        initial_probs=start["initial"],
        transition_matrix=start["transition"],
        emission_means=start["means"],
        emission_covariances=start["covariances"],
    )
    values = jax.numpy.array(problem.values[None])

    @jax.jit
    def step(parameters, state, values):
        statistics, heights = jax.vmap(lambda series: peer.e_step(parameters, series))(values)
        return *peer.m_step(parameters, properties, statistics, state), heights.sum()

    def run(count):
        parameters, state = first, peer.initialize_m_step_state(first, properties)
        for _ in range(count):
            parameters, state, height = step(parameters, state, values)
        return float(jax.block_until_ready((parameters, height))[1])

    run(2)
    return Iteration(*per_iteration(run, iterations), iterations - 1, tolerance=10 / len(problem.values))
