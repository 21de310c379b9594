"""Whole fits with default options, from the data to the result: search, selection and standard errors."""

import itertools
from functools import partial

import numpy as np

import emcore
from benchmarks import r_peers
from benchmarks.peers import statsmodels_at
from benchmarks.problems import Shape
from benchmarks.table import Group, Row, Unavailable, beside_peers, judged
from benchmarks.timing import at_its_best, best_of, best_of_each

KINDS = ["full", "tied", "diag", "spherical"]


def scikit_learn(problem, restarts):
    from sklearn.mixture import GaussianMixture

    peer = GaussianMixture(problem.model["components"], n_init=restarts, random_state=0)
    values = problem.values
    return at_its_best(lambda: peer.fit(values))[0], peer.score(values) * len(values)


def hmmlearn(problem, restarts):
    from hmmlearn.hmm import GaussianHMM

    def fitted(seed):
        peer = GaussianHMM(problem.model["components"], "full", implementation="scaling", random_state=seed)
        try:
            return peer.fit(problem.values).monitor_.history[-1], peer
        except ValueError:  # a singular covariance, or an underflow
            return -np.inf, None

    seconds, (_, best) = at_its_best(lambda: max(map(fitted, range(restarts)), key=lambda pair: pair[0]))
    if best is None:
        raise Unavailable("failed")
    return seconds, best.score(problem.values)


def statsmodels(problem, restarts):
    """Without its standard errors, since ours are not asked for either."""
    peer = statsmodels_at(problem, problem.start)[0]
    np.random.seed(0)
    return best_of(lambda: peer.fit(cov_type="none", search_reps=0 if restarts == 1 else restarts).llf)


def mclust(problem, restarts):
    return r_peers.mclust_fit(problem.values, [problem.model["components"]], ["full"])[:2]


PEERS = {
    "scikit-learn": scikit_learn,
    "hmmlearn": hmmlearn,
    "statsmodels": statsmodels,
    "mclust": mclust,
    "flexmix": r_peers.flexmix_fit,
}


def default_fit(shape, names, targets=None, restarts=True):
    """The first peer is also run with 10 restarts. A target is met only with a likelihood no lower."""

    def measure(scale):
        problem = shape.simulate(scale)
        seconds, fit = best_of(lambda: emcore.fit(problem.data, **problem.spec), least=2)

        def rival(name, count):
            return judged(fit, *PEERS[name](problem, count))

        yield from beside_peers(seconds, {name: partial(rival, name, 1) for name in names}, targets)
        if restarts:
            effort = "search_reps=10" if names[0] == "statsmodels" else "10 restarts"
            yield from beside_peers(seconds, {f"{names[0]}, {effort},": partial(rival, names[0], 10)})

    return Row(f"fit: {shape}", measure)


def selection(shape):
    def measure(scale):
        problem, counts = shape.simulate(scale), list(range(1, 7))
        model = problem.model | {"components": counts, "covariance": KINDS}
        seconds, fit = best_of(lambda: emcore.fit(problem.data, model=model))

        def rival(theirs, bic):
            return theirs, fit.bic <= bic + 0.02, f"BIC {fit.bic:.2f} against {bic:.2f}"

        def grid():
            from sklearn.mixture import GaussianMixture

            models, values = itertools.product(counts, KINDS), problem.values
            peers = [GaussianMixture(count, covariance_type=kind, random_state=0) for count, kind in models]
            return rival(*at_its_best(lambda: min(peer.fit(values).bic(values) for peer in peers)))

        peers = {
            "scikit-learn": grid,
            "mclust": lambda: rival(*r_peers.mclust_fit(problem.values, counts, KINDS)[::2]),
        }
        return beside_peers(seconds, peers)

    return Row(f"selection among 24: {shape}", measure)


def standard_errors(shape):
    """What they add to a fit, beside statsmodels' numerical Hessian."""

    def measure(scale):
        problem = shape.simulate(scale)
        best = emcore.fit(problem.data, **problem.spec, tolerance=1e-6).parameters
        stay = partial(emcore.fit, problem.data, **problem.spec, init=best, max_iterations=0)
        (without, _), (seconds, fit) = best_of_each([stay, partial(stay, standard_errors=True)], least=3)

        def rival():
            (peer, point), ours = (statsmodels_at(problem, own) for own in (best, fit.standard_errors))
            theirs, hessian = best_of(lambda: peer.hessian(point))
            gap = np.abs(ours[1] / np.sqrt(np.diag(np.linalg.inv(-hessian))) - 1).max()
            return theirs, gap < 0.01, f"errors differ by {gap:.0e}"

        return beside_peers(seconds - without, {"statsmodels": rival})

    return Row(f"standard errors: {shape}", measure)


GROUP = Group(
    "Whole fits, with default options",
    [
        default_fit(Shape("gaussian", 500, 3, 3), ["scikit-learn", "mclust"]),
        default_fit(Shape("gaussian", 50_000, 7, 7), ["scikit-learn"]),
        default_fit(Shape("gaussian", 50_000, 7, 7, separated=True), ["scikit-learn", "mclust"]),
        default_fit(Shape("gaussian", 500_000, 7, 7), ["scikit-learn"], restarts=False),
        default_fit(Shape("gaussian", 20_000, 5, 50, separated=True), ["scikit-learn"], restarts=False),
        default_fit(Shape("gaussian", 500, 3, 3, "markov"), ["hmmlearn"]),
        default_fit(Shape("gaussian", 50_000, 3, 3, "markov"), ["hmmlearn"]),
        default_fit(Shape("regression", 500, 3, 3), ["flexmix"]),
        default_fit(Shape("regression", 20_000, 5, 3), ["flexmix"], restarts=False),
        default_fit(Shape("regression", 500, 3, 2, "stationary"), ["statsmodels"]),
        default_fit(Shape("regression", 20_000, 4, 2, "stationary"), ["statsmodels"], {"statsmodels": 30}),
        selection(Shape("gaussian", 500, 3, 3)),
        selection(Shape("gaussian", 20_000, 3, 3)),
        standard_errors(Shape("regression", 500, 3, 2, "stationary")),
        standard_errors(Shape("regression", 20_000, 4, 2, "stationary")),
    ],
)
