"""A file that is scored in small pieces gets the answers of `fit.predict` for the whole table."""

import json
import subprocess

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import emcore
from emcore.errors import InputError
from service.batch.reading import read_blocks
from service.batch.scoring import Scoring
from service.batch.spool import in_order
from service.cli.fit_progress import Progress
from service.cli.predict_run import _fetched
from service.files.reader import read_table
from tests.support import jobs
from tests.support.processes import EMSERVICE, environment
from tests.support.samples import regimes

ROWS, PIECE = 3000, 512
TWO = {"components": 2}
GAUSSIAN = TWO | {"type": "gaussian", "columns": ["u", "y"]}
LAGS = TWO | {"type": "regression", "target": "y", "lags": {"y": 2}, "predictors": ["u"]}
MARKOV = {"switching": "markov"}
PARTS = [{"type": "categorical", "columns": ["kind"]}, {"type": "gaussian", "columns": ["y"]}]
BY_SERIES = {"sequence": "site", "time": "t"}
CASES = {
    "mixture": (GAUSSIAN, {"keep": ["site"]}),
    "levels": (TWO | {"type": "mixed", "parts": PARTS}, {"labels": "known"}),
    "one chain by time": (GAUSSIAN | MARKOV, {"time": "t"}),
    "chains": (LAGS | MARKOV, BY_SERIES),
    "lags": (LAGS | {"switching": "iid"}, BY_SERIES),
    "Hamilton's form": (
        TWO | MARKOV | {"type": "regression", "target": "y", "lags": {"y": 2}, "form": "mean"},
        {},
    ),
    "state space": ({"type": "state_space", "states": 1, "columns": ["y", "u"]}, BY_SERIES),
    "panel": (GAUSSIAN | {"switching": "panel"}, {"sequence": "site"}),
}


def table():
    """One long series among short ones, in no order, with a few gaps in each column."""
    random = np.random.default_rng(0)
    state = regimes(random, ROWS)
    frame = pd.DataFrame(
        {
            "t": np.arange(ROWS),
            "site": np.where(random.random(ROWS) < 0.6, "long", random.integers(30, size=ROWS).astype(str)),
            "u": random.normal(size=ROWS),
            "y": random.normal(2 * state),
            "kind": np.where(random.random(ROWS) < 0.2 + 0.6 * state, "a", "b"),
            "known": np.where((state == 0) & (random.random(ROWS) < 0.1), "low", None),
        }
    )
    for row, name in enumerate(["y", "u", "kind"], 2):
        frame.loc[600 * row, name] = None
    return frame


def scored(fit, path, state="new", fields=None):
    return pa.concat_tables(Scoring(fit.to_dict(), read_blocks(path, 2**16), state, PIECE, fields).tables())


def assert_scored_as_a_whole(fit, path, state="new", fields=None):
    wanted = fit.predict(read_table(path, max_bytes=10**9), state).only(fields).to_arrow().to_pandas()
    pd.testing.assert_frame_equal(scored(fit, path, state, fields).to_pandas(), wanted, rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_pieces_equal_the_whole(tmp_path, name):
    (model, roles), frame = CASES[name], table()
    fit = emcore.fit(frame[:600], model, starts=1, max_iterations=20, **roles)
    frame = frame.sample(frac=1, random_state=0) if "time" in roles else frame
    frame.rename(columns=str.upper).to_csv(tmp_path / "new.csv", index=False)
    assert_scored_as_a_whole(fit, tmp_path / "new.csv", "end" if "sequence" in roles else "new")


def test_a_chain_that_never_forgets_hears_its_last_rows(tmp_path):
    """The early rows lean to the second component. Only the end shows that the chain never got there."""
    fixed = {"means": [[0], [1]], "covariances": [[[1]], [[1]]], "transition": [[0.999, 0.001], [0, 1]]}
    y = np.where(np.arange(ROWS) < 2500, 0.52, -0.5) + np.random.default_rng(0).normal(0, 0.01, ROWS)
    fit = emcore.fit({"y": y}, TWO | MARKOV | {"type": "gaussian"}, fixed=fixed | {"initial": [1, 0]})
    np.save(tmp_path / "new.npy", y)
    assert fit.predict(y[:2000], "initial").component.any() and not fit.predict(y, "initial").component.any()
    assert_scored_as_a_whole(fit, tmp_path / "new.npy", "initial")
    assert_scored_as_a_whole(fit, tmp_path / "new.npy", "initial", ["component"])


def test_a_panel_keeps_the_weight_of_its_first_rows(tmp_path):
    """Some rows in the middle would win a window for the other component."""
    fixed = {"means": [[0], [9]], "covariances": [[[1]], [[1]]]}
    y = np.where(np.arange(ROWS) // 100 == 12, 9, 0) + np.random.default_rng(0).normal(size=ROWS)
    model = TWO | {"type": "gaussian", "switching": "panel"}
    fit = emcore.fit({"y": y, "site": np.arange(ROWS) // 100}, model, fixed=fixed, sequence="site")
    pd.DataFrame({"y": y, "site": "one"}).to_parquet(tmp_path / "new.parquet")
    assert_scored_as_a_whole(fit, tmp_path / "new.parquet")


def test_an_error_names_the_files_line(tmp_path):
    frame = table()
    fit = emcore.fit(frame[:600], GAUSSIAN | MARKOV, starts=1, max_iterations=2, **BY_SERIES)
    frame = frame[::-1].astype({"y": object})
    frame.iloc[2900, frame.columns.get_loc("y")] = "high"
    frame.to_csv(tmp_path / "new.csv", index=False)
    with pytest.raises(InputError, match="Column 'y', line 2902: expected a number, not 'high'"):
        scored(fit, tmp_path / "new.csv")


@pytest.mark.parametrize("rows", [1, 7, 300, 5000])
def test_sorting_on_disk(rows):
    values = np.random.default_rng(rows).integers(20, size=min(100 * rows, 1000))
    whole = pa.table({"key": values.astype(str), "row": np.arange(len(values))})
    pieces = list(in_order([whole[:33], whole[33:]], ["key", "row"], rows))
    assert pa.concat_tables(pieces).equals(whole.sort_by("key"))


def test_the_command_takes_a_name_or_an_id_and_writes_nothing_after_an_error(server, tmp_path):
    job = jobs.fitted(server.http, jobs.small())
    server.http.put("/v1/models/for a file", json={"job": job["id"]})
    (tmp_path / "job.json").write_text(json.dumps(job))
    new = pd.DataFrame(jobs.blobs(50, seed=1))
    wanted = emcore.Fit.from_dict(job["result"]).predict(new).to_arrow().to_pandas()

    def predict(model, text, *flags):
        command = [EMSERVICE, "predict", model, "-", "--output", "out.parquet", *flags]
        return subprocess.run(
            command, cwd=tmp_path, input=text, text=True, capture_output=True, env=environment()
        )

    refused = predict("job.json", "x0,z\n1,2\n")
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert "no column 'x1'" in refused.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["job.json"]
    text = new.to_csv(sep=";", decimal=",", index=False)
    done = predict("for a file", text, "--url", server.url, "--footer", "0")
    assert (done.returncode, done.stderr) == (0, "")
    assert pd.read_parquet(tmp_path / "out.parquet").equals(wanted)
    assert _fetched({"model": job["id"], "url": server.url, "key": None}, Progress()) == job["result"]
    with pytest.raises(InputError, match="no model and no job called 'absent'"):
        _fetched({"model": "absent", "url": server.url, "key": None}, Progress())
