"""The reader drops no line and alters no text without a notice, and a setting overrules each guess."""

import csv
import io
import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest

from emcore.errors import InputError
from service.files.reader import read_table, reading_of

FIRMS = "firm,sales,staff\nShell,12.5,80\nEni,7.25,31\nBP,9,67\n"


def opened(content, **how):
    return read_table(
        io.BytesIO(content.encode() if isinstance(content, str) else content), max_bytes=10**8, **how
    )


def notices(table, code):
    return [notice for notice in reading_of(table)["notices"] if notice["code"] == code]


def passed_over(table):
    return sorted(line for notice in notices(table, "passed_over") for line in notice["lines"])


def lines_of(table):
    runs = json.loads(table.schema.metadata[b"emcore"])["runs"]
    ends = [row for row, _ in runs[1:]] + [table.num_rows]
    return [line + n for (row, line), end in zip(runs, ends, strict=True) for n in range(end - row)]


def column_of(cells, **how):
    return opened("v;n\n" + "".join(f"{cell};1\n" for cell in cells), **how)


def test_a_clean_file_has_choices_and_no_notice():
    assert reading_of(opened(FIRMS + "\n")) == {
        **{"format": "text", "encoding": "utf-8", "separator": ",", "decimal": ".", "header": 1},
        "notices": [],
    }


@pytest.mark.parametrize("last", ["Total,14.1,100", "Total,28.75,100", "Mean,11,59", "Sum,,95"])
def test_a_firm_called_total_is_kept(last):
    table = opened(FIRMS + last + "\n")
    assert (table.num_rows, passed_over(table)) == (4, [])


@pytest.mark.parametrize(
    "last",
    [
        "Total,28.75,178",
        "Average,9.58,59.3",
        "Total:,$28.8,59",
        "Total,28.75",
        "Sum,28.75,178\nMean,9.6,59",
        "Total,,",
    ],
)
def test_true_totals_and_averages_are_passed_over_with_a_notice(last):
    table = opened(FIRMS + last)
    assert table.equals(opened(FIRMS))
    assert passed_over(table) == [5, 6][: len(last.splitlines())]


def test_footer_settles_the_last_rows():
    assert opened(FIRMS + "Total,28.75,178", footer=0).num_rows == 4
    assert notices(opened(FIRMS + "Total,1,1"), "kept_total")[0]["lines"] == [5]
    table = opened(FIRMS + "Total,1,1\n\nmade by,Ann,on,Monday\n", footer=2)
    assert (table.equals(opened(FIRMS)), passed_over(table)) == (True, [5, 7])
    assert opened(FIRMS + "Total,14.1,100\nTotal,42.85,278\n", footer=1)["firm"][-1].as_py() == "Total"


def test_a_first_row_of_words_is_data_or_reported():
    rows = "C2,basic,1.5,20\nC3,gold,2.5,30\nC4,basic,3.5,40\n"
    text = "id,plan,spend,age\nC1,basic,unknown,unknown\n" + rows
    assert opened(text)["spend"].to_pylist() == ["unknown", "1.5", "2.5", "3.5"]
    assert opened(text, missing=["unknown"])["spend"].to_pylist() == [None, 1.5, 2.5, 3.5]
    text = "id,plan,spend,age\nC1,trial,unknown,refused\n" + rows
    assert passed_over(opened(text)) == [2]
    assert opened(text, header="1")["id"][0].as_py() == "C1"
    assert opened(text, missing=["unknown,refused"])["age"].to_pylist() == [None, 20, 30, 40]


@pytest.mark.parametrize("seed", range(3))
def test_a_first_row_that_counts_up_among_small_integers_is_data(seed):
    rows = np.random.default_rng(seed).integers(5, size=(60, 5))
    text = "0,1,2,3,4\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
    table = opened(text)
    assert (table.num_rows, notices(table, "header")[0]["lines"]) == (61, [1])
    assert json.loads(table.schema.metadata[b"emcore"])["unnamed"]
    assert opened(text, header="1").column_names == list("01234")


def test_header_names_its_lines_or_none():
    text = "land,2019,2020\nA,5,6\nB,7,8\n"
    assert notices(opened(text), "header")[0]["lines"] == [1]
    assert opened(text, header="none")["x1"].to_pylist() == [2019, 5, 7]
    table = opened("a;b;c;d\n" * 300 + "x,y\n1,2\n3,4\n5,6\n", header="301-302")
    assert (table.to_pydict(), passed_over(table)) == ({"x": [3, 5], "y": [4, 6]}, [*range(1, 301), 302])


@pytest.mark.parametrize(
    "ids",
    [
        ["+491701234500", "+491701234501"],
        ["+49 170 123 450", "+49 170 123 451"],
        ["+491701234500", "unlisted", "+49 170 123 451"],
        ["1.1", "1.10", "1.2"],
        ["1.1", "1.10", "1.1", "2"],
        ["1,1", "1,10", "1,2"],
        ["1", "1.0", "1.05"],
        ["12E3", "12000", "7"],
        ["0.12345678901234567891", "0.12345678901234567892"],
    ],
)
def test_ids_come_back_as_typed(ids):
    assert column_of(ids)["v"].to_pylist() == ids


@pytest.mark.parametrize(
    "cells", [["2", "2.0", "2", "3.5"], ["1.5", "1.50", "-1"], ["1.5", "1.50", "1.5", "1.05"], ["0", "0.0"]]
)
def test_unevenly_written_measurements_are_numbers(cells):
    assert column_of(cells)["v"].to_pylist() == list(map(float, cells))


def test_text_and_decimal_settle_what_is_a_number():
    assert "'1.1' and '1.10'" in notices(column_of(["1.1", "1.10"]), "kept_as_text")[0]["message"]
    assert column_of(["1,1", "1,10"], decimal=",")["v"].to_pylist() == [1.1, 1.1]
    cells = ["1.50", "NA", "2024-01-31", "$5 "]
    assert column_of(cells, text=["v"])["v"].to_pylist() == cells
    assert opened('{"day": "2024-01-31"}\n', text=["day"]).to_pydict() == {"day": ["2024-01-31"]}


def test_a_first_column_without_a_name_stays_if_it_is_text():
    assert opened(",y\nann,1\nbob,2\n").to_pydict() == {"index": ["ann", "bob"], "y": [1, 2]}
    assert opened(",index\nann,1\nbob,2\n").to_pydict() == {"index_1": ["ann", "bob"], "index": [1, 2]}
    assert notices(opened(",y\n17,1\n12,2\n"), "left_out")[0]["column"] == "index"
    assert opened(",y\n17,1\n12,2\n", text=["index"])["index"].to_pylist() == ["17", "12"]


def test_missing_says_which_spellings_are_gaps():
    text = "region,y\nNA,1\nEMEA,-99\nAPAC,3\nNA,\n"
    (notice,) = notices(opened(text), "missing")
    assert (notice["column"], "'NA' in 2 of 4" in notice["message"]) == ("region", True)
    regions = ["NA", "EMEA", "APAC", "NA"]
    assert opened(text, missing=[""]).to_pydict() == {"region": regions, "y": [1, -99, 3, None]}
    assert opened(text, missing=["-99"]).to_pydict() == {"region": regions, "y": [1, None, 3, None]}
    assert opened("y\n-99.0\n1.5\n", missing=["-99"])["y"].to_pylist() == [None, 1.5]
    assert opened('{"y": -99.0}\n{"y": 1.5}\n', missing=["-99"])["y"].to_pylist() == [None, 1.5]


@pytest.mark.parametrize(
    ("cells", "example"),
    [(["$5", "$7"], "'$5' as 5"), (["1.200", "1,5"], "'1.200' as 1200"), (["a ", "b"], "'a ' as 'a'")],
)
def test_respelled_cells_are_reported(cells, example):
    assert example in notices(column_of(cells), "respelled")[0]["message"]


@pytest.mark.parametrize("form", ["%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d-%m-%y", "%d.%m.%y"])
@pytest.mark.parametrize("seed", range(3))
def test_a_series_of_dates_with_short_years_is_read(form, seed):
    random = np.random.default_rng(seed)
    days = [date(2010 + 5 * seed, 1, 31) + timedelta(n) for n in range(400)]
    weekdays = [day for day in days if day.weekday() < 5]
    events = sorted(random.choice(days, 60, replace=False))
    for series in (days, weekdays[::-1], list(random.permutation(days)), events):
        assert column_of(day.strftime(form) for day in series)["v"].to_pylist() == series


def test_date_order_settles_what_is_ambiguous():
    months = [date(2010 + n // 12, n % 12 + 1, 1) for n in range(36)]

    def read(form, **how):
        return column_of([month.strftime(form) for month in months], **how)

    assert "dmy or mdy" in notices(read("%d/%m/%Y"), "ambiguous_dates")[0]["message"]
    assert notices(column_of(f"31/12/{year:02}" for year in range(1, 21)), "ambiguous_dates")
    stated = {
        "%d/%m/%Y": "dmy",
        "%m/%d/%y": "mdy",
        "%m.%d.%Y": "mdy",
        "%Y.%m": "ymd",
        "%m.%Y": None,
        "%-m.%Y": "dmy",
    }
    for form, order in stated.items():
        assert read(form, date_order=order)["v"].to_pylist() == months
    assert column_of(["1.2010", "2.1987"])["v"].to_pylist() == [1.201, 2.1987]


@pytest.mark.parametrize(
    ("encoding", "name", "levels"),
    [
        ("cp1250", "ilość", ["a"]),
        ("cp1250", "množství", ["Plzeň", "Brno"]),
        ("cp1250", "érték", ["Győr", "Pécs"]),
        ("cp1251", "количество", ["Москва", "Казань"]),
        ("cp1251", "y", ["м", "ж"]),
        ("cp932", "数量", ["東京", "大阪"]),
        ("cp932", "y", ["はい", "いいえ"]),
        ("cp1252", "año", ["Málaga", "Logroño"]),
        ("cp1252", "µg/m³", ["a"]),
        ("cp1252", "y", ["Genève"]),
        ("cp1252", "quantità", ["Forlì", "Cantù"]),
        ("cp1252", "Größe", ["København", "é"]),
    ],
)
def test_code_pages_are_told_apart(encoding, name, levels):
    levels = levels * 200
    table = opened(
        (f"{name};k\r\n" + "".join(f"{n},25;{k}\r\n" for n, k in enumerate(levels))).encode(encoding)
    )
    assert (table.column_names[0], table["k"].to_pylist()) == (name, levels)
    assert reading_of(table)["encoding"] in notices(table, "encoding")[0]["message"]


def test_encoding_and_separator_overrule_the_guess():
    content = "y:şehir\n1:Muğla\n".encode("cp1254")
    assert opened(content, encoding="windows-1254", separator=":").to_pydict() == {
        "y": [1],
        "şehir": ["Muğla"],
    }
    assert notices(opened(content, encoding="utf-8"), "encoding")[0]["lines"] == [1]


@pytest.mark.parametrize("seed", range(30))
def test_every_line_is_a_row_or_is_reported(seed):
    random, text = np.random.default_rng(seed), io.StringIO()
    end = ["\n", "\r\n", "\r"][seed % 3]
    writer, starts, others = csv.writer(text, lineterminator=end, quoting=csv.QUOTE_NONNUMERIC), [], []

    def line():
        return len(text.getvalue().splitlines()) + 1

    text.write(f"Spring run{end}{end}y,note{end}")
    for row in range(40):
        if row and random.random() < 0.1:
            others.append(line())
            text.write(random.choice(["", ",", "# checked"][: 2 + seed % 2]) + end)
        starts.append(line())
        writer.writerow([row + 0.5, random.choice(["a", "b", f"two{end}lines"])])
    others.append(line() + 1)
    table = opened(text.getvalue() + f"{end}Source: our own,{end}")
    assert (lines_of(table), passed_over(table)) == (starts, [1, *others])


def test_json_lines_know_their_lines():
    assert lines_of(opened('{"y": 1}\n\n{"y": 2}\n{"y": 3}')) == [1, 3, 4]


def test_a_wide_table_has_a_bounded_report():
    table = opened(",".join(f"c{n}" for n in range(500)) + "\n" + "1," * 499 + "1\n" + "NA," * 499 + "NA\n")
    assert len(notices(table, "missing")) == 51
    assert "450 more" in notices(table, "missing")[-1]["message"]


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"header": "0"}, "counted from 1"),
        ({"header": "9"}, "no rows"),
        ({"footer": -1}, "footer"),
        ({"text": ["frim"]}, "Did you mean 'firm'"),
        ({"date_order": "first"}, "dmy, mdy or ymd"),
        ({"encoding": "klingon"}, "no `encoding`"),
        ({"encoding": "zlib"}, "no `encoding`"),
        ({"separator": "ab"}, "separator"),
    ],
)
def test_a_wrong_setting_gets_a_message(how, message):
    with pytest.raises(InputError, match=message):
        opened(FIRMS, **how)


def test_the_manual_shows_a_real_report():
    shown = (Path(__file__).parents[3] / "docs/files.md").read_text().split("```json")[1].split("```")[0]
    assert {"sheet": None} | reading_of(opened("Spring run\n" + FIRMS)) == json.loads(shown)
