"""`forecast`: each step's predictive law, exactly as far as that goes, and by simulation from there."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.errors import InputError
from emcore.families.base.distributions import Levels, Numeric
from emcore.fitted.forecast.intervals import Intervals
from emcore.fitted.forecast.linear import is_linear, linear_forecast
from emcore.fitted.forecast.origin import Origin, blocks, chosen_series, origin_of
from emcore.fitted.forecast.process import Process
from emcore.fitted.forecast.requests import ForecastRequest, checked
from emcore.fitted.forecast.simulation import simulate
from emcore.fitted.model import FittedModel
from emcore.fitted.predictions import as_json
from emcore.formula.expression import evaluated
from emcore.kernels.simd import STRIP

_MOST_NUMBERS = 20_000_000
_PATHS, _FEWEST_PATHS = 10_000, 500
_MOST_DRAWS = 20_000_000
_LEAST_TAIL = 1e-15


@dataclass(frozen=True, eq=False)
class Forecast(Intervals):
    """Of a mixture or a chain."""

    probabilities: Array  # steps × components
    levels: dict[str, dict[str, Array]]
    """For each categorical column, the probability of each level."""

    def to_dict(self) -> dict[str, Any]:
        levels = {
            name: {level: as_json(own) for level, own in each.items()} for name, each in self.levels.items()
        }
        return (
            super().to_dict()
            | {"probabilities": as_json(self.probabilities)}
            | ({"levels": levels} if levels else {})
        )

    def _columns(self) -> dict[str, Array]:
        levels = {
            f"probability_{name}={level}": own
            for name, each in self.levels.items()
            for level, own in each.items()
        }
        return (
            super()._columns()
            | levels
            | {f"probability_{k}": own for k, own in enumerate(self.probabilities.T)}
        )


@dataclass(frozen=True)
class _Answers:
    """Filled in place. A better way of finding an answer overwrites a rougher one."""

    probabilities: Array  # steps × components
    effects: Array  # steps × outcomes: the mean of what the inputs add
    bounds: Array  # 2 × steps × outcomes


def _path_count(process: Process, steps: int, tail: float) -> int:
    """Enough to put 50 paths into each tail, if the time and memory allow."""
    work = len(process.outcomes) + len(process.program.steps) // 16
    if steps > (most := _MOST_DRAWS * 20 // (_FEWEST_PATHS * work)):
        raise InputError(f"A simulated forecast of this model may have at most {most} steps.", "steps")
    wanted, affordable = max(_PATHS, int(50 / tail)), _MOST_DRAWS // (work * max(steps, 100))
    return -(-max(min(wanted, affordable), _FEWEST_PATHS) // STRIP) * STRIP


def _simulated(origin: Origin, first: int, tail: float, seed: int, out: _Answers) -> None:
    """A path is lost once it overflows or leaves the formula's domain. A few do not move the quantiles."""
    steps, count = out.probabilities.shape
    paths = _path_count(origin.process, steps, tail)
    settled = origin.process.settled(origin.process.predictors, steps)  # so far, the probabilities are exact
    for span, components, effects, values in simulate(origin, steps, paths, seed):
        out.effects[span] = effects.mean(axis=2).T
        for step, chosen, drawn in zip(range(steps)[span], components, values.swapaxes(0, 1), strict=True):
            if step < first:
                continue
            if not np.isfinite(drawn).all():
                alive = np.isfinite(drawn).all(axis=0)
                chosen, drawn = chosen[alive], drawn[:, alive]
            if paths - len(chosen) > 0.1 * tail * paths:
                out.probabilities[step] = out.bounds[:, step] = np.nan
                continue
            if step >= settled:
                out.probabilities[step] = np.bincount(chosen, minlength=count) / len(chosen)
            rank = int(tail * len(chosen))
            for bound, place in zip(out.bounds, (rank, len(chosen) - 1 - rank), strict=True):
                drawn.partition(place)  # for one place at a time, NumPy has a quicker way
                bound[step] = drawn[:, place]


def _exact_probabilities(origin: Origin, steps: int, out: _Answers) -> None:
    process, current = origin.process, origin.sources
    for span in blocks(steps, process.gating.size + len(process.variables)):
        transitions = process.transitions(origin.known(span))
        for step in range(span.stop - span.start):
            current = current @ transitions[step % len(transitions), : len(current)]
            out.probabilities[span.start + step] = current


def _exact_mixtures(origin: Origin, steps: int, levels: Array, out: _Answers) -> None:
    """While all inputs are known, a step's law is a mixture of the components' own."""
    process = origin.process
    for span in blocks(steps, 2 * process.components * len(process.outcomes) + len(process.variables)):
        weights, known = out.probabilities[span], origin.known(span)
        predictors = np.moveaxis(evaluated(process.program, known, process.predictor.coefficients), 2, 0)
        columns = {name: own[:, :, None] for name, own in process.columns(known).items()}
        # Once a chain has forgotten its start, one step is like the next.
        fresh = np.append(
            True, np.diff(known).any(axis=0) | (np.abs(np.diff(weights, axis=0)) > 1e-15).any(axis=1)
        )
        for law, own in process.spans():
            if isinstance(law, Numeric):
                effects = law.effect(process.law_inputs(predictors, 2, own, columns))
                out.effects[span, own] = (weights[:, None] @ effects)[:, 0]
                inputs = process.law_inputs(
                    predictors[fresh], 2, own, {name: each[fresh] for name, each in columns.items()}
                )
                out.bounds[:, span, own] = law.quantiles(weights[fresh], inputs, levels)[
                    :, fresh.cumsum() - 1
                ]


def _answers(origin: Origin, steps: int, tail: float, seed: int) -> _Answers:
    process, levels = origin.process, np.array([tail, 1 - tail])
    shape = steps, len(process.outcomes)
    out = _Answers(np.empty((steps, process.components)), np.empty(shape), np.empty((2, *shape)))
    settled = process.settled(process.fed[:, 0], steps)
    linear = linear_forecast(origin, steps, levels) if settled < steps and is_linear(process) else None
    branching = linear[1].shape[1] if linear else 0
    if (exact := max(settled, branching)) < steps:
        _simulated(origin, exact, tail, seed, out)
    _exact_probabilities(origin, process.settled(process.predictors, steps), out)
    if linear:
        out.effects[:], out.bounds[:, :branching] = linear
    if not process.predictor.parameters:  # the past then sways only the probabilities
        _exact_mixtures(origin, steps, levels, out)
    elif settled > branching:
        _exact_mixtures(origin, settled, levels, out)
    return out


def _check_size(process: Process, steps: int) -> None:
    sizes = [
        len(law.levels) if isinstance(law, Levels) else 3 * len(law.columns) for law in process.distributions
    ]
    if steps > (most := _MOST_NUMBERS // (sum(sizes) + process.components)):
        raise InputError(f"A forecast of this model may have at most {most} steps.", "steps")


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, np.nan)


def forecast(
    fitted: FittedModel, steps: int, level: float, state: Any, series: Any, data: Any, seed: int
) -> Forecast:
    asked, begun = checked(ForecastRequest, steps=steps, level=level, seed=seed), fitted.state(state)
    origin = origin_of(fitted, begun.start, chosen_series(begun, series), data, asked.steps)
    _check_size(origin.process, asked.steps)
    answers = _answers(origin, asked.steps, max((1 - asked.level) / 2, _LEAST_TAIL), asked.seed)
    out = Forecast({}, {}, {}, origin.process.states.by_component(answers.probabilities.T).T, {})
    for law, span in origin.process.spans():
        if isinstance(law, Levels):
            shares = answers.probabilities @ law.probabilities
            out.levels[law.columns[0]] = dict(zip(law.levels, shares.T, strict=True))
        elif isinstance(law, Numeric):
            own = law.mean(answers.probabilities) if law.means.any() else 0.0
            values = answers.effects[:, span] + own, *answers.bounds[:, :, span]
            for field, each in zip((out.mean, out.lower, out.upper), values, strict=True):
                field.update(zip(law.columns, _finite(each).T, strict=True))
    return out
