"""A store that an earlier version wrote still opens. Add a file for each format version; change none.

`python -m tests.acceptance.test_stored` writes the file of the present version.
"""

import gzip
import json
import tempfile
from pathlib import Path

import pytest
import redis

from tests.support import jobs
from tests.support.processes import Redis, Server
from worker.jobs.records import FORMAT_VERSION

FOLDER = Path(__file__).with_name("stores")


def test_the_present_version_has_a_file():
    assert (FOLDER / f"version-{FORMAT_VERSION}.json.gz").exists()


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.json.gz")), ids=lambda file: file.name)
def test_an_old_store_opens(launch, start_server, tmp_path, file):
    saved = json.loads(gzip.decompress(file.read_bytes()))
    store = launch(Redis)
    for command in saved["commands"]:
        store.client.execute_command(*(word.encode("latin-1") for word in command))
    for name, content in saved.get("files", {}).items():
        (path := tmp_path / "files" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode("latin-1"))
    http = start_server(redis_url=store.url, storage_url=tmp_path / "files").http
    for path, reply in saved["replies"].items():
        assert http.get(path).json().items() >= reply.items(), path
    for job_id, components in saved["predictions"].items():
        assert http.get(f"/v1/jobs/{job_id}/predictions").json()["component"] == components
    for job_id in saved["unfinished"]:
        assert jobs.ended(http, job_id)["status"] == "succeeded"
    retry = http.post("/v1/jobs", json=saved["retry"]["body"], headers={"Idempotency-Key": "kept"})
    assert retry.json()["id"] == saved["retry"]["id"]


def _commands(client: redis.Redis) -> list[list[str]]:
    """Commands that rebuild the store. Unlike a dump file, they suit every version of Redis."""
    commands = []
    for key in sorted(client.keys()):
        match client.type(key):
            case b"hash":
                commands += [[b"HSET", key, *pair] for pair in client.hgetall(key).items()]
            case b"list":
                commands += [[b"RPUSH", key, *client.lrange(key, 0, -1)]]
            case b"set":
                commands += [[b"SADD", key, *client.smembers(key)]]
            case b"zset":
                entries = client.zrange(key, 0, -1, withscores=True)
                commands += [[b"ZADD", key, b"%d" % score, member] for member, score in entries]
            case _:
                commands += [
                    [b"XADD", key, at, b"items", entry[b"items"]] for at, entry in client.xrange(key)
                ]
    return [[word.decode("latin-1") for word in command] for command in commands]


def _write(folder: Path) -> None:
    store = Redis(folder / "redis")
    settings = {"redis_url": store.url, "storage_url": (files := folder / "files"), "max_progress_items": 200}
    server = Server(folder / "serve", "--workers", 1, **settings)
    try:
        http = server.ready().http
        dataset = jobs.upload(http, jobs.blobs(60))
        body = jobs.small(data=jobs.inline(jobs.blobs(40)), name="inline")
        first = http.post("/v1/jobs", json=body, headers=jobs.WAIT | {"Idempotency-Key": "kept"}).json()["id"]
        markov = {
            "type": "regression",
            "components": 2,
            "target": "x0",
            "lags": {"x0": 1},
            "switching": "markov",
        }
        second = jobs.fitted(http, {"data": {"dataset": dataset}, "model": markov, "starts": 2})["id"]
        slow = {"data": {"dataset": dataset}, "model": {"type": "gaussian", "components": 2}}
        failed = jobs.ended(http, jobs.submit(http, jobs.lasting(timeout_seconds=0.01, **slow)))["id"]
        canceled = jobs.submit(http, jobs.lasting(**slow))
        http.post(f"/v1/jobs/{canceled}/cancel")
        paths = [f"/v1/jobs/{one}" for one in (first, second, failed, canceled)]
        paths += [f"/v1/datasets/{dataset}", f"/v1/jobs/{first}/progress"]
        saved = {
            "replies": {path: http.get(path).json() for path in paths},
            "predictions": {
                one: http.get(f"/v1/jobs/{one}/predictions").json()["component"] for one in (first, second)
            },
            "retry": {"body": body, "id": first},
            "unfinished": [jobs.submit(http, jobs.lasting(8000, **slow)) for _ in range(2)],
        }
        jobs.under_way(http, saved["unfinished"][0])
        server.kill()  # one job is left running, and one queued
        saved["commands"] = _commands(store.client)
        stored = (path for path in files.rglob("*") if path.is_file())
        saved["files"] = {
            str(path.relative_to(files)): path.read_bytes().decode("latin-1") for path in stored
        }
    finally:
        server.kill()
        store.kill()
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"version-{FORMAT_VERSION}.json.gz").write_bytes(
        gzip.compress(json.dumps(saved).encode(), mtime=0)
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        _write(Path(temporary))
