"""A state-space result as a table, with one column of values."""

from collections.abc import Iterator
from itertools import combinations, islice
from math import hypot

from emcore.report.estimates import MAX_ROWS, Estimate, EstimateTable
from emcore.statespace.model import SystemModel

Entry = tuple[str, str, tuple[int, ...]]
"""A label, the key in `parameters`, and the place within it."""


def _entries(model: SystemModel) -> Iterator[Entry]:
    spec = model.spec
    states = [f"state {j}" for j in range(model.system.states)]
    for i, name in enumerate(states):
        yield from ((f"{name}: dynamics from {own}", "dynamics", (i, j)) for j, own in enumerate(states))
        yield from (
            (f"{name}: effect of {own.name}", "input_effects", (i, j)) for j, own in enumerate(spec.inputs)
        )
        yield f"{name}: drift", "drift", (i,)
        yield f"{name}: noise variance", "state_covariance", (i, i)
        yield f"{name}: initial value", "initial_state", (i,)
    for i, j in combinations(range(len(states)), 2):
        yield f"{states[i]}, {states[j]}: noise covariance", "state_covariance", (i, j)
    for i, name in enumerate(spec.outputs):
        yield from ((f"{name}: loading on {own}", "loadings", (i, j)) for j, own in enumerate(states))
        yield f"{name}: offset", "offsets", (i,)
        yield f"{name}: noise variance", "noise_covariance", (i, i)
    for i, j in combinations(range(len(spec.outputs) if spec.covariance == "full" else 0), 2):
        yield f"{spec.outputs[i]}, {spec.outputs[j]}: noise covariance", "noise_covariance", (i, j)


def _poles(model: SystemModel) -> Iterator[Estimate]:
    """A complex pair is shown once."""
    for pole in model.result.get("poles", []):
        if not pole["imaginary"]:
            yield Estimate("pole", [pole["real"]], [None])
        elif pole["imaginary"] > 0:
            yield Estimate("pair of poles: modulus", [hypot(pole["real"], pole["imaginary"])], [None])
            yield Estimate("pair of poles: period in rows", [pole["period"]], [None])


def estimates(model: SystemModel) -> EstimateTable:
    def at(field: str, key: str, place: tuple[int, ...]) -> float | None:
        tree = (model.result.get(field) or {}).get(key)
        for index in place:
            tree = tree and tree[index]
        return tree

    rows = list(_poles(model))
    for label, key, place in islice(_entries(model), MAX_ROWS + 1):
        rows.append(Estimate(label, [at("parameters", key, place)], [at("standard_errors", key, place)]))
    count, covariance = model.system.states, model.spec.covariance
    title = f"State-space model, {count} state{'s' * (count != 1)}"
    title += f", {covariance} covariance" * (len(model.spec.outputs) > 1)
    return EstimateTable(title, rows[:MAX_ROWS], len(rows) <= MAX_ROWS, ["estimate"])
