"""A page is those rows of the whole answer, and the files behind pages are bounded."""

import asyncio
import os
import tempfile

import numpy as np
import pyarrow as pa
import pytest

import emcore
from service import pages
from service.page_files import PageFiles
from tests.support import jobs
from tests.support.jobs import refusal
from tests.support.processes import unnamed_files, wait_for

ROWS = 300
LAGGED = {"type": "regression", "target": "y", "lags": {"y": 2}}
MODELS = {
    "mixture": {"type": "mixed"},
    "chain": {"type": "gaussian", "columns": ["y"], "switching": "markov"},
    "lagged": LAGGED | {"switching": "iid"},
    "lagged chain": LAGGED | {"switching": "markov"},
}


def table(seed):
    """Interleaved series, gaps in a few blocks only, and kept columns of awkward types."""
    random = np.random.default_rng(seed)
    y, kind = jobs.blobs(ROWS, seed)["x0"].tolist(), random.choice(["a", "b", "c"], ROWS).tolist()
    y[100] = kind[200] = None
    kept = {"n": [None, *range(1, ROWS)], "word": [f"w{row % 7}" for row in range(ROWS)]}
    return {"y": y, "kind": kind, "id": random.integers(12, size=ROWS).tolist()} | kept


def as_arrow(columns):
    more = {"word": pa.array(columns["word"]).dictionary_encode(), "n": pa.array(columns["n"], pa.date32())}
    return pa.table(columns | more)


@pytest.mark.parametrize("form", [dict, as_arrow])
@pytest.mark.parametrize("name", MODELS)
def test_any_page_equals_those_rows_of_the_whole(monkeypatch, name, form):
    monkeypatch.setattr(pages, "CELLS_PER_BLOCK", 200)
    data, sequence = emcore.as_table(form(table(len(name)))), None if name == "mixture" else "id"
    keep = ["n", "word"] if sequence else ["n", "word", "id"]
    fit = emcore.fit(data, MODELS[name] | {"components": 2}, sequence=sequence, keep=keep, starts=1)
    whole = fit.predict(data, state="initial")
    spans = [(0, ROWS), (0, 10**9), (ROWS, 5), (10**9, 1), (ROWS - 1, 1)]
    spans += np.random.default_rng(0).integers(1, ROWS, size=(40, 2)).tolist()
    with tempfile.TemporaryFile() as file:
        pages.kept_in(file.fileno(), lambda: pages.split(whole, data, sequence), 10**9)
        parts = pages.kept_in(file.fileno(), pytest.fail, 10**9)
        for offset, limit in spans:
            page, right = pages.page(parts, offset, limit), whole.to_dict(offset, limit)
            state, ends = page.pop("state"), right.pop("state")
            assert page == right | {"offset": offset, "total": ROWS}
            if sequence:
                names = set(map(str, page["kept"]["id"]))
                assert state["series"] == [end for end in ends["series"] if end["name"] in names]
        if sequence:  # a page's state continues the series that it leaves out, too
            more, state = {"y": [1.0] * 12, "id": list(range(12))}, pages.page(parts, 0, 1)["state"]
            np.testing.assert_allclose(
                fit.predict(more, state).probabilities, fit.predict(more, whole.state).probabilities
            )


def test_parts_that_do_not_fit_or_were_half_written_are_made_again():
    parts = pages.Parts(3, lambda index: bytes([index]) * 1000)
    with tempfile.TemporaryFile(buffering=0) as file:
        assert pages.kept_in(file.fileno(), lambda: parts, 2000) is parts
        assert os.fstat(file.fileno()).st_size == 0
        os.pwrite(file.fileno(), b"left by a killed writer", 8)
        assert pages.kept_in(file.fileno(), lambda: parts, 4000).get(2) == parts.get(2)


def test_the_least_recently_used_files_make_room():
    async def sizes_found():
        files, found = PageFiles(max_bytes=250), []
        for job_id in "abacab":
            with files.opened("ann", job_id) as file:
                found.append(os.fstat(file.fileno()).st_size)
                os.pwrite(file.fileno(), bytes(100), 0)
        return found

    assert asyncio.run(sizes_found()) == [0, 0, 100, 0, 100, 0]


def test_a_jobs_file_has_no_name_and_goes_with_the_job(server):
    api = server.child("api").pid
    path, before = f"/v1/jobs/{jobs.fitted(server.http, jobs.small())['id']}", unnamed_files(api)
    assert server.http.get(f"{path}/predictions?limit=3").json()["total"] == 272
    (file,) = unnamed_files(api) - before
    server.http.delete(path)
    wait_for(lambda: file not in unnamed_files(api))
    refusal(server.http.get(f"{path}/predictions?limit=3"), 404)
