import socket
from concurrent.futures import ThreadPoolExecutor

from tests.support import jobs
from tests.support.jobs import refusal
from tests.support.processes import Redis, Server, unnamed_files, wait_for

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


def test_errors_name_the_files_line_at_submission_and_in_predict(server):
    rows = [f"{n % 7}.5,{n % 5}" for n in range(60)]
    job_id = jobs.fitted(server.http, jobs.small(data=uploaded(server, ["y,z", *rows])))["id"]
    rows[56] = "oops,1"
    for above, line in ((["y,z"], 58), (["Spring run", "", "y,z"], 60)):
        data = uploaded(server, [*above, *rows])
        for path, body in (("", jobs.small(data=data)), (f"/{job_id}/predict", {"data": data})):
            assert (
                f"'y', line {line}:" in refusal(server.http.post(f"/v1/jobs{path}", json=body), 422)["detail"]
            )


def uploaded(server, lines):
    return {"dataset": server.http.post("/v1/datasets", content="\n".join(lines)).json()["id"]}


def test_the_private_redis_writes_to_disk_before_it_confirms(server):
    with server.redis() as store:
        assert store.config_get("append*").items() >= {"appendonly": "yes", "appendfsync": "always"}.items()


def test_an_api_that_is_killed_during_an_upload_leaves_no_file(launch, tmp_path):
    (folder := tmp_path / "temporary").mkdir()
    api = launch(Server, role="api", redis_url=launch(Redis).url, TMPDIR=folder).ready()
    with socket.create_connection(("127.0.0.1", api.port)) as client:
        client.sendall(b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99000000\r\n\r\n")
        client.sendall(b"1\n" * 16_000_000)  # more than the sockets hold, so most of it has been received
        wait_for(lambda: any(file.startswith(str(folder)) for file in unnamed_files(api.popen.pid)))
        api.kill()
    assert [path for path in folder.rglob("*") if path.is_file()] == []


def test_large_uploads_are_read_one_at_a_time_and_small_ones_pass_them(launch):
    store = launch(Redis)
    api = launch(Server, role="api", redis_url=f"{store.url}?socket_timeout=90").ready()

    def upload(content):
        with api.client() as client:
            return client.post("/v1/datasets", content=content).status_code

    def held():
        return sum(
            client["cmd"] == "evalsha" and "b" in client["flags"] for client in store.client.client_list()
        )

    store.client.execute_command("CLIENT", "PAUSE", 60_000, "WRITE")  # so that each stays in its turn
    with ThreadPoolExecutor(5) as pool:
        replies = [pool.submit(upload, b"y\n" + b"%d.5\n" % n * 300_000) for n in range(4)]
        try:
            wait_for(held)
            replies.append(pool.submit(upload, CSV))
            wait_for(lambda: held() > 1)
            assert api.http.get("/v1/jobs").status_code == 200
            assert held() == 2
        finally:
            store.client.execute_command("CLIENT", "UNPAUSE")
    assert [reply.result() for reply in replies] == [201] * 5


def test_a_job_outlives_the_deletion_of_its_dataset(server):
    dataset = jobs.upload(server.http, jobs.blobs(seed=41))
    job_id = jobs.submit(server.http, jobs.small(data={"dataset": dataset}))
    assert [server.http.delete(f"/v1/datasets/{dataset}").status_code for _ in range(2)] == [204, 204]
    refusal(server.http.get(f"/v1/datasets/{dataset}"), 404)
    job = jobs.ended(server.http, job_id)
    assert (job["status"], job["spec"]["data"]) == ("succeeded", {"dataset": dataset})
    assert server.http.get(f"/v1/jobs/{job_id}/predictions").json()["total"] == 272


def test_a_large_upload_is_a_file_that_no_process_holds_once_it_is_deleted(server):
    http, folder = server.http, server.folder / "data/files/datasets"
    before = set(folder.glob("*"))
    columns = jobs.blobs(80_000, seed=5)
    dataset = http.post("/v1/datasets", files={"file": jobs.parquet(columns)}).json()["id"]
    assert jobs.upload(http, columns) == dataset
    (file,) = set(folder.glob("*")) - before
    job_id = jobs.fitted(http, jobs.small(data={"dataset": dataset}, starts=1))["id"]
    assert http.get(f"/v1/jobs/{job_id}/predictions?limit=1").json()["total"] == 80_000
    refusal(http.post("/v1/jobs", json=jobs.small(data={"dataset": dataset}, time="none")), 422)
    for path in (f"/v1/datasets/{dataset}", f"/v1/jobs/{job_id}"):
        assert file.exists()
        http.delete(path)
    assert not file.exists()
    wait_for(lambda: not any(file.name in own.path for one in server.family() for own in one.memory_maps()))


def test_a_wrong_upload_is_a_422(server):
    for content in (b"", b"PAR1" + bytes(2**21)):
        refusal(server.http.post("/v1/datasets", content=content), 422)
    assert "'file'" in refusal(server.http.post("/v1/datasets", files={"data": CSV}), 422)["detail"]
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    refusal(server.http.post("/v1/datasets", content=CSV, headers=form), 422)


def test_without_a_folder_of_sources_a_path_is_refused(server):
    reply = server.http.post("/v1/jobs", json=jobs.small(data={"path": "a"}))
    assert "EMSERVICE_SOURCES_URL" in refusal(reply, 422)["detail"]
