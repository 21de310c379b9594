"""A model that reads rows in order needs each series in one partition."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from emcore.cluster.partitions import Partitions
from emcore.data.table import Table
from emcore.errors import InputError


def series_names(table: Table, sequence: str | None) -> pd.Index:
    return pd.Index([""] if sequence is None else table.labels(sequence)[1], dtype="str")


def check_series(partitions: Partitions, sequence: str | None) -> None:
    names = partitions.reduce(lambda own: [series_names(own.table, sequence)], partial(sum, start=[]))
    refuse_split_series(partitions, names, sequence)


def refuse_split_series(partitions: Partitions, names: Sequence[pd.Index], sequence: str | None) -> None:
    """Raise an error if a series lies in two partitions. `names` has each partition's `series_names`."""
    numbers = [own.number for own in partitions.places]
    everyone = pd.Index([], dtype="str").append(list(names))
    owners = np.repeat(numbers, list(map(len, names)))
    if not (repeated := everyone.duplicated()).any():
        return
    need = "A chain, a panel or a model with lags needs each series in one partition"
    if sequence is None:
        raise InputError(
            f"{need}, and without `sequence` all the rows are one series. Name the column of series as "
            "`sequence`. A single series must fit in one machine's memory.",
            "sequence",
        )
    name = everyone[repeated.argmax()]
    first, second = owners[everyone == name][:2]
    raise InputError(
        f"{need}, but {name!r:.60} lies in partitions {first} and {second}. Write the files so that each "
        f"series is in one, or use `frame.shuffle({sequence!r}).persist()` and give the order as `time`.",
        "sequence",
    )
