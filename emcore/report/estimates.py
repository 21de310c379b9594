"""A result's parameters as a table: one row for each quantity, one column for each component."""

import math
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, Literal

from emcore.fitted.model import FittedModel
from emcore.notes import count_of
from emcore.parameters.quantities import COMPONENT, Quantity

MAX_ROWS = 300
_LARGEST_LOG = 600.0
_NEXT_TO_0 = 1e-9
"""A probability whose maximum is at 0 stops a little short of it. Up to this, it is shown as 0."""


@dataclass(frozen=True)
class Estimate:
    label: str
    values: list[float | None]
    standard_errors: list[float | None]
    form: Literal["plain", "probability", "spread", "duration"] = "plain"  # which tells how to round it


@dataclass(frozen=True)
class EstimateTable:
    title: str
    rows: list[Estimate]
    complete: bool  # false if the result has parameters that would not fit in a table
    headings: list[str]  # of the columns of values


def estimates(fitted: FittedModel) -> EstimateTable:
    result, switching, count = fitted.result, fitted.design.spec.switches, fitted.components
    family, regime = fitted.law.quantities(), switching.regime.quantities(count, switching.terms)
    rows = []
    if switching.regime.identical_rows:  # its weights are the shares
        quantities = chain(regime, family)
    else:
        quantities = chain(family, regime)
        rows = [Estimate("share of rows", result["shares"], [None] * count, "probability")]
        if result.get("durations"):
            rows.append(Estimate("expected stay", result["durations"], [None] * count, "duration"))
    listed = list(islice(quantities, MAX_ROWS + 1))
    shown = [own for own in listed if own.form != "hidden"]
    rows += [_estimate(own, fitted) for own in shown]
    complete = len(rows) <= MAX_ROWS and shown == listed
    return EstimateTable(_title(fitted), rows[:MAX_ROWS], complete, fitted.component_names)


def _title(fitted: FittedModel) -> str:
    spec, count = fitted.design.spec, fitted.components
    structure = spec.covariances()[0]
    covariance = "" if structure in (None, "full") else f", {structure} covariance"
    return f"{spec.full_name}, {count_of(count, 'component')}{covariance}"


def _estimate(quantity: Quantity, fitted: FittedModel) -> Estimate:
    values, errors = (
        [_at(fitted.result.get(key), quantity, k) for k in range(fitted.components)]
        for key in ("parameters", "standard_errors")
    )
    row = Estimate(quantity.label, values, errors)
    if quantity.form == "probability":
        rounded = [value and round(value, 12) * (value > _NEXT_TO_0) for value in values]
        return replace(row, values=rounded, form="probability")
    if quantity.form == "ratio":
        return _exponential(row)
    return _square_root(row) if quantity.form == "variance" else row


def _at(tree: Any, quantity: Quantity, component: int) -> float | None:
    for step in quantity.path:
        if tree is None:
            break
        tree = tree[component if step is COMPONENT else step]
    return tree


def _exponential(coefficient: Estimate) -> Estimate:
    """By the delta method, se(exp β) = se(β)·exp β. A ratio too large for a float has no value."""
    ratios = [
        None if value is None or value > _LARGEST_LOG else math.exp(value) for value in coefficient.values
    ]
    errors = [
        None if error is None or ratio is None else error * ratio
        for error, ratio in zip(coefficient.standard_errors, ratios, strict=True)
    ]
    return Estimate(coefficient.label, ratios, errors)


def _square_root(variance: Estimate) -> Estimate:
    """By the delta method, se(√v) = se(v) / 2√v."""
    roots = [None if value is None else math.sqrt(value) for value in variance.values]
    errors = [
        error / (2 * root) if error is not None and root else None
        for error, root in zip(variance.standard_errors, roots, strict=True)
    ]
    return Estimate(variance.label, roots, errors, "spread")
