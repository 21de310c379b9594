"""A result's `candidates` as a table of text, for the summary and the notebook."""

from collections.abc import Mapping, Sequence
from typing import Any

CRITERIA = {"log_likelihood": "log-likelihood", "bic": "BIC", "aic": "AIC", "icl": "ICL", "cv": "CV"}
_HEADINGS = {
    **{name: name for name in ("components", "states", "covariance", "factors")},
    **CRITERIA,
    **{"against": "against", "likelihood_ratio": "LR", "replicates": "replicates", "p_value": "p"},
}


def candidate_columns(candidates: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
    """By heading, the cells of each field that any candidate has."""
    return {
        heading: [_cell(row.get(field), field) for row in candidates]
        for field, heading in _HEADINGS.items()
        if any(row.get(field) is not None for row in candidates)
    }


def _cell(value: Any, field: str) -> str:
    form = ".3g" if field == "p_value" else ".2f"
    return "-" if value is None else f"{value:{form}}" if isinstance(value, float) else str(value)
