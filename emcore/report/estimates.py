"""A result's parameters as a table: one row for each quantity, one column for each component."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import Any

MAX_ROWS = 300
MAX_COLUMNS_WITH_COVARIANCES = 6
Step = str | int | None  # a key or position in `parameters`; None stands for the component


@dataclass(frozen=True)
class Estimate:
    label: str
    values: list[float | None]
    standard_errors: list[float | None]


@dataclass(frozen=True)
class Estimates:
    title: str
    rows: list[Estimate]
    complete: bool  # false if the result has parameters that would not fit in a table


def estimates(result: Mapping[str, Any]) -> Estimates:
    model, parameters = result["model"], result["parameters"]
    components = range(model["components"])
    rows = [
        Estimate(label, result[key], [None for _ in components])
        for key, label in (("shares", "share of rows"), ("durations", "expected stay"))
        if result.get(key) and "weights" not in parameters  # a mixture's weights are its shares
    ]
    for label, path in islice(_quantities(model, parameters), MAX_ROWS + 1):
        row = Estimate(
            label,
            [_at(parameters, path, k) for k in components],
            [_at(result.get("standard_errors"), path, k) for k in components],
        )
        is_variance = path[-4:-2] in (("covariances", None), ("scales", None)) and path[-1] == path[-2]
        if path[0] in ("initial", "transition") or path[-4:-2] == ("probabilities", None):
            row = replace(row, values=[value and round(value, 12) for value in row.values])  # 1e-30 is 0
        rows.append(_square_root(row) if is_variance else row)
    wide = any(_hides_covariances(part) for part in model.get("parts") or [model])
    return Estimates(model_title(model), rows[:MAX_ROWS], len(rows) <= MAX_ROWS and not wide)


def model_title(model: Mapping[str, Any]) -> str:
    markov = model["switching"]["type"] == "markov"
    family = {"student_t": "Student-t", "mixed": "Mixed-type"}.get(model["type"], model["type"].capitalize())
    title = f"{family} {'hidden Markov model' if markov else 'mixture'}"
    if model["type"] in ("regression", "nonlinear"):
        kind = "regression" if model["type"] == "regression" else "nonlinear regression"
        title = f"Markov-switching {kind}" if markov else f"Mixture of {kind}s"
    count = model["components"]
    covariance = f", {model['covariance']} covariance" if model.get("covariance", "full") != "full" else ""
    return f"{title}, {count} component{'s' * (count != 1)}{covariance}"


def outcomes(model: Mapping[str, Any]) -> list[str]:
    """The columns whose distribution a model, or a part of one, describes."""
    names = (
        model.get("target") or model.get("columns") or [name for p in model["parts"] for name in p["columns"]]
    )
    return [names] if isinstance(names, str) else names


def _hides_covariances(model: Mapping[str, Any]) -> bool:
    return model.get("covariance") in ("full", "tied") and len(outcomes(model)) > MAX_COLUMNS_WITH_COVARIANCES


def _at(tree: Any, path: tuple[Step, ...], component: int) -> float | None:
    for step in path:
        if tree is None:
            break
        tree = tree[component if step is None else step]
    return tree


def _square_root(variance: Estimate) -> Estimate:
    """By the delta method, se(√v) = se(v) / 2√v."""
    roots = [None if value is None else math.sqrt(value) for value in variance.values]
    errors = [
        error / (2 * root) if error is not None and root else None
        for error, root in zip(variance.standard_errors, roots, strict=True)
    ]
    return Estimate(variance.label, roots, errors)


def _quantities(
    model: Mapping[str, Any], parameters: Mapping[str, Any]
) -> Iterator[tuple[str, tuple[Step, ...]]]:
    if "weights" in parameters:
        yield "weight", ("weights", None)
    if "parts" in parameters:
        for position, part in enumerate(model["parts"]):
            for label, path in _of_family(part, parameters["parts"][position]):
                yield label, ("parts", position, *path)
    else:
        yield from _of_family(model, parameters)
    if "initial" in parameters:
        yield "initial probability", ("initial", None)
    for origin in range(len(parameters.get("transition", []))):
        yield f"transition from {origin}", ("transition", origin, None)
    for origin, gate in enumerate(parameters.get("gating", [])):
        if isinstance(gate, list):
            yield from ((f"logit from {origin}: {term}", ("gating", origin, None, term)) for term in gate[0])
        elif origin == 0:
            yield from ((f"logit: {term}", ("gating", None, term)) for term in gate)


def _of_family(
    model: Mapping[str, Any], parameters: Mapping[str, Any]
) -> Iterator[tuple[str, tuple[Step, ...]]]:
    names = outcomes(model)
    for key, label in (("means", "mean"), ("rates", "rate")):
        if key in parameters:
            yield from ((f"{label} {name}", (key, None, d)) for d, name in enumerate(names))
    for target, terms in parameters.get("coefficients", [{}])[0].items():
        yield from ((f"{target} ~ {term}", ("coefficients", None, target, term)) for term in terms)
    for column, levels in parameters.get("probabilities", [{}])[0].items():
        yield from ((f"P({column} = {level})", ("probabilities", None, column, level)) for level in levels)
    spread = "noise sd" if "coefficients" in parameters else "sd"
    for key, single, pair in (("covariances", spread, "covariance"), ("scales", "scale", "co-scale")):
        if key not in parameters:
            continue
        yield from ((f"{single} {name}", (key, None, d, d)) for d, name in enumerate(names))
        if model.get("covariance") in ("full", "tied") and not _hides_covariances(model):
            for (d, first), (e, second) in combinations(enumerate(names), 2):
                yield f"{pair} {first}, {second}", (key, None, d, e)
    if "degrees_of_freedom" in parameters:
        yield "degrees of freedom", ("degrees_of_freedom", None)
