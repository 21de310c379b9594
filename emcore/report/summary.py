"""A result as text for the terminal."""

import shutil
import textwrap
import unicodedata
from collections.abc import Mapping
from math import floor, log10
from typing import Any

from emcore.fitted.model import FittedModel
from emcore.notes import count_of, printable
from emcore.report.estimates import EstimateTable, estimates
from emcore.report.selection import candidate_columns

MAX_LABEL = 48


def summary(fitted: FittedModel) -> str:
    return summary_of(fitted.result, estimates(fitted), fitted.criterion)


def summary_of(result: Mapping[str, Any], table: EstimateTable, criterion: str) -> str:
    width = shutil.get_terminal_size((110, 24)).columns
    ending = "Converged after" if result["converged"] else "NOT CONVERGED: stopped at"
    iterations = count_of(result["iterations"], "iteration")
    lines = [
        table.title,
        f"{ending} {iterations} of {result['solver']}, on {count_of(result['observations'], 'observation')}, "
        f"with {count_of(result['free_parameters'], 'free parameter')}",
        f"Log-likelihood {result['log_likelihood']:.3f}   "
        + "   ".join(
            f"{name.upper()} {result[name]:.2f}" for name in ("bic", "aic", "icl") if name in result
        ),
        *_estimates(table, width),
    ]
    if result["stop_reason"] == "failed_step":
        lines.insert(
            2, "The next step FAILED: it lowered the likelihood or gave no number. This is no maximum."
        )
    if result.get("standard_errors"):
        lines.append("Standard errors are in brackets.")
    if not table.complete:
        lines.append("Some parameters are not shown: the result has them all.")
    if len(result["candidates"] or []) > 1 or "cv" in result:
        lines += ["", *_candidates(result, criterion)]
    for warning in result["warnings"]:
        text = printable(f"Warning ({warning['code']}): {warning['message']}")
        lines += ["", *textwrap.wrap(text, max(width, 40), subsequent_indent="  ")]
    return "\n".join(lines)


def _estimates(table: EstimateTable, width: int) -> list[str]:
    """The table's lines of text, in as many blocks of components as the terminal's width needs."""
    labels = [printable(row.label) for row in table.rows]
    labels = _padded(
        ["", *(text if len(text) <= MAX_LABEL else text[: MAX_LABEL - 3] + "..." for text in labels)]
    )
    blocks = [labels]
    for k, name in enumerate(table.headings):
        values = _padded([_number(row.values[k], _digits(row.values)) for row in table.rows], right=True)
        errors = [
            "" if row.standard_errors[k] is None else f" ({_number(row.standard_errors[k], 2)})"
            for row in table.rows
        ]
        column = _padded([name, *map(str.__add__, values, _padded(errors))], right=True)
        if blocks[-1] is not labels and _width(blocks[-1][0]) + 3 + _width(column[0]) > width:
            blocks.append(labels)
        blocks[-1] = [f"{left}   {right}" for left, right in zip(blocks[-1], column, strict=True)]
    return [line.rstrip() for block in blocks for line in ("", *block)]


def _candidates(result: Mapping[str, Any], criterion: str) -> list[str]:
    candidates = result["candidates"]
    columns = [_padded([title, *own], right=True) for title, own in candidate_columns(candidates).items()]
    chosen = f"<- chosen by {'the bootstrap tests' if criterion == 'bootstrap' else criterion.upper()}"
    marks = [chosen if row["chosen"] else printable(row["reason"] or "") for row in candidates]
    return ["   ".join(cells).rstrip() for cells in zip(*columns, ["", *marks], strict=True)]


def _digits(values: list[float | None]) -> int:
    """Five, or as many more as show two digits of the range between the components."""
    numbers = [value for value in values if value is not None]
    size, spread = max(map(abs, numbers), default=0), max(numbers, default=0) - min(numbers, default=0)
    return max(5, int(log10(size)) - floor(log10(spread)) + 2) if size >= 1 and spread > 1e-10 * size else 5


def _number(value: float | None, digits: int) -> str:
    if not value:
        return "-" if value is None else "0"
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:#.{digits}g}"


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def _padded(cells: list[str], *, right: bool = False) -> list[str]:
    width = max(map(_width, cells))
    gaps = [" " * (width - _width(cell)) for cell in cells]
    return [gap + cell if right else cell + gap for cell, gap in zip(cells, gaps, strict=True)]
