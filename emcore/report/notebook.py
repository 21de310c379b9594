"""A result as HTML, for a notebook."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from emcore.notes import count_of
from emcore.report.estimates import EstimateTable
from emcore.report.selection import CRITERIA, candidate_columns


def _element(tag: str, text: str) -> str:
    """All text goes through here."""
    return f"<{tag}>{escape(text)}</{tag}>"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head = "".join(_element("th", own) for own in headings)
    lines = (_element("th", first) + "".join(_element("td", own) for own in rest) for first, *rest in rows)
    body = "".join(f"<tr>{own}</tr>" for own in lines)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _estimate(value: float | None, error: float | None) -> str:
    if value is None:
        return "-"
    text = f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.5g}"
    return text if error is None else f"{text} ({error:.2g})"


def _candidates(rows: Sequence[Mapping[str, Any]]) -> str:
    marks = ["chosen" if row["chosen"] else row["reason"] or "" for row in rows]
    columns = candidate_columns(rows) | {"": marks}
    return _table(list(columns), zip(*columns.values(), strict=True))


def as_html(result: Mapping[str, Any], table: EstimateTable) -> str:
    ending = "Converged" if result["converged"] else "NOT CONVERGED"
    scores = ", ".join(f"{title} {result[name]:.2f}" for name, title in CRITERIA.items() if name in result)
    rows = ([row.label, *map(_estimate, row.values, row.standard_errors)] for row in table.rows)
    remarks = ["Standard errors are in brackets."] * bool(result.get("standard_errors"))
    remarks += ["Some parameters are not shown: the result has them all."] * (not table.complete)
    parts = [
        _element("strong", table.title),
        _element("p", f"{ending}, on {count_of(result['observations'], 'observation')}: {scores}"),
        _table(["", *table.headings], rows),
        *(_element("p", own) for own in remarks),
        _candidates(result["candidates"]) if len(result["candidates"] or []) > 1 else "",
        *(_element("p", f"Warning ({own['code']}): {own['message']}") for own in result["warnings"]),
    ]
    # The classes keep MathJax from reading a name with two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
