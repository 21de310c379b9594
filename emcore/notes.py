"""Warnings that come with a result."""

from collections.abc import Sequence

Note = dict[str, str]


def note(code: str, message: str) -> Note:
    return {"code": code, "message": message}


def count_of(count: float, noun: str) -> str:
    """As in "1 row" and "1,632.2 rows"."""
    digits = f"{count:,.1f}".removesuffix(".0") if count >= 1 else f"{count:.2g}"
    return f"{digits} {noun}{'s' * (digits != '1')}"


def listing(names: Sequence[object], most: int = 20) -> str:
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def printable(text: str) -> str:
    """One line, in which no character of a user's name can steer the terminal."""
    return "".join(letter if letter.isprintable() else " " if letter.isspace() else "?" for letter in text)
