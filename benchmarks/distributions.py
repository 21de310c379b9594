"""The families of columns, and factor models, beside their peers. Whole fits need EMSERVICE_REFERENCE."""

from functools import partial

import numpy as np

import emcore
from benchmarks import plain_em, r_peers
from benchmarks.problems import Problem
from benchmarks.table import Group, Row, beside_peers, judged
from benchmarks.timing import at_its_best, best_of, our_iteration, per_iteration
from tests.support import reference

ROWS, COMPONENTS, ITERATION_TARGET = 100_000, 3, 10
RESTARTS, TOLERANCE = 3, 1e-6
"""Of a plain EM's whole fit: flexmix's number of starts, and the gain at which a run ends."""


# One iteration.

DRAWS = {
    "gamma": lambda rng, k: rng.gamma(6, 4.0**k),
    "lognormal": lambda rng, k: rng.lognormal(k, 0.3),
    "beta": lambda rng, k: rng.beta(3 + 9 * k, 21 - 9 * k),
    "von_mises": lambda rng, k: rng.vonmises(2 * k - 2, 6),
    "binomial": lambda rng, k: rng.binomial(12, 0.1 + 0.4 * k),
    "negative_binomial": lambda rng, k: rng.negative_binomial(5, 5 / (5 + 3 * 5.0**k)),
    "poisson": lambda rng, k: rng.poisson(3 * 4.0**k),
}


def our_seconds(data, model):
    return our_iteration(Problem(data, {"model": model}), 20)[0]


def plain_iteration(step, labels):
    first = 0.98 * (labels == np.arange(labels.max() + 1)[:, None]) + 0.01
    return per_iteration(lambda n: plain_em.mixture(step, first, n), 4)[:1]


def column_iteration(kind, inflated, scale):
    rng = np.random.default_rng(0)
    labels = rng.integers(COMPONENTS, size=int(ROWS * scale))
    y = 1.0 * DRAWS[kind](rng, labels) * (rng.random(len(labels)) > 0.2 * inflated)
    model = {"type": kind, "columns": ["y"], "components": COMPONENTS}
    model |= {"zero_inflated": True} if inflated else {"trials": 12} if kind == "binomial" else {}
    if kind in ("lognormal", "binomial", "poisson") or (kind == "gamma" and not inflated):
        # flexmix has one point mass for all components, as a first cluster of its own.
        start = np.where(y > 0, labels + 2, 1) if inflated else labels + 1
        values = np.column_stack([y, np.ones(len(y)), start])
        peers = {"flexmix": lambda: r_peers.run("column_iteration", "flexmix", (4, kind), values)[:1]}
    else:
        step = plain_em.each_component(getattr(plain_em, "inflated_" * inflated + kind), y)
        peers = {"a plain NumPy EM": partial(plain_iteration, step, labels)}
    return beside_peers(our_seconds({"y": y}, model), peers, dict.fromkeys(peers, ITERATION_TARGET))


def factor_iteration(components, columns, factors, scale):
    from sklearn.decomposition import FactorAnalysis

    rng = np.random.default_rng(0)
    labels = rng.integers(components, size=int(ROWS * scale))
    x = rng.normal(size=(len(labels), factors)) @ rng.normal(size=(factors, columns))
    x += rng.normal(size=x.shape) + rng.normal(size=(components, columns))[labels]

    def scikit_learn():
        return per_iteration(lambda n: FactorAnalysis(factors, tol=1e-300, max_iter=n).fit(x), 4)[:1]

    step = plain_em.factor_analysers(x, components, factors, rng)
    peers = (
        {"scikit-learn": scikit_learn}
        if components == 1
        else {"a plain NumPy EM": partial(plain_iteration, step, labels)}
    )
    model = {"type": "gaussian", "components": components, "covariance": "factor", "factors": factors}
    return beside_peers(
        our_seconds({f"x{j}": own for j, own in enumerate(x.T)}, model),
        peers,
        dict.fromkeys(peers, ITERATION_TARGET),
    )


# Whole fits.


def restarted(fit, rows, components):
    """The best of some starts from random clusters."""
    rng = np.random.default_rng(0)
    starts = (rng.integers(components, size=rows) == np.arange(components)[:, None] for _ in range(RESTARTS))
    return max(fit(0.8 * own + 0.2 / components, rng) for own in starts)


def peers_of(table, spec):
    """By name, a call that gives a peer's seconds and log-likelihood."""
    model, count = spec["model"], spec["model"]["components"]
    if model["type"] == "mixed":
        if model["switching"] != "markov":
            return {}
        families = plain_em.inflated_gamma, plain_em.von_mises
        chain = partial(
            plain_em.chain,
            families,
            table[["step", "angle"]].values.T,
            table.groupby("id", sort=False).size().values,
        )
        return {
            "hmmlearn with NumPy emissions": lambda: best_of(
                lambda: restarted(lambda own, _: chain(own, TOLERANCE), len(table), count)
            )
        }
    x = table[model["columns"]].dropna().to_numpy(float)

    def plain(step):
        def fit(own, rng):
            return plain_em.mixture(step(rng), own, 10_000, TOLERANCE)

        return {"a plain NumPy EM": lambda: best_of(lambda: restarted(fit, len(x), count))}

    if model["type"] == "von_mises":
        return plain(lambda _: plain_em.each_component(plain_em.von_mises, x[:, 0]))
    if model["type"] != "gaussian":
        values = np.column_stack([x[:, 0], table[spec["weights"]] if "weights" in spec else np.ones(len(x))])
        return {"flexmix": partial(r_peers.run, "column_fit", "flexmix", (count, model["type"]), values)}
    if count > 1:
        return plain(partial(plain_em.factor_analysers, x, count, model["factors"]))
    from sklearn.decomposition import FactorAnalysis

    return {
        "scikit-learn": lambda: at_its_best(
            lambda: len(x) * FactorAnalysis(model["factors"]).fit(x).score(x)
        ),
        "R's factanal": partial(r_peers.run, "factanal_fit", "stats", [model["factors"]], x),
    }


def whole_fit(case, scale):
    table = reference.table(case["file"])
    seconds, fit = best_of(lambda: emcore.fit(table, **case["spec"]), 3)

    peers = {
        name: lambda call=call: judged(fit, *call()) for name, call in peers_of(table, case["spec"]).items()
    }
    return beside_peers(seconds, peers, dict.fromkeys(peers, 2))


def belongs_here(model):
    kinds = {own["type"] for own in model.get("parts", [model])}
    return model.get("covariance") == "factor" or kinds <= {*DRAWS} - {"poisson"}


def iteration(name, measure, *arguments):
    return Row(f"an iteration: {name}, {ROWS:,} rows", partial(measure, *arguments))


GROUP = Group(
    "Distributions of columns, and factors",
    [
        *(iteration(f"3 × {kind}", column_iteration, kind, False) for kind in DRAWS if kind != "poisson"),
        *(
            iteration(f"3 × zero-inflated {kind}", column_iteration, kind, True)
            for kind in ("poisson", "gamma")
        ),
        *(iteration(f"{k} × 3 factors of 30 columns", factor_iteration, k, 30, 3) for k in (1, 3)),
        *(
            Row(f"a whole fit: {name}", partial(whole_fit, case))
            for name, case in reference.cases("models.json").items()
            if belongs_here(case["spec"]["model"])
        ),
    ],
)
