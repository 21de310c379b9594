"""Compiling on other cores, from the list of signatures."""

import json
import subprocess
from pkgutil import resolve_name

import numpy as np
from numba import njit, typeof

import emcore
from emcore.fitting import ahead
from emcore.kernels.formula import Program


def test_argument_types_survive_the_list():
    matrix = np.zeros((4, 4))
    arrays = (matrix, matrix.T, matrix[::2], np.broadcast_to(matrix, (4, 4)), np.zeros(2, np.bool_))
    program = Program(matrix, matrix[0], np.arange(2))
    for value in (*arrays, 1, 1.0, True, np.uint32(1), (matrix, matrix), (matrix, 1), program):
        assert ahead.from_json(json.loads(json.dumps(ahead.to_json(typeof(value))))) == typeof(value)


def test_the_list_is_of_these_kernels():
    """A few entries that are out of date only cost some seconds."""
    emcore.warm_up()

    def is_used(entry):
        try:
            return tuple(map(ahead.from_json, entry["arguments"])) in resolve_name(entry["kernel"]).signatures
        except (AttributeError, ImportError):
            return False

    assert np.mean([is_used(entry) for entry in ahead.listed()]) > 0.8, "Run `make signatures`."


def test_other_processes_start_at_the_first_compilation_and_end_with_the_block(monkeypatch):
    started, start = [], subprocess.Popen

    def record(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", record)
    monkeypatch.setattr(ahead, "available_cores", lambda: 2)
    with ahead.compiling_ahead({"type": "state_space"}):
        assert not started
        assert njit(lambda x: x + 1)(1) == njit(lambda x: x * 2)(1)
        (process,) = started
        assert process.wait() == 0
    with ahead.compiling_ahead():
        njit(lambda: 0)()
    assert started[1].returncode is not None
