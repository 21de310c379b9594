"""The scripts in examples/ run, and show what they claim."""

import runpy
from pathlib import Path

import numpy as np
from matplotlib.image import imread

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, monkeypatch, capsys, *arguments):
    monkeypatch.setattr("sys.argv", [name, *arguments])
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return capsys.readouterr().out.splitlines()


def test_four_solvers_identify_the_arx_system(tmp_path, monkeypatch, capsys):
    lines = [
        line.split() for line in run("switching_arx.py", monkeypatch, capsys, str(tmp_path / "a.png"))[1:5]
    ]
    assert [line[0] for line in lines] == ["em", "gd-em", "do-em", "aa-do-em"]
    iterations, _, errors, log_likelihoods = np.array([line[1:] for line in lines], float).T
    assert np.ptp(log_likelihoods) < 0.01 and errors.max() < 0.05 and iterations[3] < iterations[2]
    assert imread(tmp_path / "a.png").std() > 0


def test_a_model_of_ones_own_reaches_the_published_maximum(monkeypatch, capsys):
    assert run("own_model.py", monkeypatch, capsys)[-1] == "theta = 0.6268215 (converged)"
