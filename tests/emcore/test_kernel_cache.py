"""The cache of compiled kernels, on a copy of the package that has one small kernel."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import emcore.kernels

KERNEL = """
from emcore.kernels.compile import kernel
from emcore.kernels.helper import scale

@kernel
def scaled(x):
    return scale() * x

@kernel
def twice_scaled(x):
    return scaled(scaled(x))
"""
HELPER = "from emcore.kernels.compile import inline\n\n@inline\ndef scale():\n    return {}\n"
RUN = "from emcore.kernels.own import *; print({}(1), len(scaled.stats.cache_hits))"
#: Root may write anywhere, unless it gives up that right.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []


@pytest.fixture
def kernels(tmp_path):
    folder = tmp_path / "site/emcore/kernels"
    folder.mkdir(parents=True)
    for name in ("substitutes.py", "cache.py", "compile.py", "loading.py", "pipeline.py"):
        shutil.copy(Path(emcore.kernels.__file__).with_name(name), folder)
    for path, text in {"../__init__.py": "", "own.py": KERNEL, "helper.py": HELPER.format(2)}.items():
        (folder / path).write_text(text)
    for name in ("home", "tmp"):
        (tmp_path / name).mkdir(0o700)
    return folder


@pytest.fixture
def run(tmp_path):
    """A kernel's answer, and whether `scaled` came from the cache."""

    def answer(*prefix, kernel="scaled"):
        variables = {"PATH": os.environ["PATH"], "HOME": tmp_path / "home", "TMPDIR": tmp_path / "tmp"}
        command = [*prefix, sys.executable, "-B", "-c", RUN.format(kernel)]
        value, hits = subprocess.check_output(command, cwd=tmp_path / "site", env=variables).split()
        return int(value), hits == b"1"

    return answer


def test_a_change_in_an_inlined_helper_is_seen_and_the_old_cache_goes(kernels, run):
    assert run() == (2, False)
    (kernels / "helper.py").write_text(HELPER.format(3))
    assert run() == (3, False)
    assert len(list(kernels.rglob("*.nbi"))) == 1


@pytest.mark.skipif(bool(UNPRIVILEGED) and not shutil.which("setpriv"), reason="Root can write anywhere.")
def test_a_read_only_installation_runs_without_a_home(kernels, run, tmp_path):
    run()
    for folder in [tmp_path / "home", kernels, *kernels.rglob("*/")]:
        folder.chmod(0o555)
    assert run(*UNPRIVILEGED) == (2, True)
    (private,) = (tmp_path / "tmp").iterdir()
    assert (private.stat().st_mode & 0o777, len(list(private.rglob("*.nbi")))) == (0o700, 1)

    private.chmod(0o777)  # now others could have written there
    assert run(*UNPRIVILEGED) == (2, False)
    private.chmod(0o700)
    private.symlink_to(private.rename(tmp_path / "elsewhere"))
    assert run(*UNPRIVILEGED) == (2, False)


def test_processes_that_start_together_compile_a_kernel_once_and_another_can_call_it(kernels, run):
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(lambda _: run(), range(2))) == [(2, False), (2, True)]
    assert run(kernel="twice_scaled") == (4, True)
