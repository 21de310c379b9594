"""Redis as operators have it: shared, behind TLS and a password, backed up and restored."""

import shutil
import subprocess
from urllib.parse import quote

import pytest
import redis
from celery import Celery

from tests.support import jobs
from tests.support.processes import Redis, Server, free_port

PASSWORD = "hush/@:#? %41"


@pytest.mark.skipif(not shutil.which("openssl"), reason="the openssl command makes the certificate")
def test_a_shared_redis_behind_tls_and_a_password_with_files_on_s3(launch, start_server, s3, tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = [
        "--tls-port",
        port,
        "--tls-key-file",
        key,
        "--tls-cert-file",
        certificate,
        "--tls-auth-clients",
        "no",
    ]
    shared = launch(Redis, "--requirepass", PASSWORD, "--appendonly", "no", *tls)
    login = f":{quote(PASSWORD, safe='')}@127.0.0.1"
    plain_url = f"redis://{login}:{shared.port}/3"
    other_app = Celery(broker=plain_url, set_as_current=False)
    for queue in ("celery", "short", "long"):
        other_app.send_task("theirs", queue=queue)
    client = redis.Redis.from_url(plain_url)
    theirs = {name: client.dump(name) for name in client.scan_iter()}

    url = f"rediss://{login}:{port}/3?ssl_ca_certs={certificate}"
    foreign = f"redis://{login}:{shared.port}/4"
    server = start_server(
        redis_url=url, storage_url=s3.new_url(), log_level="debug", CELERY_BROKER_URL=foreign
    )
    for rows in (100, 80_000):  # the API itself stores a small file, and a process of its pool a large one
        data = {"dataset": jobs.upload(server.http, jobs.blobs(rows))}
        job = jobs.fitted(server.http, jobs.small(data=data, starts=1))
        assert server.http.get(f"/v1/jobs/{job['id']}/predictions?limit=1").json()["total"] == rows
    assert not client.keys("emservice:chunks:*")
    assert jobs.metric(server.http, "requeues_total", reason="message_lost") == 0
    assert {
        name: client.dump(name) for name in client.scan_iter() if not name.startswith(b"emservice:")
    } == theirs
    assert list(client.info("keyspace")) == ["db3"]

    shared.kill()  # connection errors are where a URL would be logged
    server.wait_until(lambda: "Redis is unavailable" in server.output)
    server.stop()
    assert "appendonly yes" in server.output
    assert "hush" not in server.output


@pytest.mark.skipif(not shutil.which("redis-cli"), reason="redis-cli takes the backup")
def test_backup_and_restore_as_documented(server, launch, start_server, tmp_path):
    job = jobs.fitted(server.http, jobs.small(data={"dataset": jobs.upload(server.http, jobs.blobs())}))
    (restored := tmp_path / "restored").mkdir()
    command = ["redis-cli", "-s", server.folder / "data/redis.sock", "--rdb", restored / "appendonly.aof"]
    subprocess.run(command, check=True, capture_output=True)
    without_files = launch(Server, "--data-dir", restored)
    assert without_files.popen.wait(120) == 1 and "does not hold the files" in without_files.output

    shutil.copytree(server.folder / "data/files", restored / "files")
    http, path = start_server("--data-dir", restored).http, f"/v1/jobs/{job['id']}/predictions"
    assert jobs.get(http, job["id"]) == job
    assert http.get(path).raise_for_status().json() == server.http.get(path).json()
