"""Families of independent columns: their cases, and SciPy's distribution of each."""

import numpy as np
from scipy import stats

ZEROS = {"zero_probabilities": [[0.3, 0.1], [0.1, 0.25]]}


def _columns(kind, names="ab", **parameters):
    return {"type": kind, "columns": list(names)}, parameters


def _inflated(model, parameters):
    return model | {"zero_inflated": True}, parameters | ZEROS


def _mixed(*parts):
    models, parameters = zip(*parts, strict=True)
    return {"type": "mixed", "parts": list(models)}, {"parts": list(parameters)}


def _binomial(trials):
    model, parameters = _columns("binomial", "mn", probabilities=[[0.15, 0.7], [0.6, 0.2]])
    return model | {"trials": trials}, parameters


FAMILIES = {
    "poisson": _columns("poisson", "mn", rates=[[2.0, 9.0], [11.0, 3.0]]),
    "negative_binomial": _columns(
        "negative_binomial", "mn", means=[[2.0, 30.0], [25.0, 4.0]], dispersions=[[1.5, 6.0], [5.0, 2.0]]
    ),
    "binomial": _binomial(12),
    "gamma": _columns("gamma", means=[[1.0, 30.0], [6.0, 8.0]], shapes=[[2.0, 9.0], [12.0, 0.8]]),
    "lognormal": _columns("lognormal", log_means=[[-1.0, 3.0], [2.0, 1.0]], log_sds=[[0.9, 0.3], [0.4, 0.7]]),
    "beta": _columns("beta", means=[[0.15, 0.8], [0.7, 0.3]], precisions=[[12.0, 20.0], [9.0, 2.5]]),
    "von_mises": _columns(
        "von_mises", means=[[-2.8, 1.0], [0.2, -1.5]], concentrations=[[3.0, 8.0], [6.0, 1.2]]
    ),
}
VARIANTS = {
    **{
        f"{kind}-inflated": _inflated(*FAMILIES[kind])
        for kind in ("poisson", "negative_binomial", "gamma", "lognormal")
    },
    "mixed-trials": _mixed(_binomial("tried"), _inflated(*FAMILIES["gamma"])),
}


def applies(part):
    return part["type"] in FAMILIES


def inputs(model, rows, rng):
    parts = model.get("parts", [model])
    return {"tried": 1.0 * rng.integers(15, size=rows)} if parts[0].get("trials") == "tried" else {}


def scipys(part, parameters, data):
    """SciPy's distribution and its arguments, which broadcast to rows × components × columns."""
    own = {name: np.array(value) for name, value in parameters.items()}
    match part["type"]:
        case "poisson":
            return stats.poisson, (own["rates"],)
        case "negative_binomial":
            thetas = own["dispersions"]
            return stats.nbinom, (thetas, thetas / (thetas + own["means"]))
        case "binomial":
            trials = part.get("trials", 1)
            return stats.binom, (
                data(trials)[:, None, None] if isinstance(trials, str) else trials,
                own["probabilities"],
            )
        case "gamma":
            return stats.gamma, (own["shapes"], 0, own["means"] / own["shapes"])
        case "lognormal":
            return stats.lognorm, (own["log_sds"], 0, np.exp(own["log_means"]))
        case "beta":
            return stats.beta, (own["means"] * own["precisions"], (1 - own["means"]) * own["precisions"])
    return stats.vonmises, (own["concentrations"], own["means"])


def log_densities(part, parameters, column):
    """rows × components. `column(name)` gives the data."""
    values, (law, arguments) = (
        np.transpose(list(map(column, part["columns"])))[:, None],
        scipys(part, parameters, column),
    )
    discrete = isinstance(law, stats.rv_discrete)
    logs = law.logpmf(values, *arguments) if discrete else law.logpdf(values, *arguments)
    if part.get("zero_inflated"):
        zeros = np.array(parameters["zero_probabilities"])
        at_zero = zeros + (1 - zeros) * (law.pmf(0, *arguments) if discrete else 0)
        logs = np.where(values == 0, np.log(at_zero), logs + np.log1p(-zeros))
    return np.nansum(logs, axis=2)


def draw(part, parameters, states, data, rng):
    law, arguments = scipys(part, parameters, lambda name: data[name].astype(int))
    shape, rows = (len(states), 2, len(part["columns"])), np.arange(len(states))
    values = 1.0 * law.rvs(
        *(np.broadcast_to(own, shape)[rows, states] for own in arguments), random_state=rng
    )
    if part.get("zero_inflated"):
        values *= rng.random(values.shape) > np.array(parameters["zero_probabilities"])[states]
    return dict(zip(part["columns"], values.T.copy(), strict=True))
