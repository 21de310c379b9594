"""`run_em`: the same driver, on a user's own latent-variable model."""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, fields, is_dataclass, replace
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.driver.em import Driver, Problem, Rule, Run
from emcore.driver.progress import Progress
from emcore.driver.steering import Steering
from emcore.errors import FitError, InputError
from emcore.spec import validated


@dataclass(frozen=True)
class EmResult:
    parameters: Any
    log_likelihood: float
    converged: bool
    stop_reason: str
    iterations: int
    e_steps: int
    trace: list[float]


def _mapped(value: Any, leaf: Callable[[Any], Any]) -> Any:
    """The same nest of mappings, sequences and dataclasses, with `leaf` applied to each number and array."""
    if isinstance(value, Real | np.ndarray):
        return leaf(value)
    if isinstance(value, Mapping):
        return {key: _mapped(item, leaf) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))(_mapped(item, leaf) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{own.name: _mapped(getattr(value, own.name), leaf) for own in fields(value)})
    return value


class _UserProblem(Problem):
    unpack_is_valid = False
    numerical_errors = (ArithmeticError, ValueError)  # as `math.log` raises outside its domain

    def __init__(self, steps: Any) -> None:
        self._steps = steps
        self._template: Any = None

    def expect(self, parameters: Any) -> tuple[Any, float]:
        statistics, log_likelihood = self._steps.expect(parameters)
        return statistics, float(np.asarray(log_likelihood).item())

    def maximize(self, statistics: Any, parameters: Any) -> Any:
        return self._steps.maximize(statistics, deepcopy(parameters))  # it may work in place

    def pack(self, parameters: Any) -> Array:
        self._template, leaves = parameters, [np.empty(0)]
        _mapped(parameters, lambda value: leaves.append(np.ravel(value)) or value)  # type: ignore[func-returns-value]
        return np.concatenate(leaves)

    def unpack(self, vector: Array) -> Any:
        entries: Iterator[float] = iter(vector.tolist())

        def leaf(old: Any) -> Any:
            new = np.fromiter(entries, np.float64, np.size(old)).reshape(np.shape(old))
            return old if np.array_equal(new, old) else new if isinstance(old, np.ndarray) else float(new)

        return _mapped(self._template, leaf)


def _no_checkpoint() -> bytes:
    raise InputError("A run of your own model has no checkpoint. Start again from `progress.parameters()`.")


def run_em(
    problem: Any, start: Any, *, on_iteration: Callable[[Progress], object] | None = None, **options: Any
) -> EmResult:
    """Climb from `start` by `problem.expect(parameters) -> (statistics, log_likelihood)` and
    `problem.maximize(statistics, parameters) -> parameters`.

    `options` are `tolerance`, `max_iterations` and `acceleration`. Raises `FitError` if a step loses.
    """
    rule, run = Rule.of(validated(Steering, options)), Run(start)

    def report() -> None:
        if on_iteration:
            value = run.log_likelihood
            on_iteration(
                Progress("final", 0, None, run.iterations, value, _no_checkpoint, lambda: run.parameters)
            )

    driver = Driver(_UserProblem(problem), rule, run)
    if not isfinite(run.log_likelihood):
        raise FitError("The log-likelihood is not finite at the start.")
    with np.errstate(all="ignore"):  # an extrapolation may leave the model's domain
        driver.climb(report)
    if run.fell_to is not None:
        raise FitError(
            f"The log-likelihood decreased from {run.log_likelihood:.10g} to {run.fell_to:.10g} in iteration "
            f"{run.iterations + 1}. EM's steps never lower it, so `expect` or `maximize` has a fault."
        )
    return EmResult(
        run.parameters,
        run.log_likelihood,
        run.converged,
        run.stop_reason,
        run.iterations,
        run.e_steps,
        run.trace,
    )
