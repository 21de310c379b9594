"""Public data sets reach their known maximum log-likelihoods, over HTTP and with default options."""

from pathlib import Path

import pytest

from tests.support import jobs
from tests.support.reference import FOLDER, cases

CASES = [*cases("cases.json").values()] or [{"name": "all"}]


@pytest.mark.skipif(not FOLDER, reason="EMSERVICE_REFERENCE does not name a folder of reference cases")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_reference_case(server, case):
    file = Path(FOLDER, "data", case["file"]).read_bytes()
    dataset = server.http.post("/v1/datasets", content=file, headers={"Content-Type": "text/csv"}).json()
    job = jobs.fitted(server.http, case["spec"] | {"data": {"dataset": dataset["id"]}})
    result = job["result"]
    assert result["converged"]
    assert "collapsed_component" not in job["summary"]["warnings"]
    assert result["log_likelihood"] >= case["log_likelihood"] - 0.01
    if "weights" not in case["spec"]:
        terms = server.http.get(f"/v1/jobs/{job['id']}/predictions").json()["log_likelihood"]
        assert sum(term or 0 for term in terms) == pytest.approx(result["log_likelihood"], abs=1e-6)
