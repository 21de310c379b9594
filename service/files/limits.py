"""The size limit of a file, which holds for what it unpacks to as well."""

from emcore.errors import InputError

MAX_COLUMNS = 100_000  # each costs time, however small the file


class TooLarge(Exception):
    """The file, or what it unpacks to, is past the size limit."""


def check_size(size: int, max_bytes: int, *, unpacked: bool = False) -> None:
    if size > max_bytes:
        verb = "unpacks to" if unpacked else "has"
        raise TooLarge(f"The file {verb} more than the limit of {max_bytes:,} bytes.")


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"The file has {columns:,} columns. Each observation must be a row of its own.")
