"""Simulated problems of any family and size."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

import emcore
from benchmarks.table import count
from tests.emcore.simulate import markov_path

SWITCHING = {
    "iid": {"type": "iid"},
    "gated": {"type": "iid", "predictors": ["g"]},
    "markov": {"type": "markov"},
    "stationary": {"type": "markov", "initial": "stationary"},
    "gated markov": {"type": "markov", "predictors": ["g"]},
}
LEVELS = 5


def scaled(rows, scale):
    return max(round(rows * scale), min(rows, 5000))


@dataclass(frozen=True)
class Shape:
    """`columns` counts a regression's predictors. Centres lie about `distance` deviations apart."""

    family: str
    rows: int
    columns: int
    components: int
    switching: str = "iid"
    covariance: str = "full"
    separated: bool = False
    gaps: float = 0.0
    series: int = 1
    solver: str = "auto"

    @property
    def distance(self):
        return 15.0 if self.separated else 3.0

    def __str__(self):
        words = [self.family, self.switching != "iid" and self.switching]
        words += [f"{count(self.rows)} × {self.columns}", f"K={self.components}"]
        words += [self.covariance != "full" and self.covariance, self.separated and "separated"]
        words += [
            self.gaps and f"{self.gaps:.0%} missing",
            self.series > 1 and f"{count(self.series)} series",
        ]
        return ", ".join(filter(None, [*words, self.solver != "auto" and self.solver]))

    def simulate(self, scale=1.0):
        rng, rows = np.random.default_rng(0), scaled(self.rows, scale)
        if "markov" in self.switching or self.switching == "stationary":
            labels = markov_path(rng, rows, self.components, 0.95)
        else:
            labels = rng.choice(self.components, rows, p=rng.dirichlet(np.full(self.components, 5.0)))
        data, model = _FAMILIES[self.family](self, rng, labels)
        for column in data.values() if self.gaps else ():
            column[rng.random(rows) < self.gaps] = np.nan
        spec = {"model": model | {"components": self.components, "switching": SWITCHING[self.switching]}}
        if "gated" in self.switching:
            data["g"] = rng.normal(size=rows) + labels / self.components
        if self.series > 1:
            data["unit"], spec["sequence"] = np.arange(rows) // (self.rows // self.series), "unit"
        return Problem(data, spec | {"solver": self.solver})


@dataclass(frozen=True)
class Problem:
    data: dict
    spec: dict

    @property
    def model(self):
        return self.spec["model"]

    @cached_property
    def values(self):
        """The outcomes, or a regression's predictors, as rows × columns."""
        return np.column_stack([column for name, column in self.data.items() if name.startswith("x")])

    @cached_property
    def start(self):
        """A rough start, which the peers get too."""
        head = {name: column[:20_000] for name, column in self.data.items()}
        options = self.spec | {"solver": "auto", "starts": 1, "max_iterations": 0}
        return emcore.fit(head, **options).to_dict()["parameters"]


def _centres(shape, rng):
    return rng.normal(size=(shape.components, shape.columns)) * shape.distance / np.sqrt(2 * shape.columns)


def _named(lines, first=0):
    return {f"x{first + j}": np.ascontiguousarray(line, float) for j, line in enumerate(lines)}


def _elliptical(shape, rng, labels, family=None):
    size, values = shape.columns, rng.normal(size=(len(labels), shape.columns))
    if shape.family == "student_t":
        values /= np.sqrt(rng.chisquare(5, (len(labels), 1)) / 5)
    for k, centre in enumerate(_centres(shape, rng)):
        root = np.eye(size) + 0.5 * rng.normal(size=(size, size)) / size
        values[labels == k] = values[labels == k] @ root + centre
    data = _named(values.T)
    return data, {"type": family or shape.family, "columns": list(data), "covariance": shape.covariance}


def _poisson(shape, rng, labels, first=0):
    data = _named(rng.poisson(10 * np.exp(_centres(shape, rng) / 3)[labels]).T, first)
    return data, {"type": "poisson", "columns": list(data)}


def _categorical(shape, rng, labels, first=0):
    bounds = rng.dirichlet(np.ones(LEVELS), (shape.columns, shape.components)).cumsum(axis=2)[:, :, :-1]
    data = _named([(rng.random((len(labels), 1)) > own[labels]).sum(axis=1) for own in bounds], first)
    return data, {"type": "categorical", "columns": list(data)}


def _mixed(shape, rng, labels):
    """A third of the columns each: normal, counts and levels."""
    size = shape.columns // 3
    third = Shape("mixed", shape.rows, size, shape.components)
    parts = [_elliptical(third, rng, labels, "gaussian")]
    parts += [_poisson(third, rng, labels, size), _categorical(third, rng, labels, 2 * size)]
    data = {name: column for own, _ in parts for name, column in own.items()}
    return data, {"type": "mixed", "parts": [model for _, model in parts]}


def _regression(shape, rng, labels):
    predictors = rng.normal(size=(shape.columns, len(labels)))
    y = (_centres(shape, rng) @ predictors)[labels, np.arange(len(labels))] + rng.normal(size=len(labels))
    data = _named(predictors)
    return data | {"y": y}, {"type": "regression", "target": "y", "predictors": list(data)}


def _nonlinear(shape, rng, labels):
    x, (a, b) = rng.uniform(0, 2, len(labels)), np.linspace([1, -1], [3, 0.5], shape.components)[labels].T
    model = {"type": "nonlinear", "target": "y", "formula": "a*exp(b*x0)", "parameters": ["a", "b"]}
    return {"x0": x, "y": a * np.exp(b * x) + 0.5 * rng.normal(size=len(labels))}, model


_FAMILIES = {
    "gaussian": _elliptical,
    "student_t": _elliptical,
    "poisson": _poisson,
    "categorical": _categorical,
    "mixed": _mixed,
    "regression": _regression,
    "nonlinear": _nonlinear,
}
