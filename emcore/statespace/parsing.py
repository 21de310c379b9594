"""Parsing parameters in the result's form, of which any may be left out."""

from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.model.state_space import StateSpace
from emcore.parameters.given import Given
from emcore.parameters.partial import partial_array
from emcore.statespace.system import System, symmetric


def read_system(value: Any, place: str, spec: StateSpace, states: int) -> System:
    """With NaN for each entry that is not given."""
    system = System.filled(np.nan, states, len(spec.inputs), len(spec.outputs), spec.covariance == "full")
    given, arrays = Given(value or {}, (place,)), system.named()
    given.only(list(arrays))
    for key in (key for key in arrays if key in given):
        array = partial_array(given[key], arrays[key].shape)
        if key == "noise_covariance" and spec.covariance != "full":
            system.noise[:] = _diagonal(given[key], checked_covariance(given[key], array), spec.covariance)
        else:
            arrays[key][:] = checked_covariance(given[key], array) if key.endswith("covariance") else array
    return system


def checked_covariance(given: Given, array: Array) -> Array:
    """With what symmetry implies, and the covariances of 0 that follow from a variance of 0."""
    array, variances = np.where(np.isnan(array), array.T, array), np.diag(array)
    if (variances < 0).any():
        raise given.error("a variance cannot be negative.")
    bounds = np.outer(np.sqrt(variances), np.sqrt(variances))
    if (np.abs(array - array.T) > 1e-8 * np.fmax(bounds, np.abs(array))).any():
        raise given.error("a covariance matrix must be symmetric.")
    certain = (variances == 0)[:, None] | (variances == 0)
    correlations = array / np.where(certain, 1.0, bounds)
    whole = np.flatnonzero(~np.isnan(correlations).any(axis=1))
    if (
        np.nan_to_num(array[certain]).any()
        or (np.linalg.eigvalsh(correlations[whole][:, whole]) < -1e-7).any()
    ):
        raise given.error("a covariance matrix must be positive semidefinite.")
    return symmetric(np.where(certain, 0.0, array))


def _diagonal(given: Given, array: Array, covariance: str) -> Array:
    variances = np.diag(array)
    if np.nan_to_num(array - np.diag(variances)).any():
        raise given.error(f"with covariance {covariance!r}, the entries off the diagonal are 0.")
    known = variances[~np.isnan(variances)]
    if covariance == "diag" or not len(known):
        return variances
    if np.ptp(known) > 1e-9 * known.max():
        raise given.error("with covariance 'spherical', all the variances are equal.")
    return np.full(len(variances), known[0])
