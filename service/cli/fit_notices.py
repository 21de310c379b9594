"""How the file was read, as text for the terminal."""

from collections.abc import Mapping
from typing import Any

from emcore.notes import printable


def notices(reading: Mapping[str, Any] | None) -> list[str]:
    found = reading["notices"] if reading else []
    return [printable(f"Notice ({notice['code']}): {notice['message']}") for notice in found]


def reading_summary(reading: Mapping[str, Any] | None, rows: int) -> str:
    """The summary's last lines, on how the file was read."""
    if not reading:
        return ""
    settings = ("sheet", "encoding", "separator", "decimal", "header")
    chosen = "".join(f", {name} {reading[name]!r}" for name in settings if reading.get(name))
    return "\n".join(
        ["", "", printable(f"Read {rows:,} rows as {reading['format']}{chosen}."), *notices(reading)]
    )
