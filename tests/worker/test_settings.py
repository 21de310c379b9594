import pytest

from worker.board import Board
from worker.jobs.cache import Cache
from worker.jobs.errors import StartupError
from worker.jobs.settings import load_settings


def test_the_forms_of_a_key(monkeypatch):
    monkeypatch.setenv("EMSERVICE_API_KEYS", "bare, ann:one,ann:two:read,three:read,")
    keys = [(key.owner, key.secret.get_secret_value(), key.read_only) for key in load_settings().api_keys]
    assert keys == [
        ("default", "bare", False),
        ("ann", "one", False),
        ("ann", "two", True),
        ("default", "three", True),
    ]
    assert "three" not in repr(load_settings())


@pytest.mark.parametrize("keys", ["ann:hush:write", "ann:", "ann:hush,bob:hush", "a b:hush"])
def test_a_wrong_key_is_refused_without_being_shown(monkeypatch, keys):
    monkeypatch.setenv("EMSERVICE_API_KEYS", keys)
    with pytest.raises(StartupError, match="EMSERVICE_API_KEYS: entry") as caught:
        load_settings()
    assert "hush" not in str(caught.value)


def test_sizes_take_units_and_an_empty_value_is_the_default(monkeypatch):
    monkeypatch.setenv("EMSERVICE_MAX_BODY_BYTES", "2MiB")
    monkeypatch.setenv("EMSERVICE_THREADS", "")
    settings = load_settings()
    assert (settings.max_body_bytes, settings.threads) == (2**21, None)


def test_a_place_is_a_folder_or_s3_and_raises_the_limits(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    plain = load_settings()
    monkeypatch.setenv("EMSERVICE_STORAGE_URL", "files")
    settings = load_settings()
    assert settings.storage_url.get_secret_value() == str(tmp_path / "files")
    assert settings.max_rows > plain.max_rows and settings.max_stored_bytes > plain.max_stored_bytes
    monkeypatch.setenv("EMSERVICE_SOURCES_URL", "ftp://ann:hush@127.0.0.1/data")
    with pytest.raises(
        StartupError, match=r"^EMSERVICE_SOURCES_URL: expected a folder, or s3://BUCKET/PREFIX\.$"
    ):
        load_settings()


def test_running_jobs_share_the_cores():
    board = Board(concurrency=8, cores=8)
    shares = []
    for lane, index in [("long", 0), ("short", 0), ("long", 5), *[("short", n) for n in range(1, 8)]]:
        board.seat(lane, index).take(None, 0)
        shares.append(board.threads())
    assert shares == [8, 4, 2, 2, 1, 1, 1, 1, 1, 1]


def test_the_cache_drops_the_least_recently_used():
    cache, loads = Cache(10), []
    for key in "abacab":
        cache.get(key, lambda key=key: (loads.append(key), 4))
    assert loads == ["a", "b", "c", "b"]
