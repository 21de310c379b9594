import csv
import io
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from service.files.writers import csv_chunks, parquet_chunks


def csv_rows(table):
    return list(csv.reader(io.StringIO(b"".join(csv_chunks(table)).decode(), newline="")))


def test_text_that_a_spreadsheet_would_run_stays_text():
    levels = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "-5", "a=b", "007"]
    rows = csv_rows(pa.table({"=name": pa.array(levels).dictionary_encode(), "y": [-1.5] * len(levels)}))
    assert rows[0] == ["'=name", "y"]
    assert [row[0] for row in rows[1:]] == ["'" + level for level in levels[:6]] + levels[6:]
    assert {row[1] for row in rows[1:]} == {"-1.5"}


def test_ids_times_and_gaps_are_written_as_they_are():
    table = pa.table(
        {"id": [2**63 - 1, None], "t": [datetime(2024, 1, 5, 10), datetime(2024, 1, 5, 10, 0, 0, 5)]}
    )
    assert csv_rows(table)[1:] == [
        [str(2**63 - 1), "2024-01-05 10:00:00"],
        ["", "2024-01-05 10:00:00.000005"],
    ]


def test_a_long_table_comes_in_pieces_that_make_the_whole():
    table = pa.table({"row": np.arange(600_000), "p": np.random.default_rng(0).random(600_000)})
    for write, read in ((csv_chunks, pyarrow.csv.read_csv), (parquet_chunks, pq.read_table)):
        pieces = list(write(table))
        assert max(map(len, pieces)) < sum(map(len, pieces)) / 2
        assert read(pa.BufferReader(b"".join(pieces))).equals(table)
