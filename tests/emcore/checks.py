"""Small things that many tests of the engine ask."""

import json

import numpy as np
import pytest

import emcore
from tests.emcore.derivatives import flat


def codes(result):
    return [warning["code"] for warning in result.warnings]


def message(result, code):
    return " ".join(warning["message"] for warning in result.warnings if warning["code"] == code)


def through_json(value):
    return json.loads(json.dumps(value, allow_nan=False))


def assert_never_falls(fit):
    """A step that loses is not in the trace: it ends the run."""
    assert fit.stop_reason != "failed_step"
    assert (np.diff(fit.trace) >= 0).all()


def assert_same_numbers(actual, wanted, tolerance):
    assert flat(actual) == pytest.approx(flat(wanted), rel=tolerance, abs=tolerance)


def at(parameters, data, **spec):
    """A fit that stays at these parameters."""
    return emcore.fit(data, init=parameters, max_iterations=0, **spec)


def steps_from(parameters, data, iterations, **spec):
    """Exactly so many plain iterations."""
    return emcore.fit(
        data, init=parameters, max_iterations=iterations, tolerance=0, acceleration="none", **spec
    )


def take(data, rows):
    return {name: column[rows] for name, column in data.items()}


def swapped(parameters):
    """The same model of two components, in the other order."""

    def other(name, value):
        if name == "parts":
            return [swapped(part) for part in value]
        if name == "transition":
            return [line[::-1] for line in value[::-1]]
        if name == "gating" and isinstance(value[0], list):
            return [other(name, source) for source in value[::-1]]
        if name == "gating":
            return [value[0], {term: -coefficient for term, coefficient in value[1].items()}]
        return value[::-1]

    return {name: other(name, value) for name, value in parameters.items()}
