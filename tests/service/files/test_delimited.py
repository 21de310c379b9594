from datetime import UTC, date, datetime

import pytest

from emcore.errors import InputError

CLEAN = "x,y,kind\n1.5,10,a\n-2.25,20,b\n3,1200,a\n"
COLUMNS = {"x": [1.5, -2.25, 3.0], "y": [10, 20, 1200], "kind": ["a", "b", "a"]}
HEADER, BODY = CLEAN.split("\n", 1)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")

AS_SAVED = {
    "clean": CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": "    x     y  kind\n  1.5    10  a\n-2.25    20  b\n    3  1200  a\n",
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace(",a", ', "a"'),
    "decimal commas": SEMICOLONS,
    "quoted decimal commas": 'x,y,kind\n"1,5",10,a\n"-2,25",20,b\n3,1200,a\n',
    "thousands points": SEMICOLONS.replace("1200", "1.200"),
    "thousands spaces": SEMICOLONS.replace("1200", "1\u00a0200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "currency": CLEAN.replace("10,", "$10,").replace("20,", "$20,").replace("1200", '"$1,200"'),
    "accountant's minus": CLEAN.replace("-2.25", "(2.25)"),
    "typographic minus": CLEAN.replace("-", "−"),
    "hint for excel": "sep=;\n" + SEMICOLONS,
    "title": "Plant 3, spring run\n\n" + CLEAN,
    "title without a gap": "Spring run\n" + CLEAN,
    "date as title": "2024-01-31\n\n" + CLEAN,
    "descriptions": f"{HEADER}\nhow far,how many,which\n{BODY}",
    "padded title": "Spring run,,\n,,\n" + CLEAN,
    "title with a quote": '"Spring" run\n\n' + CLEAN,
    "export details": "Exported:,2024-01-31\nRows,3\n\n" + CLEAN,
    "comments": '# made by "logger 2\n# rate, 10 Hz\n' + CLEAN + "# end\n",
    "commented header": "# " + CLEAN,
    "group names": "Measured,,Other\n" + CLEAN,
    "units": f"{HEADER}\nmm,[kg/s],\n{BODY}",
    "units of pure numbers": f"{HEADER}\n-,-,\n{BODY}",
    "empty rows": f"\n{HEADER}\n\n" + BODY.replace("b\n", "b\n\n,,\n   \n") + ",,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on data alone": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "trailing separator on the header alone": f"{HEADER},\n{BODY}",
    "total": CLEAN + "Total,1230,\n",
    "closing note": CLEAN + "\nSource: the plant's own records\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "pandas index": ",x,y,kind\n0,1.5,10,a\n1,-2.25,20,b\n2,3,1200,a\n",
    "pandas index saved twice": ",Unnamed: 0,x,y,kind\n0,0,1.5,10,a\n1,1,-2.25,20,b\n2,2,3,1200,a\n",
    "r write.csv": '"","x","y","kind"\n"1",1.5,10,"a"\n"2",-2.25,20,"b"\n"3",3,1200,"a"\n',
    "r write.table": '"x" "y" "kind"\n"1" 1.5 10 "a"\n"2" -2.25 20 "b"\n"3" 3 1200 "a"\n',
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, form):
    assert read(AS_SAVED[form]) == COLUMNS


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("1.5,2\n3.5,4\n", {"x0": [1.5, 3.5], "x1": [2, 4]}),
        ("1,5;2\n3,5;4\n", {"x0": [1.5, 3.5], "x1": [2, 4]}),
        ("1.5\n2.5\n", {"x0": [1.5, 2.5]}),
        ("1,2\n3,4\n", {"x0": [1, 3], "x1": [2, 4]}),
        ("A title\n\n1,2\n3,4\n", {"x0": [1, 3], "x1": [2, 4]}),
        ("1.5,a\nNA,b\n2.5,a\n", {"x0": [1.5, None, 2.5], "x1": ["a", "b", "a"]}),
        ("no,yes\nyes,yes\nno,no\n", {"x0": ["no", "yes", "no"], "x1": ["yes", "yes", "no"]}),
        ("# a b\n1.5e+00 2e+00\n3.5e+00 4e+00\n", {"a": [1.5, 3.5], "b": [2.0, 4.0]}),
        ("0,1\n1.5,2.5\n3.5,4.5\n", {"0": [1.5, 3.5], "1": [2.5, 4.5]}),
        ("0,1\n1,1\n0,0\n", {"x0": [0, 1, 0], "x1": [1, 1, 0]}),
        ("land,2019,2020\nA,5,6\nB,7,8\n", {"land": ["A", "B"], "2019": [5, 7], "2020": [6, 8]}),
        ("10,20,30,40\n.1,.2,.3,.4\n", {"10": [0.1], "20": [0.2], "30": [0.3], "40": [0.4]}),
        ("flow\n1,5\n2\n3,25\n", {"flow": [1.5, 2.0, 3.25]}),
        ("Spring run\nflow\n1.5\n2\n", {"flow": [1.5, 2.0]}),
        ("Survey\n\nq\nyes\nno\nyes\n", {"q": ["yes", "no", "yes"]}),
        ("city\nNew York\nSan Jose\n", {"city": ["New York", "San Jose"]}),
        ("y,y, y \n1,2,3\n", {"y_1": [1], "y_2": [2], "y_3": [3]}),
        ("# of items,y\n1,2\n3,4\n", {"# of items": [1, 3], "y": [2, 4]}),
        ("tag,y\n#1,2\n#2,4\n", {"tag": ["#1", "#2"], "y": [2, 4]}),
        ('x,note\n1,"a, ""b""\nc"\n2,5" nail\n', {"x": [1, 2], "note": ['a, "b"\nc', '5" nail']}),
        ("x,tags\n1,a;b;c\n2,d;e;f\n", {"x": [1, 2], "tags": ["a;b;c", "d;e;f"]}),
        ("kind,y\ntotal,1\npart,2\ntotal,3\n", {"kind": ["total", "part", "total"], "y": [1, 2, 3]}),
        (
            "name,y\nAnn Lee,1\nBob Day,2\nCy Roe,\n",
            {"name": ["Ann Lee", "Bob Day", "Cy Roe"], "y": [1, 2, None]},
        ),
        (",y\n2024-01-01,1\n2024-01-02,2\n", {"index": [date(2024, 1, 1), date(2024, 1, 2)], "y": [1, 2]}),
        ("T (°C);Größe\n1,5;2\n".encode("cp1252"), {"T (°C)": [1.5], "Größe": [2]}),
        ("x,g\n1,cafe\u0301\n2,café\n", {"x": [1, 2], "g": ["café", "café"]}),
    ],
)
def test_layouts(read, text, columns):
    assert read(text) == columns


def test_an_empty_row_is_dropped_but_a_row_of_gaps_keeps_its_place(read):
    assert read("x,y\n1,2\n,\nNA,n/a\n3,\n") == {"x": [1, None, 3], "y": [2, None, None]}


def test_words_that_may_be_levels_are_gaps_only_among_numbers(read):
    assert read("x,pain\n1,None\n?,-\nNone,NA\n2,Low\n") == {
        "x": [1, None, None, 2],
        "pain": ["None", "-", None, "Low"],
    }


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["007", "12"], ["007", "12"]),
        (["9007199254740993", "NA", "-9223372036854775808"], [2**53 + 1, None, -(2**63)]),
        (["123456789012345678901", "1"], ["123456789012345678901", "1"]),
        (["0x1F", "0x20"], ["0x1F", "0x20"]),
        (["0", "+5"], [0.0, 5.0]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1,234", "2,345"], [1.234, 2.345]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1.234,5", "1.234"], [1234.5, 1234.0]),
        (["12 %", "7,5%"], [12.0, 7.5]),
        (["1,5", "oops", "2,5"], ["1.5", "oops", "2.5"]),
        (["oops", "1", "2", "3"], ["oops", "1", "2", "3"]),
        (["1.2.10", "1.2.11"], ["1.2.10", "1.2.11"]),
        (["31/01/2024", "01/02/2024"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["1/31/2024", "NA", "2/1/2024"], [date(2024, 1, 31), None, date(2024, 2, 1)]),
        (["01/02/2024", "01/03/2024"], ["01/02/2024", "01/03/2024"]),
        (["01.02.2024", "01.03.2024"], [date(2024, 2, 1), date(2024, 3, 1)]),
        (["30/02/2024", "31/01/2024"], ["30/02/2024", "31/01/2024"]),
        (["5 Jan 2024", "6 JAN 2024"], [date(2024, 1, 5), date(2024, 1, 6)]),
        (["March 5, 2024"], [date(2024, 3, 5)]),
        (["1951Q4", "1952Q1"], [date(1951, 10, 1), date(1952, 1, 1)]),
        (["2024-01-05 10:00:00.5"], [datetime(2024, 1, 5, 10, 0, 0, 500_000)]),
        (["2024-01-05T10:00:00+01:00"], [datetime(2024, 1, 5, 9, tzinfo=UTC)]),
        (
            ["1/31/2024 12:05 AM", "1/31/2024 1:05:09 PM"],
            [datetime(2024, 1, 31, 0, 5), datetime(2024, 1, 31, 13, 5, 9)],
        ),
    ],
)
def test_spellings(read, cells, values):
    column = read("v;n\n" + "".join(f"{cell};1\n" for cell in cells))["v"]
    assert column == values
    assert list(map(type, column)) == list(map(type, values))


def test_a_faulty_cell_in_the_only_column_is_not_taken_for_its_header(read):
    assert read("x\noops\n1\n2\n3\n") == {"x": ["oops", "1", "2", "3"]}


def test_a_last_row_of_sums_is_a_total_unless_it_may_be_chance(read):
    assert read("x,y\n" + "1.5,2\n" * 20 + "30,40\n") == {"x": [1.5] * 20, "y": [2] * 20}
    assert read("x,y\n" + "1.5,2\n" * 20 + "30,41\n")["y"][-1] == 41
    assert read("x,y\n1,10\n2,20\n3,30\n")["x"] == [1, 2, 3]


def test_late_cells_decide_a_column_too(read):
    columns = read("a,b,c\n" + "1,1,1\n" * 5000 + "1.5,oops,007\n1,1,1\n")
    assert (columns["a"][-2], columns["b"][-2], columns["c"][-2]) == (1.5, "oops", "007")


def test_the_decimal_option_settles_a_doubt(read):
    text = "x;y\n1;12\n2;1.500\n"
    with pytest.raises(InputError, match=r"Line 3: '1\.500' in column 'y'.*decimal"):
        read(text)
    assert read(text, decimal=",")["y"] == [12, 1500]
    assert read(text, decimal=".")["y"] == [12, 1.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("Title\n\nx,y\n1,2\n3,4,5\n6,7\n8,9\n", "Line 5 has 3 cells, but the table has 2"),
        ("x,y\n1,2\n3,4\n5,6\n7", "Line 5 has 1 cell, but the table has 2"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "Line 2 has 4 cells"),
        ("x,y\n3,5,2\n1,5,4\n", "Line 2 has 3 cells"),
        ('x,y\n1,a\n2,"b\n3,c\n', "Line 3: a quoted cell has no closing quote"),
        ("x,y\n" + "1,a\n" * 300 + '2,"b\n3,c\n', "Line 302: a quoted cell"),
        ("x\ty\n1,234\t1\n2,345\t2\n", "Line 2: '1,234'"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\x01\x02", "not"),
    ],
)
def test_a_broken_or_ambiguous_file_gets_a_message(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
