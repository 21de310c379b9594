"""A file that is read in small blocks has the cells, types and errors that it has when read whole."""

import gzip
import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from emcore.data.sources import split_columns
from emcore.errors import InputError
from service.batch import columns
from service.batch.reading import read_blocks
from service.batch.spool import LINE
from service.files.reader import read_table, reading_of

ROWS = 240


def lines(row, late=None, head="id,v\n", tail="", separator=","):
    """`row(n)` is the second cell of each row, but for one near the end."""
    cells = [late if n == ROWS - 40 and late is not None else row(n) for n in range(ROWS)]
    return head + "".join(f"{n % 17}{separator}{cell}\n" for n, cell in enumerate(cells)) + tail


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def records(late):
    return "".join(
        json.dumps({"a": n, "b": n} | (late if n == ROWS - 40 else {})) + "\n" for n in range(ROWS)
    )


FRAME = pd.DataFrame(
    {
        "day": [f"{n % 12 + 1:02}/{1 + n // 12:02}/2024" for n in range(ROWS)],
        "kind": pd.Categorical(np.resize(["b", "a", None], ROWS), ["b", "a"]),
        "x": np.where(np.arange(ROWS) == 200, np.nan, np.arange(ROWS)),
        "lists": [[1]] * ROWS,
    },
    pd.RangeIndex(5, 5 + ROWS, name="step"),
)
IDS, VALUES = sum(n % 17 for n in range(ROWS)), sum(range(ROWS))
FILES = {
    "a late fraction": lines(str, "2.5"),
    "a late code": lines(str, "007"),
    "late text": lines(lambda n: f"{n}.50", "unknown"),
    "a late gap": lines(str, "NA"),
    "empty until late": lines(lambda n: "", "1.5"),
    "a late unnamed column": lines(lambda n: "", "1.5", head="id,\n"),
    "codes that clash": lines(lambda n: f"1.{n // 30 + 1}", "1.10"),
    "a late day": lines(lambda n: f"0{n % 9 + 1}/02/2024", "13/02/2024"),
    "a late time": lines(lambda n: f"2024-01-0{n % 9 + 1}", "2024-01-02 10:00:00"),
    "a late decimal comma": lines(lambda n: f"1,{n:03}" if n % 2 else "7", "2,5", "id;v\n", separator=";"),
    "a doubt to the end": lines(str, "1.234", "id;v\n", separator=";"),
    "late truth": lines(lambda n: "true", "maybe"),
    "quotes": lines(lambda n: ['"a\n\nb,""c"""', '5" pipe', '"x"', "y"][n % 4]),
    "an open quote": lines(str, '"open'),
    "a ragged row": lines(str, "1,2"),
    "a comment": lines(str, "1\n# paused\n"),
    "title and note": lines(str, head="Report\n\nid,v\n", tail="\n\nSource: our own\n"),
    "totals": lines(str, tail=f"Total,{VALUES}\n"),
    "totals without a label": lines(str, tail=f"{IDS},{VALUES}\n"),
    "a firm called Total": lines(str, tail="Total,3\n"),
    "no header": lines(str, head=""),
    "a saved index": lines(str, head=",v\n"),
    "spaces": lines(str, head="id v\n", separator="  "),
    "Windows": lines(str, head="\ufeffid,v\n").replace("\n", "\r\n"),
    "old Mac": lines(str).replace("\n", "\r"),
    "a late code page": lines(lambda n: "a", "Größe é").encode("cp1252"),
    "UTF-16": lines(lambda n: "é", head="id\tv\n", separator="\t").encode("utf-16"),
    "gzip": gzip.compress(lines(str, "2.5").encode()),
    "JSON with late keys": records({"a": 0.5, "b": "text", "c": True}),
    "bad JSON": records({}) + "{oops\n",
    "NPY": saved(lambda file: np.save(file, np.arange(2.0 * ROWS).reshape(2, -1).T)),
    "Parquet": saved(FRAME.to_parquet),
}
SETTINGS = [{"footer": 100}, {"missing": ["3"], "text": ["id"]}, {"header": "3"}, {"text": ["absent"]}]


@pytest.mark.parametrize(
    ("name", "settings"), [*((name, {}) for name in FILES), *(("a late fraction", own) for own in SETTINGS)]
)
def test_blocks_equal_the_whole(tmp_path, monkeypatch, name, settings):
    monkeypatch.setattr(columns, "WITNESSES", 20)
    path, content = tmp_path / "file", FILES[name]
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    try:
        whole = read_table(path, max_bytes=10**9, **settings)
    except InputError as error:
        with pytest.raises(InputError) as caught:
            read_blocks(path, 450, **settings)
        assert str(caught.value) == str(error)
        return
    blocks = read_blocks(path, 450, **settings)
    joined, layout = pa.concat_tables(blocks.tables), split_columns(whole).layout
    assert len(blocks.tables) > 1
    assert joined.select(blocks.names).schema.equals(whole.schema)
    assert joined.select(blocks.names).to_pydict() == whole.to_pydict()
    assert [f"{blocks.unit} {line}" for line in joined[LINE].to_pylist()] == list(
        map(layout.place, range(len(whole)))
    )
    assert blocks.unnamed == layout.unnamed
    ours, wanted = ({own["code"] for own in each["notices"]} for each in (blocks.reading, reading_of(whole)))
    assert ours == wanted
