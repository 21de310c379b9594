"""The size of a job, known before anything of that size is built, so that limits can refuse it at once."""

from dataclasses import dataclass
from math import comb
from typing import Any

from emcore.data.table import Table, as_table
from emcore.options import Options, as_list


@dataclass(frozen=True)
class Workload:
    terms: int  # of a regression, after lags and degree
    candidates: int
    memory_bytes: int
    result_bytes: int  # of its JSON, at most
    seconds: float  # on one core, within a factor of about ten


def _variables(spec: Any, spare_columns: int) -> int:
    if spec.type == "nonlinear":
        return len(spec.parameters) + spec.formula.count("[")  # its lags, at most
    lags = sum(asked if isinstance(asked, int) else len(asked) for asked in spec.lags.values())
    if spec.predictors is not None:
        return lags + len(spec.predictors)
    return lags if spec.lags else max(spare_columns - len(as_list(spec.target)), 0)


def _outcomes_and_terms(spec: Any, table: Table, options: Options) -> tuple[int, int, int]:
    """The normal outcomes, the discrete ones, and the terms."""
    spare = max(len(table.names) - len(options.keep), 1)
    if hasattr(spec, "target"):
        degree = getattr(spec, "degree", 1)
        return len(as_list(spec.target)), 0, comb(_variables(spec, spare) + degree, degree)
    counts = [0, 0]
    for part in getattr(spec, "parts", None) or [spec]:
        counts[part.type in ("poisson", "categorical")] += len(getattr(part, "columns", None) or range(spare))
    return counts[0], counts[1], 0


def measure(data: Any, options: Options) -> Workload:
    table, spec = as_table(data), options.model
    normal, discrete, terms = _outcomes_and_terms(spec, table, options)
    terms, rows = min(terms, 10**12), table.rows
    sizes, kinds = as_list(spec.components), as_list(getattr(spec, "covariance", None))
    components, lines = max(sizes), normal + discrete + terms
    chain = spec.switching is not None and spec.switching.type == "markov"
    gating = len(spec.switching.predictors) if spec.switching else 0
    sources = components if chain else 1

    matrix_free = options.solver in ("do-em", "aa-do-em") and terms >= 200
    noise = normal if set(kinds) <= {"diag", "spherical"} else normal**2
    products = noise if matrix_free or not terms else (normal + terms) ** 2
    parameters = components * (noise + normal * terms + 3 * discrete + sources * (1 + gating))
    for_each_row = 2 * (lines + gating) + components * (4 + 3 * sources * bool(gating)) + 4
    matrices = (
        components * products * (8 + rows // max(2048, 8 * lines)) + sources * (components * gating) ** 2
    )
    memory = 8 * (
        rows * for_each_row + matrices + 300 * parameters + 6 * parameters**2 * options.standard_errors
    )
    memory += 60 * components * normal**2  # the result's whole matrices, as Python objects and as JSON

    work = components * (1 + 0.2 * lines + 0.025 * products + sources * (0.1 + 4 * gating))
    iteration = 1e-9 * (40_000 + rows * work) * (5 if spec.type in ("nonlinear", "student_t") else 1)
    if options.tolerance == 0:
        iterations = float(options.max_iterations)
    else:
        starts = 1 if options.init else 5 * components if options.starts == "auto" else options.starts
        iterations = min(50, options.max_iterations) + 15 * starts * min(1.0, 8000 / rows)
    iterations = iterations * len(sizes) * len(kinds) + 2 * parameters * options.standard_errors
    return Workload(
        terms,
        len(sizes) * len(kinds),
        memory,
        25 * (1 + options.standard_errors) * (parameters + components * normal**2),
        iterations * iteration,
    )
