"""Redis as operators have it: shared, behind TLS and a password, backed up and restored."""

import shutil
import subprocess
from urllib.parse import quote

import pytest
import redis
from celery import Celery

from tests.support import jobs
from tests.support.processes import Redis, free_port

PASSWORD = "hush/@:#? %41"


@pytest.mark.skipif(not shutil.which("openssl"), reason="the openssl command makes the certificate")
def test_a_shared_redis_behind_tls_and_a_password(launch, start_server, tmp_path):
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
    server = start_server(
        redis_url=url, log_level="debug", CELERY_BROKER_URL=f"redis://{login}:{shared.port}/4"
    )
    jobs.fitted(server.http, jobs.small())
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
def test_backup_and_restore_as_documented(server, start_server, tmp_path):
    job = jobs.fitted(server.http, jobs.small())
    (restored := tmp_path / "restored").mkdir()
    command = ["redis-cli", "-s", server.folder / "data/redis.sock", "--rdb", restored / "appendonly.aof"]
    subprocess.run(command, check=True, capture_output=True)
    assert jobs.get(start_server("--data-dir", restored).http, job["id"]) == job
