"""Parquet in place: what is read, what a path can reach, and what a change does."""

import os
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import emcore
from emcore.errors import InputError
from tests.support.jobs import parquet
from worker.jobs.errors import SourceChanged
from worker.storage import table as tables
from worker.storage.place import Place
from worker.storage.source import Source


@pytest.fixture
def place(place_url):
    return Place(place_url, "EMSERVICE_SOURCES_URL")


@pytest.fixture
def folder(tmp_path):
    return Place(str(tmp_path), "EMSERVICE_SOURCES_URL")


def put(place, name, content, **options):
    if place.is_local:
        os.makedirs(os.path.dirname(place.path(name)), exist_ok=True)
    with place.file_system.open_output_stream(place.path(name)) as file:
        if isinstance(content, bytes):
            file.write(content)
        else:
            pq.write_table(pa.table(content), file, **options)


def test_any_range_is_those_rows_of_the_files_in_order(place, monkeypatch):
    monkeypatch.setattr("worker.storage.source.FEWEST_BATCH_ROWS", 4)
    whole = pa.table({"y": np.arange(120.0), "word": [f"w{n}" for n in range(120)]})
    for number, (start, stop) in {1: (0, 50), 2: (50, 51), 3: (51, 51), 10: (51, 120)}.items():
        put(place, f"ann/d/part-{number}.parquet", whole[start:stop], row_group_size=20)
    for name in ("d/_SUCCESS", "d/.part-1.crc", "d/_temporary/0/part-9.parquet", "d2/part-0.parquet"):
        put(place, f"ann/{name}", b"not data")
    source = Source(place, "ann", "./d/")
    assert source.whole().equals(whole)
    for start, stop in np.sort(np.random.default_rng(0).permutation(121)[:8].reshape(-1, 2)).tolist():
        assert pickle.loads(pickle.dumps(source.loader(start, stop)))().equals(whole[start:stop])
        assert pa.concat_tables(own for _, own in source.pieces(16, start, stop)).equals(whole[start:stop])
    assert Source(place, "ann", "d/part-10.parquet").rows == 69


def test_a_large_source_is_joined_into_single_arrays_and_errors_count_its_rows(folder, monkeypatch):
    monkeypatch.setattr(tables, "PARTITION_BYTES", 100)
    frame = pd.DataFrame({"y": [*range(49), np.inf], "kind": pd.Categorical(["b", "a"] * 25, ["b", "a"])})
    put(folder, "ann/f", frame, row_group_size=20)
    source = Source(folder, "ann", "f")
    assert [column.num_chunks for column in source.whole().columns] == [1, 1]
    pd.testing.assert_frame_equal(source.whole().to_pandas(), frame)
    with pytest.raises(InputError, match="row 49"):
        emcore.as_table(source.read(40, 50)).numbers("y")


def test_hive_folders_read_as_pandas_reads_them(folder, tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "y": random.normal(size=60),
            "year": random.choice([2025, 2026], 60),
            "city": ["a/b", "São P", "x"] * 20,
        }
    )
    frame.set_axis(random.permutation(60)).to_parquet(tmp_path / "ann/sales", partition_cols=["year", "city"])
    ours, theirs = Source(folder, "ann", "sales").whole().to_pandas(), pd.read_parquet(tmp_path / "ann/sales")
    assert ours.to_dict("list") == theirs.to_dict("list")
    assert list(map(str, ours.dtypes)) == list(map(str, theirs.dtypes))
    assert Source(folder, "ann", "sales/year=2026").names == ["y", "city"]


def test_files_may_differ_in_type_where_nothing_is_lost(folder):
    put(folder, "ann/d/k=1/0", {"y": pa.array([1], pa.int32()), "note": pa.nulls(1), "list": [[1]]})
    put(folder, "ann/d/k=__HIVE_DEFAULT_PARTITION__/0", {"note": ["a", "b"], "y": [1.5, np.nan]})
    right = {"y": [1.0, 1.5, None], "note": [None, "a", "b"], "k": [1, None, None]}
    assert Source(folder, "ann", "d").whole().to_pydict() == right


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("1", {"z": [1.0]}, "has the column 'y'"),
        ("1", {"y": ["a"]}, "differ in a column's type"),
        ("notes.txt", b"some words about the data", "'d/notes.txt' cannot be read as Parquet"),
        ("1", parquet({"y": [1.0]})[:-5], "'d/1' cannot be read as Parquet"),
        ("_delta_log/0.json", b"{}", "Delta Lake"),
    ],
    ids=range(5),
)
def test_a_folder_that_is_not_one_table_is_refused_by_its_cause(folder, name, content, cause):
    put(folder, "ann/d/0", {"y": [1.0]})
    put(folder, f"ann/d/{name}", content)
    with pytest.raises(InputError, match=cause):
        Source(folder, "ann", "d")


def test_no_spelling_leaves_the_owners_folder(place):
    for name in ("ann/own", "bob/theirs", "anna/theirs", "theirs"):
        put(place, name, {"y": [1.0]})
    spellings = ["../bob/theirs", "own/../../bob", "..", "/bob/theirs", place.path("bob"), "..\\bob", "own\0"]
    spellings += ["%2e%2e/bob", "file:///bob", "s3://bucket/bob", "~", "*", "", "a/theirs", "x" * 999]
    for owner, path in [*(("ann", path) for path in spellings), (".", "bob/theirs"), ("an", ".")]:
        with pytest.raises(InputError) as caught:
            Source(place, owner, path)
        assert caught.value.pointer == "/data/path" and place.path() not in str(caught.value).replace(
            path, ""
        )
    assert Source(place, "ann", ".").rows == 1


def test_links_are_followed_only_within_the_owners_folder(folder, tmp_path):
    for name in ("ann/d/own", "ann/mixed/own", "ann/loop/own", "bob/d/own"):
        put(folder, name, {"y": [1.0]})
    links = {"ann/latest": "d", "ann/file": "../bob/d/own", "ann/out": "../bob", "eve": "bob"}
    for name, target in (links | {"ann/mixed/more": "../../bob/d", "ann/loop/again": "."}).items():
        (tmp_path / name).symlink_to(target)
    os.mkfifo(tmp_path / "ann/pipe")
    for owner, path in [
        ("eve", "d"),
        *(("ann", own) for own in ("file", "out/d", "out/none", "mixed", "loop")),
    ]:
        with pytest.raises(InputError, match="is a link"):
            Source(folder, owner, path)
    with pytest.raises(InputError, match="no file"):
        Source(folder, "ann", "pipe")
    source = Source(folder, "ann", "latest")
    assert source.whole().num_rows == 1
    (tmp_path / "ann/d").rename(tmp_path / "bob/taken")
    (tmp_path / "ann/d").symlink_to("../bob/taken")
    with pytest.raises(SourceChanged):
        source.whole()


@pytest.mark.parametrize("change", ["rewritten", "damaged", "removed", "added"])
def test_a_change_is_noticed_before_any_row_of_it_is_given(place, tmp_path, change):
    for name in "01":
        put(place, f"ann/d/{name}", {"y": [1.0, 2.0]})
    source = Source(place, "ann", "d")
    source.check()
    pieces = source.pieces(2, 0, 4)
    next(pieces)
    if place.is_local:  # the clock of a file system has steps of milliseconds
        before, clock = os.stat(place.path("ann/d/1")), tmp_path / "clock"
        while clock.touch() or clock.stat().st_ctime_ns <= before.st_ctime_ns:
            pass
    if change == "removed":
        place.remove("ann/d/1")
    else:
        put(
            place,
            f"ann/d/{2 if change == 'added' else 1}",
            b"x" if change == "damaged" else {"y": [3.0, 4.0]},
        )
    if change == "rewritten" and place.is_local:  # with the same size and time, as `cp -p` can leave it
        os.utime(place.path("ann/d/1"), ns=(before.st_atime_ns, before.st_mtime_ns))
    for use in (
        source.check,
        lambda: Source(place, "ann", **source.pinned),
        *[pieces.__next__] * (change != "added"),
    ):
        with pytest.raises(SourceChanged, match="has changed"):
            use()


@pytest.mark.parametrize("seed", range(3))
def test_partitions_cover_the_rows_and_keep_series_whole(folder, monkeypatch, seed):
    monkeypatch.setattr(tables, "MIB", 1)
    random = np.random.default_rng(seed)
    groups = np.sort(random.integers(30, size=400))
    series = 3 * groups + random.integers(3, size=400)  # three at a time are interleaved
    put(folder, "ann/f", {"id": series, "n": np.arange(400)}, row_group_size=37)
    parts = [load() for load in Source(folder, "ann", "f").partitions("ID")]
    assert len(parts) >= 8 and pa.concat_tables(parts)["n"].to_pylist() == list(range(400))
    assert sum(len(part["id"].unique()) for part in parts) == len(set(series))
