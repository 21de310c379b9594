"""The options of `fit`, as an editor reads them. `Options` is what checks them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict


class FitOptions(TypedDict, total=False):
    weights: str | None
    weight_kind: Literal["counts", "relative"] | None
    sequence: str | None
    time: str | None
    keep: Sequence[str]
    labels: str | None
    init: Mapping[str, Any] | None
    fixed: Mapping[str, Any] | None
    criterion: Literal["bic", "aic", "icl", "cv", "bootstrap"]
    folds: int | None
    replicates: int | None
    standard_errors: bool
    solver: Literal["auto", "em", "gd-em", "do-em", "aa-do-em"]
    inner_steps: int | Literal["auto"]
    starts: int | Literal["auto"]
    seed: int
    ranking: Literal["evidence", "likelihood"]
    tolerance: float
    max_iterations: int
    acceleration: Literal["auto", "none", "squarem", "anderson", "aitken"]
