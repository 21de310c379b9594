"""The families of columns, and factor models, against their peers: `python -m benchmarks.distributions`.

An argument keeps only the rows whose name contains it. The whole fits need `EMSERVICE_REFERENCE`.
"""

import shutil
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

import emcore
from benchmarks import plain_em
from benchmarks.__main__ import run
from benchmarks.table import Group, Row, Unavailable, beside_peers
from benchmarks.timing import at_its_best, best_of, our_iteration, per_iteration
from tests.support import reference

ROWS, COMPONENTS, ITERATION_TARGET = 100_000, 3, 10
RESTARTS, TOLERANCE = 3, 1e-6
"""Of a plain EM's whole fit: flexmix's number of starts, and the gain at which a run ends."""


def in_r(task, model, count, frame):
    if not shutil.which("Rscript"):
        raise Unavailable("is not installed")
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        frame.to_csv(file.name, index=False)
        command = ["Rscript", Path(__file__).with_suffix(".R"), task, model, str(count), file.name]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise Unavailable("is not installed" if done.returncode == 3 else f"failed: {done.stderr[-80:]!r}")
    return [float(word) for word in done.stdout.split()]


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
    start = emcore.fit(data, model, starts=1, max_iterations=2).parameters
    return our_iteration(SimpleNamespace(data=data, spec={"model": model}, start=start), 20)[0]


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
        frame = pd.DataFrame(
            {"y": y, "w": 1, "start": np.where(y > 0, labels + 2, 1) if inflated else labels + 1}
        )
        peers = {"flexmix": lambda: in_r("iteration", kind, COMPONENTS, frame)[:1]}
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
    return beside_peers(our_seconds(x, model), peers, dict.fromkeys(peers, ITERATION_TARGET))


ITERATIONS = Group(
    f"One iteration, on {ROWS:,} rows",
    [
        *(Row(f"3 × {kind}", partial(column_iteration, kind, False)) for kind in DRAWS if kind != "poisson"),
        *(
            Row(f"3 × zero-inflated {kind}", partial(column_iteration, kind, True))
            for kind in ("poisson", "gamma")
        ),
        *(Row(f"{k} × 3 factors of 30 columns", partial(factor_iteration, k, 30, 3)) for k in (1, 3)),
    ],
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
    data = table[model["columns"]].dropna()
    x = data.to_numpy(float)

    def plain(step):
        def fit(own, rng):
            return plain_em.mixture(step(rng), own, 10_000, TOLERANCE)

        return {"a plain NumPy EM": lambda: best_of(lambda: restarted(fit, len(x), count))}

    if model["type"] == "von_mises":
        return plain(lambda _: plain_em.each_component(plain_em.von_mises, x[:, 0]))
    if model["type"] != "gaussian":
        frame = pd.DataFrame({"y": x[:, 0], "w": table[spec["weights"]] if "weights" in spec else 1})
        return {"flexmix": partial(in_r, "fit", model["type"], count, frame)}
    if count > 1:
        return plain(partial(plain_em.factor_analysers, x, count, model["factors"]))
    from sklearn.decomposition import FactorAnalysis

    return {
        "scikit-learn": lambda: at_its_best(
            lambda: len(x) * FactorAnalysis(model["factors"]).fit(x).score(x)
        ),
        "R's factanal": partial(in_r, "factors", "", model["factors"], data),
    }


def whole_fit(case, scale):
    table = reference.table(case["file"])
    seconds, fit = best_of(lambda: emcore.fit(table, **case["spec"]), 3)

    def rival(call):
        took, height = call()
        short = fit.log_likelihood - height
        return took, short > -0.01, f"it ends {short:.2f} lower" if short > 0.01 else "the same maximum"

    peers = {name: partial(rival, call) for name, call in peers_of(table, case["spec"]).items()}
    return beside_peers(seconds, peers, dict.fromkeys(peers, 2))


def whole_fits():
    def is_ours(model):
        kinds = {own["type"] for own in model.get("parts", [model])}
        return model.get("covariance") == "factor" or kinds <= {*DRAWS} - {"poisson"}

    cases = reference.cases("models.json").values()
    rows = [Row(own["name"], partial(whole_fit, own)) for own in cases if is_ours(own["spec"]["model"])]
    return Group("Whole default fits of public data", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for group in (ITERATIONS, whole_fits()):
        run(group, "".join(sys.argv[1:]), 1.0)
