"""A text file's bytes as UTF-8."""

import io
import re
from itertools import islice

from emcore.errors import InputError
from service.files.report import Report

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252", "cp1250", "cp1251", "cp932"]
#: Added to chardet's confidence in Windows-1252, so that a lone sign such as ³ does not make a file Polish.
HEAD_START = {"cp1252": 0.005}
NO_TABLE = "The file is not a table: expected CSV, TSV, xlsx, xls, ods, Parquet, NPY or JSON Lines."


def utf8(data: bytes, stated: str | None, report: Report) -> bytes:
    if not stated and data.isascii() and b"\0" not in data[:2]:
        report.choices["encoding"] = "utf-8"
        return data
    encoding = report.choices["encoding"] = stated or _likeliest(data)
    text = data.decode(encoding, errors="replace").removeprefix("\ufeff")
    if not stated and not encoding.startswith("utf"):
        word = re.search(r"\w{0,20}[^\0-\x7f]\w{0,20}", text[:1_000_000])
        example = f", as in {word[0]!r}" if word else ""
        report.notice("encoding", f"The text was read as {encoding}{example}. If not so, state `encoding`.")
    report_bad_bytes(text, report)
    return text.encode(errors="replace")


def report_bad_bytes(text: str, report: Report, skipped: int = 0) -> bool:
    """Whether there are any, in text that follows `skipped` lines."""
    if (position := text.find("\ufffd")) >= 0:
        line, encoding = skipped + text.count("\n", 0, position) + 1, report.choices["encoding"]
        message = f"Line {line} is the first with bytes that are no {encoding} text. Check `encoding`."
        report.notice("encoding", message, lines=[line])
    return position >= 0


def _likeliest(data: bytes) -> str:
    import chardet

    found = chardet.detect_all(
        _telling_part(data), ignore_threshold=True, include_encodings=ENCODINGS, compat_names=False
    )
    best = max(found, key=lambda each: each["confidence"] + HEAD_START.get(each["encoding"] or "", 0))
    if not best["encoding"]:
        raise InputError(NO_TABLE)
    return best["encoding"]


def _telling_part(data: bytes) -> bytes:
    """The words that are not ASCII: among rows of digits, chardet cannot tell code pages apart."""
    if b"\0" in data[:100]:  # UTF-16, which has no such words
        return data[:100_000]
    stream = io.BytesIO(data)
    blocks = iter(lambda: stream.read(1 << 16) + stream.readline(1 << 20), b"")
    sample = b"".join(islice((block for block in blocks if not block.isascii()), 20))
    return b" ".join(word for word in dict.fromkeys(re.findall(rb"[@-\xff]+", sample)) if not word.isascii())
