"""A table's series, to be simulated anew: from their real first rows, and with their real inputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emcore.arrays import Array
from emcore.data.rows import UNKNOWN, Rows
from emcore.data.terms import evaluate
from emcore.fitted.decoded import Decoded
from emcore.fitted.forecast.process import Process
from emcore.fitted.model import FittedModel


def variables_in(process: Process, rows: Rows) -> Array:
    """The process's variables × rows, NaN where missing."""
    values = np.empty((len(process.variables), rows.count))
    for line, variable in zip(values, process.variables, strict=True):
        line[:] = evaluate((variable,), rows.numbers, rows.table.coding)
    return values


def priors_at(decoded: Decoded, places: Array) -> Array:
    """For some rows × states: the probabilities given the rows before."""
    priors = decoded.priors
    if priors.shape[1] == 1:
        return np.broadcast_to(priors.T, (len(places), len(priors)))
    return priors.T[places]


@dataclass(frozen=True, eq=False)
class Replay:
    """A `Script` with a step for each row, the series end to end. Each begins once a row counts."""

    process: Process
    places: Array  # of those rows, among all that the model sees
    variables: Array  # × steps. A missing input keeps its last value.
    series_ages: Array
    entries: Array | None
    """Of a chain, series × states: the probabilities at its first step, summed."""
    labels: Array | None = None  # for each step of a mixture, its component or UNKNOWN

    @classmethod
    def of(cls, fitted: FittedModel, decoded: Decoded) -> "Replay":
        process, rows = Process.of(fitted, "new"), decoded.rows
        members = rows.series.members() if rows.positions is None else rows.series.members()[rows.positions]
        counted = np.arange(rows.count) if rows.skipped is None else np.flatnonzero(~rows.skipped)
        firsts = counted[np.diff(members[counted], prepend=-1) > 0]
        starts = np.full(len(rows.series.names), rows.count)
        starts[members[firsts]] = firsts
        ages = np.arange(rows.count) - starts[members]
        places = np.flatnonzero(ages >= 0)
        variables = variables_in(process, rows)[:, places]
        for line in variables:
            line[:] = line[np.maximum.accumulate(np.where(np.isnan(line), 0, np.arange(len(line))))]
        entries = priors_at(decoded, firsts).cumsum(axis=1) if fitted.design.chain else None
        return cls(process, places, variables, ages[places], entries)

    @property
    def sources(self) -> Array:
        return self.process.unbegun

    def known(self, span: slice) -> Array:
        return np.ascontiguousarray(self.variables[:, span])

    def ages(self, span: slice) -> Array:
        return self.series_ages[span]

    @cached_property
    def _series(self) -> Array:
        return np.cumsum(self.series_ages == 0) - 1

    def given(self, span: slice, uniforms: Array) -> Array:
        states = np.full(uniforms.shape, UNKNOWN)
        if self.labels is not None:
            states[:] = self.labels[span, None]
        if self.entries is not None and (opens := self.series_ages[span] == 0).any():
            edges, drawn = self.entries[self._series[span][opens], :-1], uniforms[opens]
            states[opens] = sum(edge[:, None] <= drawn for edge in edges.T)
        return states
