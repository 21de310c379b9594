"""Rows that are brought from the partitions to the caller, each because some claim covers it.

A claim is a span of positions, with a reason. Positions run through the partitions, and within each through
its series in the order of time. Claims for the same reason compete, so that an excerpt stays small however
many partitions there are: of all the rows that claim to hold a column's least value, one is kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from dask.dataframe.dispatch import concat

from emcore.arrays import Array
from emcore.cluster.partition import Partition, Schema
from emcore.data.rows import Rows
from emcore.data.series import Series
from emcore.data.table import Table

UNLIMITED = 2**62


class Claims(NamedTuple):
    """Requests that some spans of a partition's `Rows` go into the excerpt, all for one reason."""

    reason: str
    starts: Array
    stops: Array
    ranks: Array | float = 0.0  # the lowest win, and of equal ones the earliest
    most: int = UNLIMITED  # that are kept for this reason
    levels: Array | str = ""
    most_of_a_level: int = UNLIMITED


def _winners(claims: pd.DataFrame) -> pd.DataFrame:
    claims = claims.sort_values(["ranks", "starts"], kind="stable", ignore_index=True)
    claims = claims[claims.groupby(["reason", "levels"]).cumcount() < claims["most_of_a_level"]]
    return claims[claims.groupby("reason").cumcount() < claims["most"]]


def _covered(starts: pd.Series, stops: pd.Series) -> Array:
    lengths = (stops - starts).to_numpy()
    return np.unique(np.repeat(stops.to_numpy() - lengths.cumsum(), lengths) + np.arange(lengths.sum()))


@dataclass(frozen=True)
class Excerpt:
    frame: pd.DataFrame
    places: pd.DataFrame  # for each of those rows: its `position`, its `row` in the frame, and its `series`
    claims: pd.DataFrame  # with the fields of `Claims`, as positions; each needs the rows from `context` on

    @classmethod
    def of(cls, partition: Partition, rows: Rows, claims: Sequence[Claims], presample: int = 0) -> "Excerpt":
        """The rows that the claims cover, and always the partition's first, so that no excerpt is empty."""
        first, series, counts = partition.place.first_row, rows.series, [len(own.starts) for own in claims]
        columns = {
            name: np.concatenate([np.broadcast_to(*pair) for pair in zip(values, counts, strict=True)])
            for name, values in zip(Claims._fields, zip(*claims, strict=True), strict=True)
        }
        if rows.positions is not None:
            columns["starts"] = rows.positions[columns["starts"]]
            columns["stops"] = rows.positions[columns["stops"] - 1] + 1
        columns["context"] = columns["starts"] - presample
        anyway = Claims("first", np.zeros(1, int), np.ones(1, int), most=1)._asdict() | {"context": 0}
        won = pd.DataFrame({name: np.append(own, anyway[name]) for name, own in columns.items()})
        positions = _covered(won["context"], won["stops"])
        members = series.bounds[np.searchsorted(series.bounds, positions, "right") - 1]
        places = pd.DataFrame({"position": positions, "row": series.table_rows(positions), "series": members})
        won[["context", "starts", "stops"]] += first
        return cls(partition.frame.take(places["row"]), places + first, won)

    @classmethod
    def merged(cls, excerpts: Sequence["Excerpt"]) -> "Excerpt":
        """One excerpt from those of several partitions, in their order, with the claims that win."""
        places = pd.concat([own.places for own in excerpts], ignore_index=True)
        claims = _winners(pd.concat([own.claims for own in excerpts]))
        return cls(concat([own.frame for own in excerpts]), places, claims).under(claims)

    def under(self, claims: pd.DataFrame) -> "Excerpt":
        """The part of the excerpt that these of its claims cover."""
        kept = self.places["position"].searchsorted(_covered(claims["context"], claims["stops"]))
        return Excerpt(self.frame.take(kept), self.places.take(kept), claims)

    def positions_for(self, reason: str) -> Array:
        claims = self.claims[self.claims["reason"] == reason]
        return _covered(claims["starts"], claims["stops"])

    def table(self, schema: Schema) -> Table:
        rows = self.places["row"].to_numpy()
        firsts = np.flatnonzero(np.diff(rows, prepend=-2) != 1)
        return schema.table(self.frame, np.transpose([firsts, rows[firsts]]).tolist())

    def series(self) -> Series:
        """Each unbroken stretch of a series counts as one of its own."""
        position, series = (self.places[name].to_numpy() for name in ("position", "series"))
        opens = np.flatnonzero((np.diff(position, prepend=-2) != 1) | (position == series))
        return Series([None] * len(opens), np.append(opens, len(position)))
