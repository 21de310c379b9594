"""The rows of a table of estimates, as families and regimes name them."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

COMPONENT = None
"""In a path, the step that stands for the component."""


class Quantity(NamedTuple):
    label: str
    path: tuple[str | int | None, ...]
    """Where the result's `parameters` hold it."""
    form: Literal["plain", "probability", "variance", "ratio", "hidden"] = "plain"
    """A variance is shown as its root, and a ratio is the exponential of a coefficient. A hidden quantity
    only marks the table as incomplete."""


def by_column(label: str, key: str, columns: Sequence[str]) -> Iterator[Quantity]:
    """The quantities of a block of components × columns."""
    return (Quantity(f"{label} {name}", (key, COMPONENT, d)) for d, name in enumerate(columns))


def by_term(targets: Sequence[str], terms: Sequence[str]) -> Iterator[Quantity]:
    """The quantities of a regression's `coefficients`."""
    for target in targets:
        yield from (
            Quantity(f"{target} ~ {term}", ("coefficients", COMPONENT, target, term)) for term in terms
        )
