"""Regressions with a `family` beside their peers.

An iteration is timed on simulated rows, and a whole default fit on the public tables in the folder that
EMSERVICE_REFERENCE names. R's flexmix, MASS and pscl take part where they are installed.
"""

import json
from functools import partial

import numpy as np
import statsmodels.api as sm

import emcore
from benchmarks import r_peers
from benchmarks.problems import Problem, scaled
from benchmarks.table import Group, Row, beside_peers, count, judged
from benchmarks.timing import at_its_best, best_of, our_iteration
from tests.support import reference

ROWS, TERMS, TRIALS = 100_000, 10, 20
NAMES = [f"x{j}" for j in range(TERMS)]
RESTARTS = 3
"""Of flexmix: the default of its `stepFlexmix`."""
MODELS = {
    "Poisson": {"family": "poisson", "components": 3},
    "binomial": {"family": "binomial", "trials": TRIALS, "components": 3},
    "gamma": {"family": "gamma", "components": 3},
    "negative binomial": {"family": "negative_binomial", "components": 3},
    "Student t": {"family": "student_t", "components": 3},
    "zero-inflated Poisson": {"family": "poisson", "zero_inflated": {"predictors": NAMES}, "components": 1},
    "zero-inflated negative binomial": {
        "family": "negative_binomial",
        "zero_inflated": {"predictors": NAMES},
        "components": 1,
    },
}
GLM_FAMILIES = {
    "poisson": sm.families.Poisson,
    "binomial": sm.families.Binomial,
    "gamma": lambda: sm.families.Gamma(sm.families.links.Log()),
    "negative_binomial": lambda: sm.families.NegativeBinomial(alpha=0.25),
}
INFLATED = {"poisson": sm.ZeroInflatedPoisson, "negative_binomial": sm.ZeroInflatedNegativeBinomialP}


def simulated(fields, rows):
    rng, components = np.random.default_rng(0), fields["components"]
    x, labels = rng.normal(size=(rows, TERMS)), rng.integers(components, size=rows)
    eta = (x * rng.normal(0, 0.2, (components, TERMS))[labels]).sum(axis=1) + labels
    draws = {
        "poisson": lambda: rng.poisson(np.exp(eta + 1)),
        "binomial": lambda: rng.binomial(TRIALS, 1 / (1 + np.exp(1 - eta))),
        "gamma": lambda: rng.gamma(4, np.exp(eta) / 4),
        "negative_binomial": lambda: rng.poisson(rng.gamma(4, np.exp(eta + 1) / 4)),
        "student_t": lambda: eta + 0.2 * rng.standard_t(4, rows),
    }
    y = 1.0 * draws[fields["family"]]()
    if "zero_inflated" in fields:
        y *= rng.logistic(size=rows) > 0.5 * x[:, 0] - 1
    model = {"type": "regression", "target": "y", "predictors": NAMES} | fields
    return Problem(dict(zip(NAMES, x.T.copy(), strict=True)) | {"y": y}, {"model": model})


def step_seconds(run, steps=4):
    """Of one more step of a peer, from `run(steps)`."""
    short, long = (at_its_best(partial(run, own))[0] for own in (1, 1 + steps))
    return (long - short) / steps


def statsmodels_iteration(problem):
    """One step of a single regression for each component: less than an iteration of EM, which has more."""
    model, y, design = problem.model, problem.data["y"], sm.add_constant(problem.values)
    if "zero_inflated" in model:
        peer = INFLATED[model["family"]](y, design, exog_infl=design)
        start = np.full(2 * design.shape[1] + (model["family"] != "poisson"), 0.1)
        return (
            best_of(lambda: (peer.loglike(start), peer.score(start)))[0],
            True,
            "one likelihood and score",
        )
    if model["family"] == "student_t":
        peer = sm.RLM(y, design)
        return (
            model["components"] * step_seconds(lambda n: peer.fit(maxiter=1 + n, tol=0)),
            True,
            "3 RLM steps",
        )
    target = np.column_stack([y, TRIALS - y]) if "trials" in model else y
    peer = sm.GLM(target, design, GLM_FAMILIES[model["family"]]())
    return model["components"] * step_seconds(lambda n: peer.fit(maxiter=n, tol=0)), True, "3 IRLS steps"


def flexmix_iteration(problem):
    settings = (3, problem.model["family"], TRIALS)
    values = np.column_stack([problem.data["y"], problem.values])
    return r_peers.run("glm_iteration", "flexmix", settings, values, r_peers.first_posterior(problem))[:1]


def iteration_lines(fields, scale):
    problem = simulated(fields, scaled(ROWS, scale))
    peers = {"statsmodels": partial(statsmodels_iteration, problem)}
    if fields["components"] > 1 and fields["family"] in ("poisson", "binomial"):  # its gamma has no log link
        peers["flexmix"] = partial(flexmix_iteration, problem)
    seconds, plain = our_iteration(problem, 1)[0], fields == MODELS["Poisson"]
    return beside_peers(seconds, peers, dict.fromkeys(peers, 30 if plain else 10))


def statsmodels_fit(model, data):
    y, design = data[model["target"]], sm.add_constant(np.transpose([data[x] for x in model["predictors"]]))

    def fitted():
        if zeros := model.get("zero_inflated"):
            peer = INFLATED[model["family"]](y, design, exog_infl=None if zeros is True else design)
            return peer.fit(disp=0, maxiter=500)
        if model["family"] == "negative_binomial":
            return sm.NegativeBinomial(y, design).fit(disp=0, maxiter=500)
        return sm.GLM(y, design, GLM_FAMILIES[model["family"]]()).fit()

    return at_its_best(lambda: fitted().llf)


def r_fit(package, model, data):
    """In R the columns are V1, V2, ..., and so are the terms of its formulas."""
    names = {name: f"V{j}" for j, name in enumerate(data, 1)}

    def formula(columns):
        return "+".join(["1", *map(names.get, columns)])

    shared, target = model.get("shared", []), names[model["target"]]
    own = formula(name for name in model["predictors"] if name not in shared)
    if package == "pscl":
        zeros = model["zero_inflated"]
        own += "|" + formula([] if zeros is True else zeros["predictors"])
    settings = (
        *(model["family"], model["components"], RESTARTS, target, own, formula(shared)),
        formula(model.get("switching", {}).get("predictors", [])),
        *(names.get(model.get(field), "none") for field in ("offset", "trials")),
    )
    return r_peers.run(f"{package}_glm_fit", package, settings, np.transpose([*data.values()]))


def whole_fit_lines(case, scale):
    model, table = case["spec"]["model"], reference.table(case["file"])
    data = {name: table[name].to_numpy(float) for name in table if f'"{name}"' in json.dumps(model)}
    seconds, fit = best_of(lambda: emcore.fit(data, **case["spec"]), least=3)

    peers = {}
    if model["components"] == 1:
        peers["statsmodels"] = partial(statsmodels_fit, model, data)
        package = "pscl" if "zero_inflated" in model else "MASS"
        peers[package] = partial(r_fit, package, model, data)
    elif model["family"] != "negative_binomial":  # flexmix has none
        peers[f"flexmix, {RESTARTS} starts"] = partial(r_fit, "flexmix", model, data)
    return beside_peers(seconds, {name: lambda own=own: judged(fit, *own()) for name, own in peers.items()})


GROUP = Group(
    "Generalised regressions",
    [
        *(
            Row(
                f"an iteration: {name}, {count(ROWS)} × {TERMS}, K={fields['components']}",
                partial(iteration_lines, fields),
            )
            for name, fields in MODELS.items()
        ),
        *(
            Row(f"a whole fit: {name}", partial(whole_fit_lines, case))
            for name, case in reference.cases("models.json").items()
            if "family" in case["spec"]["model"]
            and "sequence" not in case["spec"]  # the peers take no series
        ),
    ],
)
