import gzip
import io
import pickle
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from emcore.errors import InputError
from service.files.reader import TooLarge, describe

COLUMNS = {"x": [1.5, None, 3.25], "n": [1, 2, 3], "code": ["007", "008", None]}


def saved(write, *arguments, **options):
    sink = io.BytesIO()
    write(sink, *arguments, **options)
    return sink.getvalue()


def parquet(columns, **options):
    return saved(lambda sink: pq.write_table(pa.table(columns), sink, **options))


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


ROWS = [list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]
FILES = {
    "csv": b"x,n,code\n1.5,1,007\n,2,008\n3.25,3,\n",
    "parquet": parquet(COLUMNS),
    "xlsx": workbook(data=ROWS),
    "json lines": b'{"x":1.5,"n":1,"code":"007"}\n\n{"n":2,"code":"008"}\n{"x":3.25,"n":3,"code":null}\n',
    "json list": b'[{"x":1.5,"n":1,"code":"007"},\n{"n":2,"code":"008"},{"x":3.25,"n":3}]',
}


@pytest.mark.parametrize("form", FILES)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_format_is_known_by_its_content(read, form, pack):
    assert (
        read(pack(FILES[form]), name="data.txt", content_type="application/x-www-form-urlencoded") == COLUMNS
    )


@pytest.mark.parametrize(
    "content",
    [FILES["parquet"], FILES["xlsx"], gzip.compress(FILES["csv"]), saved(np.save, np.ones((50, 2)))],
)
def test_a_file_cut_short_is_refused(read, content):
    with pytest.raises(InputError):
        read(content[:-20])


def test_npy(read):
    matrix = np.array([[1.5, np.nan], [3, 4]])
    for array in (matrix, np.asfortranarray(matrix), matrix.astype(">f4")):
        assert read(saved(np.save, array)) == {"x0": [1.5, 3], "x1": [None, 4]}
    assert read(saved(np.save, np.arange(2))) == {"x0": [0, 1]}
    records = np.array([(1, 2.5, "a")], dtype=[("n", "i2"), ("y", "f8"), ("g", "U1")])
    assert read(saved(np.save, records)) == {"n": [1], "y": [2.5], "g": ["a"]}
    with pytest.raises(InputError, match="shape"):
        read(saved(np.save, np.ones((2, 2, 2))))


def test_a_table_on_its_side_is_refused(read):
    for content in (saved(np.save, np.ones((1, 200_000), "u1")), "1," * 200_000):
        with pytest.raises(InputError, match="a row of its own"):
            read(content)


def test_pickles_are_never_loaded(read):
    for content in (saved(np.save, np.array([{}], object)), pickle.dumps([1.5])):
        with pytest.raises(InputError, match="pickle"):
            read(content)


def test_parquet_types_become_numbers_dates_or_text(read):
    columns = {
        "price": [Decimal("1.50")],
        "big": pa.array([2**64 - 1], pa.uint64()),
        "level": pa.array(["a"]).dictionary_encode(),
        "flag": [True],
        "day": ["31.01.2024"],
        "nested": [["a", "b"]],
    }
    expected = {
        "price": [1.5],
        "big": [str(2**64 - 1)],
        "level": ["a"],
        "flag": ["true"],
        "day": [date(2024, 1, 31)],
    }
    assert read(parquet(columns)) == expected


def test_a_pandas_index_in_parquet_is_left_out(read):
    frame = pd.DataFrame({"y": [1.5, 2.5, 4.0]}, index=[7, 3, 4])
    assert read(saved(frame.to_parquet)) == {"y": [1.5, 2.5, 4.0]}


def test_json_lines_name_a_broken_line_and_keep_a_faulty_cell(read):
    with pytest.raises(InputError, match="Line 2 is not valid JSON"):
        read('{"x": 1}\n{"x": }\n')
    assert read('{"x": 1.5}\n{"x": "oops"}\n') == {"x": ["1.5", "oops"]}
    assert read('{"x": 1}\n' * 300 + '{"x": 1.5, "late": 2}\n')["late"][-2:] == [None, 2]
    assert read("[1, 2]\n[3, 4]\n") == {"x0": [1, 3], "x1": [2, 4]}


def test_a_workbook_as_people_lay_it_out(read):
    rows = [[None, *row] for row in ROWS]
    sheet = [["Spring run"], [], *rows[:2], [], *rows[2:], [None, "Total", 6]]
    assert read(workbook(notes=[["Made by Ann"], ["Version", 2]], data=sheet)) == COLUMNS


def test_a_workbook_with_numbers_as_text_and_dates(read):
    rows = [["t", "y"], [datetime(2024, 1, 1), 1.234], [datetime(2024, 1, 1, 6), "2,5"]]
    assert read(workbook(data=rows)) == {"t": [row[0] for row in rows[1:]], "y": [1.234, 2.5]}


def test_a_sheet_can_be_named(read):
    content = workbook(first=ROWS, second=[["y"], [1]])
    assert read(content, sheet="second") == {"y": [1]}
    with pytest.raises(InputError, match="Did you mean 'second'"):
        read(content, sheet="secnod")


def far_off_cell():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    return saved(book.save)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(b"x\n" + b"1\n" * 100_000, id="plain"),
        pytest.param(gzip.compress(b"x\n" + b"1\n" * 100_000), id="gzip"),
        pytest.param(parquet({"x": np.zeros(100_000)}), id="parquet runs"),
        pytest.param(parquet({"x": ["a" * 1000] * 1000}), id="parquet dictionary"),
        pytest.param(workbook(data=[["a" * 30_000 + str(n)] for n in range(10)]), id="xlsx"),
        pytest.param("".join(f'{{"k{n}":1}}\n' for n in range(1000)), id="json keys"),
        pytest.param(far_off_cell(), id="xlsx grid"),
    ],
)
def test_the_size_limit_holds_after_unpacking(read, content):
    with pytest.raises(TooLarge):
        read(content, max_bytes=100_000)


def test_describe():
    assert describe(pa.table(COLUMNS | {"day": [date(2024, 1, 1)] * 3})) == [
        {"name": "x", "kind": "number", "missing": 1},
        {"name": "n", "kind": "integer", "missing": 0},
        {"name": "code", "kind": "text", "missing": 1},
        {"name": "day", "kind": "date", "missing": 0},
    ]
