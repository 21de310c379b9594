from tests.support import jobs
from tests.support.jobs import refusal

CSV = b"height,kind\n1.5,oak\n,elm\n2.5,oak\n"


def test_a_body_and_a_form_give_the_same_dataset(server):
    reply = server.http.post("/v1/datasets", content=CSV, headers={"Content-Type": "text/csv"})
    assert reply.status_code == 201
    assert reply.json()["rows"] == 3
    assert reply.json()["columns"] == [
        {"name": "height", "kind": "number", "missing": 1},
        {"name": "kind", "kind": "text", "missing": 0},
    ]
    again = server.http.post("/v1/datasets", files={"file": ("trees.csv", CSV)}).json()
    assert (again["id"], again["name"]) == (reply.json()["id"], "trees.csv")
    assert server.http.get(reply.headers["Location"]).json() == again
    assert server.http.get("/v1/datasets?limit=1").json()["items"] == [again]


def test_an_upload_says_how_it_was_read_and_takes_settings(server):
    plain = server.http.post("/v1/datasets", content=CSV).json()
    titled = server.http.post("/v1/datasets", content=b"Trees of 2024\n\n" + CSV).json()
    assert (titled["id"], plain["reading"]["notices"]) == (plain["id"], [])
    assert (titled["reading"]["header"], titled["reading"]["notices"][0]["lines"]) == (3, [1])

    def columns(query):
        reply = server.http.post(f"/v1/datasets?{query}", content=b"region,y\nNA,1\nEMEA,-9\nAPAC,2\n")
        return [(column["name"], column["kind"], column["missing"]) for column in reply.json()["columns"]]

    assert columns("") == [("region", "text", 1), ("y", "integer", 0)]
    assert columns("missing=&text=y") == [("region", "text", 0), ("y", "text", 0)]
    assert columns("missing=-9,APAC&missing=EMEA") == [("region", "text", 2), ("y", "integer", 1)]
    assert columns("header=none") == [("x0", "text", 1), ("x1", "text", 0)]
    assert "dmy" in refusal(server.http.post("/v1/datasets?date_order=x", content=CSV), 422)["detail"]


def test_a_job_outlives_the_deletion_of_its_dataset(server):
    dataset = jobs.upload(server.http, jobs.blobs(seed=41))
    job_id = jobs.submit(server.http, jobs.small(data={"dataset": dataset}))
    assert [server.http.delete(f"/v1/datasets/{dataset}").status_code for _ in range(2)] == [204, 204]
    refusal(server.http.get(f"/v1/datasets/{dataset}"), 404)
    job = jobs.ended(server.http, job_id)
    assert (job["status"], job["spec"]["data"]) == ("succeeded", {"dataset": dataset})
    assert server.http.get(f"/v1/jobs/{job_id}/predictions").json()["total"] == 272


def test_a_wrong_upload_is_a_422(server):
    refusal(server.http.post("/v1/datasets", content=b""), 422)
    assert "'file'" in refusal(server.http.post("/v1/datasets", files={"data": CSV}), 422)["detail"]
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    refusal(server.http.post("/v1/datasets", content=CSV, headers=form), 422)
