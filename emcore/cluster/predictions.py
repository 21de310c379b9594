"""Predictions for a Dask frame, as a lazy Dask frame with the same index."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import distributed
import numpy as np
import pandas as pd
from dask.dataframe.utils import meta_nonempty

from emcore import threads
from emcore.cluster.partitions import Partitions
from emcore.cluster.series import check_series
from emcore.data.sources import split_columns
from emcore.data.table import Table, as_table
from emcore.fitted.model import FittedModel


def _answer_types(model: FittedModel, table: Table) -> dict[str, Any]:
    """The dtype of each column. Dask needs them before any row is read, so every outcome that could have a
    gap is `imputed`."""
    design, labels = model.design, model.result.get("labels")
    types: dict[str, Any] = {"component": "Int64"} | ({"label": pd.array(labels).dtype} if labels else {})
    prefixes = ["probability", *["filtered"] * design.chain]
    numbers = [f"{prefix}_{k}" for prefix in prefixes for k in range(model.components)] + ["log_likelihood"]
    numbers += [f"expected_{name}" for name in design.outcomes if design.needs.has_targets]
    types |= dict.fromkeys(numbers, "float64")
    for name in (own for own in design.outcomes if own in table):
        dtype = table.source(name).dtype
        if not (isinstance(dtype, np.dtype) and dtype.kind in "iub"):
            types[f"imputed_{name}"] = "str" if name in design.needs.labels else "float64"
    return types


@dataclass(frozen=True, repr=False)
class _Predict:
    result: Mapping[str, Any]
    state: Any
    types: Mapping[str, Any]
    kept: Mapping[str, Any]  # for each name among the predictions, that in the frame

    def __call__(self, frame: pd.DataFrame, partition_info: Mapping[str, int] | None = None) -> pd.DataFrame:
        flat = (
            self._answers(frame, partition_info["number"])
            if partition_info and len(frame)
            else pd.DataFrame()
        )
        columns = {name: frame[own].array for name, own in self.kept.items()}
        flat = flat.reindex(columns=list(self.types)).astype(self.types)
        return pd.DataFrame(columns | {name: flat[name].array for name in self.types}, frame.index)

    def _answers(self, frame: pd.DataFrame, number: int) -> pd.DataFrame:
        model, columns = FittedModel(self.result), split_columns(frame)
        table = model.named(Table(columns, replace(columns.layout, unit=f"partition {number}, row")))
        with threads.using(1):
            predictions = model.predict(table, self.state)
        for own in predictions.warnings:
            distributed.warn(own["message"])
        whole = {
            name: _cells(table, name, name in model.design.needs.labels)
            for name in model.design.outcomes
            if f"imputed_{name}" in self.types and name not in predictions.imputed
        }
        flat = replace(predictions, kept_sources={}, imputed=predictions.imputed | whole).to_arrow()
        return flat.to_pandas(integer_object_nulls=True)


def _cells(table: Table, name: str, as_levels: bool) -> np.ndarray:
    if not as_levels:
        return table.numbers(name)
    codes, levels = table.labels(name)
    return np.array([*levels, None], object)[codes]


def lazy_predictions(model: FittedModel, frame: Any, state: Any) -> Any:
    """For a model that reads rows in order, one pass checks at once that no series is split."""
    example, options = as_table(meta_nonempty(frame._meta)), model.options
    table = model.named(example)
    model.state(state)  # these two raise now what every partition would later
    model.columns.absent(table, model.design.outcomes if model.design.needs.has_targets else [])
    if model.design.ordered:
        with closing(Partitions(frame, frame.columns, options.named_columns)) as partitions:
            partitions.load()
            check_series(partitions, options.sequence if options.sequence in table else None)
    types, kept = _answer_types(model, table), {}
    for name, original in zip(table.names, frame.columns, strict=True):
        if name in (*options.keep, options.time, options.sequence):
            while name in types or name in kept:
                name = f"kept_{name}"
            kept[name] = original
    predict = _Predict(model.result, state, types, kept)
    return frame.map_partitions(predict, meta=predict(frame._meta))
