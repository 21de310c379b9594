"""`evaluate` for mixtures and chains.

One step ahead, a row's law is a mixture of the components' own, which is exact. A free run is simulated.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.cells import positions
from emcore.data.rows import Rows
from emcore.data.table import Table
from emcore.data.weights import scaled, weight_kind
from emcore.families.base.distributions import Levels, Numeric
from emcore.fitted.decoded import Decoded
from emcore.fitted.evaluation.scores import TAIL, Evaluation, Tally, evaluation
from emcore.fitted.forecast.origin import blocks
from emcore.fitted.forecast.process import Process
from emcore.fitted.forecast.replay import Replay, priors_at, variables_in
from emcore.fitted.forecast.simulation import Stretch, simulate
from emcore.fitted.model import FittedModel
from emcore.formula.expression import evaluated
from emcore.kernels.simd import STRIP

_FEWEST_PATHS, _MOST_PATHS, _DRAWS = 256, 4096, 10**7
"""Of a free run. Between those bounds, it makes about so many draws."""
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class _Scored:
    """The real outcomes of some rows, to be set against their predictions."""

    process: Process
    rows: Rows
    places: Array  # among the rows
    weights: Array  # of those
    variables: Array  # × those

    @cached_property
    def values(self) -> Array:
        """outcomes × rows, NaN where missing. A level is its position, and -1 if the fit never saw it."""
        lines = []
        for law in self.process.distributions:
            for name in law.columns:
                if isinstance(law, Levels):
                    (codes, names), known = self.rows.table.labels(name), positions(law.levels)
                    column = np.array([*(known.get(own, -1) for own in names), np.nan])[codes]
                else:
                    column = self.rows.table.numbers(name)
                lines.append(self.rows.pick(column)[self.places])
        return np.array(lines)

    def add_mixtures(self, tally: Tally, span: slice, shares: Array) -> None:
        """For rows whose laws are mixtures of the components' own, with `shares` of rows × states."""
        process, known = self.process, self.variables[:, span]
        predictors = np.moveaxis(evaluated(process.program, known, process.predictor.coefficients), 2, 0)
        columns = {name: own[:, :, None] for name, own in process.columns(known).items()}
        for law, own in process.spans():
            values = self.values[own, span].T
            if isinstance(law, Levels):
                errors, covered = values * np.nan, _among_likeliest(shares @ law.probabilities, values)
            elif isinstance(law, Numeric):
                inputs = process.law_inputs(predictors, 2, own, columns)
                means = (shares[:, None] @ law.effect(inputs))[:, 0] + _own_mean(law, shares)
                below, up_to = law.shares_below(shares, np.nan_to_num(values), inputs)
                errors, covered = law.in_range(values - means), _is_central(below, up_to)
            for name, *lines in zip(law.columns, values.T, errors.T, covered.T, strict=True):
                tally.add(name, lines[0], lines[1], lines[2], self.weights[span])

    def add_paths(self, tally: Tally, stretch: Stretch) -> None:
        """For rows whose laws are known only by a regression's simulated paths."""
        (law,), (span, states, effects, drawn) = self.process.distributions, stretch
        assert isinstance(law, Numeric)
        means = effects.mean(axis=2) + _own_mean(law, _shares(states, self.process.components)).T
        for name, values, mean, paths in zip(law.columns, self.values[:, span], means, drawn, strict=True):
            below = np.count_nonzero(paths < values[:, None], axis=1)
            up_to = np.count_nonzero(paths <= values[:, None], axis=1)
            covered = _is_central(below / paths.shape[1], up_to / paths.shape[1])
            tally.add(name, values, values - mean, covered, self.weights[span])


def _own_mean(law: Numeric, shares: Array) -> Array:
    return law.mean(shares) if law.means.any() else np.zeros(())


def _is_central(below: Array, up_to: Array) -> Array:
    """Whether a value lies from the lower quantile to the upper, given P(Y < value) and P(Y ≤ value)."""
    return (up_to >= TAIL) & (below < 1 - TAIL)


def _among_likeliest(probabilities: Array, values: Array) -> Array:
    """Whether each row's level is among the fewest levels that together hold 90%. Equals go in together."""
    own = np.take_along_axis(probabilities, np.maximum(np.nan_to_num(values), 0).astype(np.intp), axis=1)
    likelier = (probabilities * (probabilities > own + _ROUNDING)).sum(axis=1, keepdims=True)
    return (values >= 0) & (likelier < 1 - 2 * TAIL - _ROUNDING)


def _shares(states: Array, count: int) -> Array:
    """From steps × paths to steps × states."""
    cells = states + count * np.arange(len(states))[:, None]
    return np.bincount(cells.ravel(), minlength=count * len(states)).reshape(-1, count) / states.shape[1]


def _weights(fitted: FittedModel, table: Table, rows: Rows) -> Array:
    """By row, and 0 for one that does not count. Without the fit's column of weights, each has 1."""
    name, weights = fitted.options.weights, np.ones(rows.count)
    if name is not None and name in table:
        kind = weight_kind(table, name, fitted.options.weight_kind)
        column = np.append(
            table.numbers(name), np.zeros(rows.table.rows - table.rows)
        )  # 0 for a state's rows
        # A panel has one weight for each series. Its last row gives it, as the first may be a state's.
        uncounted = ~np.roll(rows.opens, -1) if rows.grouped and rows.opens is not None else rows.skipped
        weights = scaled(rows.pick(column), kind, uncounted)
    return weights if rows.skipped is None else weights * ~rows.skipped


def _one_step(process: Process, decoded: Decoded, weights: Array) -> Tally:
    rows, places, tally = decoded.rows, np.flatnonzero(weights), Tally(process.outcomes)
    scored = _Scored(process, rows, places, weights[places], variables_in(process, rows)[:, places])
    priors = priors_at(decoded, places)
    widths = (
        len(own.levels) if isinstance(own, Levels) else priors.shape[1] * len(own.columns)
        for own in process.distributions
    )
    for span in blocks(len(places), sum(widths) + len(process.variables)):
        scored.add_mixtures(tally, span, priors[span])
    return tally


def _free_run(replay: Replay, rows: Rows, weights: Array) -> Tally:
    """It scores the same cells as one step ahead, so that the two can be compared."""
    process, steps, tally = replay.process, len(replay.places), Tally(replay.process.outcomes)
    scored = _Scored(process, rows, replay.places, weights[replay.places], replay.variables)
    paths = min(max(_DRAWS // (steps * len(process.outcomes)), _FEWEST_PATHS), _MOST_PATHS) // STRIP * STRIP
    is_regression = bool(process.predictor.parameters)
    for stretch in simulate(replay, steps, paths, 0, paired=is_regression and process.additive):
        if is_regression:
            scored.add_paths(tally, stretch)
        else:  # the past sways only the switching
            scored.add_mixtures(tally, stretch.span, _shares(stretch.components, process.components))
    return tally


def evaluate(fitted: FittedModel, table: Table, state: Any) -> Evaluation:
    decoded = fitted.decode(table, state)
    rows, process = decoded.rows, Process.of(fitted, "new")
    weights = _weights(fitted, decoded.table, rows)
    counted, free_run = weights > 0, None
    if fitted.design.largest_lag and counted.any():
        free_run = _free_run(Replay.of(fitted, decoded), rows, weights)
    one_step = _one_step(process, decoded, weights)  # whose filter gives the row terms too
    log_likelihood = float(weights[counted] @ decoded.row_terms()[counted])
    return evaluation(log_likelihood, weights.sum(), one_step, free_run, decoded.notes)
