"""What every forecast has: a mean and an interval for each outcome and step."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.cells import label
from emcore.data.order import in_time_order
from emcore.data.series import Series
from emcore.data.table import Table
from emcore.errors import InputError
from emcore.fitted.predictions import as_json
from emcore.options import Options

_FIELDS = ("mean", "lower", "upper")


@dataclass(frozen=True, eq=False)
class Intervals:
    """An entry for each step; NaN where there is no finite answer."""

    mean: dict[str, Array]
    lower: dict[str, Array]
    upper: dict[str, Array]
    index: Any = field(default=None, kw_only=True, repr=False)
    """If a pandas frame gave the inputs, that of its rows for these steps."""

    def __getitem__(self, key: str) -> Any:
        return getattr(self, key)

    def to_dict(self) -> dict[str, Any]:
        return {key: {name: as_json(own) for name, own in self[key].items()} for key in _FIELDS}

    def _columns(self) -> dict[str, Array]:
        return {f"{key}_{name}": self[key][name] for name in self.mean for key in _FIELDS}

    def to_pandas(self) -> Any:
        """One flat table, with the index of the frame that gave the inputs, or else the steps from 1."""
        import pandas as pd

        frame = pd.DataFrame(self._columns())
        return frame.set_axis(
            pd.RangeIndex(1, len(frame) + 1, name="step") if self.index is None else self.index
        )


def rows_of_steps(table: Table, options: Options, series: Any, steps: int) -> Array | None:
    """The row of future inputs that stands for each step. None unless the table has one for each."""
    sequence, time = (role if role in table else None for role in (options.sequence, options.time))
    with suppress(InputError, ValueError):  # of a table that the model did not need
        found = in_time_order(table, sequence, time)[0] if time else Series.of(table, sequence)
        number = 0 if len(found.names) == 1 else found.names.index(label(series))
        rows = found.table_rows(np.arange(*found.bounds[number : number + 2]))
        return rows[:steps] if len(rows) >= steps else None
    return None
