"""A large source is judged by a sample, and read only in the columns that its job needs."""

import numpy as np
import pandas as pd
import pytest

import emcore
from service import admission
from worker.jobs.settings import Settings
from worker.storage.place import Place
from worker.storage.source import Source

TWO = {"components": 2}
FORMULA = {
    "type": "nonlinear",
    "target": "crop",
    "formula": "a*dose + b*crop[-1]",
    "parameters": ["a", "b"],
}
CASES = [
    (TWO | {"type": "mixed"}, ["crop", "dose", "Größe", "firm", "unused"], True),
    (
        TWO | {"type": "regression", "target": "CROP", "predictors": ["größe"]},
        ["crop", "Größe", "firm"],
        True,
    ),
    (TWO | FORMULA | {"switching": "markov"}, ["crop", "dose", "firm"], True),
    ({"type": "state_space", "states": 1, "columns": ["dose"]}, ["dose", "firm"], False),
]


@pytest.mark.parametrize(
    ("model", "columns", "suits_a_cluster"), CASES, ids=[own[0]["type"] for own in CASES]
)
def test_the_estimate_the_columns_and_the_route(tmp_path, monkeypatch, model, columns, suits_a_cluster):
    monkeypatch.setattr(admission, "WHOLE_SHARE", 0)
    monkeypatch.setattr(admission, "STEERED_ROWS", 100)
    monkeypatch.setattr("worker.storage.table.SAMPLE_BYTES", 30_000)
    values = np.random.default_rng(0).normal(size=(20_000, 3))
    frame = pd.DataFrame(values, columns=["crop", "dose", "Größe"]).assign(firm=1, unused=values[:, 0] ** 2)
    (tmp_path / "ann").mkdir()
    frame.to_parquet(tmp_path / "ann/data", row_group_size=2000)
    options, source = (
        emcore.Options(model=model, sequence="firm"),
        Source(Place(str(tmp_path), ""), "ann", "data"),
    )

    memory = emcore.measure(frame, options).memory_bytes
    roomy = Settings(dask_address="tcp://127.0.0.1:1", max_job_memory_bytes=2 * memory)
    admitted = admission.admit(source, options, roomy)
    assert admitted.memory_bytes == pytest.approx(memory, rel=0.01) and admitted.cluster is None
    assert source.pinned["columns"] == columns

    tight = roomy.model_copy(update={"max_job_memory_bytes": admitted.memory_bytes - 1})
    if suits_a_cluster:
        assert admission.admit(source, options, tight).cluster == "rows"
    else:
        with pytest.raises(emcore.InputError, match=r"too large for one worker.*cannot run on a cluster"):
            admission.admit(source, options, tight)
