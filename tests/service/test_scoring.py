"""Predictions that are worked out in pieces are those of the whole table."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import emcore
from service.files.writers import parquet_chunks
from service.scoring import Plan, Scorer
from tests.support import jobs
from worker.storage.loaded import Loaded

ROWS = 300
CASES = {
    "mixture": {"model": {"type": "mixed"}, "keep": ["id", "known"]},
    "labels": {"model": {"type": "gaussian", "columns": ["y"]}, "labels": "known"},
    "chain": {"model": {"type": "gaussian", "columns": ["y"], "switching": "markov"}, "sequence": "id"},
    "panel": {"model": {"type": "gaussian", "columns": ["y"], "switching": "panel"}, "sequence": "id"},
    "lags": {
        "model": {"type": "regression", "target": "y", "lags": {"x": 1}, "switching": "iid"},
        "sequence": "id",
    },
}


def table():
    """Sorted by cluster, with labels and gaps only in late pieces, but for one in a series' first row."""
    columns = jobs.blobs(ROWS, gap=8)
    y, kind = np.sort(columns["x0"]).tolist(), ["a", "b", "c"] * (ROWS // 3)
    y[50] = y[160] = kind[210] = None
    known = [None] * (ROWS - 5) + ["high"] * 5
    return pa.table({"y": y, "x": columns["x1"], "kind": kind, "id": np.arange(ROWS) // 25, "known": known})


def stored(table):
    return Loaded(lambda: table, table.num_rows, table.nbytes, {})


def assert_same(ours, right):
    if isinstance(right, dict):
        assert ours.keys() == right.keys()
        for name in right:
            assert_same(ours[name], right[name])
    elif isinstance(right, list):
        for pair in zip(ours, right, strict=True):
            assert_same(*pair)
    else:
        assert ours == (pytest.approx(right, rel=1e-9, abs=1e-12) if isinstance(right, float) else right)


@pytest.mark.parametrize("name", CASES)
def test_files_and_pages_equal_the_whole(name):
    options, data = CASES[name], stored(table())
    fit = emcore.fit(table(), **options | {"model": options["model"] | {"components": 2}}, starts=1)
    whole, sequence = fit.predict(table(), state="initial"), options.get("sequence")
    plan = Plan.of(fit, data, 0, data.size, sequence)
    scorer = Scorer(fit, data, "initial", plan, checked=False)
    first, *rest = scorer.tables(data)
    assert len(rest) > 5 and whole.imputed
    written = pd.read_parquet(io.BytesIO(b"".join(parquet_chunks(first, rest))))
    pd.testing.assert_frame_equal(written, whole.to_arrow().to_pandas(), rtol=1e-9)
    labels = pa.concat_tables(Scorer(fit, data, "initial", plan, True, ["component"]).tables(data))
    assert labels == whole.to_arrow().select(["row", *whole.kept, "component"])
    for offset, limit in ((0, 10**9), (ROWS, 5), (10**9, 1), (ROWS - 1, 1), (30, 3), (140, 90)):
        page, right = scorer.page(data, offset, limit, sequence), whole.to_dict(offset, limit)
        state, ends = page.pop("state"), right.pop("state")
        assert_same(page, right | {"offset": offset, "total": ROWS})
        if sequence:
            names = set(map(str, page["kept"]["id"]))
            assert_same(state["series"], [end for end in ends["series"] if end["name"] in names])
    assert 0 < scorer.sample(data).num_rows < ROWS / 4


def test_a_bad_cell_in_the_last_piece_of_new_data_is_found_before_the_first_is_given():
    fit = emcore.fit(jobs.blobs(width=1), {"type": "gaussian", "components": 2})
    data = stored(pa.table({"x0": [*[1.0] * 99, np.inf]}))
    with pytest.raises(emcore.InputError, match="row 99"):
        Scorer(fit, data, "new", Plan(10, None), checked=True)
