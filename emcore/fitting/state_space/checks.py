"""What a state-space fit refuses, and the inputs that it leaves out."""

import numpy as np

from emcore.arrays import Array
from emcore.errors import InputError
from emcore.model.state_space import StateSpace
from emcore.options import Options
from emcore.statespace.candidate import Candidate
from emcore.statespace.smoother import Signals
from emcore.statespace.system import System

MOST_PARAMETERS = 20_000
MOST_WITH_ERRORS_OR_PATTERNS = 3000
"""Standard errors, and the M-step under a pattern of fixed entries, hold a square matrix of this size."""
_LEAST_RANGE = 1e-140


def check_options(options: Options) -> None:
    refused = {
        "weights": (options.weights, "A row's `weights` have no meaning where each row depends on the last."),
        "labels": (options.labels, "`labels` name components, and a 'state_space' model has none."),
        "criterion": (
            options.criterion == "icl" or None,
            "'icl' scores components. Use 'bic', 'aic' or 'cv'.",
        ),
        "inner_steps": (options.inner_steps != "auto" or None, "A 'state_space' model has no `inner_steps`."),
    }
    for name, (given, message) in refused.items():
        if given is not None:
            raise InputError(message, name)
    if options.init is not None and len(options.model.sizes) > 1:
        raise InputError("`init` starts one model, so `states` cannot be a list.", "init")


def check_outputs(signals: Signals, spec: StateSpace, fixed: System) -> None:
    if not len(signals.outputs):
        raise InputError(f"No series is longer than the {spec.presample} rows that its lags need.", "data")
    for name, column, variance in zip(spec.outputs, signals.outputs.T, fixed.noise_variances, strict=True):
        if np.isnan(column).all():
            raise InputError(f"Column {name!r} has no value at all.", "data", "columns", name)
        if np.nanmin(column) == np.nanmax(column) and np.isnan(variance) and spec.covariance != "spherical":
            raise InputError(
                f"Column {name!r} never varies. Leave it out of `columns`.", "data", "columns", name
            )
        if 0 < np.nanmax(column) - np.nanmin(column) < _LEAST_RANGE:
            message = f"Column {name!r} varies by under {_LEAST_RANGE}. Rescale it."
            raise InputError(message, "data", "columns", name)


def check_size(candidate: Candidate, options: Options) -> None:
    count = candidate.constraints.count
    limits = (
        (True, MOST_PARAMETERS, "model"),
        (options.standard_errors, MOST_WITH_ERRORS_OR_PATTERNS, "standard_errors"),
        (options.fixed and candidate.fixed.noise.ndim == 2, MOST_WITH_ERRORS_OR_PATTERNS, "fixed"),
    )
    for applies, most, place in limits:
        if applies and count > most:
            what = "A state-space model" + f" with `{place}`" * (place != "model")
            raise InputError(f"{what} may have {most:,} parameters, and this one has {count:,}.", place)


def obstacle(candidate: Candidate) -> str | None:
    """Why it cannot be fitted, if so."""
    if not candidate.identification.has_density:
        return (
            "With these `fixed` entries no noise reaches some output, or some combination of outputs, in a "
            "series' first row. Free a variance, or ask for more states."
        )
    cells, count = int(candidate.raw.observed.sum()), candidate.identification.count
    if cells > count:
        return None
    states = f"{candidate.states} state{'s' * (candidate.states > 1)}"
    return (
        f"With {states} this model has {count} parameters, and the data only {cells} values. "
        "Ask for fewer states, or fix some parameters."
    )


def redundant_inputs(inputs: Array, fixed: System) -> list[int]:
    """Those that the drift and earlier inputs explain. One with any fixed effect is left alone."""
    basis, found = np.empty((inputs.shape[1] + 1, len(inputs))), []
    basis[0], count = 1 / np.sqrt(len(inputs)), int(np.isnan(fixed.drift).all())
    for j in np.flatnonzero(np.isnan(fixed.input_effects).all(axis=0)).tolist():
        rest = inputs[:, j] - inputs[0, j] * np.isnan(fixed.drift).all()
        rest /= np.abs(rest).max() or 1.0
        size = np.linalg.norm(rest)
        for _ in range(2):
            rest -= (basis[:count] @ rest) @ basis[:count]
        if (left := np.linalg.norm(rest)) > 1e-6 * size:
            basis[count], count = rest / left, count + 1
        else:
            found.append(j)
    return found
