import csv
import io
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from emcore.errors import InputError

NAMES = st.sampled_from(["x", "y", "flow rate", "T (°C)", "a,b", "Größe", "m", "speed;max", "重量", "p.1"])
CELLS = [
    st.floats(allow_nan=False, allow_infinity=False),
    st.integers(-(2**63), 2**63 - 1),
    st.sampled_from(["red", "dark blue", "a, b", 'say "hi"', "é", "None", "two\nlines"]),
]


@st.composite
def tables(draw):
    """The first column is whole and starts with a fraction, so that the table is not ambiguous."""
    names = draw(st.lists(NAMES, min_size=2, max_size=5, unique=True))
    rows = draw(st.integers(3, 12))
    table = {names[0]: [0.25, *draw(st.lists(CELLS[0], min_size=rows - 1, max_size=rows - 1))]}
    for name in names[1:]:
        cell = draw(st.sampled_from(CELLS))
        table[name] = [draw(cell), *draw(st.lists(cell | st.none(), min_size=rows - 1, max_size=rows - 1))]
    return table


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    table=tables(),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    gap=st.sampled_from(["", "NA", "NaN", "#N/A"]),
    title=st.sampled_from(["", "Report for May\n\n", "# logger 3\n"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_table_survives_any_way_of_saving_it(
    read, table, separator, mark, gap, title, line_end, quoting, encoding
):
    def written(cell):
        return gap if cell is None else repr(cell).replace(".", mark) if isinstance(cell, float) else cell

    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerows([list(table), *(map(written, row) for row in zip(*table.values(), strict=True))])
    assert read((title + text.getvalue()).encode(encoding)) == table


PIECES = [*',;\t "\n\r#-.019xé\0', "\n", "1,5", "NA", "Total", "sep=", "2024-01-01", "[", '{"', "```", "a b"]


@settings(max_examples=400, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(PIECES), max_size=30).map("".join)
    | st.builds(
        bytes.__add__, st.sampled_from([b"", b"PAR1", b"PK\3\4", b"\x93NUMPY\1\0", b"\x1f\x8b"]), st.binary()
    )
)
def test_any_content_gives_a_table_or_a_message(read, content):
    with suppress(InputError):
        columns = read(content)
        assert columns
        assert all(name and values for name, values in columns.items())
