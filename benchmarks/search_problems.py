"""Seeded problems with known parameters: unequal weights, overlap, elongated clusters, K up to 10."""

from dataclasses import dataclass

import numpy as np

FAMILIES = ["gaussian"] * 4 + ["student_t", "poisson", "categorical", "mixed", "regression", "regression"]


@dataclass
class Problem:
    name: str
    data: dict
    model: dict
    truth: dict


def draw_labels(rng, rows, components, markov):
    weights = rng.dirichlet(np.full(components, 2.0)) * 0.8 + 0.2 / components
    if not markov:
        return rng.choice(components, rows, p=weights), {"weights": weights.tolist()}
    stay = rng.uniform(0.7, 0.97)
    fresh = rng.choice(components, rows, p=weights)
    last_draw = np.maximum.accumulate(np.where(rng.random(rows) > stay, np.arange(rows), 0))
    transition = stay * np.eye(components) + (1 - stay) * weights
    return fresh[last_draw], {"initial": weights.tolist(), "transition": transition.tolist()}


def elliptical(rng, labels, components, size, covariance="full", heavy=False, spacing=None):
    spacing = spacing or rng.uniform(2.0, 4.5)
    means = rng.normal(size=(components, size)) * spacing * components ** (1 / size) / np.sqrt(size)
    widths = np.exp(rng.uniform(-1.0, 0.6, (components, 1 if covariance == "spherical" else size)))
    turns = np.linalg.qr(rng.normal(size=(components, size, size)))[0]
    roots = (turns if covariance in ("full", "tied") else np.eye(size)) * widths[:, None, :]
    roots = roots[[0] * components] if covariance == "tied" else roots
    noise = np.einsum("nij,nj->ni", roots[labels], rng.normal(size=(len(labels), size)))
    truth = {"means": means.tolist(), "scales" if heavy else "covariances": (roots @ roots.mT).tolist()}
    if heavy:
        freedom = rng.uniform(3, 10, components)
        noise /= np.sqrt(rng.chisquare(freedom[labels]) / freedom[labels])[:, None]
        truth["degrees_of_freedom"] = freedom.tolist()
    return {f"x{j}": column for j, column in enumerate((means[labels] + noise).T)}, truth


def counts(rng, labels, components, size):
    rates = rng.uniform(0.5, 3 + components ** (1 / size) * 1.5, (components, size)) ** 2
    return {f"n{j}": column for j, column in enumerate(rng.poisson(rates[labels]).T)}, {
        "rates": rates.tolist()
    }


def answers(rng, labels, components, size, levels=3):
    tables = 0.94 * rng.dirichlet(np.full(levels, 0.5), (components, size)) + 0.06 / levels
    codes = (rng.random((len(labels), size, 1)) > tables[labels].cumsum(axis=2)).sum(axis=2)
    truth = [
        {f"q{j}": dict(zip("abc", line, strict=True)) for j, line in enumerate(own)}
        for own in tables.tolist()
    ]
    return {f"q{j}": np.array(list("abc"))[column] for j, column in enumerate(codes.T)}, {
        "probabilities": truth
    }


def lines(rng, labels, components, size):
    terms = np.c_[np.ones(len(labels)), rng.normal(size=(len(labels), size))]
    coefficients, noise = rng.normal(size=(components, size + 1)) * 1.5, rng.uniform(0.15, 0.7, components)
    y = (terms * coefficients[labels]).sum(axis=1) + noise[labels] * rng.normal(size=len(labels))
    names = ["intercept", *(f"u{j}" for j in range(size))]
    truth = {
        "coefficients": [{"y": dict(zip(names, own, strict=True))} for own in coefficients.tolist()],
        "covariances": (noise**2)[:, None, None].tolist(),
    }
    return {"y": y, **dict(zip(names[1:], terms.T[1:], strict=True))}, truth


def problem(seed, times=1):
    """`times` multiplies the rows."""
    rng, family = np.random.default_rng([17, seed]), FAMILIES[seed % len(FAMILIES)]
    components = int(rng.integers(2, 11 if family in ("gaussian", "student_t", "mixed") else 7))
    markov, size = bool(rng.random() < 0.35), int(rng.choice([1, 2, 2, 3, 5, 8]))
    rows = int(times * components * rng.choice([150, 300, 600]))
    labels, truth = draw_labels(rng, rows, components, markov)
    model = {"type": family, "components": components, "switching": "markov" if markov else "iid"}
    if family in ("gaussian", "student_t"):
        model["covariance"] = str(rng.choice(["full", "full", "full", "tied", "diag", "spherical"]))
        data, own = elliptical(rng, labels, components, size, model["covariance"], family == "student_t")
    elif family == "mixed":
        (numbers, first), (text, second) = (
            elliptical(rng, labels, components, size),
            answers(rng, labels, components, 3),
        )
        data, own = numbers | text, {"parts": [first, second]}
    elif family == "regression":
        model["target"] = "y"
        data, own = lines(rng, labels, components, size)
    else:
        make, size = (counts, size) if family == "poisson" else (answers, size + 6)
        data, own = make(rng, labels, components, size)
    name = f"{seed}: {family} {model.get('covariance', '')} {model['switching']} {rows}×{size} K={components}"
    return Problem(name, data, model, truth | own)


PIECES = np.array([(1, 0.2), (-1, 2), (1, -1), (0, 2), (2, -10)])


def piecewise_affine(seed, rows=500):
    """The five-piece map of Ferrari-Trecate's HIT toolbox. PIECES are its slopes and intercepts."""
    rng = np.random.default_rng([18, seed])
    u = rng.uniform(-4, 8, rows)
    slope, intercept = PIECES[np.searchsorted([-1, 2, 4, 6], u)].T
    return {"u": u, "y": slope * u + intercept + 0.1 * rng.normal(size=rows)}


def large_overlapping(seed, rows=200_000):
    rng = np.random.default_rng([19, seed])
    data = elliptical(rng, draw_labels(rng, rows, 8, False)[0], 8, 10, spacing=rng.uniform(1.5, 3))[0]
    return np.column_stack(list(data.values()))
