"""What both of EM's steps raise: F(q, θ) = E_q[ln p(x, z | θ)] + H(q) = ln L(θ) - KL(q ‖ posterior)."""

from typing import Any

import numpy as np

from emcore.data.table import Table
from emcore.data.weights import scaled
from emcore.errors import InputError
from emcore.fitted.model import FittedModel
from emcore.kernels.simd import aligned


def free_energy(fitted: FittedModel, table: Table, q: Any) -> float:
    if fitted.design.chain:
        raise InputError("The free energy of row-by-row responsibilities is defined for mixtures only.", "q")
    rows = fitted.rows_of(table)
    model, parameters = fitted.bind(rows)
    shares = np.asarray(q, dtype=np.float64)
    if shares.shape != (table.rows, model.components):
        raise InputError(f"q must have the shape {(table.rows, model.components)}, not {shares.shape}.", "q")
    counts = rows.weights[rows.slots] > 0
    shares = rows.pick(shares)[counts].T
    if not ((shares >= 0).all() and np.allclose(shares.sum(axis=0), 1)):
        raise InputError("Each row of q must be at least 0, and sum to 1.", "q")
    fill, parts = model.log_density(model.emission.prepare(parameters)), []
    for chunk in rows.chunks:
        parts.append(aligned(model.components, chunk.size))
        fill(chunk, parts[-1])
    joint = (np.concatenate(parts, axis=1) + np.log(model.regime.priors(parameters)))[:, rows.slots][
        :, counts
    ]
    by_row = np.where(shares > 0, shares * (joint - np.log(shares)), 0.0).sum(axis=0)
    name = fitted.options.weights
    if name is None or name not in rows.table:
        return float(by_row.sum())
    return float(
        by_row @ scaled(rows.numbers(name), fitted.options.weight_kind or "counts", rows.skipped)[counts]
    )
