"""The kernels' exp, log and allocation against NumPy's, and that nothing compiles after `warm_up`."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from emcore.kernels.elementary import exp, log
from emcore.kernels.pipeline import KernelCompiler
from emcore.kernels.simd import LANES, aligned, load, store


@njit
def vector_exp(values, least):
    out = np.empty_like(values)
    for at in range(0, len(values), LANES):
        store(out, (at,), exp(load(values, (at,)), least))
    return out


@njit
def vector_log(values):
    out = np.empty_like(values)
    for at in range(0, len(values), LANES):
        store(out, (at,), log(load(values, (at,))))
    return out


def test_exp_is_within_a_few_units_in_the_last_place():
    halfway = (np.arange(-1000, 1000) + 0.5) * np.log(2)  # where the reduced argument is largest
    values = np.concatenate([np.linspace(-708, 708.9, 80_000), np.linspace(-1e-6, 1e-6, 800), halfway])
    assert_allclose(vector_exp(values, -708.0), np.exp(values), rtol=1e-15)


def test_exp_is_zero_below_its_least_argument():
    values = np.array([-np.inf, -1e300, -1e18, -1e5, -745.0, -100.001, 0.0, -0.0])
    assert vector_exp(values, -100.0).tolist() == [0, 0, 0, 0, 0, 0, 1, 1]


def test_log_is_within_a_few_units_in_the_last_place():
    edges = 2.0 ** (np.arange(-1000, 1000) / 2)
    values = np.concatenate([np.geomspace(1e-307, 1e307, 80_000), np.linspace(0.999, 1.001, 800), edges])
    assert_allclose(vector_log(values), np.log(values), rtol=1e-15)


def allocate(n):
    filled = np.zeros((n, 3)), np.zeros(n, np.int64), np.ones(n, dtype=np.bool_), np.ones((2, n, 1))
    return (*filled, np.full(n, -1), np.full((n, 2), np.inf)), np.empty((n, 2), np.uint32), aligned(n, 5)


def test_kernels_allocate_as_numpy_does():
    compiled = njit(pipeline_class=KernelCompiler)(allocate)
    for n in (0, 1, 7):
        (filled, *others), (expected, *expected_others) = compiled(n), allocate(n)
        for own, numpys in zip(filled, expected, strict=True):
            assert_array_equal(own, numpys, strict=True)
        assert [(own.shape, own.dtype) for own in others] == [
            (own.shape, own.dtype) for own in expected_others
        ]
    assert {run(n)[2].ctypes.data % 64 for run in (compiled, allocate) for n in range(1, 40)} == {0}
    with pytest.raises(ValueError, match="negative"):
        compiled(-1)
    with pytest.raises(ValueError, match="too big"):
        compiled(2**62)


def test_min_and_max_in_kernels_are_numbas_own():
    def extremes(a, b):
        return min(a, b), max(a, b), min(a, 0), max(a, b, 1)

    ours, numbas = njit(pipeline_class=KernelCompiler)(extremes), njit(extremes)
    for pair in [*itertools.product((np.nan, -np.inf, 0.5), repeat=2), (-3, 2.5), (4, 2.5)]:
        assert repr(ours(*pair)) == repr(numbas(*pair))


def test_nothing_compiles_after_warm_up():
    """In a process of its own, since the tests before this one have loaded kernels already."""
    command = [sys.executable, "-m", "tests.emcore.after_warm_up"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
