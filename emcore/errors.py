"""The errors that a user can act on."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The spec or the data is wrong. `pointer` is a JSON pointer into the job spec."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.pointer = json_pointer(place)


class FitError(RuntimeError):
    """The input looked sound, but no fit could be found."""


def json_pointer(place: Iterable[str | int]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in place)


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown `name`: the nearest known one, or the first few."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    if nearest := get_close_matches(name[:100].lower(), by_lower, n=1):
        return f"Did you mean {by_lower[nearest[0]]!r}?"
    names = [repr(candidate) for candidate in by_lower.values()]
    return f"Choose from: {', '.join(names[:12]) or 'nothing'}{', ...' if len(names) > 12 else ''}."
