import gzip
import io
import pickle
import zipfile
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from emcore.errors import InputError
from service.files.reader import TooLarge, describe, read_table, reading_of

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


def ods(rows, repeats=1):
    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
        kind = "" if value is None else f' office:value-type="float" office:value="{value}"'
        return f"<table:table-cell{kind}/>"

    row = '<table:table-row table:number-rows-repeated="{}">{}</table:table-row>'
    body = "".join(row.format(repeats, "".join(map(cell, cells))) for cells in rows)
    body += row.format(1048000, '<table:table-cell table:number-columns-repeated="1024"/>')  # as Calc ends it
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="data">{body}</table:table>')
    return sink.getvalue()


def opened(content, **how):
    return read_table(io.BytesIO(content), max_bytes=10**8, **how)


ROWS = [list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]
FILES = {
    "csv": b"x,n,code\n1.5,1,007\n,2,008\n3.25,3,\n",
    "parquet": parquet(COLUMNS),
    "xlsx": workbook(data=ROWS),
    "xls": gzip.decompress(Path(__file__).with_name("rows.xls.gz").read_bytes()),  # ROWS, saved by xlwt
    "ods": ods(ROWS),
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
    [
        FILES["parquet"],
        FILES["xlsx"],
        FILES["ods"],
        FILES["xls"][:1500],
        gzip.compress(FILES["csv"]),
        saved(np.save, np.ones((50, 2))),
    ],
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


def test_parquet_types_become_the_few_that_the_engine_takes(read):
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
        "flag": [True],
        "day": [date(2024, 1, 31)],
    }
    assert read(parquet(columns)) == expected


def test_a_pandas_index_in_parquet_is_left_out(read):
    frame = pd.DataFrame({"y": [1.5, 2.5, 4.0]}, index=[7, 3, 4])
    assert read(saved(frame.to_parquet)) == {"y": [1.5, 2.5, 4.0]}


@pytest.mark.parametrize(
    ("index", "name"),
    [
        (pd.RangeIndex(5, 11, 2, name="step"), "step"),
        (pd.Index([7, 3, 4], name="id"), "id"),
        (pd.Index(["ann", "bob", "cy"]), "index"),
        (pd.date_range("2024-01-01", periods=3), "index"),
    ],
)
def test_a_pandas_index_with_a_name_dates_or_text_is_a_column(read, index, name):
    frame = pd.DataFrame({"y": [1.5, 2.5, 4.0]}, index=index)
    assert read(saved(frame.to_parquet)) == {"y": [1.5, 2.5, 4.0], name: index.tolist()}


def test_categories_and_booleans_keep_their_type():
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(
                ["large", None, "small", "large"], ["small", "medium", "large"], ordered=True
            ),
            "code": pd.Categorical([77, 10, None, 20]),
            "plain": list("abab"),
            "flag": [True, False, True, True],
        }
    )
    table = opened(saved(frame.to_parquet, row_group_size=2))
    pd.testing.assert_frame_equal(table.to_pandas(), frame)
    assert [column["kind"] for column in describe(table)] == ["text", "text", "text", "boolean"]
    for content in (saved(np.save, np.array([True, False])), b'{"x0": true}\n{"x0": false}\n'):
        assert opened(content)["x0"].type == pa.bool_()


@pytest.mark.parametrize(
    "freq", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "D", "h", "min", "s", "ms"]
)
def test_a_period_is_its_start(read, freq):
    periods = pd.period_range("1969-11-05", periods=9, freq=freq).insert(3, pd.NaT)
    starts = read(saved(pd.DataFrame({"t": periods}).to_parquet))["t"]
    assert pd.to_datetime(starts).tolist() == periods.start_time.tolist()


def test_times_past_the_range_of_nanoseconds(read):
    times = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 1, 31, 1, 2, 3, 4)]
    assert read(parquet({"t": times}, use_deprecated_int96_timestamps=True, store_schema=False)) == {
        "t": times
    }
    assert read(parquet({"d": pa.array([10**10, None], pa.duration("s"))})) == {"d": [1e10, None]}


def test_a_sheet_reports_its_own_rows():
    table = opened(workbook(notes=[["Made by Ann"]], data=[["Spring run"], [], *ROWS[:2], [], *ROWS[2:]]))
    assert (
        table.schema.metadata[b"emcore"]
        == b'{"unnamed": false, "unit": "sheet row", "runs": [[0, 4], [1, 6]]}'
    )
    reading = reading_of(table)
    assert (reading["sheet"], reading["header"]) == ("data", 3)
    assert [notice["lines"] for notice in reading["notices"] if notice["code"] == "passed_over"] == [[1], [5]]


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
        pytest.param(ods([[1, 2]], repeats=10**6), id="ods repeats"),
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
