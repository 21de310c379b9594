"""One iteration of each model, beside the peers: the same start, the same iterations, equal likelihoods."""

from functools import partial

from benchmarks import baseline, peers, r_peers
from benchmarks.armadillo import armadillo
from benchmarks.problems import Shape
from benchmarks.table import Group, Row, beside_peers
from benchmarks.timing import our_iteration

PEERS = {
    "scikit-learn": peers.scikit_learn,
    "hmmlearn": peers.hmmlearn,
    "statsmodels": peers.statsmodels,
    "dynamax": peers.dynamax,
    "mclust": r_peers.mclust,
    "flexmix": r_peers.flexmix,
    "Armadillo": armadillo,
    "NumPy": baseline.numpy,
}


def row(shape, names, targets=None, iterations=None):
    iterations = iterations or (21 if shape.rows <= 500 else 6)

    def measure(scale):
        problem = shape.simulate(scale)
        seconds, fit = our_iteration(problem, iterations)

        def rival(name):
            theirs = PEERS[name](problem, iterations)
            gap = abs(theirs.log_likelihood / fit.trace[theirs.after] - 1)
            when = f"after {theirs.after} iterations" if theirs.after else "at the start"
            return theirs.seconds, gap <= theirs.tolerance, f"likelihoods differ by {gap:.0e} {when}"

        return beside_peers(seconds, {name: partial(rival, name) for name in names}, targets)

    return Row(str(shape), measure)


def normal_mixture(*sizes, target=None, iterations=None, **fields):
    shape = Shape("gaussian", *sizes, **fields)
    names = ["scikit-learn", "mclust", *["Armadillo"] * (shape.covariance in ("full", "diag"))]
    return row(shape, names, target and {"scikit-learn": target}, iterations)


def normal_chain(*sizes, target=None, iterations=None, **fields):
    names, targets = ["hmmlearn", *["dynamax"] * bool(target)], target and {"hmmlearn": target}
    return row(Shape("gaussian", *sizes, "markov", **fields), names, targets, iterations)


MIXTURES = Group(
    "Gaussian mixtures, one iteration",
    [
        normal_mixture(1_000_000, 2, 4, target=60),
        normal_mixture(200_000, 10, 8, target=20),
        normal_mixture(50_000, 32, 8, target=6),
        normal_mixture(20_000, 128, 4, target=3, iterations=4),
        *(normal_mixture(100_000, 7, 7, covariance=kind) for kind in ("tied", "diag", "spherical")),
        row(Shape("gaussian", 50_000, 32, 8, covariance="diag"), ["scikit-learn", "Armadillo"]),
        row(
            Shape("gaussian", 20_000, 128, 4, covariance="diag"),
            ["scikit-learn", "Armadillo"],
            {"Armadillo": 3},
        ),
        normal_mixture(100_000, 13, 3, separated=True),
        normal_mixture(30_000, 5, 50),
        normal_mixture(500, 3, 3),
        normal_mixture(2_000_000, 7, 3, iterations=3),
    ],
)
STRUCTURES = Group(
    "mclust's other structures, one iteration",
    [
        row(Shape("gaussian", 100_000, 7, 5, covariance=name), ["mclust"], {"mclust": 10})
        for name in ("EII", "EEI", "VEI", "EVI", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV")
    ],
)
FAMILIES = Group(
    "Other mixtures, one iteration",
    [
        row(Shape("regression", 100_000, 10, 3), ["flexmix", "NumPy"], {"flexmix": 30}),
        row(Shape("regression", 500, 3, 3), ["flexmix", "NumPy"]),
        row(Shape("regression", 1_000_000, 11, 3, separated=True), ["NumPy"]),
        *(
            row(Shape("regression", 100_000, 10, 3, solver=name), ["NumPy"])
            for name in ("gd-em", "do-em", "aa-do-em")
        ),
        row(Shape("regression", 100_000, 5, 3, "gated"), ["NumPy"]),
        row(Shape("nonlinear", 100_000, 1, 3), ["NumPy"]),
        row(Shape("gaussian", 100_000, 3, 7, "gated"), ["NumPy"]),
        row(Shape("gaussian", 100_000, 7, 3, gaps=0.1), ["NumPy"]),
        row(Shape("poisson", 100_000, 5, 7), ["flexmix", "NumPy"]),
        *(row(Shape(family, 100_000, 9, 7), ["NumPy"]) for family in ("student_t", "categorical", "mixed")),
        *(
            row(Shape(family, 500, 9, 3), ["NumPy"])
            for family in ("student_t", "poisson", "categorical", "mixed")
        ),
    ],
)
CHAINS = Group(
    "Markov switching, one iteration",
    [
        normal_chain(200_000, 1, 2, target=8),
        normal_chain(200_000, 3, 4, target=8),
        normal_chain(50_000, 5, 16, target=8),
        normal_chain(100_000, 7, 7, covariance="diag", separated=True),
        normal_chain(20_000, 3, 50),
        normal_chain(20_000, 3, 3, series=1000),
        normal_chain(500, 3, 3),
        normal_chain(2_000_000, 1, 3, iterations=4),
        row(Shape("poisson", 100_000, 3, 3, "markov"), ["hmmlearn"]),
        row(Shape("categorical", 100_000, 1, 7, "markov"), ["hmmlearn"]),
        row(Shape("regression", 20_000, 4, 2, "stationary"), ["statsmodels"]),
        row(Shape("regression", 500, 3, 3, "stationary"), ["statsmodels"]),
        row(Shape("student_t", 20_000, 3, 3, "markov"), ["NumPy"]),
        row(Shape("mixed", 20_000, 9, 3, "gated markov"), ["NumPy"]),
    ],
)
